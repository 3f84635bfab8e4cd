"""Small files that stand for much, and every limit of docs/errors.md, under a cap on memory."""

import functools
import io
import os
import re
import struct
import zipfile
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tars
from cntk_files import Cbf, Stream
from helpers import (
    DELIMITED,
    GROUP_START,
    MIB,
    checksum,
    column,
    example,
    field,
    frames,
    header,
    run_capped,
    tag,
    varint,
)
from packs import safetensors_of, slovnet_members, tar_of
from pictures import chunk, claiming, draw, png
from servers import Server

CAP = 160 * MIB
BOMB = 192 * MIB
GZIP = tars.PACK["gzip"]
SMALL = {"record_size": "4MiB", "value_size": "4MiB", "group_size": "4MiB"}

ATTEMPT = """
    import json

    import numpy as np

    def records(path, fields=None, **options):
        return sum(1 for _ in unspool.open(path, fields, threads=2, **options))

    path = sys.argv[1]
    try:
        outcome = repr(eval(sys.argv[2]))
    except (unspool.Error, ValueError, OSError) as error:
        outcome = f"{type(error).__name__}: {error}"
    print(json.dumps(outcome))
"""


def attempt(path, call, memory=CAP):
    """What `call` gives or raises in a capped interpreter."""
    return run_capped(ATTEMPT, path, call, memory=memory)


def swollen(start, filler=b"\0", size=BOMB, packing="gzip"):
    """Streams that are joined are read as one."""
    pack = tars.PACK[packing]
    return pack(start) + pack(filler * (MIB // len(filler))) * (size // MIB)


@functools.cache
def deflated(start=b""):
    """One raw stream of `start` and `BOMB` zeros, with its CRC-32 and Adler-32."""
    stream, crc, adler = zlib.compressobj(wbits=-15), zlib.crc32(start), zlib.adler32(start)
    first, each = (
        stream.compress(part) + stream.flush(zlib.Z_FULL_FLUSH) for part in (start, bytes(MIB))
    )
    for _ in range(BOMB // MIB):
        crc, adler = zlib.crc32(bytes(MIB), crc), zlib.adler32(bytes(MIB), adler)
    return first + each * (BOMB // MIB) + stream.flush(), crc, adler


def zlib_bomb():
    stream, _, adler = deflated()
    return b"\x78\x9c" + stream + struct.pack(">I", adler)


def npy_head(shape):
    return tars.npy_text(f"{{'descr':'|u1','fortran_order':False,'shape':{shape}}}")


def npz_bomb():
    """`zipfile` stores the stream as it is, and then its two headers are told what it holds."""
    start = npy_head((BOMB,))
    stream, crc, _ = deflated(start)
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("x.npy", stream)
    data = bytearray(file.getvalue())
    for method in (8, data.rindex(b"PK\1\2") + 10):
        struct.pack_into("<HIIII", data, method, 8, 0, crc, len(stream), len(start) + BOMB)
    return bytes(data)


def member(name, data):
    return tars.archive([(f"a.{name}", data)])


def parquet(values, **options):
    pq.write_table(pa.table({"x": values}), file := io.BytesIO(), **options)
    return file.getvalue()


def long_list():
    """One row of nulls, which take a few bytes."""
    return parquet(pa.ListArray.from_arrays([0, BOMB // 8], pa.nulls(BOMB // 8, pa.int64())))


def lying_page():
    """Its header claims 2 GiB. The longer number takes the place of the page's last 4 bytes."""
    data = parquet([b"abc"], use_dictionary=False, write_statistics=False)
    assert data[4:9:2] == b"\x15\x15\x15"
    sizes = varint(2 * (2**31 - 1)) + b"\x15" + varint(data[9] - 2 * 4)
    footer = len(data) - 8 - struct.unpack("<I", data[-8:-4])[0]
    return (data[:7] + sizes + data[10:])[:footer] + data[footer:]


def cbf_bomb():
    """One chunk of `BOMB` bytes, between a sound start and a sound end."""
    file = Cbf([Stream("x", 1)], [[{"x": [[0]]}]])
    end = file.changed(("trailer",), file.header + BOMB)[file.header :]
    return swollen(file.data[: file.header]) + GZIP(end)


def nested(depth, wrap):
    return functools.reduce(lambda inner, _: wrap(inner), range(depth), 1)


def nested_dtype(depth):
    descr = "[('a'," * depth + "'|u1'" + ")]" * depth
    return tars.npy_text(f"{{'descr':{descr},'fortran_order':False,'shape':(1,)}}") + b"x"


def greedy_xz():
    """Its block asks for a dictionary of 3 GiB."""
    data = bytearray(tars.PACK["xz"](frames(column(1))))
    data[16] = 39
    data[20:24] = struct.pack("<I", zlib.crc32(data[12:20]))
    return bytes(data)


def png_with(kind, body):
    data = png(draw())
    return data[:33] + chunk(kind, body) + data[33:]


def tensor_proto(*shape):
    """Of float32. One value stands for all."""
    dims = b"".join(field(2, b"\x08" + varint(size)) for size in shape)
    return frames(column(b"\x08\x01" + field(2, dims) + field(5, bytes(4) * all(shape))))


READ = f"records(path, limits={SMALL})"
AS_PROTO = "records(path, {'x': unspool.tensor(dtype='float32', encoding='tensor_proto')})"
PACK = "unspool.open_pack(path).format"
RECORD, VALUE = "LimitError: .* bytes in a record", "LimitError: .* bytes in a decoded value"
FIXED = "LimitError: .* fixed limit of "

# What makes the file, the call, and a pattern for its outcome.
DIMS = "LimitError: .*31 dimensions are past the fixed limit of 30"
AS_NPY = "records(path, {'npy': unspool.tensor(encoding='npy', dtype='uint8', shape=(1,))})"
DEEP = "records(path, limits={'nesting': 1000})"
TENSOR = "unspool.open_pack(path).tensors['array'].shape"
CASES = {
    "tfrecord.gz": (lambda: swollen(header(BOMB)), READ, RECORD),
    "tfrecord.gz past the default": (lambda: swollen(header(2**31 + 1)), "records(path)", RECORD),
    "tar.gz": (lambda: swollen(tars.head("a.bin", BOMB)), READ, RECORD),
    "tar.gz of zeros": (lambda: swollen(member("bin", b"")), READ, "CorruptError: .*zero bytes"),
    "ctf.gz of one line": (lambda: swollen(b"|a 1", b" 0"), READ, RECORD),
    "ctf.gz of one sequence": (lambda: swollen(b"", b"0 |a 12\n"), READ, RECORD),
    "ctf.gz is not read far past the limit": (
        lambda: swollen(b"|a 1", b" 0"),
        "records(path, limits={'record_size': '32MiB'})",
        r"LimitError: .* 33\d{6} bytes in a record",
    ),
    "cbf.gz": (cbf_bomb, READ, RECORD),
    "parquet.gz": (lambda: swollen(parquet([1])), READ, "CorruptError: .*footer"),
    "parquet page": (lambda: parquet([bytes(BOMB // 2)], compression="zstd"), READ, RECORD),
    "parquet list": (long_list, READ, RECORD),
    "parquet page that lies": (lying_page, "records(path)", "CorruptError: .*a page claims"),
    **{
        f"member.{ending}": (
            lambda ending=ending, packing=packing: member(
                f"txt.{ending}", swollen(b"a", packing=packing)
            ),
            READ,
            VALUE,
        )
        for ending, packing in {"gz": "gzip", "bz2": "bzip2", "xz": "xz", "zst": "zstd"}.items()
    },
    "member.npy.gz": (lambda: member("npy.gz", swollen(b"\x93NUMPY\2\0\0\0\0\x70")), READ, VALUE),
    "member.npz": (lambda: member("npz", npz_bomb()), READ, VALUE),
    "many members": (
        lambda: tars.archive(tars.one_field("txt.gz", *[GZIP(bytes(MIB))] * (BOMB // MIB))),
        f"records(path, limits={SMALL}, memory='16MiB')",
        f"^{BOMB // MIB}$",
    ),
    "zlib value": (
        lambda: frames(column(zlib_bomb())),
        f"records(path, {{'x': unspool.tensor(dtype='uint8', encoding='zlib')}}, limits={SMALL})",
        VALUE,
    ),
    "image": (lambda: member("png", claiming("PNG", 30_000, 30_000)), "records(path)", VALUE),
    **{
        f"{format} that lies": (
            lambda format=format: member("png", claiming(format, 20_000, 20_000)),
            "records(path)",
            "CorruptError: .*more pixels",
        )
        for format in ("PNG", "JPEG")
    },
    "image profile": (
        lambda: member("png", png_with(b"iCCP", b"a\0\0" + zlib_bomb())),
        READ,
        "^1$",
    ),
    "image text": (lambda: member("png", png_with(b"zTXt", b"a\0\0" + zlib_bomb())), READ, "^1$"),
    "tensor of one value": (lambda: tensor_proto(2**29 + 1), AS_PROTO, VALUE),
    "group": (
        lambda: GZIP(frames([example({"key": 0, "x": bytes(1 << 16)})]) * 16) * (BOMB // MIB),
        f"list(unspool.open(path, threads=2, memory='16MiB', limits={SMALL}).groups('key'))",
        "LimitError: .* bytes in a group",
    ),
    "fields": (
        lambda: b"".join(b"|a%d 1\n" % n for n in range(100_001)),
        "records(path)",
        "LimitError: .* fields are past the limit of 100000",
    ),
    "nesting of protobuf": (
        lambda: frames([example({"x": 1}) + tag(9, GROUP_START) * 200_000]),
        READ,
        "LimitError: .*nesting",
    ),
    "nesting of JSON": (lambda: member("json", b"[" * MIB), READ, "LimitError: .*nesting"),
    "nesting of MessagePack": (lambda: member("msg", b"\x91" * MIB), READ, "LimitError: .*nesting"),
    "deepest dtype": (lambda: nested_dtype(32), TENSOR, r"^\(1,\)$"),
    "deeper dtype": (lambda: nested_dtype(33), TENSOR, "FormatError"),
    "endless dtype": (lambda: nested_dtype(5000), TENSOR, "FormatError"),
    "dimensions": (lambda: tensor_proto(*[1] * 31), AS_PROTO, DIMS),
    "dimensions of npy": (
        lambda: member("npy", npy_head((1,) * 31) + b"x"),
        AS_NPY,
        DIMS,
    ),
    "dimensions of Parquet": (lambda: parquet([nested(31, lambda it: [it])]), READ, DIMS),
    **{
        f"dimensions written to {ending}": (
            bytes,
            f"unspool.write(path + '.{ending}', [{{'x': np.ones((1,) * 31, 'f4')}}])",
            DIMS,
        )
        for ending in ("tar", "parquet", "tfrecord")
    },
    "deepest MessagePack": (lambda: member("msg", b"\x91" * 250 + b"\xa1a"), DEEP, "^1$"),
    "deeper MessagePack": (
        lambda: member("msg", b"\x91" * 251 + b"\1"),
        DEEP,
        "LimitError: .*250 levels",
    ),
    "written nesting": (
        bytes,
        f"unspool.write(path + '.tar', [{{'x': {nested(101, lambda it: {'a': it})}}}])",
        "LimitError: .*nesting are past the limit of 100.?$",
    ),
    "CBF header": (
        lambda: Cbf([Stream("x" * 5000, 1)], []).data,
        "records(path, limits={'value_size': 4096})",
        VALUE,
    ),
    "sparse dim": (
        lambda: b"|x 1:1\n",
        "records(path, {'x': unspool.sparse(dim=2**31)})",
        "ValueError",
    ),
    "lanes": (
        bytes,
        "unspool.Loader(unspool.open(path), shuffle='block', lanes=2**20 + 1)",
        "ValueError: .*1048576",
    ),
    "empty cells": (lambda: tensor_proto(0, 2**24 + 1), AS_PROTO, r"LimitError: .*2\^24"),
    "tar name": (
        lambda: swollen(member("bin", b"")[:512] + tars.head("n", 16 * MIB, type=b"L"), b"a"),
        READ,
        "CorruptError: .*impossible size",
    ),
    "zstd window": (lambda: b"\x28\xb5\x2f\xfd\0\xb0" + bytes(99), READ, "Error: .*memory"),
    "xz memory": (greedy_xz, READ, "Error: .*memory limit"),
    "written fields": (
        bytes,
        "unspool.write(path + '.tfrecord', [dict.fromkeys(map(str, range(100_001)), 1)])",
        "LimitError: .* fields are past the limit of 100000",
    ),
    "batch size": (
        bytes,
        "unspool.Loader(unspool.open(path), 2**31 + 1)",
        "ValueError: .*2147483648",
    ),
    "names": (bytes, "records(path + '{0..999}{0..1000}')", "LimitError: .*1000000 names"),
    "shards": (bytes, "records(path + '@1000001')", "LimitError: .*1000000 names"),
    "braces": (bytes, "records(path + '{a,b}' * 101)", "LimitError: .*100 braces"),
    "threads": (bytes, "unspool.open(path, threads=1025)", "ValueError: .*1024"),
    "ranks": (
        bytes,
        "unspool.Loader(unspool.open(path), rank=0, world_size=2**20 + 1)",
        "ValueError: .*1048576",
    ),
    "npz": (npz_bomb, "unspool.open_pack(path).save(path + '.npy')", "^None$"),
    "npy.gz": (lambda: swollen(npy_head((BOMB,))), PACK, "^'npy'$"),
    "npy header": (
        lambda: swollen(b"\x93NUMPY\2\0\0\0\x10\0", size=2 * MIB),
        PACK,
        FIXED + "1048576",
    ),
    "pack dimensions": (
        lambda: safetensors_of({"x": {"dtype": "U8", "shape": [0] * 31, "data_offsets": [0, 0]}}),
        PACK,
        FIXED + "30",
    ),
    "safetensors header": (
        lambda: swollen(struct.pack("<Q", 10**8 + 1) + b'{"', size=96 * MIB),
        PACK,
        FIXED + "100000000",
    ),
    "pack nesting": (
        lambda: tar_of(slovnet_members() | {"model.json": b"[" * MIB}),
        PACK,
        "LimitError: .*nesting",
    ),
    "words": (
        lambda: tar_of(slovnet_members() | {"vocabs/tag.gz": swollen(b"", b"\n", 17 * MIB)}),
        PACK,
        FIXED + "16777216",
    ),
}
# Their fixed limits are themselves near the usual cap.
LARGER = {
    "word list": (
        lambda: tar_of(slovnet_members() | {"vocabs/tag.gz": swollen(b"", b"a", 2048 * MIB)}),
        PACK,
        FIXED + "268435456",
    ),
    "arrays": (
        lambda: GZIP(npy_head((0,)) * 1024) * 1025,
        PACK,
        FIXED + "1048576",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES | LARGER)
def test_limit_holds(write, case):
    make, call, expected = (CASES | LARGER)[case]
    outcome = attempt(write(make(), "data"), call, CAP if case in CASES else 1024 * MIB)
    assert re.search(expected, outcome), outcome


@pytest.mark.slow
def test_files_that_rows_only_name_count_as_memory(tmp_path):
    (tmp_path / "a.bin").write_bytes(bytes(MIB))
    kind = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
    path = tmp_path / "a.parquet"
    path.write_bytes(parquet(pa.array([{"path": "a.bin"}] * (BOMB // MIB), kind)))
    call = "records(path, {'x': unspool.tensor(dtype='bytes')}, memory='16MiB')"
    assert attempt(path, call) == str(BOMB // MIB)


GIB = 1024 * MIB
needs_memory = pytest.mark.skipif(
    os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 14 * GIB,
    reason="values at these limits take gigabytes",
)


@pytest.mark.slow
@needs_memory
@pytest.mark.parametrize(
    ("ending", "value", "expected"),
    [
        ("cbf", "np.zeros((2**31, 1), 'uint8')", r"up to 2\^31 - 1"),
        ("tfrecord", "bytes(2**31 - 9)", "less than 2 GiB"),
    ],
    ids=["cbf", "tfrecord"],
)
def test_value_that_its_format_cannot_count_is_not_written(tmp_path, ending, value, expected):
    call = f"unspool.write(path, [{{'x': {value}}}], threads=1)"
    outcome = attempt(tmp_path / f"data.{ending}", call, 10 * GIB)
    assert re.search(f"LimitError: .*record 0.*{expected}", outcome), outcome
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@needs_memory
def test_example_past_4_gib_is_refused(tmp_path):
    # So many zeros leave a CRC-32C as it was.
    zeros = 2 * (2**31 - 1)
    start = example({"x": 1}) + tag(9, DELIMITED) + varint(zeros)
    with (tmp_path / "data").open("wb") as file:
        file.write(frames(column(1)) + header(len(start) + zeros) + start)
        file.seek(zeros, os.SEEK_CUR)
        file.write(checksum(start))
    outcome = attempt(tmp_path / "data", "records(path, limits={'record_size': '5GiB'})", 10 * GIB)
    assert re.search("LimitError: .*record 1.*larger than 4 GiB", outcome), outcome


def test_names_on_a_server_are_counted_before_any_is_asked_for():
    with Server(lambda request: (404, {}, b"")) as server:
        outcome = attempt(server.url + "/{a,b}@600000", "records(path)", 2 * CAP)
        assert re.search("LimitError: .*1000000 names", outcome), outcome


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (lambda request: (200, {}, bytes(64 * MIB + 1)), "longer than 67108864 bytes"),
        (lambda request: (302, {"Location": request.path}, b""), "more than 10 times"),
    ],
    ids=["listing", "redirects"],
)
def test_limit_holds_against_a_server(folder, answer, expected):
    with Server(answer) as server:
        call = f"records(path, storage={{'hf_endpoint': {server.url!r}}})"
        assert expected in attempt("hf://datasets/a/b/*", call, 2 * CAP)


def test_metadata_of_a_remote_folder_is_bounded(nginx, folder):
    with (folder / "dataset_info.json").open("wb") as file:
        file.truncate(2048 * MIB)
    outcome = attempt(f"{nginx.url}/{folder.name}/", "records(path)", 1024 * MIB)
    assert re.search("LimitError: .*268435456 bytes", outcome), outcome
