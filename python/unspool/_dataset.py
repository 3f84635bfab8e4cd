"""Opening and reading datasets."""

from __future__ import annotations

import functools
import io
import json
import operator
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal

from unspool import _native
from unspool._batches import DatasetBatches
from unspool._declarations import Declaration
from unspool._errors import Error
from unspool._filters import Conditions, make_filter
from unspool._frameworks import worker_seed
from unspool._indexed import Indexed
from unspool._schema import Schema, schema_of

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Fields = Iterable[str] | Mapping[str, str | Declaration]
Storage = Mapping[str, str | float | bool | os.PathLike[str] | None]


class Dataset:
    """Records that share a schema, over one or more files. Made by `open`.

    It holds no file open, can be read any number of times, and can be pickled.
    """

    def __init__(
        self,
        native: _native.Dataset,
        settings: Mapping[str, object],
        conditions: tuple[_native.Filter, ...] = (),
    ) -> None:
        self._native = native
        self._settings = settings
        self._conditions = conditions

    @property
    def files(self) -> list[str]:
        """The files, in reading order."""
        return self._native.files()

    @property
    def format(self) -> str:
        """The name of the container format."""
        return self._native.format()

    @functools.cached_property
    def schema(self) -> Schema:
        """The fields of every record."""
        return schema_of(self._native)

    @property
    def skipped(self) -> list[Error]:
        """What `on_error="skip"` has skipped so far, in file order and each once."""
        return self._native.skipped()

    @property
    def _seeded(self) -> _native.Dataset:
        """A forked worker's count of passes starts over in each epoch, but its seed is new."""
        return self._native.seeded(seed) if (seed := worker_seed()) else self._native

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """A dict for each record, in file order."""
        return self._seeded.records()

    def batches(self, batch_size: int, drop_last: bool = False) -> DatasetBatches:
        """A dict of columns for each `batch_size` records, running on across files.

        A column of fixed shape is an `ndarray` (a `MaskedArray` if a value is missing), and any
        other is a `Ragged`. `drop_last` leaves out a last batch that is not full. The iterator
        has a `len` if the records can be counted without a pass.
        """
        return DatasetBatches(self, _positive("batch_size", batch_size), bool(drop_last))

    def groups(self, key: str | Iterable[str]) -> Iterator[dict[str, Any]]:
        """A batch for each run of records with the same value in one or several scalar fields."""
        return self._seeded.groups([key] if isinstance(key, str) else list(key))

    def filter(self, conditions: Conditions) -> Dataset:
        """The records that meet every condition. The others are never decoded.

        Args:
            conditions: A list of (name, operator, value), with ==, !=, <, <=, >, >=, "in" or
                "not in"; a list of such lists, any of which may hold; or a dict from a name to
                a value or a set of them. A field need not be selected, and a class can be named.
                A missing value passes only == None, and an "in" that holds None.
        """
        return self._filtered((make_filter(conditions),))

    def _filtered(self, conditions: tuple[_native.Filter, ...]) -> Dataset:
        native = self._native
        for condition in conditions:
            native = native.filter(condition)
        return Dataset(native, self._settings, self._conditions + conditions)

    def take(self, which: int | slice | Iterable[int] | Iterable[bool]) -> Dataset:
        """The first so many records, a slice, those at these positions, or those of a mask."""
        return _recipes.take(self, which)

    def split(
        self, fractions: Iterable[float], *, seed: int = 0, by: str | Iterable[str] | None = None
    ) -> list[Dataset]:
        """Random parts that have each record once, such as `train, valid = split([0.95, 0.05])`.

        Args:
            fractions: Of the records, adding up to 1.
            seed: For which records go where.
            by: Records with one value in these fields stay together, and stay in their part when
                data is added. The fractions are then approximate.
        """
        return _recipes.split(self, fractions, seed, by)

    def join(
        self,
        other: Dataset,
        on: str | Iterable[str] | Mapping[str, str],
        *,
        how: Literal["inner", "left"],
    ) -> Dataset:
        """Each record with the fields of the record of `other` that has its key.

        Args:
            other: No two of its records have the same key.
            on: The fields of the key, or a dict from the names here to those in `other`.
            how: A record with no partner is left out ("inner"), or lacks those fields ("left").
        """
        return _recipes.join(self, other, on, how)

    def resample(self, weights: Iterable[float], length: int | None = None) -> Dataset:
        """Records drawn again in each epoch, each as often as its weight asks.

        An epoch has `length` records: by default as many as there are.
        """
        return _recipes.resample(self, weights, length)

    def episodes(self, by: str | Iterable[str]) -> Dataset:
        """A record for each run of records with one key. Fields gain a first dimension of steps.

        `filter`, `split` and `join` compare that key as one value.
        """
        return _recipes.episodes(self, by)

    def windows(
        self, offsets: Mapping[str, Iterable[int] | None], *, by: str | Iterable[str] | None = None
    ) -> Dataset:
        """A record for each step. Other fields give the step's own value, `__step__` its number.

        Args:
            offsets: For some fields, the steps to give, counted from the record's own. Beyond the
                episode its edge repeats, and `NAME/valid` is false, as it is where a step lacks the
                field. None gives the whole episode.
            by: If each record is one step: the key that the records of an episode share.
        """
        return _recipes.windows(self, offsets, by)

    def pack_sequences(
        self,
        fields: str | Iterable[str],
        length: int,
        *,
        cut: bool,
        truncate: bool = False,
        separator: float | Mapping[str, float] | None = None,
        pad: float | Mapping[str, float] = 0,
    ) -> Dataset:
        """Rows of exactly this length, from documents in a new order each epoch.

        `__segment__` counts a row's documents from 1, with 0 for padding, and `__position__`
        restarts in each.

        Args:
            fields: Lists of numbers, which are packed in step. Other fields are left out.
            length: Of a row.
            cut: True joins the documents and cuts them into rows. False keeps them whole.
            truncate: With `cut=False`, a document that is too long loses its end.
            separator: Follows each document. With several fields, a dict that names them all.
            pad: Fills a row; likewise.
        """
        return _recipes.pack_sequences(self, fields, length, cut, truncate, separator, pad)

    def count(self) -> int:
        """Count the records: at once if indexes are saved, and else checking every checksum."""
        return self._native.count()

    def indexed(self, *, seed: int | None = None) -> Indexed:
        """The records by position. A file with no saved index is read once to build one.

        Args:
            seed: Pins each record's random crop and flip. By default every read draws new ones.
        """
        return Indexed(self, seed)

    def partitions(self, n: int) -> list[Dataset]:
        """At most `n` datasets of like size that have each record once, in order.

        They are whole files, unless all files have a saved index. They have this dataset's schema.
        """
        parts = self._seeded.partitions(_positive("n", n))
        return [Dataset(part, self._settings, self._conditions) for part in parts]

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """The records for pyarrow, Polars, DuckDB and others that read Arrow streams."""
        return self._seeded.arrow_stream()

    def __reduce__(self) -> tuple[Any, ...]:
        serialized = self._native.serialize()
        if serialized is None:
            raise TypeError("a dataset that reads a pipe cannot be pickled")
        return _unpickle, (
            serialized,
            self._settings,
            self._conditions,
            self._seeded.next_pass(),
        )

    @property
    def _title(self) -> str:
        files = self.files
        where = repr(files[0]) if len(files) == 1 else f"{len(files)} files"
        return f"unspool.Dataset: {self.format}, {where}"

    @property
    def _is_pipe(self) -> bool:
        return self._native.serialize() is None

    def __repr__(self) -> str:
        return f"<{self._title}>\n{self.schema}"

    def _repr_html_(self) -> str:
        from unspool._notebook import table

        # Showing it must neither use up a pipe nor change the random crops of later passes.
        records = None if self._is_pipe else self._native.with_own_draws().records()
        return table(self.schema, self._title, records)


def open(
    source: Path | Iterable[Path],
    fields: Fields | None = None,
    *,
    decode: bool = True,
    infer: Literal["sample", "all"] = "sample",
    on_error: Literal["raise", "skip"] = "raise",
    format: str | None = None,
    options: Mapping[str, str | int | Path] | None = None,
    split: str | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    limits: Mapping[str, int | str] | None = None,
    cache_dir: Path | None = None,
    storage: Storage | None = None,
) -> Dataset:
    """Open a dataset. Format and compression are told from content.

    Args:
        source: A file, a folder, a glob, braces ("train-{000..127}"), "name@N", a URL, "-" for
            standard input, or a list of them. A set is sorted.
        fields: None for all; a list of stored names; or a dict from output name to stored name
            or declaration. Other fields are stepped over. "jpg;png" is the first that a record
            has, "json/score" a member of a document, and "steps/*" all fields under that name.
        decode: With False, inference leaves stored bytes as bytes. Declarations always apply.
        infer: The records that the schema is inferred from. A sample is all of a dataset of up
            to 64 MiB.
        on_error: With "skip", a damaged record is skipped with a warning, and listed in
            `Dataset.skipped`.
        format: Require this format.
        options: What the files do not say, such as {"dtype": "uint16"} for bare tokens.
        split: The split of a folder, or "all" to join them; required where there are several.
            As in TFDS, it can be sliced and added: "train[:95%]", "all[100:]", "train+test".
        threads: The threads of each pass; by default one for each core.
        memory: Bytes of work in flight beyond the batch asked for, such as "256MB".
        limits: Other bounds on input, by name.
        cache_dir: Where indexes and fetched bytes are saved; by default `UNSPOOL_CACHE`, or the
            user's cache folder.
        storage: How to reach URLs, such as {"aws_region": "eu-west-1", "cache_size": "50GB"}.

    Raises:
        FileNotFoundError: A file is missing, or a pattern matches nothing.
        unspool.Error: A field does not exist, or not even the first record can be read. Later
            errors are raised by iteration, after all good records.
    """
    if infer not in ("sample", "all"):
        raise ValueError(f'infer is "sample" or "all", not {infer!r}')
    if on_error not in ("raise", "skip"):
        raise ValueError(f'on_error is "raise" or "skip", not {on_error!r}')
    if isinstance(source, io.IOBase):
        raise TypeError('source is a path, not an open file; "-" reads standard input')
    sources = [source] if isinstance(source, str | bytes | os.PathLike) else source
    paths = [os.fsdecode(path) for path in _in_order(sources, os.fsencode)]
    settings = {
        "fields": None if fields is None else _fields_json(fields),
        "decode": bool(decode),
        "infer_all": infer == "all",
        "skip": on_error == "skip",
        "format": format,
        "options": _options(options),
        "split": split,
        "threads": None if threads is None else _positive("threads", threads),
        "memory": None if memory is None else _size("memory", memory),
        "limits": {name: _size(name, value) for name, value in dict(limits or {}).items()},
        "cache_dir": None if cache_dir is None else os.path.abspath(os.fsdecode(cache_dir)),
        "storage": _storage(storage),
    }
    dataset = Dataset(_native.open(paths, settings), settings)
    for message in dataset._native.warnings():
        warnings.warn(message, stacklevel=2)
    return dataset


def _unpickle(
    serialized: object,
    settings: Mapping[str, object],
    conditions: tuple[_native.Filter, ...],
    seed: int,
) -> Dataset:
    return Dataset(_native.deserialize(serialized, settings).seeded(seed), settings)._filtered(
        conditions
    )


def _in_order(items: Iterable[Any], key: Callable[[Any], Any] = str) -> list[Any]:
    """A set is sorted, since its own order differs between processes, and so between ranks."""
    return sorted(items, key=key) if isinstance(items, set | frozenset) else list(items)


def _fields_json(fields: Fields) -> str:
    if isinstance(fields, str | bytes):
        raise TypeError(f"fields is a list or a dict; did you mean [{fields!r}]?")
    members: dict[str, object] = {}
    pairs = fields.items() if isinstance(fields, Mapping) else [(n, n) for n in _in_order(fields)]
    for name, field in pairs:
        if not isinstance(name, str) or not isinstance(field, str | Declaration):
            raise TypeError(f"expected a name with a stored name or a declaration: {name!r}")
        members[name] = field if isinstance(field, str) else field._members
    return json.dumps(members)


def _options(options: Mapping[str, object] | None) -> dict[str, str]:
    def text(value: object) -> str:
        if isinstance(value, bytes | os.PathLike):
            return os.fsdecode(value)
        if isinstance(value, type):
            import numpy as np

            return str(np.dtype(value).name if issubclass(value, np.generic) else value)
        return str(value)

    given = dict(options or {}).items()
    return {key: text(value) for key, value in given if value is not None}


def _storage(storage: Storage | None) -> dict[str, str]:
    return {key: str(value) for key, value in dict(storage or {}).items() if value is not None}


def _positive(name: str, value: int) -> int:
    if operator.index(value) < 1:
        raise ValueError(f"{name} must be at least 1, not {value}")
    return min(operator.index(value), sys.maxsize)


def _size(name: str, value: int | str) -> int:
    return _positive(name, _native.parse_size(value) if isinstance(value, str) else value)


# It needs the class above.
from unspool import _recipes  # noqa: E402
