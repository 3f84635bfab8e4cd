"""What is written, as the readers that each format is made for see it."""

import gzip
import json
import subprocess
import zlib

import duckdb
import msgpack
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import unspool
from helpers import INT64_MAX, INT64_MIN, read
from written import PIXELS, image_file, members, samples

VECTORS = [{"x": np.full((n + 1, 2), n / 4, np.float32)} for n in range(5)]
MIXED = [
    {"id": INT64_MIN, "score": 0.5, "name": "é", "blob": b"\xff\0", "tokens": [1, -2, 1 << 40]},
    {"id": INT64_MAX, "score": None, "name": "", "blob": b"", "tokens": []},
    {"id": 0, "score": -1.25, "name": "c"},
]


@pytest.mark.parametrize("ending", ["tfrecord", "tfrecord.gz", "tar", "cbf", "ctf", "parquet"])
def test_round_trip(ending, tmp_path):
    path = tmp_path / f"out.{ending}"
    name = "x.npy" if ending == "tar" else "x"
    assert unspool.write(path, VECTORS) == [str(path)]
    fields = {"x": unspool.tensor(name, dtype="float32", shape=(None, 2))}
    assert read(path, fields) == [{"x": record["x"].tolist()} for record in VECTORS]


def test_examples_equal_those_of_protobuf(tmp_path):
    import tensorflow as tf

    import oracle

    [path] = unspool.write(tmp_path / "a.tfrecord", MIXED)
    kinds = {"id": "int64", "score": "float32", "name": "bytes", "blob": "bytes", "tokens": "int64"}

    def feature(name, value):
        value = value.encode() if isinstance(value, str) else value
        return oracle.feature(kinds[name], value if isinstance(value, list) else [value])

    for payload, record in zip(oracle.payloads(path), MIXED, strict=True):
        expected = {name: feature(name, it) for name, it in record.items() if it is not None}
        assert tf.train.Example.FromString(payload).features.feature == expected
        assert len(payload) == len(oracle.example(expected))


@pytest.mark.parametrize("kind", ["int64", "float32", "bytes"])
def test_entries_of_every_size_equal_those_of_protobuf(kind, tmp_path):
    """Short keys with short values are written in another way than the rest."""
    import oracle

    lists = {
        "int64": [[300] * (n // 2) + [1] * (n % 2) for n in range(140)],
        "float32": [[n / 4] * n for n in range(40)],
        "bytes": [[b"x" * n] * count for n in range(140) for count in (1, n % 3)],
    }[kind]
    rows = [row for n, row in enumerate(lists + lists[::-1]) for row in [row, None][: 1 + n % 2]]
    element = pa.type_for_alias(kind.replace("bytes", "binary"))
    for length in [1, *range(26, 33), 120]:
        name = "k" * length
        table = pa.table({name: pa.array(rows, pa.list_(element))})
        [path] = unspool.write(tmp_path / f"{length}.tfrecord", table)
        features = [{} if row is None else {name: oracle.feature(kind, row)} for row in rows]
        assert oracle.payloads(path) == list(map(oracle.example, features))


def test_integers_of_every_length(tmp_path):
    import oracle

    edges = [sign * (1 << bits) + off for bits in range(63) for off in (-1, 0) for sign in (1, -1)]
    [path] = unspool.write(tmp_path / "a.tfrecord", [{"x": edges}])
    assert oracle.payloads(path) == [oracle.example({"x": oracle.feature("int64", edges)})]


def test_steps_make_a_sequence_example(tmp_path):
    import oracle

    records = [{"id": 1, "words": [[1, 2], [], None, [3]]}, {"id": 2, "words": []}, {"id": 3}]
    fields = {"id": "id", "words": unspool.steps(unspool.tensor(default=None))}
    [path] = unspool.write(tmp_path / "a.tfrecord", records, fields)
    assert list(map(oracle.parse, oracle.payloads(path))) == [
        ({"id": [1]}, {"words": [[1, 2], [], None, [3]]}),
        ({"id": [2]}, {"words": []}),
        ({"id": [3]}, {}),
    ]


@pytest.mark.parametrize(("ending", "kind"), [("gz", "GZIP"), ("zlib", "ZLIB")])
def test_tensorflow_reads_a_stream_that_several_threads_compressed(ending, kind, tmp_path):
    import tensorflow as tf

    import oracle

    noise = np.random.default_rng(0)
    records = [{"x": noise.bytes(3000) + bytes(3000)} for _ in range(1000)]
    [path] = unspool.write(tmp_path / f"a.tfrecord.{ending}", records, threads=3)
    found = tf.data.TFRecordDataset(path, kind).as_numpy_iterator()
    assert [oracle.parse(payload)[0] for payload in found] == [{"x": [it["x"]]} for it in records]
    # One stream, whose checksum is right.
    stream = zlib.decompressobj(47)
    unspool.write(tmp_path / "plain.tfrecord", records)
    with open(path, "rb") as file:
        assert stream.decompress(file.read()) == (tmp_path / "plain.tfrecord").read_bytes()
    assert stream.eof
    assert not stream.unused_data


def test_a_lone_field_named_record_is_the_payload(tmp_path):
    import oracle

    [path] = unspool.write(tmp_path / "a.tfrecord", [{"record": b"one"}, {"record": b""}])
    assert oracle.payloads(path) == [b"one", b""]


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "float64", "complex128"])
def test_tensorflow_parses_serialized_tensors(dtype, tmp_path):
    import tensorflow as tf

    import oracle

    arrays = [np.arange(6).reshape(2, 3).astype(dtype), np.ones((0, 200), dtype)]
    fields = {"x": unspool.tensor(encoding="tensor_proto")}
    [path] = unspool.write(tmp_path / "a.tfrecord", [{"x": it} for it in arrays], fields)
    for payload, array in zip(oracle.payloads(path), arrays, strict=True):
        found = tf.io.parse_tensor(oracle.parse(payload)[0]["x"][0], dtype).numpy()
        np.testing.assert_array_equal(found, array, strict=True)


def test_pixels_become_an_image_or_raw_bytes(tmp_path):
    import tensorflow as tf

    import oracle

    fields = {
        "file": unspool.image("x"),
        "small": unspool.image("x", size=(2, 3)),
        "raw": unspool.raw("x", dtype=">u2", shape=(4, 6, 3)),
    }
    [path] = unspool.write(tmp_path / "a.tfrecord", [{"x": PIXELS}], fields)
    found = {name: value for name, [value] in oracle.parse(*oracle.payloads(path))[0].items()}
    assert tf.io.decode_png(found["file"]).numpy().tolist() == PIXELS.tolist()
    assert tf.io.decode_png(found["small"]).shape == (2, 3, 3)
    assert found["raw"] == PIXELS.astype(">u2").tobytes()


@pytest.mark.parametrize("ending", ["tar", "tar.gz", "tgz"])
def test_webdataset_decodes_every_kind_of_member(ending, tmp_path):
    record = {
        "image/Encoded": image_file("PNG"),
        "png": PIXELS,
        "cls": 3,
        "label": -4,
        "caption": "é",
        "json": {"a": [1, None]},
        "boxes": np.eye(2, dtype=np.float16),
        "score": 0.1,
        "tags": ["a", "b"],
        "blob": b"\xff",
    }
    [path] = unspool.write(tmp_path / f"a.{ending}", [record])
    [found] = samples(path)
    np.testing.assert_equal(
        found,
        {
            "__key__": "000000000",
            "image_encoded.png": PIXELS,
            "png": PIXELS,
            "cls": 3,
            "label.cls": -4,
            "caption.txt": "é",
            "json": {"a": [1, None]},
            "boxes.npy": np.eye(2),
            "score.npy": 0.1,
            "tags.msg": ["a", "b"],
            "blob": b"\xff",
        },
    )
    assert found["boxes.npy"].dtype == np.float16


@pytest.mark.parametrize(
    ("kind", "ending"),
    [
        ("JPEG", "jpg"),
        ("PNG", "png"),
        ("WEBP", "webp"),
        ("GIF", "gif"),
        ("BMP", "bmp"),
        ("TIFF", "tiff"),
    ],
)
def test_an_image_gets_its_ending_and_keeps_its_bytes(kind, ending, tmp_path):
    [path] = unspool.write(tmp_path / "a.tar", [{"photo": image_file(kind)}])
    assert members(path) == {f"000000000.photo.{ending}": image_file(kind)}


@pytest.mark.parametrize(
    ("name", "value", "member"),
    [
        ("id", "x7", "id.txt"),
        ("id", b"12", "id.bin"),
        ("text", b"\xff", "text.bin"),
        ("json", b"{", "json.bin"),
        ("a.gz", b"plain", "a.gz.bin"),
        ("txt.gz", gzip.compress(b"a"), "txt.gz"),
        ("msg", [1, 2], "msg"),
    ],
)
def test_a_name_that_would_mislead_readers_gets_an_ending(name, value, member, tmp_path):
    [path] = unspool.write(tmp_path / "a.tar", [{name: value}])
    assert list(members(path)) == [f"000000000.{member}"]
    assert len(samples(path)) == len(read(path)) == 1


def test_keys_of_any_length_and_script(tmp_path):
    keys = [
        "a",
        "dir.v2/b",
        "k" * 96,
        "k" * 97,
        "long/" * 60 + "c",
        "ключ",
        *("n" * n for n in range(985, 990)),
    ]
    [path] = unspool.write(tmp_path / "a.tar", [{"__key__": key, "cls": 1} for key in keys])
    assert [sample["__key__"] for sample in samples(path)] == keys
    assert [record["__key__"] for record in read(path)] == keys
    listed = subprocess.run(
        ["tar", "--quoting-style=literal", "-tf", path], capture_output=True, check=True
    )
    assert listed.stdout.decode().split() == [f"{key}.cls" for key in keys]


def test_tar_passes_over_the_note_in_silence(tmp_path):
    [path] = unspool.write(tmp_path / "a.tar", [{"label": 1}])
    listed = subprocess.run(["tar", "-tf", path], capture_output=True, check=True)
    assert (listed.stdout, listed.stderr) == (b"000000000.label.cls\n", b"")


@pytest.mark.parametrize(
    "keys",
    [["a.b"], ["../a"], [""], ["a/"], ["a\0"], ["b", "a", "a"], ["a", "b", "a"], ["a", None]],
)
def test_a_key_that_would_not_be_read_back_is_refused(keys, tmp_path):
    with pytest.raises(unspool.SchemaError) as caught:
        unspool.write(tmp_path / "a.tar", [{"__key__": key, "cls": 1} for key in keys])
    assert (caught.value.field, caught.value.record) == ("__key__", len(keys) - 1)


def test_a_key_may_come_again_in_another_shard(tmp_path):
    records = [{"__key__": key, "cls": n} for n, key in enumerate("abab")]
    assert read(unspool.write(tmp_path / "%d.tar", records, shard_records=2)) == records


def test_two_names_for_one_member_are_refused(tmp_path):
    with pytest.raises(unspool.SchemaError, match="would both be the member"):
        unspool.write(tmp_path / "a.tar", [{"a/b": b"1", "A_b": b"2"}])


@pytest.mark.parametrize("record", [{"__key__": "__b"}, {"__key__": "b", "__KEY__": b"1"}])
def test_a_member_that_readers_would_ignore_is_refused(record, tmp_path):
    with pytest.raises(unspool.SchemaError):
        unspool.write(tmp_path / "a.tar", [{"__key__": "a", "cls": 1}, record])


def test_a_record_with_no_value_is_still_a_sample(tmp_path):
    [path] = unspool.write(tmp_path / "a.tar", [{"cls": 1}, {}, {"cls": 3}])
    assert [sample.get("cls") for sample in samples(path)] == [1, None, 3]


def test_members_of_one_name_can_differ_in_shape(tmp_path):
    arrays = [np.ones((2, 3)), np.ones((4, 1))]
    [path] = unspool.write(tmp_path / "a.tar", [{"npy": it, "msg": [[1], [2, 3]]} for it in arrays])
    np.testing.assert_equal([sample["npy"] for sample in samples(path)], arrays)
    assert msgpack.unpackb(members(path)["000000000.msg"]) == [[1], [2, 3]]


def test_pyarrow_and_duckdb_read_parquet(tmp_path):
    [path] = unspool.write(tmp_path / "a.parquet", MIXED)
    expected = [dict.fromkeys(MIXED[0]) | record for record in MIXED]
    assert pq.read_table(path).to_pylist() == expected
    found = duckdb.execute("select * from read_parquet(?)", [path]).fetchall()
    assert found == [tuple(record.values()) for record in expected]


def test_parquet_keeps_shapes_and_documents(tmp_path):
    records = [
        {
            "fixed": np.eye(2, dtype=np.int8),
            "rows": np.ones((n, 3)),
            "any": np.ones((n, n + 1)),
            "meta": {"n": n},
        }
        for n in (1, 2)
    ]
    [path] = unspool.write(tmp_path / "a.parquet", [*records, {}])
    table = pq.read_table(path)
    assert table["fixed"].type == pa.list_(pa.list_(pa.int8(), 2), 2)
    assert table["rows"].to_pylist() == [[[1] * 3], [[1] * 3] * 2, None]
    assert table["any"].to_pylist()[1] == {"data": [1] * 6, "shape": [2, 3]}
    assert json.loads(table["meta"].to_pylist()[1]) == {"n": 2}
    found = duckdb.execute("select fixed, len(rows), meta->>'n' from read_parquet(?)", [path])
    eye = [[1, 0], [0, 1]]
    assert found.fetchall() == [(eye, 1, "1"), (eye, 2, "2"), (None,) * 3]
    np.testing.assert_equal(list(unspool.open(path)), [*records, dict.fromkeys(records[0])])


def test_ctf_is_the_text_that_cntk_and_its_converter_read_alike(tmp_path):
    words = unspool.Sparse(np.float32([1, 0.5]), np.int32([3, 9]), np.int64([0, 1, 2]), (2, 10))
    records = [{"label": np.float32([1e-7, -8.61489e7]), "word": words}]
    unspool.write(tmp_path / "a.ctf", records)
    text = (tmp_path / "a.ctf").read_text()
    assert text == "0 |label 0.0000001 -86148896 |word 3:1\n0 |word 9:0.5\n"


@pytest.mark.parametrize(
    ("ending", "value", "advice"),
    [
        ("tfrecord", np.float64([0.1]), 'dtype="float32"'),
        ("tfrecord", np.complex64([1j]), "tensor_proto"),
        ("tfrecord", 2**63, "tensor_proto"),
        ("tfrecord", [[1], [2, 3]], "steps"),
        ("tfrecord", [1, None], "steps"),
        ("cbf", "text", "leave it out"),
        ("cbf", 2**24 + 1, "float64"),
        ("cbf", [[1], [2, 3]], r"shape=\(None, dim\)"),
        ("ctf", b"bytes", "leave it out"),
        ("ctf", float("nan"), "Write CBF"),
    ],
)
def test_what_a_format_cannot_hold_is_refused_with_advice(ending, value, advice, tmp_path):
    with pytest.raises(unspool.SchemaError, match=advice) as caught:
        unspool.write(tmp_path / f"a.{ending}", [{"x": value}])
    assert caught.value.field == "x"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("ending", "value", "declaration", "stored"),
    [
        ("tfrecord", np.float64([0.1]), unspool.tensor(dtype="float32"), np.float32(0.1)),
        ("tfrecord", 2**63, unspool.tensor(encoding="tensor_proto"), 2**63),
        ("cbf", 2**24 + 1, unspool.tensor(dtype="float64"), [[2**24 + 1]]),
        ("cbf", 2**24 + 1, unspool.tensor(dtype="float32"), [[2**24]]),
    ],
)
def test_the_advice_works(ending, value, declaration, stored, tmp_path):
    files = unspool.write(tmp_path / f"a.{ending}", [{"x": value}], {"x": declaration})
    assert read(files) == [{"x": stored}]


def test_cbf_cannot_show_a_missing_value(tmp_path):
    records = [{"x": 1.0}, {}]
    with pytest.raises(unspool.SchemaError, match="default") as caught:
        unspool.write(tmp_path / "a.cbf", records)
    assert caught.value.record == 1
    files = unspool.write(tmp_path / "a.cbf", records, {"x": unspool.tensor(default=7)})
    assert read(files) == [{"x": [[1]]}, {"x": [[7]]}]


@pytest.mark.parametrize("name", ["a b", "a|b", "#a", ""])
def test_ctf_refuses_a_name_that_would_be_read_as_something_else(name, tmp_path):
    with pytest.raises(unspool.SchemaError, match="Rename"):
        unspool.write(tmp_path / "a.ctf", [{name: 1}])


@pytest.mark.parametrize("ending", ["tfrecord", "tfrecord.gz", "tar", "cbf", "ctf", "parquet"])
def test_no_records_make_one_empty_file(ending, tmp_path):
    fields = {"x": unspool.tensor(dtype="float32", shape=(None, 2))}
    files = unspool.write(tmp_path / f"%d.{ending}", [], fields)
    assert files == [str(tmp_path / f"0.{ending}")]
    assert read(files) == []
    assert read(unspool.write(tmp_path / f"none.{ending}", [])) == []


def test_others_read_a_file_with_no_records(tmp_path):
    import oracle

    empty = pa.table({"label": pa.array([], pa.int64())})
    assert members(*unspool.write(tmp_path / "a.tar", empty)) == {}
    assert oracle.payloads(*unspool.write(tmp_path / "a.tfrecord", empty)) == []
    assert pq.read_table(*unspool.write(tmp_path / "a.parquet", empty)) == empty
