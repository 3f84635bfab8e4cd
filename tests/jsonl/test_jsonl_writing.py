"""What we write as JSON Lines, as other readers see it."""

import json
import math

import numpy as np
import pyarrow as pa
import pyarrow.json
import pytest

import unspool
from helpers import ROOT, read

RECORDS = [
    {"id": n, "text": f'"{n}"\n\u2028é', "x": [n / 3] * (n % 3), "chat": [{"role": "a", "n": n}]}
    for n in range(50)
]


def loaded(path):
    with pa.input_stream(path) as file:
        return list(map(json.loads, file.read().splitlines()))


@pytest.mark.parametrize("name", ["a.jsonl", "a.ndjson", "a.jsonl.gz", "a.jsonl.zst"])
@pytest.mark.parametrize("given", [list, pa.Table.from_pylist])
def test_python_and_pyarrow_read_what_was_given(name, given, tmp_path):
    unspool.write(tmp_path / name, given(RECORDS))
    assert loaded(tmp_path / name) == RECORDS == pyarrow.json.read_json(tmp_path / name).to_pylist()


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.zst"])
def test_no_records(name, tmp_path):
    unspool.write(tmp_path / name, [])
    assert loaded(tmp_path / name) == read(tmp_path / name) == []


def test_numbers_are_exact_and_arrays_keep_their_shape(tmp_path):
    record = {
        "big": np.uint64(2**64 - 1),
        "x": np.float32([[0.1, -math.inf]]),
        "on": True,
        "raw": b"a",
    }
    unspool.write(tmp_path / "a.jsonl", [record])
    expected = '{"big":18446744073709551615,"x":[[0.1,-Infinity]],"on":true,"raw":"a"}\n'
    assert (tmp_path / "a.jsonl").read_text() == expected


def test_encoded_arrays_are_written_as_their_values(tmp_path):
    records = [{"x": np.int16([[n, 1], [2, 3]])} for n in range(3)]
    unspool.write(tmp_path / "a.tfrecord", records, {"x": unspool.tensor(encoding="tensor_proto")})
    unspool.write(tmp_path / "a.tar", records)
    for name in ("a.tfrecord", "a.tar"):
        unspool.write(tmp_path / "a.jsonl", unspool.open(tmp_path / name), overwrite=True)
        found = [
            next(it for it in line.values() if isinstance(it, list))
            for line in loaded(tmp_path / "a.jsonl")
        ]
        assert found == [it["x"].tolist() for it in records]


def test_other_bytes_are_refused(tmp_path):
    with pytest.raises(unspool.SchemaError, match=r'record 1, field "raw": JSON cannot hold bytes'):
        unspool.write(tmp_path / "a.jsonl", [{"raw": b"a"}, {"raw": b"\xff"}])
    assert not list(tmp_path.iterdir())


def test_an_indented_array_becomes_lines(write, tmp_path):
    unspool.write(tmp_path / "a.jsonl", unspool.open(write(json.dumps(RECORDS, indent=2).encode())))
    assert loaded(tmp_path / "a.jsonl") == RECORDS


@pytest.mark.parametrize("ending", ["tfrecord", "parquet", "arrow"])
def test_a_dataset_comes_back_through_it(ending, tmp_path):
    source = unspool.open(ROOT / "samples" / "reviews.tfrecord")
    unspool.write(tmp_path / "a.jsonl", source)
    unspool.write(tmp_path / f"a.{ending}", unspool.open(tmp_path / "a.jsonl", source.schema))
    assert read(tmp_path / f"a.{ending}") == read(ROOT / "samples" / "reviews.tfrecord")


def test_recipes_keep_nested_values(tmp_path):
    unspool.write(tmp_path / "a.jsonl", RECORDS)
    dataset = unspool.open(tmp_path / "a.jsonl")
    unspool.write(tmp_path / "b.jsonl", dataset.filter([("id", ">=", 40)]).take([3, 1]))
    assert loaded(tmp_path / "b.jsonl") == [RECORDS[43], RECORDS[41]]
    unspool.write(tmp_path / "a.parquet", dataset)
    sources = {
        it: unspool.open(tmp_path / f"a.{it}", ["id", "chat"]) for it in ("jsonl", "parquet")
    }
    mixed = list(unspool.mix(sources))
    assert len(mixed) == 100 and all(it["chat"] == RECORDS[it["id"]]["chat"] for it in mixed)


@pytest.mark.parametrize(
    ("value", "declaration"),
    [
        (np.zeros((4, 4, 3), np.uint8), unspool.image(size=(2, 2))),
        (np.zeros(100, np.float32), unspool.audio(rate=10, seconds=1, fit="crop")),
    ],
)
def test_a_size_that_would_be_ignored_is_refused(value, declaration, tmp_path):
    with pytest.raises(ValueError, match="not resized, cut or flipped"):
        unspool.write(tmp_path / "a.jsonl", [{"x": value}], {"x": declaration})
