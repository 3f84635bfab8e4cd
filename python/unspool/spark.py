"""A data source for Spark 4: `register(spark)`, and then `format("unspool")`."""

from __future__ import annotations

import inspect
import itertools
import json
import os
import pickle
import re
import uuid
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import datasource
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_schema
from pyspark.sql.types import StructField, StructType

import unspool
from unspool import _native, _writer
from unspool._declarations import Declaration
from unspool._spark_types import note, plain, restored

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

__all__ = ["register"]

KEY = "__key__"
PARTITION_SIZE = 128_000_000
FEWEST_PARTITIONS = 16
SHARED = {"path", "fields", "format", "threads"}
READING = {
    "paths",
    "decode",
    "infer",
    "on_error",
    "split",
    "memory",
    "cache_dir",
    "partitions",
    "filter",
    "options.KEY",
}
WRITING = {"shard_size", "shard_records"}


def register(spark: SparkSession) -> None:
    """Make `format("unspool")` known to this session. The executors need unspool too."""
    spark.dataSource.register(_Source)


class _Source(datasource.DataSource):
    def __init__(self, options: MutableMapping[str, str]) -> None:
        super().__init__(options)
        # Kept as a pickle, since Spark sends this object to every task and unpickling opens files.
        self._opened: bytes | None = None

    @classmethod
    def name(cls) -> str:
        return "unspool"

    def _settings(self, known: set[str]) -> dict[str, Any]:
        settings: dict[str, Any] = {"storage": {}}
        for key, value in self.options.items():
            if key.lower().startswith("storage."):
                settings["storage"][key.partition(".")[2]] = value
            elif key.lower().startswith("options.") and "options.KEY" in known:
                settings.setdefault("options", {})[key.partition(".")[2]] = value
            elif key.lower() in SHARED | known:
                settings[key.lower()] = value
            else:
                names = ", ".join(sorted(SHARED | known))
                raise ValueError(f"there is no option {key!r}. Use {names}, or storage.KEY")
        for key in {"threads", "partitions", "shard_records"} & settings.keys():
            settings[key] = int(settings[key])
        if "fields" in settings:
            settings["fields"] = _fields(settings["fields"])
        if not settings.keys() & {"path", "paths"}:
            raise ValueError("give the files to load() or save()")
        return settings

    def _dataset(self) -> bytes:
        if self._opened is None:
            settings = self._settings(READING)
            settings.pop("partitions", None)
            conditions = settings.pop("filter", None)
            sources = json.loads(settings.pop("paths", "[]"))
            sources += [settings.pop("path")] if "path" in settings else []
            decode = settings.pop("decode", "true").lower()
            if decode not in ("true", "false"):
                raise ValueError(f"decode is true or false, not {decode!r}")
            dataset = unspool.open(list(map(_local, sources)), decode=decode == "true", **settings)
            if conditions is not None:
                dataset = dataset.filter(_conditions(conditions))
            self._opened = pickle.dumps(dataset)
        return self._opened

    def schema(self) -> StructType:
        dataset, fields = pickle.loads(self._dataset()), []
        for field in _flat(dataset._native, list(dataset.schema)).schema:
            kind = from_arrow_type(plain(pa.nulls(0, field.type)).type)
            metadata = note(dataset.schema[field.name], kind.simpleString())
            fields.append(StructField(field.name, kind, metadata=metadata))
        return StructType(fields)

    def reader(self, schema: StructType) -> _Reader:
        return _Reader(self._dataset(), schema, self._settings(READING).get("partitions"))

    def writer(self, schema: StructType, overwrite: bool) -> _Writer:
        return _Writer(self._settings(WRITING), schema, overwrite)


def _fields(text: str) -> list[str] | dict[str, str | Declaration]:
    """Names with commas between, or declarations as `unspool inspect --json` prints them."""
    if not text.lstrip().startswith("{"):
        return [name.strip() for name in text.split(",")]
    given = json.loads(text)
    is_report = isinstance(given.get("schema"), dict) and isinstance(given.get("version"), int)
    return {
        name: field if isinstance(field, str) else Declaration(field)
        for name, field in (given["schema"] if is_report else given).items()
    }


def _conditions(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        raise ValueError(f'filter is JSON such as [["score", ">", 0.5]], not {text!r}') from None


def _local(name: str) -> str:
    """Hadoop writes `file:/tmp/x` for a path, and other schemes with one slash too."""
    name = re.sub(r"^file:(//(localhost)?)?(?=/)", "", name)
    if scheme := re.match(r"\w+:/(?!/)", name):
        raise ValueError(f"{scheme[0]} is not supported. Use a path, or s3://, gs:// or az://")
    return name


def _arrow_schema(schema: StructType) -> pa.Schema:
    """A timestamp is an instant, which Parquet keeps in UTC. Only later releases of Spark ask."""
    asks = "timezone" in inspect.signature(to_arrow_schema).parameters
    return to_arrow_schema(schema, timezone="UTC") if asks else to_arrow_schema(schema)


def _flat(dataset: _native.Dataset, names: list[str]) -> pa.RecordBatchReader:
    """A column for each field, since Spark lacks many of the types that Arrow files have."""
    stream = SimpleNamespace(
        __arrow_c_stream__=lambda _=None: dataset.arrow_stream_of_fields(names)
    )
    return pa.RecordBatchReader.from_stream(stream)


def _task_threads() -> int:
    context = TaskContext.get()
    return max(int(context.cpus()), 1) if context else 1


class _Reader(datasource.DataSourceReader):
    """It has no `pushFilters`: Spark would give the filtered rows to later queries of the frame."""

    def __init__(self, dataset: bytes, schema: StructType, count: int | None) -> None:
        self._dataset, self._schema, self._count = dataset, schema, count

    def partitions(self) -> Sequence[datasource.InputPartition]:
        dataset = pickle.loads(self._dataset)
        if unknown := [name for name in self._schema.names if name not in dataset.schema]:
            raise unspool.SchemaError(f"the dataset has no field named {unknown[0]!r}")
        usual = max(dataset._native.stored_size() // PARTITION_SIZE, FEWEST_PARTITIONS)
        parts = dataset.partitions(usual if self._count is None else self._count)
        return [datasource.InputPartition(part) for part in map(pickle.dumps, parts)]

    def read(self, partition: datasource.InputPartition) -> Iterator[pa.RecordBatch]:
        native = pickle.loads(partition.value)._native.with_threads(_task_threads())
        schema = _arrow_schema(self._schema)
        for batch in _flat(native, schema.names):
            columns = [plain(batch[field.name]).cast(field.type) for field in schema]
            yield pa.record_batch(columns, schema=schema)


@dataclass
class _Staged(datasource.WriterCommitMessage):
    files: list[str]
    """Named from the target's folder."""
    is_empty: bool


class _Writer(datasource.DataSourceArrowWriter):
    """Each attempt at a task writes into a hidden folder of its own, and the driver publishes."""

    def __init__(self, settings: dict[str, Any], schema: StructType, overwrite: bool) -> None:
        target = _local(settings.pop("path"))
        name = target.rpartition("/")[2]
        self._is_folder = not re.search(r"%\d*d", name)
        format = (
            settings.setdefault("format", "parquet") if self._is_folder else settings.get("format")
        )
        # The write itself refuses a format that is unknown.
        extension, self._has_keys = _native.describe_target(name, format) or (format, False)
        if self._is_folder:
            target = f"{target.rstrip('/')}/part-%05d.{extension}"
        self._target = target if "://" in target else os.path.abspath(os.path.expanduser(target))
        self._settings, self._schema, self._overwrite = settings, schema, overwrite
        self._staging = f".unspool-{uuid.uuid4().hex}"

    def write(self, iterator: Iterator[pa.RecordBatch]) -> _Staged:
        first = next((batch for batch in iterator if batch.num_rows), None)
        context = TaskContext.get()
        # One task writes a file even with no rows, in case no other has any.
        if first is None and context and context.partitionId():
            return _Staged([], is_empty=True)
        schema, fields = self._layout()
        batches = itertools.chain([] if first is None else [first], iterator)
        cast = (
            pa.record_batch([batch[it.name].cast(it.type) for it in schema], schema=schema)
            for batch in batches
        )
        folder, _, name = self._target.rpartition("/")
        attempt = f"{self._staging}/{uuid.uuid4().hex}"
        settings: dict[str, Any] = {"threads": _task_threads(), "fields": fields, **self._settings}
        stream = pa.RecordBatchReader.from_batches(schema, cast)
        if self._has_keys and KEY not in settings["fields"] and KEY not in schema.names:
            stream = _keyed(stream, context.partitionId() if context else 0)
            given = settings["fields"]
            settings["fields"] = [*given, KEY] if isinstance(given, list) else {**given, KEY: KEY}
        files = unspool.write(f"{folder}/{attempt}/{name}", stream, **settings)
        return _Staged([f"{attempt}/{file.rpartition('/')[2]}" for file in files], first is None)

    def _layout(self) -> tuple[pa.Schema, Mapping[str, str | Declaration] | None]:
        pairs = [
            restored(field, column.metadata.get(_native.NOTE), column.dataType.simpleString())
            for field, column in zip(_arrow_schema(self._schema), self._schema, strict=True)
        ]
        schema = pa.schema([field for field, _ in pairs])
        empty = pa.RecordBatchReader.from_batches(schema, [])
        columns = zip(_native.arrow_field_names(empty.__arrow_c_stream__()), pairs, strict=True)
        return schema, {name: it or name for names, (_, it) in columns for name in names}

    def commit(self, messages: list[datasource.WriterCommitMessage | None]) -> None:
        staged = [message for message in messages if isinstance(message, _Staged)]
        filled = [it for it in staged if not it.is_empty] or staged or [self.write(iter([]))]
        files = [file for it in filled for file in it.files]
        _native.publish(self._target, files, self._is_folder, self._write_settings())
        _native.discard(self._target, self._staging, self._write_settings())

    def abort(self, messages: list[datasource.WriterCommitMessage | None]) -> None:
        # If every task is done, it was the commit that failed. A store cannot put old shards back,
        # so the staged ones may be all that there is.
        if "://" not in self._target or None in messages:
            _native.discard(self._target, self._staging, self._write_settings())

    def _write_settings(self) -> dict[str, object]:
        format, storage = self._settings.get("format"), self._settings["storage"]
        return _writer._settings(None, format, None, None, self._overwrite, None, storage)


def _keyed(stream: pa.RecordBatchReader, partition: int) -> pa.RecordBatchReader:
    """Every task would number its samples from 0."""
    keys = (f"{partition:05d}{number:09d}" for number in itertools.count())
    batches = (
        batch.append_column(KEY, pa.array(itertools.islice(keys, len(batch)), pa.string()))
        for batch in stream
    )
    schema = stream.schema.append(pa.field(KEY, pa.string()))
    return pa.RecordBatchReader.from_batches(schema, batches)
