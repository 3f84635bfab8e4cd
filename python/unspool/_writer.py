"""Writing datasets."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from typing import TYPE_CHECKING, Any, Protocol

from unspool import _native, _progress
from unspool._batches import Batches, records
from unspool._dataset import (
    Dataset,
    Fields,
    Path,
    Storage,
    _fields_json,
    _positive,
    _size,
    _storage,
)
from unspool._loader import Loader
from unspool._recipes import Recipe

if TYPE_CHECKING:
    from typing_extensions import Self

    Progress = Callable[[int], None]


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class Writer:
    """Writes records one at a time. The arguments are those of `write`.

    The files appear when it is closed. If its `with` block or one of its calls raises, or it is
    never closed, nothing is written and old files stay as they were.

    Attributes:
        files: The files that were written, once it is closed.
    """

    def __init__(
        self,
        target: Path,
        fields: Fields | None = None,
        *,
        format: str | None = None,
        shard_size: int | str | None = None,
        shard_records: int | None = None,
        overwrite: bool = False,
        threads: int | None = None,
        storage: Storage | None = None,
    ) -> None:
        settings = _settings(fields, format, shard_size, shard_records, overwrite, threads, storage)
        self._native = _native.Writer(os.fsdecode(target), settings)
        self.files: list[str] = []

    def write(self, record: Mapping[str, Any]) -> None:
        """Add a record. A value of None is missing, as is a key that is left out."""
        if not isinstance(record, dict):
            if not isinstance(record, Mapping):
                self._native.discard()
                raise TypeError(f"a record is a dict, not a {type(record).__name__}")
            record = dict(record)
        self._native.write(record)

    def write_batch(self, batch: Mapping[str, Any]) -> None:
        """Add the records of a batch, but for those that are false in `__valid__`."""
        try:
            for record in records(batch):
                self._native.write(record)
        except BaseException:
            self._native.discard()
            raise

    def close(self) -> None:
        """Write what is left, and give the files their names."""
        self.files = self.files or self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is None:
            self.close()
        else:
            self._native.discard()


def write(
    target: Path,
    data: Dataset | Loader | ArrowStream | Iterable[Mapping[str, Any]],
    fields: Fields | None = None,
    *,
    format: str | None = None,
    shard_size: int | str | None = None,
    shard_records: int | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    storage: Storage | None = None,
) -> list[str]:
    """Write records, all or none, and return the names of the files.

    Args:
        target: A file, or with `%d` as in "out/train-%05d.tfrecord.gz" the shards. Its ending
            chooses format and compression.
        data: A dataset, its `batches()`, a loader, an Arrow stream (such as a table of pyarrow,
            Polars or pandas), or an iterable with a dict for each record.
        fields: None for all; a list of names; or a dict from the name to write to a name in the
            data or a declaration.
        format: The format, if the name does not tell it.
        shard_size: The most bytes in a shard: "256MB" unless `shard_records` is given.
        shard_records: The most records in a shard.
        overwrite: Replace the files of this name, and remove surplus shards.
        threads: The threads that encode and compress; by default one for each core.
        storage: How to reach a target at s3://, gs:// or az://.

    Raises:
        FileExistsError: The target exists, and `overwrite` is not set.
        unspool.SchemaError: The format cannot hold a value exactly.
    """
    name = os.fsdecode(target)
    options: dict[str, Any] = {
        "format": format,
        "shard_size": shard_size,
        "shard_records": shard_records,
        "overwrite": overwrite,
        "threads": threads,
        "storage": storage,
    }
    settings = _settings(fields, **options)
    if isinstance(data, Batches) and data.whole is not None:
        data = data.whole
    with _progress.showing(_progress.writing) as show:
        # Elsewhere, the engine need not wait for Python's lock.
        progress = show if _progress.on_terminal() else None
        if isinstance(data, Loader):
            epoch = data._native.whole_epoch(data._ranks())
            if data._transform is None:
                recipe = _native.Recipe(data._data._native)
                written = _native.write_recipe(name, recipe, epoch, settings, progress)
            else:
                batches = Batches(data._prepared(epoch, to_write=True))
                written = _write_each(Writer(target, fields, **options), batches, progress)
            data._native.end(epoch)
            return written
        if isinstance(data, Recipe):
            return _native.write_recipe(name, data._native, None, settings, progress)
        if isinstance(data, Dataset):
            return _native.write_dataset(name, data._native, settings, progress)
        if hasattr(data, "__arrow_c_stream__"):
            return _native.write_arrow(name, data.__arrow_c_stream__(), settings, progress)
        if isinstance(data, Mapping | str | bytes | os.PathLike):
            raise TypeError(
                "data is a dataset, an Arrow stream, or an iterable with a dict per record"
            )
        return _write_each(Writer(target, fields, **options), data, progress)


def _write_each(
    writer: Writer, data: Iterable[Mapping[str, Any]], progress: Progress | None
) -> list[str]:
    with writer:
        each = chain.from_iterable(map(records, data)) if isinstance(data, Batches) else data
        for done, record in enumerate(each, 1):
            writer.write(record)
            if progress:
                progress(done)
    return writer.files


def _settings(
    fields: Fields | None,
    format: str | None,
    shard_size: int | str | None,
    shard_records: int | None,
    overwrite: bool,
    threads: int | None,
    storage: Storage | None,
) -> dict[str, object]:
    return {
        "fields": None if fields is None else _fields_json(fields),
        "format": format,
        "shard_size": None if shard_size is None else _size("shard_size", shard_size),
        "shard_records": None
        if shard_records is None
        else _positive("shard_records", shard_records),
        "overwrite": bool(overwrite),
        "threads": None if threads is None else min(_positive("threads", threads), 1024),
        "storage": _storage(storage),
    }
