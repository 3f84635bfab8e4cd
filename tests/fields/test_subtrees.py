"""Sources such as "steps/observation/*", which give all fields under a name."""

import json
import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pictures
import tars
import unspool
from command import cat
from helpers import example, read
from unspool import tensor

RECORD = {"steps/obs/z": 1, "steps/obs/arm/a": 2, "steps/action": 3, "steps/obsolete": 4, "id": 5}
OBSERVED = ["steps/obs/arm/a", "steps/obs/z"]


@pytest.fixture
def path(write):
    return write([example(RECORD)])


def test_fields_come_in_the_order_of_the_schema(path):
    ds = unspool.open(path, ["id", "steps/obs/*", "steps/action"])
    for other in (ds, pickle.loads(pickle.dumps(ds)), ds.indexed()):
        (record,) = other
        assert list(record.items()) == [
            (it, RECORD[it]) for it in ["id", *OBSERVED, "steps/action"]
        ]
    assert list(unspool.open(path, ["*"]).schema) == list(unspool.open(path).schema)


def test_each_field_comes_once(path):
    schema = unspool.open(path, ["steps/obs/*", "steps/*", "steps/action"]).schema
    assert list(schema) == [*OBSERVED, "steps/obsolete", "steps/action"]
    fields = {"steps/obs/*": tensor(dtype="int8"), "steps/obs/z": tensor(dtype="float32")}
    assert [it.dtype for it in unspool.open(path, fields).schema.values()] == ["int8", "float32"]


def test_renaming(path):
    assert read(path, {"o/*": "steps/obs/*"}) == [{"o/arm/a": 2, "o/z": 1}]
    with pytest.raises(ValueError, match=r'"o/\*"'):
        unspool.open(path, {"o": "steps/obs/*"})


def test_one_that_matches_nothing(path):
    with pytest.raises(
        unspool.SchemaError, match=r'under "step/obs/"\. Did you mean "steps/obs/\*"'
    ):
        unspool.open(path, ["step/obs/*"])


def test_a_stored_name_wins(write):
    assert read(write([example({"a/*": 1, "a/b": 2})]), ["a/*"]) == [{"a/*": 1}]


def test_structs_and_documents(tmp_path):
    document = {"size": {"w": 1, "h": 2}, "mixed": [1, {"a": 2}], "none": {}, "all": [{"k": 3}]}
    path = tars.shard(tmp_path, [("a.json", json.dumps(document).encode())])
    expected = {"all/k": [3], "mixed": [1, {"a": 2}], "none": {}, "size/h": 2, "size/w": 1}
    assert read(path, {"*": "json/*"}) == [expected]
    assert read(path, ["json/size/*"]) == [{"json/size/h": 2, "json/size/w": 1}]
    with pytest.raises(unspool.SchemaError, match=r'Did you mean "json/size/\*"'):
        unspool.open(path, ["json/sise/*"])
    pq.write_table(pa.table({"size": [document["size"]], "id": [0]}), tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet", ["size/*"]) == [{"size/h": 2, "size/w": 1}]


def test_a_declaration_holds_in_what_is_written(write, tmp_path):
    path = write([example({"cam/left": pictures.png(pictures.draw())})])
    unspool.write(tmp_path / "a.parquet", unspool.open(path, {"cam/*": tensor(dtype="float32")}))
    assert unspool.open(tmp_path / "a.parquet").schema["cam/left"].dtype == "float32"


def test_commands(path, tmp_path):
    assert cat(path, "--select", "steps/obs/*") == [{it: RECORD[it] for it in OBSERVED}]
    schema = {"o/one": {"source": "id", "dtype": "float32"}, "o/two": "steps/action", "p": "id"}
    (tmp_path / "schema").write_text(json.dumps(schema))
    (record,) = cat(path, "--schema", tmp_path / "schema", "--select", "o/*,o/one")
    assert repr(record) == "{'o/two': 3, 'o/one': 5.0}"
