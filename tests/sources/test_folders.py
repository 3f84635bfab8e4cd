"""What tools leave in a folder beside the data: logs, summaries, tables and unfinished files."""

import json
import shutil

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog.sql import SqlCatalog

import unspool
from command import report, run, verify
from helpers import numbered, read, read_ids
from remote import flags

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def parquet(path, ids):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"id": list(ids)}), path)


@pytest.fixture(params=["local", "s3"])
def place(request, tmp_path):
    """A folder to fill, its name for unspool, and the settings that lead there."""
    if request.param == "local":
        return tmp_path, str(tmp_path), {}
    s3 = request.getfixturevalue("s3")
    return request.getfixturevalue("folder"), s3.base, s3.storage


ROWS = pa.table({"id": [1, 2, 3], "year": [2024] * 3})


def delta(folder):
    deltalake.write_deltalake(folder / "t", ROWS, partition_by=["year"])
    deltalake.DeltaTable(folder / "t").delete("id = 2")
    return deltalake.DeltaTable(folder / "t").to_pyarrow_dataset().scanner().to_reader()


def iceberg(folder):
    catalog = SqlCatalog("test", uri="sqlite:///:memory:")
    catalog.create_namespace("db")
    table = catalog.create_table("db.t", ROWS.schema, location=f"file://{folder}/t")
    table.append(ROWS)
    table.delete("id = 2")
    return table.scan().to_arrow_batch_reader()


def hudi(folder):
    """Two versions of one file group, laid out as Hudi's specification says."""
    for instant, ids in [(20240101000000000, [1, 2, 3]), (20240102000000000, [1, 3])]:
        parquet(folder / "t" / "2024" / f"425388c7-0_1-4-0_{instant}.parquet", ids)
    (folder / "t" / ".hoodie").mkdir()
    (folder / "t" / ".hoodie" / "hoodie.properties").write_text("hoodie.table.name=t\n")
    (folder / "t" / "2024" / ".hoodie_partition_metadata").write_text("partitionDepth=1\n")


@pytest.mark.parametrize(
    ("make", "name", "part"),
    [(delta, "Delta", "year=2024"), (iceberg, "Iceberg", "data"), (hudi, "Hudi", "2024")],
)
def test_tables_are_refused(place, make, name, part):
    folder, base, storage = place
    make(folder)
    for source in (
        base,
        f"{base}/*",
        f"{base}/t",
        f"{base}/t/{part}",
        f"{base}/t/{part}/*.parquet",
    ):
        with pytest.raises(unspool.FormatError, match=f"{name} table.*Arrow"):
            unspool.open(source, split="all", storage=storage)
    assert f"{name} table" in run("verify", f"{base}/t", *flags(storage), status=1)[1]
    named = [f"{base}/t/{part}/{it.name}" for it in (folder / "t" / part).glob("*.parquet")]
    assert sorted(read_ids(named, storage=storage)) == [1, 1, 2, 3, 3]


@pytest.mark.parametrize("make", [delta, iceberg])
def test_tables_come_in_as_the_error_says(tmp_path, make):
    unspool.write(tmp_path / "out/%05d.parquet", make(tmp_path))
    assert read_ids(tmp_path / "out") == [1, 3]


def test_folders_that_only_look_like_tables(tmp_path):
    parquet(tmp_path / "data" / "part-0.parquet", [1])
    (tmp_path / "metadata").mkdir()
    (tmp_path / "metadata" / "images.metadata.json").write_text("{}")
    assert read_ids(tmp_path) == read_ids(tmp_path / "data") == [1]


def test_a_cache_of_the_hub_is_opened_by_its_snapshot(tmp_path):
    repository = tmp_path / "datasets--me--data"
    parquet(repository / "blobs" / "5f2e", [1])
    (snapshot := repository / "snapshots" / "0c1d").mkdir(parents=True)
    (snapshot / "a.parquet").symlink_to("../../blobs/5f2e")
    with pytest.raises(ValueError, match="snapshots"):
        unspool.open(repository)
    assert read_ids(snapshot) == [1]


def summarised(folder):
    table, footers = pa.table({"id": [1, 2, 3]}), []
    pq.write_to_dataset(table, folder, metadata_collector=footers)
    pq.write_metadata(table.schema, folder / "_metadata", metadata_collector=footers)
    pq.write_metadata(table.schema, folder / "_common_metadata")


def test_parquet_summaries_are_no_data(place):
    folder, base, storage = place
    summarised(folder)
    # The last is what a shell makes of the glob.
    for sources in ([base], [f"{base}/*"], [f"{base}/{it.name}" for it in folder.iterdir()]):
        assert unspool.open(sources, storage=storage).count() == 3
        assert verify(*sources, *flags(storage), "--deep", status=0)["records"] == 3
    with pytest.raises(unspool.FormatError, match="summary"):
        unspool.open(f"{base}/_metadata", storage=storage)


@pytest.mark.parametrize("ending", ["tar", "tfrecord"])
def test_img2dataset_folder_opens_as_its_shards(place, ending):
    folder, base, storage = place
    for shard in range(2):
        unspool.write(folder / f"{shard:05}.{ending}", [{"id": shard}])
        parquet(folder / f"{shard:05}.parquet", [10 + shard, -1])
        (folder / f"{shard:05}_stats.json").write_text('{"count": 2, "successes": 1}')
    assert read_ids(base, storage=storage) == read_ids(f"{base}/*", storage=storage) == [0, 1]
    assert verify(base, *flags(storage), status=0)["files"] == 2
    assert read_ids(base, format="parquet", storage=storage) == [10, -1, 11, -1]
    (folder / f"00001.{ending}").unlink()
    with pytest.raises(unspool.FormatError, match=r"00001\.parquet"):
        read(base, storage=storage)


def test_lerobot_tables_are_no_frames(tmp_path):
    parquet(tmp_path / "data/chunk-000/file-000.parquet", [0, 1])
    parquet(tmp_path / "meta/episodes/chunk-000/file-000.parquet", [7])
    parquet(tmp_path / "meta/tasks.parquet", [8])
    (tmp_path / "meta/info.json").write_text('{"codebase_version": "v3.0"}')
    assert read_ids(tmp_path) == [0, 1]
    assert read_ids(tmp_path / "meta") == [7, 8]


@pytest.mark.parametrize(
    "name",
    [
        "_temporary/0/task/a.rec",
        "incomplete.AB12CD_1.0.0/a.rec",
        "1.0.0.incompleteAB12CD/a.rec",
        "beam-temp-a-5f2e/0c1d.a",
        f"incomplete.{'0f' * 16}.a.rec",
        "a.rec._COPYING_",
        "a.rec_.gstmp",
        "a.rec.part",
    ],
)
def test_unfinished_copies_are_no_data(place, name):
    folder, base, storage = place
    unspool.write(folder / "a.rec", [{"id": 0}], format="tfrecord")
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(folder / "a.rec", folder / name)
    for source in (base, f"{base}/*", f"{base}/**/*a*"):
        assert read_ids(source, storage=storage) == [0]
    assert read_ids(f"{base}/{name}", storage=storage) == [0]


def test_an_unfinished_shard_with_no_finished_one_is_reported(write, tmp_path):
    write(write(numbered(0, 3), "a.rec").read_bytes()[:-3], "b.rec.part")
    with pytest.raises(unspool.CorruptError, match=r"b\.rec\.part"):
        read(tmp_path)


def test_only_committed_files_of_a_stream_count(place):
    folder, base, storage = place
    (log := folder / "_spark_metadata").mkdir()
    for number in range(4):
        parquet(folder / f"part-{number}.parquet", [number])
    for name, numbers in {"8": [0], "9.compact": [0, 1], "10": [3]}.items():
        lines = [json.dumps({"path": f"file:///moved/part-{n}.parquet"}) for n in numbers]
        (log / name).write_text("\n".join(["v1", *lines]))
    with pytest.warns(match="1 file that Spark has not committed.*part-2"):
        assert read_ids(base, storage=storage) == [0, 1, 3]
    (log / "11").write_text("v2\n")
    with pytest.raises(unspool.FormatError, match="_spark_metadata/11"):
        unspool.open(base, storage=storage)


def test_a_failed_write_of_databricks_does_not_count(place):
    folder, base, storage = place
    for write in (11, 12):
        parquet(folder / f"part-00000-tid-{write}-5f2e-1-c000.snappy.parquet", [write])
        (folder / f"_started_{write}").touch()
    (folder / "_committed_12").write_text('{"added": [], "removed": []}')
    with pytest.warns(match="not committed.*tid-11"):
        assert read_ids(base, storage=storage) == [12]


def test_files_that_databricks_has_overwritten_do_not_count(place):
    folder, base, storage = place
    for year in ("year=1", "year=2"):
        names = [f"part-00000-tid-{write}-5f2e-1-c000.snappy.parquet" for write in (11, 12)]
        for write, name in zip((11, 12), names, strict=True):
            parquet(folder / year / name, [write])
            (folder / year / f"_started_{write}").touch()
            commit = {"added": [name], "removed": names[:1] * (write == 12 and year == "year=1")}
            (folder / year / f"_committed_{write}").write_text(json.dumps(commit))
    assert read_ids(f"{base}/year=1", storage=storage) == [12]
    assert read_ids(base, fields=["id", "__file__"], storage=storage) == [12, 11, 12]
    (folder / "year=1" / "_committed_12").write_text('{"added": [')
    with pytest.raises(unspool.CorruptError, match="_committed_12"):
        unspool.open(base, storage=storage)


def fill(folder, names):
    for number, name in enumerate(names.split()):
        parquet(folder / name, [number])


@pytest.mark.parametrize(
    ("names", "missing"),
    [
        ("a-00000-of-00003.pq a-00002-of-00003.pq", "1 shard of 3: a-00001-of-00003.pq"),
        ("a-00000-of-00008", "7 shards of 8: a-00001-of-00008 to a-00007-of-00008"),
        ("a-00001-of-00003-9f3a.pq a-00002-of-00003-77aa.pq", "1 shard of 3: a-00000-of-00003*"),
        ("a_1_of_3.pq a_3_of_3.pq", "1 shard of 3: a_2_of_3.pq"),
        ("de/a-0-of-2 en/a-0-of-2 en/a-1-of-2", "1 shard of 2: de/a-1-of-2"),
        ("a-0-of-2 b-1-of-2", "1 shard of 2: a-1-of-2"),
        ("a-0-of-3 a-2-of-3 a-1-of-3.crc", "1 shard of 3: a-1-of-3"),
    ],
)
def test_a_folder_that_lacks_a_numbered_shard_is_refused(place, names, missing):
    folder, base, storage = place
    fill(folder, names)
    for checksum in folder.glob("*.crc"):
        checksum.write_text("0123")
    with pytest.raises(FileNotFoundError) as caught:
        unspool.open(base, storage=storage)
    assert missing in str(caught.value)
    assert read_ids(str(caught.value).split('"')[-2], storage=storage)[0] == 0
    assert {it["kind"] for it in verify(base, *flags(storage))["faults"]} == {"missing"}


@pytest.mark.parametrize(
    "names",
    [
        "a-00000-of-00002-9f3a.pq a-00001-of-00002-77aa.pq",
        "a-1-of-2 a-2-of-2",
        "a-0-of-2 a-1-of-2 a-2-of-2",
        "0/a-0-of-3 0/a-1-of-3 1/a-2-of-3",
        "host1-0-of-2 host2-1-of-2",
        "a-2024-01-01T00:00:00.000Z-2024-01-01T00:01:00.000Z-00003-of-00005",
        "top-10-of-2024.pq",
    ],
)
def test_numbering_that_lacks_nothing(tmp_path, names):
    fill(tmp_path, names)
    assert read_ids(tmp_path) == list(range(len(names.split())))
    verify(tmp_path, status=0)


def test_the_glob_for_a_partial_download_leaves_out_nothing_unsaid(tmp_path):
    fill(tmp_path, "a-0-of-9 a-1-of-9")
    with pytest.raises(FileNotFoundError, match=r'a-\*-of-9\*" with no split=$'):
        unspool.open(tmp_path)
    fill(tmp_path, "b-0-of-1 extra")
    with pytest.raises(FileNotFoundError, match="globs for the 2 shards of other names"):
        unspool.open(tmp_path)


def test_only_the_chosen_files_must_be_whole(tmp_path):
    fill(tmp_path, "test-00000-of-00002 train-00000-of-00002 train-00001-of-00002")
    assert read_ids(tmp_path, split="train") == [1, 2]
    for split in ("test", "all"):
        with pytest.raises(FileNotFoundError, match="test-00001-of-00002"):
            unspool.open(tmp_path, split=split)
    (tmp_path / "test-00000-of-00002").unlink()
    card = "---\nconfigs:\n- config_name: default\n  data_files: train-00001-*\n---\n"
    (tmp_path / "README.md").write_text(card)
    with pytest.warns(match="no config"):
        assert read_ids(tmp_path) == [2]


LINES = b"".join(b"|id %d\n" % n for n in range(300))


@pytest.mark.parametrize(
    "content",
    [
        bytes(1024) + LINES[1024:],
        b"\xfe\x01x" + LINES[3:],
        b"oops\n" + LINES,
        b"version https://git-lfs.github.com/spec/v1\noid sha256:12\nsize 3\n",
    ],
    ids=["zeros", "binary", "text", "pointer"],
)
def test_a_text_shard_with_a_damaged_start_is_no_sidecar(place, content):
    folder, base, storage = place
    (folder / "a.txt").write_bytes(LINES)
    (folder / "b.txt").write_bytes(content)
    with pytest.raises((unspool.FormatError, unspool.CorruptError), match=r"b\.txt"):
        read(base, storage=storage)
    assert verify(base, *flags(storage))["faults"][0]["path"].endswith("b.txt")
    (folder / "b.txt").write_text("The lines look like this:\n\n|id 1\n\nThat is all.\n")
    with pytest.warns(match=r"another start.*b\.txt"):
        assert len(read(base, storage=storage)) == 300


def test_an_empty_shard_is_reported_whatever_its_name(place):
    folder, base, storage = place
    parquet(folder / "cats.parquet", [0])
    (folder / "dogs.parquet").touch()
    with pytest.raises(unspool.CorruptError, match=r"dogs\.parquet.*empty"):
        read(base, storage=storage)


@pytest.mark.parametrize("name", ["more.jsonl", "more.csv", "deep/more.tsv"])
def test_a_large_table_that_is_passed_over_is_named(place, name):
    folder, base, storage = place
    parquet(folder / "a.parquet", range(100))
    (folder / "deep").mkdir()
    (folder / name).write_text('{"id": 1}\n' * 500)
    with pytest.warns(match=f"ignored 1 file.*5.0 kB.*{name}"):
        assert unspool.open(base, storage=storage).count() == 100
    out, err = run("verify", base, *flags(storage))
    assert name in err and "warning" in out
    assert name in verify(base, *flags(storage), status=0)["warnings"][0]
    assert unspool.open(f"{base}/*.parquet", storage=storage).count() == 100


def test_small_or_hidden_tables_are_not_named(place):
    folder, base, storage = place
    parquet(folder / "train.parquet", range(100_000))
    parquet(folder / "test.parquet", [0])
    (folder / "labels.csv").write_text("0,cat\n" * 1000)
    (folder / "_temporary").mkdir()
    for name in ("_temporary/a.csv", ".a.csv"):
        (folder / name).write_text("0,cat\n" * 100_000)
    assert unspool.open(base, split="test", storage=storage).count() == 1
    assert f"{base}/labels.csv" in report(base, "--split", "test", *flags(storage))["passed_over"]
