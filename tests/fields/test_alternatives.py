"""Sources such as "jpg;png", which give the first that a record has."""

import gzip
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cntk_files as cntk
import pictures
import tars
import unspool
from command import cat, run
from helpers import example, plain, read, read_x, unbatch
from unspool import tensor

FILES = {
    "jpg": pictures.jpeg(),
    "png": pictures.png(pictures.draw(5, 7, 1)),
    "webp": pictures.encode(pictures.draw(6, 4), "WEBP", lossless=True),
}
CHOSEN = ["jpg", "png", "webp", "jpg", None]


@pytest.fixture
def photos(tmp_path):
    samples = [["jpg"], ["png"], ["webp"], ["png", "jpg"], ["txt"]]
    members = [(f"s{n}.{it}", FILES.get(it, b"")) for n, all in enumerate(samples) for it in all]
    return tars.shard(tmp_path, members)


def test_images(photos):
    ds = unspool.open(photos, ["jpg;PNG; webp;gif"])
    (field,) = ds.schema.values()
    assert (field.shape, field.encoding) == ((None, None, 3), "image")
    for other in (
        ds,
        pickle.loads(pickle.dumps(ds)),
        unspool.open(photos, ds.schema),
        ds.indexed(),
    ):
        *found, last = (record[field.name] for record in other)
        for pixels, name in zip(found, CHOSEN, strict=False):
            pictures.assert_same(pixels, pictures.pillow(FILES[name], "RGB"), within=1)
        assert last is None
    image = unspool.image("jpg;png;webp", size=(4, 4), default=0)
    (batch,) = unspool.open(photos, {"image": image}).batches(5)
    assert batch["image"].any(axis=(1, 2, 3)).tolist() == [True] * 4 + [False]
    assert read_x(photos, "png;jpg", decode=False)[3] == FILES["png"]


@pytest.mark.parametrize("ending", ["tar", "parquet", "tfrecord"])
def test_files_are_copied_as_they_are(photos, tmp_path, ending):
    out = tmp_path / f"out.{ending}"
    run("convert", photos, out, "--select", "__key__,image=jpg;png;webp")
    stored = [next(v for k, v in it.items() if "image" in k) for it in read(out, decode=False)]
    assert stored == [FILES.get(name) for name in CHOSEN]


def test_extract(photos, tmp_path):
    run("extract", photos, "--field", "jpg;png", "--to", tmp_path / "out/{__key__}.bin")
    assert (tmp_path / "out/s1.bin").read_bytes() == FILES["png"]


def test_arrays_in_a_tar(tmp_path):
    first, second = np.arange(3, dtype="int16"), np.arange(2, dtype="float32")
    members = [("a.npy", tars.npy(first)), ("b.x.npy", tars.npy(second))]
    path = tars.shard(tmp_path, [*members, ("c.npy.gz", gzip.compress(tars.npy(first + 1)))])
    assert read_x(path, "npy;x.npy") == [[0, 1, 2], [0, 1], None]
    assert read_x(path, "npy.gz;npy") == read_x(path, "npy;npy.gz") == [[0, 1, 2], None, [1, 2, 3]]


def test_members_among_them(tmp_path, write):
    members = [("a.txt", b"own"), ("a.json", b'{"text": "no", "w": 1}')]
    path = tars.shard(tmp_path, [*members, ("b.json", b'{"text": "inner", "width": 2.5}')])
    assert read_x(path, "txt;json/text") == ["own", "inner"]
    assert read_x(path, "json/width;json/rare;json/w") == [1, 2.5]
    path = write([example({"n": 1}), example({"meta": b'{"n": 2}'}), example({"other": 0})])
    assert read_x(path, "n;meta/n") == [1, 2, None]
    assert read_x(path, tensor("meta/n;n", dtype="int8", default=9)) == [1, 2, 9]


def test_examples(write):
    records = [{"a": 1, "b": [0.5, 1.5]}, {"b": [2.5]}, {"c": b"x"}]
    path = write(list(map(example, records)))
    assert read_x(path, "a;b") == [[1], [2.5], None]
    assert read_x(path, "b;a") == [[0.5, 1.5], [2.5], None]
    assert cat(path, "--select", "c", "--where", "z;a=1") == [{"c": None}]
    path = write([example({}, {"a": [[1], [2]]}), example({}, {"b": [[3]]})])
    assert read_x(path, "a;b") == [[1, 2], [3]]


def test_parquet(tmp_path):
    columns = {
        "a": pa.array([[1], None, [], None], pa.list_(pa.int8())),
        "b": [[7], [300, 2], [7], None],
        "seconds": pa.array([1] * 4, pa.duration("s")),
        "millis": pa.array([1] * 4, pa.duration("ms")),
    }
    pq.write_table(pa.table(columns), path := tmp_path / "data.parquet")
    ds = unspool.open(path, {"x": "a;b"})
    assert [it["x"] for it in unbatch(ds.batches(3))] == [[1], [300, 2], [], None]
    with pytest.raises(unspool.SchemaError, match="stand for different things"):
        unspool.open(path, ["seconds;millis"])


def test_streams(write):
    ctf = write(b"0 |a 1 2 |s 1:1\n1 |b 3 4 |t 2:5\n", "data.ctf")
    streams = [cntk.Stream("a", 2), cntk.Stream("b", 2)]
    cbf = write(cntk.cbf([{"a": [[1, 2]], "b": []}, {"a": [], "b": [[3, 4]]}], streams), "data.cbf")
    assert read_x(ctf, "a;b") == read_x(cbf, "a;b") == [[[1, 2]], [[3, 4]]]
    for source in ("s;t", unspool.sparse("s;t", dim=3)):
        assert [plain(it["x"].values) for it in unspool.open(ctf, {"x": source})] == [[1], [5]]


def test_a_stored_name_wins(write):
    assert read_x(write([example({"a;b": 1, "a": 2}), example({"a": 3})]), "a;b") == [1, None]


def test_what_no_field_holds_is_refused(photos, write):
    with pytest.raises(unspool.SchemaError, match=r'both "jpg" \(uint8.* and "txt" \(str'):
        unspool.open(photos, ["jpg;txt"])
    with pytest.raises(unspool.SchemaError, match=r'named "jpeg;bmp"\. Did you mean "jpg"'):
        unspool.open(photos, ["jpeg;bmp"])
    path = write([example({"a": 1, "b": b"x"})])
    for source in ("a;b", "z;__file__"):
        with pytest.raises(unspool.SchemaError, match="separate field"):
            unspool.open(path, [source])
    with pytest.warns(UserWarning, match='"y;z"'):
        assert read_x(path, tensor("y;z", dtype="int8", shape=(), default=4)) == [4]
