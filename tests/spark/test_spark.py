"""The Spark data source, on a cluster of two executors."""

import datetime
import itertools
import json
import os
import shutil
import sys
import threading

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import unspool
from helpers import ROOT, SAMPLE, TIMEOUT, read, read_ids
from media_folders import classes
from servers import program
from stand_ins import error
from token_files import flat, mds_folder, tokens
from unspool import _spark_types
from unspool.spark import register


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    program("java")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        settings = {
            "spark.ui.enabled": "false",
            "spark.master.rest.enabled": "false",
            "spark.driver.host": "127.0.0.1",
            "spark.sql.shuffle.partitions": "2",
            "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
            "spark.task.maxFailures": "2",
        }
        session = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings)
        session = session.getOrCreate()
    register(session)
    yield session
    session.stop()


def load(spark, source, **options):
    return spark.read.format("unspool").options(**options).load(str(source))


def save(frame, target, mode="overwrite", **options):
    frame.write.format("unspool").mode(mode).options(**options).save(str(target))


def tensors(count):
    return [
        {
            "id": n,
            "small": np.uint8(200 + n),
            "large": np.uint64(2**64 - 1 - n),
            "half": np.float16(n / 2),
            "matrix": None if n == 1 else np.arange(6, dtype="uint16").reshape(2, 3) + n,
            "rows": np.ones((n, 2), "float32"),
            "free": None if n == 2 else np.arange((n + 1) * (n + 2)).reshape(n + 1, n + 2),
            "words": ["a"] * n,
            "name": f"é{n}",
        }
        for n in range(count)
    ]


def test_tensors_become_nested_lists(tmp_path):
    unspool.write(tmp_path / "data.parquet", tensors(5))
    [batch] = pa.table(unspool.open(tmp_path / "data.parquet")).combine_chunks().to_batches()
    for start in (0, 2):
        found = {name: _spark_types.plain(batch[name][start:]) for name in batch.schema.names}
        assert pa.table(found).to_pylist() == read(tmp_path / "data.parquet")[start:]


def test_splits_of_a_folder(spark, tmp_path):
    for number, split in enumerate(["train", "test"]):
        unspool.write(tmp_path / f"{split}.parquet", [{"id": number}])
    with pytest.raises(Exception, match="several splits"):
        load(spark, tmp_path)
    assert [row.id for row in load(spark, tmp_path, split="test").collect()] == [1]


def test_token_files_and_their_options(spark, tmp_path):
    docs = [[n + 1] * (1 + n % 3) + [0] for n in range(40)]
    options = {"options.dtype": "uint16", "options.separator": 0}
    (tmp_path / "bare.bin").write_bytes(flat(docs, "uint16"))
    frame = load(spark, tmp_path / "bare.bin", **options)
    assert [row.tokens for row in frame.collect()] == docs
    save(frame, tmp_path / "pairs", format="megatron")
    frame = load(spark, tmp_path / "pairs", partitions=2)
    assert frame.rdd.getNumPartitions() == 2
    assert [row.tokens for row in frame.collect()] == docs
    save(frame, tmp_path / "named" / "%d.bin", format="megatron")
    assert tokens(unspool.open(tmp_path / "named")) == docs
    save(frame, tmp_path / "pairs", mode="append", format="megatron")
    assert tokens(unspool.open(tmp_path / "pairs")) == docs * 2
    save(frame.limit(1), tmp_path / "pairs", format="megatron")
    assert sorted(os.listdir(tmp_path / "pairs")) == ["part-00000.bin", "part-00000.idx"]
    assert [row.id for row in load(spark, mds_folder(tmp_path / "mds")).collect()] == [*range(50)]


def test_protobuf_messages_in_arrayrecord(spark, tmp_path):
    text = 'syntax = "proto3"; message P { int32 x = 1; } message Line { repeated P points = 1; }'
    (proto := tmp_path / "line.proto").write_text(text)
    records = [{"record": bytes([10, 2, 8, n, 10, 0])} for n in (3, 5)]
    unspool.write(tmp_path / "in/%d.array_record", records, shard_records=1)
    frame = load(spark, tmp_path / "in", **{"options.message": "Line", "options.proto": str(proto)})
    save(frame, tmp_path / "out/%d.array_record")
    assert read(tmp_path / "out") == [{"points/x": [3, 0]}, {"points/x": [5, 0]}]


def test_the_folder_of_a_streaming_query(spark, tmp_path):
    unspool.write(tmp_path / "in/a.parquet", [{"id": 1}, {"id": 2}])
    stream = spark.readStream.schema("id long").parquet(str(tmp_path / "in")).writeStream
    stream = stream.option("checkpointLocation", str(tmp_path / "state")).trigger(availableNow=True)
    stream.start(str(tmp_path / "out")).awaitTermination()
    shutil.copy(tmp_path / "in/a.parquet", tmp_path / "out/part-of-a-failed-task.parquet")
    with pytest.warns(match="not committed"):
        assert read_ids(tmp_path / "out") == [1, 2]


def test_tensors_keep_their_types_on_the_way_through(spark, tmp_path):
    unspool.write(tmp_path / "in" / "%d.parquet", tensors(5), shard_records=3)
    frame = load(spark, tmp_path / "in")
    assert dict(frame.dtypes)["matrix"] == "array<array<int>>"
    assert [row.asDict() for row in frame.collect()] == read(tmp_path / "in")
    save(frame, tmp_path / "out")
    assert str(unspool.open(tmp_path / "out").schema) == str(unspool.open(tmp_path / "in").schema)
    assert read(tmp_path / "out") == read(tmp_path / "in")
    assert sorted(os.listdir(tmp_path / "out")) == ["part-00000.parquet", "part-00001.parquet"]


@pytest.mark.parametrize(
    ("source", "ending"), [(SAMPLE, "tfrecord.gz"), (ROOT / "samples" / "poses", "tar")]
)
def test_samples_pass_through(source, ending, spark, tmp_path):
    fields = [name for name, field in unspool.open(source).schema.items() if len(field.shape) < 3]
    save(load(spark, source, fields=",".join(fields)), tmp_path / f"%02d.{ending}")
    assert read(tmp_path) == read(source, fields)


@pytest.mark.parametrize("ending", ["cbf", "ctf"])
def test_sparse_columns_pass_through(ending, spark, tmp_path):
    (tmp_path / "in.ctf").write_text("0 |w 3:1 |y 1 2\n0 |w 4:2 7:1\n1 |w 0:1 |y 3 4\n")
    fields = {"w": unspool.sparse(dim=9), "y": "y"}
    unspool.write(
        source := tmp_path / f"source.{ending}", unspool.open(tmp_path / "in.ctf", fields)
    )
    frame = load(spark, source, fields=json.dumps({"w": fields["w"]._members, "y": "y"}))
    steps = [step.asDict() for step in frame.collect()[0].w]
    assert steps == [{"indices": [3], "values": [1]}, {"indices": [4, 7], "values": [2, 1]}]
    save(frame, tmp_path / "out", format=ending)
    tables = [pa.table(unspool.open(path, fields)) for path in (tmp_path / "out", source)]
    assert tables[0].equals(tables[1])


def failing(frame, attempts):
    """The second partition fails on its first `attempts`, after it has handed over rows."""

    def work(batches):
        from pyspark import TaskContext

        context = TaskContext.get()
        for batch in batches:
            yield batch
            if context.partitionId() == 1 and context.attemptNumber() < attempts:
                raise RuntimeError("made to fail")

    return frame.mapInArrow(work, frame.schema)


def test_retried_and_failed_tasks_leave_nothing(spark, tmp_path):
    frame, target = spark.range(0, 60_000, numPartitions=2), tmp_path / "%02d.tfrecord"
    save(failing(frame, 1), target, shard_records=4000)
    assert read_ids(tmp_path) == list(range(60_000))
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(Exception, match="made to fail"):
        save(failing(frame, 2), target)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_overwrite_append_and_no_rows_on_s3(spark, s3, folder):
    options = {f"storage.{key}": value for key, value in s3.storage.items()}
    unspool.write(folder / "part-%05d.parquet", [{"id": -1}] * 4, shard_records=1)
    save(spark.range(0, 4, numPartitions=2), s3.base, **options)
    save(spark.range(0, 6, numPartitions=3).where("id > 3"), s3.base, "append", **options)
    assert [row.id for row in load(spark, s3.base, **options).collect()] == list(range(6))
    assert len([path for path in folder.rglob("*") if path.is_file()]) == 3
    save(spark.range(0), s3.base, **options)
    assert (list(unspool.open(folder).schema), read(folder)) == (["id"], [])


def test_timestamps_keep_their_instant(spark, tmp_path):
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    try:
        frame = spark.sql(
            "select timestamp'2024-03-01 09:00:00.000005' as at, "
            "timestamp_ntz'2024-03-01 09:00:00' as wall, named_struct('at', at) as event"
        )
        save(frame, tmp_path)
    finally:
        spark.conf.unset("spark.sql.session.timeZone")
    instant = datetime.datetime(2024, 3, 1, 0, 0, 0, 5, datetime.UTC)
    assert pq.read_table(tmp_path).to_pylist() == [
        {"at": instant, "wall": datetime.datetime(2024, 3, 1, 9), "event/at": instant}
    ]
    assert spark.read.parquet(str(tmp_path)).first()["at"] == frame.first()["at"]


def test_structs_are_written_as_from_arrow(spark, tmp_path):
    frame = spark.sql(
        "select named_struct('bytes', x'00', 'path', 'a') as file, map('k', 1) as pairs, "
        "array(named_struct('box', named_struct('x', 2))) as objects"
    )
    save(frame, tmp_path)
    assert pq.read_table(tmp_path).to_pylist() == [
        {
            "file": b"\0",
            "file/path": "a",
            "pairs/key": ["k"],
            "pairs/value": [1],
            "objects/box/x": [2],
        }
    ]


def test_overwriting_a_folder_replaces_what_spark_wrote(spark, s3, folder, tmp_path):
    old = spark.range(100, 104, numPartitions=2)
    old.write.parquet(str(tmp_path / "out"))
    old.withColumn("odd", old.id % 2).write.mode("append").partitionBy("odd").parquet(
        str(tmp_path / "out")
    )
    (tmp_path / "out" / "README.md").write_text("About the data.")
    shutil.copytree(tmp_path / "out", folder, dirs_exist_ok=True)
    options = {f"storage.{key}": value for key, value in s3.storage.items()}
    for target, place in [(tmp_path / "out",) * 2, (s3.base, folder)]:
        save(spark.range(3, numPartitions=1), target, **options)
        assert read_ids(place) == [0, 1, 2]
        left = {path.name for path in place.rglob("*") if path.is_file()}
        assert left == {"part-00000.parquet", "README.md", "_SUCCESS", "._SUCCESS.crc"}
    assert spark.read.parquet(str(tmp_path / "out" / "part-*")).count() == 3


def test_a_commit_keeps_the_staged_shards_until_they_are_copied(spark, amazon):
    options = {f"storage.{key}": value for key, value in amazon.storage.items()}
    uploaded = threading.Event()

    def refuse_the_second_task(request):
        if request.method == "POST" and "uploads" in request.path and next(uploads):
            uploaded.wait(TIMEOUT)
            return error(403, "Refused")
        if request.method == "POST" and "uploadId" in request.path:
            amazon.before = lambda request: "uploads" in request.path and error(403, "Refused")
            answer = amazon.answer(request)
            uploaded.set()
            return answer

    amazon.before, uploads = refuse_the_second_task, itertools.count()
    with pytest.raises(Exception, match="Refused"):
        save(spark.range(4, numPartitions=2), amazon.base, **options)
    assert uploaded.is_set() and not amazon.objects
    amazon.before = lambda request: request.headers[amazon.copy_header] and error(200, "Broken")
    with pytest.raises(Exception, match="which is kept"):
        save(spark.range(4, numPartitions=2), amazon.base, **options)
    assert all(key.startswith(".unspool-") for key in amazon.objects)
    staged = [f"{amazon.base}/{key}" for key in amazon.objects]
    assert sorted(read_ids(staged, storage=amazon.storage)) == [0, 1, 2, 3]


def test_mistakes_are_named(spark, tmp_path):
    with pytest.raises(Exception, match="there is no option 'feilds'"):
        load(spark, SAMPLE, feilds="text")
    shutil.copy(SAMPLE, path := tmp_path / "cut.tfrecord")
    os.truncate(path, path.stat().st_size - 3)
    with pytest.raises(Exception, match="truncated"):
        load(spark, path).count()


def test_tar_keys_differ_across_tasks_and_file_urls_are_paths(spark, tmp_path):
    save(spark.range(0, 6, numPartitions=3), f"file:{tmp_path}/%d.tar")
    assert len({record["__key__"] for record in read(tmp_path)}) == 6
    assert load(spark, f"file://{tmp_path}").count() == 6


def test_audio_is_declared_as_in_a_schema_file(spark):
    path, source = ROOT / "samples" / "speech.tar", "flac;mp3;opus"
    fields = {
        "audio": {"source": source, "encoding": "audio", "rate": 8000, "channels": 1},
        "seconds": {"source": source, "encoding": "duration"},
    }
    rows = load(spark, path, fields=json.dumps(fields)).collect()
    declared = {"audio": unspool.audio(source, rate=8000), "seconds": unspool.duration(source)}
    assert [row.asDict() for row in rows] == read(path, declared)


def test_a_filter_and_a_schema_spare_reading(spark, tmp_path):
    for lang, ids in {"en": [0, 1, 2], "fr": [3]}.items():
        texts = pa.array([b"\xff"] * len(ids)).view(pa.string())
        (tmp_path / f"lang={lang}").mkdir()
        pq.write_table(pa.table({"id": ids, "bad": texts}), tmp_path / f"lang={lang}/a.parquet")
    conditions = json.dumps([["lang", "==", "en"], ["id", ">", 0]])
    reader = spark.read.format("unspool").schema("id long, lang string")
    frame = reader.option("filter", conditions).load(str(tmp_path))
    assert frame.rdd.getNumPartitions() == 1
    # With `pushFilters`, the second query would have only the rows of the first.
    assert [tuple(row) for row in frame.where("id = 2").collect()] == [(2, "en")]
    assert [row.id for row in frame.collect()] == [1, 2]


def test_a_folder_of_pictures_is_read_in_parts(spark, tmp_path):
    frame = load(spark, classes(tmp_path, 3, 10))
    found = sorted(map(tuple, frame.select("__key__", "label").collect()))
    assert found == [(f"c{c}/{n:03}", c) for c in range(3) for n in range(10)]
    assert len({str(row.image) for row in frame.collect()}) == 30


def test_json_lines_go_both_ways(spark, tmp_path):
    rows = [(2**60 + n, None if n else "é", [n], (0.5,), n % 2) for n in range(3)]
    frame = spark.createDataFrame(
        rows, "id long, s string, v array<long>, m struct<x:double>, k int"
    )
    frame.write.partitionBy("k").json(str(tmp_path / "theirs"), compression="gzip")
    ours = load(spark, tmp_path / "theirs")
    names, flat = ["id", "s", "v", "m/x", "k"], [(*row[:3], 0.5, row[4]) for row in rows]
    assert sorted(map(tuple, ours.select(*names).collect())) == flat
    ours.write.format("unspool").mode("overwrite").save(str(tmp_path / "ours/%05d.jsonl"))
    again = spark.read.json(str(tmp_path / "ours"))
    assert sorted(map(tuple, again.select(*names).collect())) == flat
