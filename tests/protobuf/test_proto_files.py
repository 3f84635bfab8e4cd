"""Finding a message's definition, and keeping to it."""

# ruff: noqa: F811

import json
import pickle

import pytest

import unspool
from array_records import save
from command import cat, report, run
from helpers import CHECK, field, plain, read, tag, varint
from messages import protoc
from viewing import serve  # noqa: F401

POINT = 'syntax = "proto3";\npackage geo;\nmessage Point { int32 x = 1; }\n'
PAYLOADS = [tag(1, 0) + varint(n) for n in (2, 4)]
XS = [{"x": 2}, {"x": 4}]


@pytest.fixture
def point(write):
    return {"message": "geo.Point", "proto": write(POINT.encode(), "src/geo/point.proto")}


def test_imports(point, write, tmp_path):
    text = b'syntax = "proto3"; import "geo/point.proto"; message Line { geo.Point a = 1; }'
    path, expected = write([field(1, PAYLOADS[0])]), [{"a/x": 2}]
    assert (
        read(path, options={"message": "Line", "proto": write(text, "src/geo/v1/line.proto")})
        == expected
    )
    both = f"{tmp_path / 'none'}:{tmp_path / 'src'}"
    assert (
        read(path, options={"message": "Line", "proto": "geo/v1/line.proto", "include": both})
        == expected
    )
    apart = {"message": "Line", "proto": write(text, "apart/line.proto")}
    assert read(path, options=apart | {"include": tmp_path / "src"}) == expected
    with pytest.raises(ValueError, match=r'geo/point\.proto.*"include"'):
        unspool.open(path, options=apart)
    incomplete = protoc(apart["proto"], f"-I{tmp_path / 'src'}")
    with pytest.raises(unspool.FormatError, match="--include_imports"):
        unspool.open(path, options=apart | {"proto": incomplete})


@pytest.mark.parametrize(
    "text",
    [
        POINT.encode("utf-8-sig"),
        POINT.replace("\n", "\r\n").encode(),
        f"// é\n{POINT}".encode("latin1"),
        f"/*\nedition = 2 {'{' * 200} */ {POINT}".encode(),
        (
            POINT
            + "".join(
                f'message M{n} {{ reserved "a"; int32 b = 1 [json_name = "\\"{{//"]; }}\n'
                for n in range(200)
            )
        ).encode(),
    ],
    ids=["bom", "crlf", "latin1", "comment", "strings"],
)
def test_source_as_editors_save_it(text, write):
    assert (
        read(write(PAYLOADS), options={"message": "geo.Point", "proto": write(text, "a.proto")})
        == XS
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.proto", POINT.encode("utf-16"), "UTF-16"),
        ("a.proto", POINT.replace("= 1", "").encode(), r"a\.proto:3:"),
        ("a.proto", POINT.replace('syntax = "proto3"', 'edition = "2023"').encode(), "editions"),
        ("a.proto", b"/* // */ " + b"message A {" * 100_000, "nesting"),
        ("a.txt", POINT.encode(), "no descriptor set"),
    ],
    ids=["utf16", "syntax", "editions", "deep", "other"],
)
def test_bad_definition(name, text, message, write):
    proto = write(text, name)
    with pytest.raises(unspool.Error, match=message) as caught:
        unspool.open(write(PAYLOADS), options={"message": "geo.Point", "proto": proto})
    assert caught.value.path == str(proto)


def test_type_with_too_many_leaves(write):
    types = (f"message M{n} {{ M{n + 1} a = 1; M{n + 1} b = 2; }}" for n in range(60))
    proto = write(f'syntax = "proto3"; {" ".join(types)} message M60 {{}}'.encode(), "a.proto")
    with pytest.raises(unspool.LimitError, match="fields"):
        unspool.open(write(PAYLOADS), options={"message": "M0", "proto": proto})


def test_wrong_options(point, write):
    path = write(PAYLOADS)
    for options, message in [
        (point | {"message": "Point"}, 'Did you mean "geo.Point"'),
        ({"proto": point["proto"]}, '"message" is missing.*"geo.Point"'),
        ({"message": "geo.Point"}, '"proto" is missing'),
        (point | {"proto": write(b"", "empty.proto")}, "defines no messages"),
    ]:
        with pytest.raises(ValueError, match=message):
            unspool.open(path, options=options)
    with pytest.raises(FileNotFoundError, match=r"absent\.proto"):
        unspool.open(path, options=point | {"proto": "absent.proto"})
    with pytest.warns(UserWarning, match="1 of 3 records have fields that the message does not"):
        unspool.open(write([*PAYLOADS, field(1, b"other")]), options=point)


@pytest.mark.parametrize("fields", [None, {"x": unspool.tensor(dtype="int32", shape=())}])
def test_records_of_another_type_are_refused(fields, point, write):
    with pytest.raises(unspool.SchemaError, match=r'2 of 2 records .* another type.*"message"'):
        unspool.open(write([field(1, b"text")] * 2), fields, options=point)


def test_pickle_needs_no_proto_file(point, write):
    dataset = unspool.open(write(PAYLOADS), options=point)
    pickled = pickle.dumps([dataset, dataset.take([1]), dataset.indexed()])
    point["proto"].unlink()
    again, taken, indexed = pickle.loads(pickled)
    assert list(map(plain, pickle.loads(pickle.dumps(again)))) == XS
    assert list(map(plain, taken)) == [plain(indexed[1])] == XS[1:]


def test_index_and_passes_follow_the_definition(point, write):
    path = write(PAYLOADS)

    def found(**options):
        dataset = unspool.open(path, infer="all", **options)
        return plain(dataset.indexed()[1]), dataset.count()

    assert found() == ({"record": PAYLOADS[1]}, 2)
    assert found(options=point) == ({"x": 4}, 2)
    assert plain(unspool.open(path, options=point).filter({"x": 2}).indexed()[0]) == {"x": 2}
    point["proto"].write_text(POINT.replace("int32 x", "sint32 x"))
    assert len(unspool.open(path, options=point).filter({"x": 4}).indexed()) == 0
    point["proto"].write_text(POINT.replace("int32 x", "sint64 y"))
    assert found(options=point) == ({"y": 2}, 2)


def test_commands(point, write, tmp_path):
    path = write(PAYLOADS)
    flags = [it for key, value in point.items() for it in ("--option", f"{key}={value}")]
    assert cat(path, *flags) == XS and report(path, *flags)["records"] == 2
    for name in ("a.parquet", "a.tfrecord", "a.array_record", "a.tar"):
        run("convert", path, tmp_path / name, *flags)
        assert [record.get("x") or record["x.cls"] for record in read(tmp_path / name)] == [2, 4]
    run("verify", path, *flags)
    assert "malformed" in "".join(run("verify", "--deep", write([b"\x08"]), *flags, status=1))


def test_viewer(point, serve, tmp_path):
    flags = [it for key, value in point.items() for it in ("--option", f"{key}={value}")]
    server = serve(save(tmp_path / "data", PAYLOADS, "group_size:2"), *flags)
    assert [dict(tile["lines"])["x"] for tile in server.tiles([0, 1])] == ["2", "4"]


NUCLEUS = b"""
    syntax = "proto3";
    package nucleus.genomics.v1;
    message FastqRecord {
        string id = 1;
        string description = 2;
        string sequence = 3;
        string quality = 4;
    }
    message Variant {
        repeated string names = 3;
        string reference_bases = 6;
        repeated string alternate_bases = 7;
        double quality = 8;
        repeated string filter = 9;
        map<string, bytes> info = 10;
        int64 end = 13;
        string reference_name = 14;
        int64 start = 16;
    }
"""


@pytest.mark.skipif(not CHECK.exists(), reason="no corpus in ../shared/corpus")
def test_corpus(write):
    entries = json.loads((CHECK.parent / "containers.json").read_text())["entries"]
    entries = [entry for entry in entries if entry["format"] == "tfrecord-protobuf"]
    assert entries
    for entry in entries:
        expected, folder = entry["expected"], entry["repo"].replace("/", "+")
        options = {"message": expected["message"], "proto": write(NUCLEUS, "nucleus.proto")}
        records = read(CHECK.parent / "containers" / folder / entry["paths"][0], options=options)
        assert len(records) == expected["records"]
        for record, values in [(records[0], expected["first"]), (records[-1], expected["last"])]:
            assert set(record.get("info/key", ())) == set(values.pop("info", ()))
            assert {name: record[name] for name in values} == values
