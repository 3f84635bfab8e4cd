"""A column that no declaration changes keeps its Arrow type, and a parent gives nested values."""

import datetime
import decimal
import json
import pickle
import uuid

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import unspool
from arrow_tables import random_table
from command import cat, run
from helpers import read, run_python

CHAT = [{"role": "user", "meta": {"at": 1}}, {"role": "bot", "meta": None}]
NESTED = pa.table(
    {
        "messages": [CHAT, [], None],
        "box": [{"x": None, "of": {"name": "a"}}, None, {"x": 1.5, "of": None}],
        "days": [[datetime.date(2020, 1, 1)], [], None],
        "n": [0, 1, 2],
    }
)


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stored(table, name="a.parquet", **options):
    pq.write_table(pa.table(table), name, **options)
    return name


def written(data, *arguments):
    return pq.read_table(*unspool.write("out.parquet", data, *arguments, overwrite=True))


def assert_same(found, expected, rows=None):
    found.validate(full=True)
    assert found.schema == expected.schema
    assert found.schema.metadata == expected.schema.metadata
    assert [it.metadata for it in found.schema] == [it.metadata for it in expected.schema]
    records = expected.to_pylist()
    assert found.to_pylist() == (records if rows is None else [records[n] for n in rows])


@pytest.mark.parametrize("seed", range(60))
def test_any_table_comes_out_as_it_went_in(seed):
    table = random_table(seed)
    assert_same(written(table), table)
    unspool.write("a.arrow", table)
    assert_same(pa.table(unspool.open("a.arrow")), table)
    source = stored(table, row_group_size=7)
    run("convert", source, "b.parquet")
    assert_same(pq.read_table("b.parquet"), table)
    dataset = unspool.open(source)
    assert_same(pa.table(dataset), table)
    assert_same(written(dataset.filter([("n", ">", 9)])), table, range(10, 24))
    assert_same(pa.table(dataset.take([20, 3, 4])), table, [20, 3, 4])
    for other in [dataset.split([0.5, 0.5])[0], unspool.Loader(dataset, 5)]:
        found = written(other)
        assert found["n"].to_pylist() != list(range(24))
        assert_same(found, table, found["n"].to_pylist())


def test_types_outlive_an_index_and_a_pickle():
    run("index", stored(NESTED))
    assert_same(pa.table(pickle.loads(pickle.dumps(unspool.open("a.parquet")))), NESTED)


def test_parent_gives_nested_values():
    fields = {"chat": "messages", "box": "box", "of": "box/of", "meta": "messages/meta"}
    dataset = unspool.open(stored(NESTED), fields)
    expected = [
        {
            "chat": CHAT,
            "box": {"x": None, "of": {"name": "a"}},
            "of": {"name": "a"},
            "meta": [{"at": 1}, None],
        },
        {"chat": [], "box": None, "of": None, "meta": []},
        {"chat": None, "box": {"x": 1.5, "of": None}, "of": None, "meta": None},
    ]
    assert list(dataset) == list(unspool.open("a.parquet", dataset.schema)) == expected
    assert dataset.indexed()[0] == expected[0]
    assert next(dataset.batches(3))["chat"].tolist() == [CHAT, [], None]
    assert pa.table(dataset).to_pylist() == written(dataset).to_pylist() == expected
    assert pa.table(dataset)["chat"].type == NESTED["messages"].type
    assert cat("a.parquet", "--select", "messages")[0] == {"messages": CHAT}


@pytest.mark.parametrize("ending", ["parquet", "tar"])
@pytest.mark.parametrize("is_stream", [False, True])
def test_writer_takes_a_parent(ending, is_stream):
    data = NESTED if is_stream else unspool.open(stored(NESTED))
    [path] = unspool.write(f"b.{ending}", data, {"chat": "messages", "n": "n"})
    name = "chat" if ending == "parquet" else "chat.msg"
    assert [it[name] for it in unspool.open(path, [name])] == [CHAT, [], None]


def test_parent_goes_through_recipes():
    chats = unspool.open(stored(NESTED), ["messages", "days", "n"])
    mixed = unspool.mix({"chats": chats, "more": unspool.open(stored({"n": [7]}, "b.parquet"))})
    for table in [pa.table(mixed), written(mixed)]:
        assert table["messages"].type == NESTED["messages"].type
        found = table.sort_by("n")
        assert found["messages"].to_pylist() == [CHAT, [], None, None]
        assert found["days"].to_pylist()[0] == [datetime.date(2020, 1, 1)]
    steps = unspool.open(stored({"e": [0, 0], "box": [{"x": 1}, {"x": 2}]}), ["e", "box"])
    windows = steps.windows({"box": range(2)}, by="e")
    expected = [[{"x": 1}, {"x": 2}], [{"x": 2}, {"x": 2}]]
    assert [it["box"] for it in windows] == pa.table(windows)["box"].to_pylist() == expected


def test_parent_is_no_tensor():
    with pytest.raises(unspool.SchemaError, match=r"struct.*box/\*"):
        unspool.open(stored(NESTED), {"box": unspool.tensor(dtype="float32")})


def test_members_stay_flat_and_keep_their_types():
    day = datetime.date(2020, 1, 1)
    dataset = unspool.open(stored({"log": [[{"day": day, "n": 1}]]}), ["log/day"])
    assert pa.table(dataset).to_pylist() == written(dataset).to_pylist() == [{"log/day": [day]}]


def test_member_beside_its_struct_is_not_written():
    with pytest.raises(unspool.SchemaError, match="Rename"):
        written(unspool.open(stored(NESTED), ["box", "box/x"]))


def test_declarations_change_only_their_columns():
    path = stored({"a": [b"x"], "s": [{"b": b"y"}], "day": [datetime.date(1970, 1, 3)]})
    run("convert", path, "b.parquet", "--text", "a,s/b")
    assert pq.read_table("b.parquet").to_pylist() == [
        {"a": "x", "s/b": "y", "day": datetime.date(1970, 1, 3)}
    ]
    dataset = unspool.open(path, {"a": "a", "day": unspool.tensor(dtype="float32")})
    assert pa.table(dataset).schema.types == [pa.binary(), pa.float32()]


def test_files_that_differ_get_types_that_hold_all():
    money = decimal.Decimal
    first = {"s": [{"a": 1}], "d": [money("1.5")], "only": [1]}
    second = {"s": [{"b": "x", "a": 0.5}], "d": [money("100.25")]}
    dataset = unspool.open([stored(first, "0.parquet"), stored(second, "1.parquet")])
    assert written(dataset).to_pylist() == [
        {"s": {"a": 1, "b": None}, "d": money("1.5"), "only": 1},
        {"s": {"a": 0.5, "b": "x"}, "d": money("100.25"), "only": None},
    ]


@pytest.mark.parametrize("nest", [pa.list_, lambda it: pa.struct({"at": it})])
def test_nested_times_in_another_unit_are_an_error(nest):
    def file(unit):
        kind = nest(pa.timestamp(unit))
        return stored({"x": pa.array([{"at": 1} if pa.types.is_struct(kind) else [1]], kind)}, unit)

    with pytest.raises(unspool.SchemaError, match="where another has"):
        written(unspool.open([file("ms"), file("us")]))


@pytest.mark.parametrize("item", ["x", 1.5, [1], {"role": "user"}], ids=str)
@pytest.mark.parametrize("step", [1, -1])
def test_shard_of_empty_lists_has_the_type_of_the_others(item, step):
    paths = [stored({"x": [[], None]}, "0.parquet"), stored({"x": [[item]]}, "1.parquet")][::step]
    expected = [[], None, [item]] if step == 1 else [[item], [], None]
    assert len(unspool.open(paths).schema) == 1
    assert [it["x"] for it in read(paths, ["x"])] == expected
    assert written(unspool.open(paths))["x"].to_pylist() == expected
    if isinstance(item, dict):
        assert [it["x/role"] for it in read(paths)] == [it and ["user"] for it in expected]


@pytest.mark.parametrize(("blank", "text"), [([], ["a"]), (None, "a")])
def test_text_beyond_a_sample_of_nulls_is_not_bytes(blank, text):
    filler = np.random.default_rng(0).bytes(1 << 20)
    paths = [
        stored({"x": [text if n == 37 else blank], "filler": [filler]}, f"{n:02}.parquet")
        for n in range(80)
    ]
    with pytest.raises(unspool.SchemaError, match='infer="all"'):
        read(paths, ["x"])
    assert list(unspool.open(paths, ["x"], infer="all"))[37] == {"x": text}


def test_wide_deltas_of_duckdb_are_not_called_damage():
    rows = "select (3000000000 + i)::uinteger x from range(3000) t(i)"
    duckdb.sql(f"copy ({rows}) to 'a.parquet' (parquet_version v2)")
    with pytest.raises(unspool.FormatError, match="without PARQUET_VERSION v2"):
        read("a.parquet")


def test_sum_of_duckdb_is_a_number():
    query = "select sum(i) n from range(4) t(i)"
    assert written(duckdb.sql(query))["n"].to_pylist() == [6]
    assert read("out.parquet") == read(unspool.write("a.tfrecord", duckdb.sql(query))) == [{"n": 6}]
    assert read(unspool.write("b.tfrecord", unspool.open("out.parquet"))) == [{"n": 6}]
    assert read("out.parquet", {"n": unspool.tensor(dtype="str")}) == [{"n": "6"}]


def test_whole_decimal_beyond_int64_is_text():
    table = pa.table({"n": pa.array([decimal.Decimal(2**70)], pa.decimal128(38, 0))})
    assert read(stored(table)) == [{"n": str(2**70)}]
    with pytest.raises(unspool.SchemaError, match='dtype="str"'):
        unspool.write("a.tfrecord", table)


@pytest.mark.parametrize("has_schema", [False, True])
def test_year_9999_in_int96(has_schema):
    end = datetime.datetime(9999, 12, 31, microsecond=1)
    table = pa.table({"until": [end], "log": [[{"at": end}]]})
    path = stored(table, use_deprecated_int96_timestamps=True, store_schema=has_schema)
    assert written(unspool.open(path)).to_pylist() == table.to_pylist()


def test_times_that_parquet_lacks_are_stored_as_by_pyarrow():
    table = pa.table(
        {
            "at": pa.array([[5, None]], pa.list_(pa.timestamp("s", "UTC"))),
            "time": pa.array([5], pa.time32("s")),
            "day": pa.array([{"a": 86_400_000}], pa.struct({"a": pa.date64()})),
        }
    )
    assert written(table).to_pylist() == table.to_pylist()


@pytest.mark.parametrize(
    ("kind", "value"), [(pa.timestamp("s"), 5), (pa.time32("s"), 5), (pa.date64(), 86_400_000)]
)
def test_times_in_a_dictionary_stay_times(kind, value):
    table = pa.table({"at": pa.array([value, None, 0, value], kind).dictionary_encode()})
    assert written(table).to_pylist() == table.to_pylist()


def test_json_and_uuids_have_their_types_in_duckdb():
    def described(path):
        return [it[1] for it in duckdb.execute("describe from read_parquet(?)", [path]).fetchall()]

    duckdb.sql("""select '{"a": 1}'::json j, uuid() u""").to_parquet("a.parquet")
    assert read("a.parquet", ["j"]) == [{"j": {"a": 1}}]
    assert isinstance(written(unspool.open("a.parquet"))["u"][0].as_py(), uuid.UUID)
    assert described("out.parquet") == ["JSON", "UUID"]
    table = written([{"j": {"a": [1]}}])
    assert (table["j"].type, json.loads(table["j"][0].as_py())) == (pa.json_(), {"a": [1]})
    assert described("out.parquet") == ["JSON"]


def test_tensors_keep_their_extension_types():
    fixed = pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(12).reshape(2, 2, 3))
    assert written(unspool.open(stored({"x": fixed})))["x"].chunk(0) == fixed


def test_many_columns_are_written_in_little_memory():
    code = """
    import numpy as np, pyarrow as pa, resource
    table = pa.table({f"c{n}": np.arange(100.0) for n in range(10_000)})
    peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    before = peak()
    unspool.write("wide.parquet", table)
    print((peak() - before) >> (20 if sys.platform == "darwin" else 10))
    """
    assert int(run_python(code)[0]) < 200
    assert pq.read_table("wide.parquet", columns=["c9999"])["c9999"][99].as_py() == 99


@pytest.mark.parametrize(
    ("items", "declaration"),
    [
        ([1, None, 3, 4], unspool.tensor(shape=("n", None))),
        (["a", None], unspool.tensor(shape=("n",))),
        ([b"ab", None, b"cd"], unspool.raw(dtype="uint8", shape=(None,))),
    ],
)
def test_null_in_a_list_never_becomes_a_value(items, declaration, tmp_path):
    filled = [items[0] if item is None else item for item in items]
    pq.write_table(pa.table({"x": [filled, items], "n": [2, 2]}), tmp_path / "a.parquet")
    with pytest.raises(unspool.SchemaError, match="an item of its list is missing") as caught:
        list(unspool.open(tmp_path / "a.parquet", {"x": declaration}))
    assert (caught.value.field, caught.value.record) == ("x", 1)


def test_list_of_one_null_is_a_missing_document(tmp_path):
    pq.write_table(pa.table({"x": [["[1]"], [None], []]}), tmp_path / "a.parquet")
    fields = {"x": unspool.tensor(encoding="json", default=None)}
    assert [it["x"] for it in unspool.open(tmp_path / "a.parquet", fields)] == [[1], None, None]
