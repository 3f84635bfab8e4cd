"""Damage in a tar shard is an error that says where, after every good sample."""

import random
import time

import numpy as np
import pytest

import unspool
from helpers import read, read_until_error
from pictures import half, jpeg
from tars import (
    BLOCK,
    END,
    PACK,
    PACKED,
    archive,
    head,
    labelled,
    labels,
    member,
    npy,
    npy_text,
    npz,
    one_field,
    patched,
    shard,
)
from unspool import CorruptError, FormatError, LimitError

MEMBER, SAMPLE = 2 * BLOCK, 4 * BLOCK
BOTH = pytest.mark.parametrize("compression", ["plain", "gzip"])


def assert_blames(error, path, record, name, start, stop):
    """The error names the shard and member, and an offset from `start` to `stop`."""
    assert (str(error.path), error.record) == (str(path), record)
    assert start <= error.offset <= stop
    message, (key, _, field) = str(error).replace(str(path), ""), name.partition(".")
    assert name in message or (error.field == field and key in message)


@BOTH
@pytest.mark.parametrize("fields", [None, ["cls"]])
def test_cut_anywhere(tmp_path, fields, compression):
    data, whole = archive(labelled(0, 3)), labels(0, 3)
    whole = [{name: record[name] for name in fields or record} for record in whole]
    within = [1, 100, 300, BLOCK - 1, BLOCK, BLOCK + 3, MEMBER - 1]
    for size in (start + n for start in range(SAMPLE, 3 * SAMPLE, MEMBER) for n in within):
        path = shard(tmp_path, data[:size], compression=compression)
        records, error = read_until_error(path, fields)
        assert isinstance(error, CorruptError), size
        assert str(error.path) == str(path)
        assert error.record is not None and error.offset <= size
        # Only the header that follows it shows that a sample is whole.
        assert (size - BLOCK) // SAMPLE <= len(records) <= size // SAMPLE, size
        assert records == whole[: len(records)], size


@pytest.mark.parametrize("size", [1, 100, 300, BLOCK - 1, BLOCK, BLOCK + 1])
def test_cut_in_the_first_member(tmp_path, size):
    records, error = read_until_error(shard(tmp_path, archive(labelled(0, 1))[:size]))
    assert records == []
    assert isinstance(error, CorruptError if size >= BLOCK else (CorruptError, FormatError))


@BOTH
def test_cut_in_data_names_the_member(tmp_path, compression):
    size = 2 * SAMPLE + MEMBER + BLOCK + 2
    path = shard(tmp_path, archive(labelled(0, 3))[:size], compression=compression)
    records, error = read_until_error(path)
    assert records == labels(0, 2)
    assert_blames(error, path, 2, "s2.txt", 2 * SAMPLE, size)
    with pytest.raises(CorruptError):
        unspool.open(path).count()


@BOTH
def test_end_mark_is_required(tmp_path, compression):
    def ending(end):
        return shard(tmp_path, archive(labelled(0, 2), end=end), compression=compression)

    assert read(ending(END[:BLOCK])) == labels(0, 2)
    assert "append 1024 zero bytes" in str(read_until_error(ending(b""))[1])
    assert isinstance(read_until_error(ending(END[:100]))[1], CorruptError)


@pytest.mark.parametrize("dialect", ["gnu", "pax"])
def test_cut_between_a_long_name_and_its_member(tmp_path, dialect):
    long_name = head("k" * 200 + ".txt", 1, dialect)[:-BLOCK]
    _, error = read_until_error(shard(tmp_path, archive([*labelled(0, 2), long_name], end=b"")))
    assert isinstance(error, CorruptError)


@pytest.mark.parametrize("compression", PACKED)
@pytest.mark.parametrize("lost", [1, 4, 30])
def test_cut_in_the_compressed_stream(tmp_path, lost, compression):
    path = shard(tmp_path, PACK[compression](archive(labelled(0, 20)))[:-lost])
    records, error = read_until_error(path)
    assert isinstance(error, CorruptError)
    assert records == labels(0, len(records))


@BOTH
@pytest.mark.parametrize("byte", [0, 130, 150, 156, 511])
def test_bad_header_checksum(tmp_path, byte, compression):
    data, start = bytearray(archive(labelled(0, 4))), 2 * SAMPLE + MEMBER
    data[start + byte] ^= 1
    path = shard(tmp_path, bytes(data), compression=compression)
    records, error = read_until_error(path)
    assert records == labels(0, 2)
    assert isinstance(error, CorruptError)
    assert (str(error.path), error.record) == (str(path), 2)
    assert 2 * SAMPLE <= error.offset <= start
    if byte:
        assert_blames(error, path, 2, "s2.txt", 2 * SAMPLE, start)


@BOTH
@pytest.mark.parametrize(
    "blocks",
    [
        patched(member("z.bin"), 124, b"12x45678901\0"),
        patched(member("z.bin"), 124, b"\xff" * 12),
        head("z.bin", 2**30),
        head("z.bin", 2**62, "gnu"),
        head("z.bin", 0, "pax", pax_headers={"size": "9" * 30}),
        member("pax", b"999 path=z.bin\n", type=b"x") + member("z.bin"),
        member("pax", b"0 path=z.bin\n", type=b"x") + member("z.bin"),
        head("long", 2**32, type=b"L"),
        END + b"not a header".ljust(BLOCK, b"!"),
    ],
    ids=["text", "negative", "1 GiB", "huge", "pax size", "long line", "no line", "name", "junk"],
)
def test_impossible_header(tmp_path, blocks, compression):
    path = shard(tmp_path, [*labelled(0, 2), blocks], compression=compression)
    records, error = read_until_error(path)
    assert isinstance(error, (CorruptError, LimitError))
    assert [record["cls"] for record in records] in ([0], [0, 1])


@BOTH
@pytest.mark.parametrize("name", ["s2.cls", "s2.CLS"])
def test_same_member_twice(tmp_path, name, compression):
    members = [*labelled(0, 3), (name, b"9"), *labelled(3, 4)]
    path = shard(tmp_path, members, compression=compression)
    records, error = read_until_error(path)
    assert records == labels(0, 2)
    assert isinstance(error, CorruptError)
    assert_blames(
        error, path, 2, name if name in str(error) else name.lower(), 2 * SAMPLE, 3 * SAMPLE
    )


def test_same_member_twice_far_apart(tmp_path):
    _, error = read_until_error(shard(tmp_path, [*labelled(0, 3), ("s1.cls", b"9")]))
    assert isinstance(error, CorruptError)
    assert "s1" in str(error).replace(str(tmp_path), "")


PAIR = npy(np.ones(2, "f4"))


def with_header(shape="(2,)", descr="'<f4'", order="False", more=""):
    text = f"{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}{more}}}"
    return npy_text(text, bytes(8))


BAD_VALUES = {
    "short array": ("v.npy", PAIR, PAIR[:-1]),
    "array of no data": ("v.npy", PAIR, PAIR[:-8]),
    "cut array header": ("v.npy", PAIR, PAIR[:30]),
    "empty array member": ("v.npy", PAIR, b""),
    "no array": ("v.npy", PAIR, b"something else"),
    "missing key": ("v.npy", PAIR, npy_text("{'descr': '<f4', 'shape': (2,)}", bytes(8))),
    "negative size": ("v.npy", PAIR, with_header("(-2,)")),
    "cut npz": ("npz", npz(a=[1]), half(npz(a=[1]))),
    "cut JSON": ("json", b"{}", b'{"a": '),
    "two JSON values": ("json", b"{}", b"{} {}"),
    "empty JSON": ("json", b"{}", b""),
    "form feed in JSON": ("json", b"{}", b"{\f}"),
    "NaN as a key": ("json", b"[NaN]", b"{NaN : 1}"),
    "word": ("cls", b"1", b"cat"),
    "fraction": ("cls", b"1", b"1.5"),
    "empty integer": ("cls", b"1", b""),
    "cut MessagePack": ("mp", b"\1", b"\x92\1"),
    "MessagePack that claims much": ("mp", b"\1", b"\xdd\xff\xff\xff\xff"),
    "cut gzip member": ("txt.gz", PACK["gzip"](b"text"), PACK["gzip"](b"text")[:-5]),
    "half an image": ("jpg", jpeg(), half(jpeg())),
}


@BOTH
@pytest.mark.parametrize("name", BAD_VALUES)
def test_bad_value(tmp_path, name, compression):
    extension, good, bad = BAD_VALUES[name]
    members = one_field(extension, good, good, bad, good)
    path = shard(tmp_path, members, compression=compression)
    records, error = read_until_error(path)
    assert [record["__key__"] for record in records] == ["s0", "s1"]
    assert isinstance(error, CorruptError)
    start, stop = (len(archive(members[:count], end=b"")) for count in (2, 3))
    assert_blames(error, path, 2, f"s2.{extension}", start, stop)
    assert read(path, decode=False)[2][extension] == bad
    assert len(read(path, ["__key__"])) == 4


@pytest.mark.parametrize(
    ("extension", "good", "bad"),
    [
        ("npy", PAIR, with_header(f"({2**40},)")),
        ("npy", PAIR, with_header(f"({2**62}, {2**62})")),
        ("npy", PAIR, with_header(descr="[" * 5000)),
        ("npy", PAIR, with_header(order="0")),
        ("npy", PAIR, with_header(more=", 'extra': 1")),
        ("npy", PAIR, b"\x93NUMPY\2\0\xff\xff\xff\xff{"),
        ("npy", npy(["a", "b"]), with_header(descr="'<U1'")[:-4] + b"\xff" * 4),
        ("json", b"[]", b"[" * 100_000),
        ("mp", b"\x90", b"\x91" * 100_000),
        ("cls", b"1", b"%d" % 2**63),
        ("txt", b"", b"\xff"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_value_that_cannot_be_held(tmp_path, extension, good, bad):
    records, error = read_until_error(shard(tmp_path, one_field(extension, good, bad)))
    assert (len(records), error.record) == (1, 1)


def test_object_array_is_refused_but_its_bytes_can_be_had(tmp_path):
    objects = npy(np.array([{}, None]))
    path = shard(tmp_path, one_field("v.npy", PAIR, objects))
    records, error = read_until_error(path)
    assert records == [{"__key__": "s0", "v.npy": [1, 1]}]
    assert isinstance(error, FormatError)
    assert_blames(error, path, 1, "s1.v.npy", MEMBER, 2 * MEMBER)
    assert read(path, {"v.npy": unspool.tensor(dtype="bytes")})[1] == {"v.npy": objects}


@pytest.mark.parametrize(
    ("extension", "data"),
    [("npy", npy(np.array([{}]))), ("npz", npz(a=np.array([{}])))],
    ids=["npy", "npz"],
)
def test_nothing_but_object_arrays(tmp_path, extension, data):
    records, error = read_until_error(shard(tmp_path, one_field(extension, data)))
    assert (records, type(error)) == ([], FormatError)


@pytest.mark.parametrize(
    ("limit", "name", "data"),
    [
        ("record_size", "a.bin", bytes(100_000)),
        ("value_size", "a.txt.gz", PACK["gzip"](b" " * 100_000)),
    ],
    ids=["record", "value"],
)
def test_limits(tmp_path, limit, name, data):
    _, error = read_until_error(shard(tmp_path, [(name, data)]), limits={limit: 10_000})
    assert isinstance(error, LimitError)
    assert limit in str(error)


@BOTH
@pytest.mark.parametrize(
    "damaged",
    [("s1.cls", b"cat"), member("s1.cls", b"1") * 2, b"t" + member("s1.cls", b"1")[1:]],
    ids=["value", "twice", "header"],
)
def test_skipping_loses_only_the_damaged_sample(tmp_path, damaged, compression):
    members = [*labelled(0, 1), ("s1.txt", b"text 1"), damaged, *labelled(2, 4)]
    path = shard(tmp_path, members, compression=compression)
    with pytest.warns(UserWarning):
        dataset = unspool.open(path, on_error="skip")
        assert list(dataset) == labels(0, 1) + labels(2, 4)
    assert [(type(loss), loss.record) for loss in dataset.skipped] == [(CorruptError, 1)]


def test_changed_bytes_give_records_or_an_error(tmp_path):
    values = {"npy": PAIR, "npz": npz(a=[1]), "json": b'{"a": [1]}', "mp": b"\x81\xa1a\x91\1"}
    members = [(f"{key}.{name}", data) for key in ("a", "b" * 120) for name, data in values.items()]
    data, rng = archive(members, "pax"), random.Random(0)
    used = [position for position, byte in enumerate(data) if byte]
    for _ in range(200):
        changed = bytearray(data)
        changed[rng.choice(used)] = rng.randrange(256)
        records, error = read_until_error(shard(tmp_path, bytes(changed)))
        assert error is not None or len(records) >= 2


@pytest.mark.filterwarnings("ignore:skipped")
def test_a_damaged_size_does_not_slow_down_the_rest_of_a_stream(tmp_path):
    data = bytearray(archive(one_field("txt", *[b"x"] * 20_000)))
    data[10 * MEMBER + 126] = ord("1")  # The size is now 16 MiB.
    path, start = shard(tmp_path, bytes(data), compression="gzip"), time.process_time()
    assert len(read(path, on_error="skip")) == 19_999
    assert time.process_time() - start < 4


@BOTH
@pytest.mark.filterwarnings("ignore:skipped")
def test_a_member_that_is_named_as_the_key(tmp_path, compression):
    members = [*labelled(0, 2), ("s1.__key__", b"other"), *labelled(2, 3)]
    path = shard(tmp_path, members, compression=compression)
    records, error = read_until_error(path)
    assert records == labels(0, 1) and "s1.__key__" in str(error)
    assert read(path, on_error="skip") == labels(0, 1) + labels(2, 3)
