"""`filter` with lists of comparisons, against pyarrow and Python's own exact numbers."""

import json
import operator
import pickle
import random
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import unspool
from command import cat, run
from helpers import example, ids
from pictures import half, jpeg
from unspool import image, tensor

NAN, INF = float("nan"), float("inf")
OPERATORS = {
    "==": operator.eq,
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
POOLS = {
    "int": (pa.int64(), [-(2**40), -1, 0, 1, 2, 2**40]),
    "small": (pa.uint8(), [0, 1, 7, 255]),
    "float": (pa.float64(), [-INF, -0.5, 0.0, 0.1, 1.0, INF, NAN]),
    "single": (pa.float32(), [-0.5, 0.0, 0.25, 3.0, NAN]),
    "flag": (pa.bool_(), [False, True]),
    "text": (pa.string(), ["", "a", "ab", "b", "é", "a" * 300]),
    "bytes": (pa.binary(), [b"", b"\0", b"\0\0", b"\x7f", b"\xff"]),
}


@pytest.fixture
def parquet(tmp_path):
    def write(classes=None, **columns):
        table = pa.table({"id": range(len(next(iter(columns.values())))), **columns})
        features = {"label": {"_type": "ClassLabel", "names": classes}} if classes else {}
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        pq.write_table(table.replace_schema_metadata(metadata), tmp_path / "a.parquet")
        return tmp_path / "a.parquet"

    return write


def test_against_pyarrow(parquet):
    draw = random.Random(18)
    columns = {
        name: pa.array(draw.choices([*pool, None], k=200), dtype)
        for name, (dtype, pool) in POOLS.items()
    }
    path = parquet(**columns)
    table, dataset = pq.read_table(path), unspool.open(path, ["id", "int", "text"])

    def comparison():
        name, how = draw.choice(list(POOLS)), draw.choice([*OPERATORS, "in", "in", "not in"])
        pool = POOLS[name][1]
        if how in OPERATORS:
            return name, how, draw.choice(pool)
        return name, how, draw.sample([*pool, None], draw.randint(2, 3))

    for _ in range(300):
        ours = [
            [comparison() for _ in range(draw.randint(1, 3))] for _ in range(draw.randint(1, 3))
        ]
        # With pyarrow, a missing value passes a "not in" that does not list it.
        theirs = [
            [(name, how, [*it, None] if how == "not in" else it) for name, how, it in each]
            for each in ours
        ]
        expected = table.filter(pq.filters_to_expression(theirs))["id"].to_pylist()
        filtered = dataset.filter(ours[0] if len(ours) == 1 else ours)
        assert ids(filtered) == expected, ours
        assert pickle.loads(pickle.dumps(filtered)).count() == len(expected), ours


@pytest.mark.parametrize(
    "stored",
    [
        np.array([-(2**63), -1, 0, 1, 2**53, 2**53 + 1, 2**63 - 1]),
        np.array([0, 1, 2**63, 2**64 - 1], np.uint64),
        np.array([-128, -1, 0, 1, 2, 127], np.int8),
        np.array([False, True]),
        np.array([-INF, -0.0, 0.0, 1.5, 2.0**53, 2.0**53 + 2, 2.0**63, 2.0**64, INF, NAN]),
    ],
    ids=lambda stored: str(stored.dtype),
)
def test_integers_and_floats_compare_exactly(parquet, stored):
    dataset, stored = unspool.open(parquet(x=stored), ["id"]), stored.tolist()
    values = [0, -1, 128, -129, 2**53 + 1, 2**63 - 1, 2**63, 2**64 - 1, 2**64, -(2**200), True]
    for value in [*values, -0.0, -0.5, 1.0, 1.5, 2.0**53, 2.0**63, 1e300, -INF, INF, NAN]:
        for how, holds in OPERATORS.items():
            expected = [at for at, it in enumerate(stored) if holds(it, value)]
            assert ids(dataset.filter([("x", how, value)])) == expected, (how, value)
        if value is not NAN:
            expected = [at for at, it in enumerate(stored) if it == value]
            assert ids(dataset.filter([("x", "in", [value])])) == expected, value


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_float_is_rounded_to_the_field_as_in_numpy(parquet, dtype):
    stored = np.array([0.1, 0.3, 0.7, 2048, INF], dtype)
    dataset = unspool.open(parquet(x=stored))
    for value in (0.1, 0.3, 0.7):
        for how, holds in OPERATORS.items():
            expected = np.flatnonzero(holds(stored, dtype(value))).tolist()
            assert ids(dataset.filter([("x", how, value)])) == expected
    assert ids(dataset.filter([("x", "in", np.array([0.3, 1e300]))])) == [1]
    assert ids(dataset.filter([("x", ">", 1e300)])) == [4]
    assert ids(dataset.filter([("x", "==", 2049)])) == []


@pytest.mark.parametrize("stored", [[0, None, 1], [0.0, None, NAN], ["", None, "a"]], ids=str)
def test_missing_values(parquet, stored):
    dataset, blank = unspool.open(parquet(x=stored)), stored[0]
    for how, value, expected in [
        ("==", None, [1]),
        ("!=", None, [0, 2]),
        ("==", blank, [0]),
        ("!=", blank, [2]),
        ("<=", blank, [0]),
        ("in", {None, blank}, [0, 1]),
        ("in", [], []),
        ("not in", [], [0, 2]),
        ("not in", [blank], [2]),
        ("not in", [None], [0, 2]),
    ]:
        assert ids(dataset.filter([("x", how, value)])) == expected, (how, value)


def test_a_required_field_can_be_filtered_for_presence(write):
    path = write([example({"id": 0, "x": 5}), example({"id": 1}), example({"id": 2, "x": 6})])
    dataset = unspool.open(path, {"id": "id", "x": tensor(dtype="int64", shape=())})
    assert ids(dataset.filter([("x", "!=", None)])) == [0, 2]


@pytest.mark.parametrize("suffix", ["tfrecord", "tar", "parquet"])
def test_presence_of_images_lists_and_documents(tmp_path, suffix):
    whole = {"jpg": jpeg(), "json": {"a": 1}, "v.npy": np.arange(3)}
    rows = [{"id": 0, **whole}, {"id": 1}, {"id": 2, **whole, "jpg": half(jpeg(64, 64))}]
    (path,) = unspool.write(tmp_path / f"a.{suffix}", rows)
    for name in whole:
        dataset = unspool.open(path, ["id"])
        assert ids(dataset.filter([(name, "!=", None)])) == [0, 2]
        assert ids(dataset.filter({name: None})) == [1]
        with pytest.raises(unspool.SchemaError, match=name):
            dataset.filter([[(name, "==", None)], [(name, "==", 1)]])
    assert ids(cat(path, "--select", "id", "--where", "jpg=null")) == [1]
    fields = {"id": "id", "x": image("jpg", size=(4, 4), fit="random_crop", dtype="float32")}
    (record,) = unspool.open(path, fields).filter([("x", "!=", None), ("id", "<", 2)])
    assert record["x"].shape == (4, 4, 3)


def test_output_names_win_over_stored_ones(parquet):
    dataset = unspool.open(parquet(a=[1, 2, 3], b=[3, 2, 1]), {"id": "id", "a": "b"})
    assert ids(dataset.filter([("a", ">", 2)])) == ids(dataset.filter([("b", ">", 2)])) == [0]


def test_a_field_that_is_not_selected_serves_every_way_of_reading(parquet, tmp_path):
    filtered = unspool.open(parquet(x=[5, 1, 7, 2]), ["id"]).filter([("x", ">", 4)])
    expected = [{"id": 0}, {"id": 2}]
    assert list(filtered) == list(filtered.indexed()) == pa.table(filtered).to_pylist() == expected
    assert ids(unspool.open(unspool.write(tmp_path / "b.tfrecord", filtered))) == [0, 2]


def test_a_pickled_part_knows_a_field_that_its_files_lack(write):
    files = [write([example({"id": 0, "x": 5})], "a"), write([example({"id": 1})], "b")]
    dataset = unspool.open(files, {"id": tensor(dtype="int64", shape=())})
    parts = dataset.filter([("x", "==", None)]).partitions(2)
    assert [ids(pickle.loads(pickle.dumps(part, 0))) for part in parts] == [[], [1]]


def test_a_misspelt_name_is_refused_where_the_sample_is_partial(write):
    path = write([example({"score": 1.0, "x": bytes(1 << 20)})] * 70)
    with pytest.raises(unspool.SchemaError, match='"score"'):
        unspool.open(path, ["x"]).filter([("scroe", "!=", None)])


def test_arrays_of_one_number_and_complex_numbers(tmp_path):
    rows = [{"id": n, "x": np.float32(n), "z": np.complex64(n + (n == 2) * 1j)} for n in range(4)]
    dataset = unspool.open(unspool.write(tmp_path / "a.tar", rows))
    assert ids(dataset.filter([("x.npy", ">", 1.5)])) == [2, 3]
    assert ids(dataset.filter({"z.npy": {1, 2}})) == [1]


def test_class_names(parquet):
    dataset = unspool.open(parquet(["cat", "dog", "crane", "crane"], label=[0, 1, 2, 1]))
    assert ids(dataset.filter([("label", "==", "dog")])) == [1, 3]
    assert ids(dataset.filter([("label", "not in", ["dog", 2])])) == [0]
    assert ids(dataset.filter({("label", "id"): [("dog", 3), ("cat", 1)]})) == [3]
    for how, name, words in [
        ("==", "dogs", '"dog"'),
        ("==", "crane", "several"),
        ("<", "dog", "order"),
    ]:
        with pytest.raises(unspool.SchemaError, match=words):
            dataset.filter([("label", how, name)])


@pytest.mark.parametrize("keys", [[2**53 + 1, 3, -5], ["é", "b", "a" * 300]], ids=["int", "str"])
@pytest.mark.parametrize(
    "kind",
    [
        set,
        tuple,
        iter,
        np.array,
        pa.array,
        dict.fromkeys,
        lambda keys: list(np.array(keys)),
        lambda keys: np.array(keys * 2, object)[::-1],
        lambda keys: pa.chunked_array([keys, [None, keys[0]]]),
        lambda keys: np.ma.array(keys * 2, mask=[0, 0, 1, 0]),
    ],
)
def test_kinds_of_sets(parquet, keys, kind):
    dataset = unspool.open(parquet(x=keys))
    assert ids(dataset.filter([("x", "in", kind(keys[::2]))])) == [0, 2]
    assert ids(dataset.filter({"x": kind(keys[::2])})) == [0, 2]


@pytest.mark.parametrize("dtype", ["int64", ">u4", "float64", "U8", "S8"])
def test_many_keys_need_no_object_each(parquet, dtype):
    stored = np.arange(0, 600_000, 7)
    keys = np.arange(0, 600_000, 3).astype(dtype)
    dataset = unspool.open(parquet(x=stored.astype(str) if dtype[0] in "US" else stored))
    tracemalloc.start()
    try:
        filtered = dataset.filter([("x", "in", keys)])
        assert tracemalloc.get_traced_memory()[1] < 2_500_000
    finally:
        tracemalloc.stop()
    assert pa.table(filtered)["id"].to_pylist() == np.flatnonzero(stored % 3 == 0).tolist()
    assert len(pickle.dumps(filtered)) < 10 * len(keys)


def test_tuples_of_names(parquet):
    dataset = unspool.open(parquet(a=["x", "x", "xy", None], b=["yz", "z", "z", "z"]))
    pairs = [("x", "yz"), (None, "z")]
    assert ids(dataset.filter([(("a", "b"), "in", pairs)])) == [0, 3]
    assert ids(dataset.filter([(("a", "b"), "not in", pairs[:1])])) == [1, 2]
    assert ids(dataset.filter([(("a", "id"), "in", [("x", 0.5), ("x", 1.0)])])) == [1]


@pytest.mark.parametrize(
    ("wanted", "shown"),
    [
        ((0.2, 0.8), "[('x', '>=', 0.2), ('x', '<=', 0.8)]"),
        (range(1), "[('x', '>=', 0), ('x', '<', 1)]"),
    ],
)
def test_bounds_in_a_dict_are_refused_for_floats(parquet, wanted, shown):
    dataset = unspool.open(parquet(x=[0.5, 1.5]))
    with pytest.raises(unspool.SchemaError) as caught:
        dataset.filter({"x": wanted})
    assert shown in str(caught.value)
    assert ids(dataset.filter({"id": range(1, 9)})) == ids(dataset.filter({"id": (1, 9)})) == [1]


@pytest.mark.parametrize(
    ("conditions", "error", "words"),
    [
        ("x > 1", TypeError, "list"),
        (("x", ">", 1), TypeError, r"write \[\("),
        ([("x", 1)], TypeError, "name, operator, value"),
        ([("x", ">", 1), [("x", "<", 3)]], TypeError, "name, operator, value"),
        ([[]], TypeError, "name, operator, value"),
        ([(3, ">", 1)], TypeError, "name of a field"),
        ([("x", "=>", 1)], ValueError, ">="),
        ([("x", "in", 1)], TypeError, "a set"),
        ([("s", "in", "ab")], TypeError, "a set"),
        ([("x", "==", [1, 2])], TypeError, '"in"'),
        ([("x", "<", 1j)], TypeError, "'x'"),
        ([("x", "in", np.zeros((2, 2)))], TypeError, "'x'"),
        ([("x", "in", np.zeros(2, "M8[ns]"))], TypeError, "'x'"),
        ([("x", "<", np.timedelta64(1, "ns"))], TypeError, "'x'"),
        ([("x", "<", None)], unspool.SchemaError, "missing"),
        ([("x", "<", "1")], unspool.SchemaError, "int64"),
        ([("s", "<", 1)], unspool.SchemaError, "str"),
        ([("s", "!=", 1)], unspool.SchemaError, "str"),
        ([("y", "<", 1)], unspool.SchemaError, '"y"'),
    ],
)
def test_wrong_comparison(parquet, conditions, error, words):
    with pytest.raises(error, match=words):
        unspool.open(parquet(x=[1], s=["a"])).filter(conditions)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["score>=0.3"], [1, 2]),
        (["score > 0.3"], [2]),
        (["score>0.1", "score<0.5"], [1]),
        (["score!=null"], [0, 1, 2]),
        (["score==None"], [3]),
        (["id!=1", "id!=2"], [0, 3]),
        (["id=0", "id==3", "id=2", "id<=2.5"], [0, 2]),
        (["name == b"], [1]),
        (["name=a>=b"], [0]),
        (["name>a>=b"], [1, 2]),
        (["name!="], [0, 1, 2]),
        (["odd=true"], [1, 3]),
    ],
    ids=str,
)
def test_where(parquet, words, expected):
    score = pa.array([0.1, 0.3, 0.5, None], pa.float32())
    path = parquet(score=score, name=["a>=b", "b", "c", ""], odd=[False, True] * 2)
    flags = [flag for word in words for flag in ("--where", word)]
    assert ids(cat(path, *flags, "--select", "id")) == expected


def test_where_never_rounds_a_bound_for_integers(parquet):
    path = parquet(ns=[1_700_000_000_000_000_000 + n for n in range(3)])
    for bound, expected in [("1.7e18", [1, 2]), ("1700000000000000001", [2]), ("1e30", [])]:
        assert ids(cat(path, "--where", f"ns>{bound}")) == expected
    for bound in "1700000000000000001.5", "1.700000000000000001e18":
        assert "is not int64" in run("cat", path, "--where", f"ns>{bound}", status=2)[1]


def test_where_names_a_class_and_converts(parquet, tmp_path):
    path = parquet(["cat", "dog"], label=[0, 1, 1])
    run("convert", path, tmp_path / "c.parquet", "--where", "label=dog", "--where", "id>1")
    assert pq.read_table(tmp_path / "c.parquet")["id"].to_pylist() == [2]
