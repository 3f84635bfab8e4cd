"""Files that a release wrote are read by every later one, and those of a later one do no harm."""

import json
import os
import shutil

import numpy as np
import pytest

import orders
import stored
import unspool
from cntk_files import STREAMS, declared, load
from command import cat, run
from helpers import ROOT, example, plain, read
from packs import content
from pictures import png

RECORDS = plain(stored.RECORDS)


RELEASES = sorted(os.listdir(ROOT / "tests" / "fixtures"))
since_0_2 = pytest.mark.parametrize("old", RELEASES[1:], indirect=True)


@pytest.fixture(params=RELEASES)
def old(request, tmp_path):
    """A copy of one release's files."""
    folder = shutil.copytree(ROOT / "tests" / "fixtures" / request.param, tmp_path / "old")
    for name in stored.INDEXED:
        os.utime(folder / name, (stored.MODIFIED, stored.MODIFIED))
    return folder


def change(path, old, new):
    data = path.read_bytes()
    assert old in data and len(old) == len(new)
    path.write_bytes(data.replace(old, new))
    return path


@pytest.mark.parametrize("name", stored.INDEXED)
@pytest.mark.parametrize("is_newer", [False, True])
def test_index_is_used_unless_it_is_newer(old, name, is_newer, cache):
    index = old / f".{name}.uidx"
    if is_newer:
        change(index, b"UNSPLIDX\x01\0\0\0", b"UNSPLIDX\x63\0\0\0")
    before = index.read_bytes()
    data = unspool.open(old / name).indexed()
    assert len(data) == stored.COUNT
    for number in [599, 0, 512, 300, 511]:
        assert data[number] == {"id": number, "pad": stored.padding(number, stored.INDEXED[name])}
    # One that had to be built is saved in the cache.
    assert len(list(cache.rglob("*.uidx"))) == is_newer
    assert index.read_bytes() == before


def test_index_does_not_hide_that_images_are_upright(old, cache):
    os.utime(old / "turned.parquet", (stored.MODIFIED, stored.MODIFIED))
    dataset = unspool.open(old / "turned.parquet")
    assert next(iter(dataset))["x"].shape == dataset.indexed()[0]["x"].shape == (3, 2, 3)
    assert not list(cache.rglob("*.uidx"))


@pytest.mark.parametrize("name", stored.INDEXED)
def test_index_is_built_again_with_the_same_bytes(old, name):
    index = old / f".{name}.uidx"
    before = index.read_bytes()
    index.unlink()
    run("index", old / name)
    assert index.read_bytes() == before


def test_notes_are_written_with_the_same_bytes(old, tmp_path):
    import pyarrow.parquet as pq

    def notes(folder):
        schema = pq.read_schema(folder / "records.parquet")
        return [it.metadata[b"unspool"] for it in schema], (folder / "records.tar").read_bytes()

    for ending in ("tar", "parquet"):
        unspool.write(tmp_path / f"records.{ending}", stored.RECORDS, stored.FIELDS)
    assert notes(tmp_path) == notes(old)


@pytest.mark.parametrize("mode", stored.STATES)
@pytest.mark.parametrize("keeps_index", [False, True])
def test_loader_goes_on_with_the_same_records(old, mode, keeps_index):
    saved, name = json.loads((old / f"{mode}.json").read_text()), stored.STATES[mode]
    if not keeps_index:
        (old / f".{name}.uidx").unlink()
    loader = stored.loader(old / name)
    with pytest.raises(ValueError, match=r"version 99.*Upgrade"):
        loader.load_state_dict(saved["state"] | {"version": 99})
    loader.load_state_dict(saved["state"])
    assert loader.state_dict()["mode"] == mode
    assert loader.state_dict()["version"] == saved["state"]["version"]
    assert [number for batch in loader for number in batch["id"].tolist()] == saved["rest"]
    assert next(iter(loader))["id"].tolist() == saved["next"]


@since_0_2
def test_streams_budgets_and_mixes_go_on_with_the_same_batches(old):
    saved = json.loads((old / "states.json").read_text())
    for name, loader in stored.later_loaders(old).items():
        loader.load_state_dict(saved[name]["state"])
        assert [batch["id"].tolist() for batch in loader] == saved[name]["rest"] != []


@since_0_2
def test_later_formats(old):
    assert [read(old / name) for name in stored.LATER_FILES] == [stored.ROWS] * 4
    assert read(old / "records.arrow") == RECORDS


@pytest.mark.parametrize("name", orders.DATASETS)
def test_shuffled_order(old, name, tmp_path):
    expected = json.loads((old / "orders.json").read_text())[name]
    assert orders.digests(name, old, tmp_path) == expected


@pytest.mark.parametrize("name", stored.KILLED)
def test_old_shards_of_a_killed_write_are_put_back(old, name):
    with pytest.raises(unspool.FormatError, match="Write the dataset again"):
        read(old / name)
    with pytest.raises(FileExistsError):
        unspool.Writer(old / name / "%d.tfrecord")
    assert sorted(os.listdir(old / name)) == [f"{n}.tfrecord" for n in range(3)]
    assert read(old / name) == [{"id": n} for n in range(3)]


def test_schema_file_with_every_member(old, write):
    picture = png(np.full((4, 4, 3), 9, "uint8"))
    payload = example(
        {"n": 2, "raw": b"\1\0\2", "label": 1, "png": picture}, {"s": [[1, 2], [3, 4]]}
    )
    assert cat(write([payload]), "--schema", old / "declarations.json") == [
        {
            "count": 2,
            "price": 0.5,
            "words": [256.0, 512.0],
            "label": 1,
            "small": [[[9], [9]]],
            "s": [[1, 2], [3, 4]],
        }
    ]
    (first, *_) = cat(old / "sequences.ctf", "--schema", old / "sparse.json")
    assert first == {"w": stored.SEQUENCES[0]["words"]}


def test_schema_file(old):
    arguments = old / "records.tfrecord", "--schema", old / "schema.json"
    assert cat(*arguments) == RECORDS != cat(old / "records.tfrecord")
    change(old / "schema.json", b'"version": 1', b'"version":99')
    assert "version 99. Upgrade" in run("cat", *arguments, status=2)[1]


def test_notes_of_parquet(old):
    assert read(old / "records.parquet") == RECORDS
    assert unspool.open(old / "records.parquet").schema["tokens"].steps


def test_note_of_a_tar_shard(old, tmp_path):
    assert read(unspool.write(tmp_path / "a.parquet", unspool.open(old / "records.tar"))) == RECORDS


def test_newer_notes_are_passed_over_as_by_other_readers(old, tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    shard = change(old / "records.tar", b'"version":1', b'"version":9')
    (copy,) = unspool.write(tmp_path / "a.parquet", unspool.open(shard))
    assert [record["label.cls"] for record in read(copy)] == [0, 1, 2]

    table = pq.read_table(old / "records.parquet", columns=["depth"])
    note = json.loads(table.field(0).metadata[b"unspool"])
    found = []
    for version in (note["version"], 99):
        field = table.field(0).with_metadata({"unspool": json.dumps(note | {"version": version})})
        pq.write_table(pa.table(table.columns, schema=pa.schema([field])), copy)
        found.append(read(copy)[1]["depth"])
    assert found == [[[1, 1]], b"\1\0\1\0"]


@pytest.mark.parametrize("ending", ["cbf", "ctf", "parquet"])
def test_sequences(old, ending):
    fields = declared(STREAMS) if ending == "ctf" else None
    assert load(old / f"sequences.{ending}", fields) == stored.SEQUENCES


@pytest.mark.parametrize("name", stored.PACKS)
def test_packs(old, name):
    assert content(unspool.open_pack(old / name)) == content(unspool.Pack(*stored.PACKS[name]))


def test_newer_safetensors_metadata_is_refused(old):
    path = change(old / "pack.safetensors", b'"unspool.version":"1"', b'"unspool.version":"9"')
    with pytest.raises(unspool.FormatError, match=r'version "9".*Upgrade'):
        unspool.open_pack(path)
