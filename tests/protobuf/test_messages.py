"""Records of any protobuf type against the protobuf library."""

import contextlib
import random
import struct

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from google.protobuf.message import DecodeError, Message
from google.protobuf.unknown_fields import UnknownFieldSet

import unspool
from array_records import save
from helpers import field, group, plain, read, read_until_error, run_capped, tag, unbatch, varint
from messages import comparable, fill, is_map, leaf, message_class, nested, protoc

pytestmark = pytest.mark.filterwarnings("ignore:.*does not declare")

SCALARS = "double float int32 int64 uint32 uint64 sint32 sint64 fixed32 fixed64 sfixed32 sfixed64"
SCALARS = [*SCALARS.split(), "bool", "string", "bytes", "Kind"]


def source(syntax):
    one = "optional" if syntax == "proto2" else ""
    singles = (f"{one} {kind} one_{kind} = {n};" for n, kind in enumerate(SCALARS, 20))
    lists = (f"repeated {kind} many_{kind} = {n};" for n, kind in enumerate(SCALARS, 120))
    only_proto2 = """
        optional float speed = 11 [default = 1.5];
        optional string unit = 12 [default = "m/s"];
        optional Kind late = 13 [default = C];
        repeated group Part = 14 {
            optional int32 n = 1;
            optional group Sub = 2 { repeated int32 m = 1; }
        }
    """
    return f"""
        syntax = "{syntax}";
        package test;
        import "google/protobuf/empty.proto";
        enum Kind {{ A = 0; B = 1; C = 4; }}
        message State {{ {one} double x = 1; {one} string note = 2; repeated sint32 ids = 3; }}
        message Track {{
            {one} int32 id = 1;
            repeated State states = 2;
            oneof shape {{ State point = 3; string name = 4; Kind kind = 5; }}
            {one} Track parent = 6;
            map<int32, bool> flags = 7;
        }}
        message All {{
            {one} Track track = 1;
            repeated Track tracks = 2;
            map<string, Track> named = 3;
            map<sint64, Kind> kinds = 4;
            oneof choice {{ Track chosen = 5; int64 count = 6; google.protobuf.Empty none = 7; }}
            repeated All children = 8;
            optional int32 maybe = 9;
            {only_proto2 if one else ""}
            {" ".join([*singles, *lists])}
        }}
    """


@pytest.fixture(scope="module", params=["proto2", "proto3"])
def kind(request, tmp_path_factory):
    """The class, and the options for its source file and for its descriptor set."""
    path = tmp_path_factory.mktemp("types") / "all.proto"
    path.write_text(source(request.param))
    compiled = protoc(path, "--include_imports")
    options = [{"message": "test.All", "proto": str(it)} for it in (path, compiled)]
    return message_class(compiled, "test.All"), *options


def serialized(cls, count, seed=0):
    rng = random.Random(seed)
    return [fill(cls(), rng).SerializeToString() for _ in range(count)]


def check(path, payloads, cls, options):
    """Nested and as leaves, alone and in batches, the values are the library's."""
    roots = [it.name for it in cls.DESCRIPTOR.fields]
    whole = read(path, roots, options=options, decode=False)
    assert len(whole) == len(payloads)
    for record, payload in zip(whole, payloads, strict=True):
        assert comparable(record, cls) == nested(cls.FromString(payload)), payload
    dataset = unspool.open(path, options=options, decode=False)
    flat = [{name: leaf(record, name) for name in dataset.schema} for record in whole]
    assert list(map(plain, dataset)) == flat
    assert unbatch(dataset.batches(7)) == flat
    return flat


def test_values_from_a_source_file_and_a_descriptor_set(kind, write, tmp_path):
    cls, *both = kind
    payloads = [b"", *serialized(cls, 40)]
    for options in both:
        flat = check(write(payloads), payloads, cls, options)
    path = save(tmp_path / "grouped", payloads, "group_size:8,transpose")
    assert read(path, options=options, decode=False) == flat
    for name in flat[0]:
        assert read(path, [name], options=options, decode=False) == [
            {name: it[name]} for it in flat
        ]
    assert [it["record"] for it in read(path, ["record", "count"], options=options)] == payloads


@pytest.mark.parametrize("seed", range(3))
def test_long_lists_of_like_messages(kind, seed, write, tmp_path):
    """Runs of items with one layout are read column by column."""
    one = "optional" if kind[0].DESCRIPTOR.fields_by_name.get("part") else ""
    singles = (f"{one} {name} one_{name} = {n};" for n, name in enumerate(SCALARS, 5))
    (proto := tmp_path / "list.proto").write_text(f"""
        syntax = "{"proto2" if one else "proto3"}";
        enum Kind {{ A = 0; B = 1; C = 4; }}
        message Inner {{ {one} float y = 1; repeated Inner none = 2; }}
        message Item {{
            oneof choice {{ double a = 1; bool b = 2; Inner inner = 3; }}
            optional float maybe = 4;
            {" ".join(singles)}
            repeated float many = 30;
        }}
        message List {{ repeated Item items = 1; {one} int32 id = 2; repeated Item more = 17; }}
    """)
    cls, rng = message_class(protoc(proto), "List"), random.Random(seed)
    contents = {
        0: lambda: varint(rng.choice([0, 1, 2, 4]), 1 + (rng.random() < 0.02)),
        1: lambda: struct.pack("<d", rng.random()),
        5: lambda: struct.pack("<f", rng.random()),
        2: lambda: b"\5\x0d" + struct.pack("<f", rng.choice([0, 2])),
    }
    wires = [1, 0, 2, 5, 1, 5, 0, 0, 0, 0, 0, 0, 5, 1, 5, 1, 0, 2, 2, 0]
    known = [*enumerate(wires, 1), (30, 5), (99, 0), (5, 5)]

    def run():
        layout, number = sorted(rng.sample(known, rng.randrange(12))), rng.choice([1, 17])
        if rng.random() < 0.2:
            layout += layout[:2]
        for _ in range(rng.choice([1, 4, 5, 40])):
            # Another field of the same size, which only its tag tells.
            own = [(n + (rng.random() < 0.02), wire) for n, wire in layout]
            yield field(number, b"".join(tag(n, wire) + contents[wire]() for n, wire in own))

    def is_sound(item):
        with contextlib.suppress(DecodeError):
            return "nan" not in str(cls.FromString(item))

    payloads = [b"".join(it for _ in range(6) for it in run() if is_sound(it)) for _ in range(20)]
    options = {"message": "List", "proto": proto}
    flat = check(write(payloads), payloads, cls, options)
    for name in ["items/a", "items/b", "more/one_bool", "items/inner/y"]:
        assert read(write(payloads), [name], options=options) == [{name: it[name]} for it in flat]


def test_joined_messages_merge(kind, write):
    cls, options, _ = kind
    parts = serialized(cls, 150, seed=1)
    payloads = [b"".join(parts[n : n + 3]) for n in range(0, 150, 3)]
    flat = check(write(payloads), payloads, cls, options)
    for name in ["count", "chosen/id", "track/point/x", "named/value/states/ids"]:
        assert read(write(payloads), [name], options=options) == [{name: it[name]} for it in flat]


def test_unusual_encodings(kind, write):
    cls, options, _ = kind
    number = lambda n, value: tag(n, 0) + varint(value)  # noqa: E731
    payloads = [
        number(122, 1) + field(122, varint(2) + varint(2**64 - 3)) + number(122, 4),
        field(121, bytes(8)) + tag(121, 5) + b"\0\0\x80\x3f",
        number(22, 2**40 + 5) + number(32, 2) + number(26, 2**33 + 3) + number(24, 2**32 + 1),
        number(35, 1) + number(35, 3) + field(135, bytes([1, 3, 4])) + number(135, 9),
        number(6, 5) + number(5, 1) + field(22, b"ab") + number(1, 1) + number(33, 1),
        field(1, field(4, b"kept") + number(5, 3)),
        field(4, b"") + field(4, number(1, 2)) + field(4, number(1, 4) + number(2, 3)),
        field(3, field(1, b"k") + field(2, number(1, 1))) + field(3, field(1, b"k")),
        field(3, field(2, number(1, 1)) + field(1, b"x") + field(1, b"y")),
        number(999, 1) + group(998, field(1, b"x") + group(2, b"")) + group(1, number(1, 7)),
        tag(23, 0, 3) + varint(7, 6) + field(5, number(1, 1)) + number(6, 0) + field(5, b""),
    ]
    check(write(payloads), payloads, cls, options)


def drops_entry(message):
    """Python's parser drops a map's entry that has an unknown field. We keep it."""
    maps = {it.number for it in message.DESCRIPTOR.fields if is_map(it)}
    inner = []
    for kind, value in message.ListFields():
        inner += value.values() if is_map(kind) else value if kind.is_repeated else [value]
    return any(it.field_number in maps for it in UnknownFieldSet(message)) or any(
        drops_entry(it) for it in inner if isinstance(it, Message)
    )


def test_flipped_messages_are_read_or_refused_as_the_library_does(kind, write):
    cls, options, _ = kind
    rng, sound, broken = random.Random(2), [], []
    for payload in serialized(cls, 300, seed=2):
        at = rng.randrange(len(payload))
        payload = payload[:at] + bytes([payload[at] ^ 1 << rng.randrange(8)]) + payload[at + 1 :]
        try:
            cls.FromString(payload)
            sound.append(payload)
        except DecodeError:
            broken.append(payload)
    roots = [it.name for it in cls.DESCRIPTOR.fields]
    dataset = unspool.open(
        write(sound), [*roots, "record"], options=options, on_error="skip", decode=False
    )
    for record in map(plain, dataset):
        ours, theirs = comparable(record, cls), nested(cls.FromString(record["record"]))
        assert (
            ours == theirs or "nan" in str(theirs) or drops_entry(cls.FromString(record["record"]))
        )
    assert all("UTF-8" in str(fault) for fault in dataset.skipped) and len(dataset.skipped) < 30
    # What stays serialized is not looked into.
    for record in read(write(broken), roots, options=options, on_error="skip", decode=False):
        with pytest.raises(DecodeError):
            comparable(record, cls)


def test_arrow_and_parquet_keep_the_nesting(kind, write, tmp_path):
    cls, options, _ = kind
    payloads = serialized(cls, 20)
    dataset = unspool.open(write(payloads), options=options)
    expected = [nested(cls.FromString(payload)) for payload in payloads]
    for table in (
        pa.table(dataset),
        pq.read_table(*unspool.write(tmp_path / "a.parquet", dataset)),
    ):
        assert [comparable(row, cls) for row in table.to_pylist()] == expected
        assert pa.types.is_map(table.schema.field("named").type)


def test_schema(kind, write):
    schema = unspool.open(write([b""]), options=kind[1]).schema
    assert (schema["tracks/states/x"].dtype, schema["tracks/states/x"].shape) == (
        "float64",
        (None, None),
    )
    assert (schema["one_fixed32"].dtype, schema["one_string"].dtype) == ("uint32", "str")
    assert list(schema["one_Kind"].class_names) == ["A", "B", "2", "3", "C"]
    assert schema["track/parent"].dtype == schema["none"].dtype == "bytes"


def test_declarations_filters_and_the_loader(kind, write):
    cls, options, _ = kind
    tracks = lambda n: [{"states": [{"x": n + k} for k in range(3)]}] * 2  # noqa: E731
    path = write(
        [cls(one_int32=n, one_Kind=n % 2, tracks=tracks(n)).SerializeToString() for n in range(20)]
    )
    fields = {
        "id": "one_int32",
        "x": unspool.steps(unspool.tensor("tracks/states/x", dtype="float32", shape=(3,))),
    }
    dataset = unspool.open(path, fields, options=options).filter({"one_Kind": "B"})
    (batch,) = unspool.Loader(dataset, 10)
    assert sorted(batch["id"]) == list(range(1, 20, 2))
    x, _ = batch["x"].pad()
    assert (x.dtype, x.shape) == ("float32", (10, 2, 3)) and (x[:, 1, 2] == batch["id"] + 2).all()


@pytest.mark.parametrize(
    "bad", [field(2, field(2, b"\x09\0")), b"\0", field(121, b"abc"), tag(9, 4)]
)
def test_malformed_record_is_located_and_leaves_nothing(kind, bad, write):
    cls, options, _ = kind
    good = serialized(cls, 3)
    expected = read(write(good[::2]), options=options)
    path = write([good[0], good[1] + bad, good[2]])
    records, error = read_until_error(path, options=options)
    assert isinstance(error, unspool.CorruptError) and error.record == len(records) == 1
    assert "test.All" in str(error)
    assert read(path, options=options, on_error="skip") == expected


def test_text_that_is_not_utf8(kind, write):
    path = write([b"", field(2, field(2, field(2, b"\xff")))])
    for name in ("tracks", "tracks/states/note"):
        records, error = read_until_error(path, [name], options=kind[1])
        assert len(records) == error.record == 1 and "UTF-8" in str(error)
    fields = {"x": unspool.tensor("tracks/states/note", dtype="bytes")}
    assert read(path, fields, options=kind[1])[1] == {"x": [[b"\xff"]]}


def test_empty_items_cannot_take_all_memory(write, tmp_path):
    wide = " ".join(f"double x{n} = {n};" for n in range(1, 2001))
    proto = tmp_path / "wide.proto"
    proto.write_text(f'syntax = "proto3"; message W {{ {wide} }} message M {{ repeated W w = 1; }}')
    code = """
        import unspool
        try:
            list(unspool.open(sys.argv[1], options={"message": "M", "proto": sys.argv[2]}))
        except unspool.LimitError as error:
            print(error.record)
    """
    assert run_capped(code, write([b"", field(1, b"") * 500_000]), proto) == 1
