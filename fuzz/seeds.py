"""Write the first inputs of each target to `corpus`, in the forms that the targets describe."""

import gzip
import io
import itertools
import json
import shutil
import struct
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import soundfile
from PIL import Image

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT / "tests" / "support"))

import array_records  # noqa: E402
import cntk_files  # noqa: E402
import packs as pack_files  # noqa: E402
import tars  # noqa: E402
import token_files  # noqa: E402
from helpers import COMMAND, field, floats, group, ints, strings, tag, varint  # noqa: E402
from helpers import example as record_of  # noqa: E402

Seeds = Iterator[bytes]
join = b"\n~~\n".join
ARRAYS = [
    np.arange(6, dtype=dtype).reshape(2, 3) for dtype in ["u1", ">i2", "<f4", "<c8", "<f2"]
] + [
    np.asfortranarray(np.arange(12).reshape(2, 3, 2)),
    np.array(["ab", "кот"]),
    np.array([[b"a"], [b"bc"]]),
    np.array(True),
    np.zeros((0, 3)),
    np.zeros(2, [("a", "<i4", (2,)), (("title", "b"), [("c", "M8[s]")])]),
]


def modes(body: bytes, choices: range | list[int] = range(7)) -> Seeds:
    return (bytes([mode]) + body for mode in choices)


def members(pairs: dict[str, bytes], kind: str = "") -> bytes:
    return join(f"{kind}{name}\n".encode() + content for name, content in pairs.items())


def tensor(code: int, shape: list[int], number: int, values: bytes) -> bytes:
    dims = b"".join(field(2, tag(1, 0) + varint(size)) for size in shape)
    return tag(1, 0) + varint(code) + field(2, dims) + field(number, values)


def frames() -> Seeds:
    def frame(payload: bytes) -> bytes:
        return struct.pack("<QI", len(payload), 0) + payload + bytes(4)

    yield from modes(b"".join(map(frame, [b"abc", b"", frame(b"in"), b"x" * 40])), [0, 1, 240, 249])
    yield b"i0 19\n19 16\n35 17\n"


def example() -> Seeds:
    def record(n: int) -> dict[str, object]:
        return {
            "id": n,
            "f": floats(0.5, n),
            "t": strings(b"a", b"bc"),
            "v": ints(-1, 300, *[n] * n),
        }

    pixels = {"image/height": 2, "image/width": 1, "image/channels": 3, "image/encoded": b"abcdef"}
    unpacked = field(1, field(1, field(1, b"u") + field(2, field(3, tag(1, 0) + varint(7)))))
    for payloads in [
        [record_of(record(n)) for n in range(4)],
        [record_of({"id": n}, {"s": [[1, 2], [n]], "id": [b"a"], "x": [0.5]}) for n in range(3)],
        [record_of({"long" * 10: ints(*(7**k for k in range(22)), *range(120, 160))})] * 2,
        [record_of({"t": tensor(1, [2], 4, bytes(8))}, {"s": [tensor(9, [1], 10, b"\5")]})] * 2,
        [record_of(pixels)] * 2,
        [record_of({"a": 1}) + group(5, tag(1, 5) + bytes(4)) + unpacked, b"", b"other"],
    ]:
        yield from modes(join(payloads))


def message() -> Seeds:
    def number(key: int, value: int) -> bytes:
        return tag(key, 0) + varint(value)

    inner = number(1, 5) + field(2, b"word")
    entry = field(3, field(1, b"key") + field(2, inner))
    for payloads in [
        [field(1, inner + field(3, number(7, 1))) + field(2, inner), b"", field(1, inner) * 2],
        [b"".join(field(2, number(1, n) + field(2, b"ab")) for n in range(9))] * 2,
        [b"".join(field(12, tag(1, 1) + bytes([n] * 8) + number(3, n % 2)) for n in range(9))] * 2,
        [entry * 2 + field(4, number(1, 2) + number(2, 3)), field(4, number(2, 2))],
        [field(5, inner) + field(6, b"data"), number(7, 3) + field(200, b"name") + number(99, 1)],
        [
            field(8, varint(300) * 3) + field(9, bytes(8)) + number(10, 1),
            group(11, tag(1, 1) + bytes(8)),
        ],
    ]:
        yield from modes(join(payloads))


def arrayrecord() -> Seeds:
    payloads = [record_of({"id": n, "t": b"ab" * n}) for n in range(4)]
    ways = itertools.product(
        [1, 2], ["uncompressed", "zstd", "brotli", "snappy"], ["false", "true"]
    )
    for number, (size, codec, transpose) in enumerate(ways):
        data = array_records.content(payloads, f"group_size:{size},{codec},transpose:{transpose}")
        chunks, at = [], 64
        while len(chunks) * size < len(payloads):
            stored, _, kind, decoded = struct.unpack_from("<8xQQB7xQ", data, at)
            chunks.append(bytes([kind, size, decoded]) + data[at + 40 : at + 40 + stored])
            at += 40 + stored
        for damage in [b"", b"\x70\x01"]:
            yield from modes(join([damage, *chunks]), [number % 7])


def tensor_proto() -> Seeds:
    lists = {1: 5, 2: 6, 3: 7, 7: 8, 8: 9, 9: 10, 10: 11, 14: 13, 19: 13, 23: 17}
    for code, number in lists.items():
        yield from modes(join([tensor(code, [4, 2], number, bytes(range(8)))] * 2), [0, 1, 3])
    yield from modes(tensor(5, [2, 2], 4, bytes(range(8))))


def npy() -> Seeds:
    for array in ARRAYS:
        header, elements = tars.npy(array)[10:].split(b"\n", 1)
        yield from modes(join([header.rstrip(), elements] * 2), [0x40, 0x81, 0xC3])
        yield b"\0" + tars.npy(array)[6:]


def cbf() -> Seeds:
    wide = [stream._replace(dtype="float64") for stream in cntk_files.STREAMS]
    for streams, count in [(cntk_files.STREAMS, 5), (wide, 2), (wide, 0)]:
        data = cntk_files.cbf(cntk_files.sequences(0, count), streams, per_chunk=3)
        yield from modes(data[:-8])
        yield b"\x80" + data


def jsonl() -> Seeds:
    records = [
        '{"id": 1, "text": "a\\n\\u00e9", "chat": [{"role": "user", "content": [1, "b"]}]}',
        '{"id": 18446744073709551615, "x": [[0.5, NaN], null], "a/b": true, "meta": {"c": null}}',
    ]
    yield from modes("\r\n\n".join(records).encode())
    yield from modes(f"\ufeff[{', '.join(records)}]".encode())


def ctf() -> Seeds:
    yield from modes(cntk_files.ctf(cntk_files.sequences(0, 3)))
    yield from modes("\ufeff|a 1e3 -.5 |# note |#\r\n\n|a nan inf\t|b 3:1\n".encode())
    yield from modes((ROOT / "samples" / "sentences.ctf").read_bytes())


def mds() -> Seeds:
    pixels = struct.pack("<3I", 2, 1, 1) + b"L\1\2"
    values = {
        "int": bytes(8),
        "str": "кот".encode(),
        "json": b'{"a": [1, NaN]}',
        "str_int": b"-12",
        "str_float": b"1e-3",
        "ndarray": b"\x11\x08\1\2" + bytes(4),
        "ndarray:uint8": b"\4\2ab",
        "ndarray:int16:1,2": bytes(4),
        "pil": pixels,
        "list[pil]": struct.pack("<3I", 0, 1, len(pixels)) + pixels,
        "jpeg_array": struct.pack("<3I", 2, 1, 2) + b"abc",
    }
    for encoding, value in values.items():
        shard = token_files.mds_shard({"a": "bytes", "x": encoding}, [(b"a", value)] * 3)
        offsets = [20, *struct.unpack_from("<4I", shard, 4)]
        yield from modes(join(shard[a:b] for a, b in itertools.pairwise(offsets)), [0, 1])
        yield b"\x80" + shard


def megatron() -> Seeds:
    docs = [[1, 2, 3], [], [4]]
    for dtype in "uint16", "int32":
        pair = join([token_files.flat(docs, dtype), token_files.megatron_index(docs, dtype)])
        yield from [pair, pair + bytes(len(docs))]


def tokens() -> Seeds:
    docs = [[1, 2, 3, 0], [4, 0]]
    bare, ends = token_files.flat(docs, "uint16"), struct.pack("<2Q", 4, 6)
    yield from modes(bare, [1, 2, 5, 9])
    stated = [token_files.llm_c(docs), token_files.llm_c(docs, "uint32"), tars.npy(np.arange(5))]
    for content in [*stated, join([bare, ends]), join([bare, ends, b"gpt2|2\n6\n6 T"])]:
        yield from modes(content, [0, 4, 8])


def tar() -> Seeds:
    values = {
        "cls": b"3",
        "txt.gz": b"text",
        "json": b'{"a": [1, NaN]}',
        "msg": b"\x92\x01\xa1a",
        "npy": tars.npy_text("{'descr':'<i2','fortran_order':False,'shape':(2,)}", bytes(4)),
    }
    for names in [["cls", "txt.gz"], ["json", "msg"], ["npy", "cls"]]:
        pairs = {f"d/s{n}.{name}": values[name] for n in range(3) for name in names}
        yield from modes(join([members(pairs, "0"), b"", b""]))
    odd = [b"Lx\nlong.txt", b"0a\nx", b"xp\n14 path=b.txt\n10 size=1\n", b"0b\ny", b"1c.txt\nb.txt"]
    yield from modes(
        join([*odd, b"5d/", b"!e.txt\t\x01x\nz", b"0f.txt\nz", b"", b"", b"0a.txt\nw", b""])
    )
    blocks = bytearray(tars.archive(tars.one_field("cls", b"1", b"2")))
    blocks[148:156] = blocks[1172:1180] = b" " * 8
    yield from modes(bytes(blocks), [0x80, 0x81])


def packs() -> Seeds:
    for pairs in [pack_files.slovnet_members(), pack_files.navec_members()]:
        plain = {
            name: gzip.decompress(it) if it[:2] == b"\x1f\x8b" else it for name, it in pairs.items()
        }
        yield b"\1" + join([members({**plain, "notes.json": b"[]", "other": b"x"}, "0"), b"", b""])
    for array in ARRAYS:
        yield b"\0" + tars.npy(array) * 2
        yield b"\2" + members({"a.npy": tars.npy(array), "other": b"x"})
    yield b"\0" + pack_files.small_packs()["npz"]
    extras = {"unspool.documents.d": "[1]", "unspool.vocabs.v": '["a"]', "unspool.files.f": "eA=="}
    header = {
        "__metadata__": {"a": "b", **extras},
        "w": {"dtype": "F32", "shape": [2, 1], "data_offsets": [0, 8]},
        "x": {"dtype": "F4", "shape": [2], "data_offsets": [8, 9]},
    }
    yield b"\3" + join([json.dumps(header).encode(), bytes(9)])


def index() -> Seeds:
    names = [
        "reviews.tfrecord",
        "screens.tfrecord.gz",
        "sentences.cbf",
        "sentences.ctf",
        "poses/0.tar",
    ]
    for number, name in enumerate(names):
        with tempfile.TemporaryDirectory() as folder:
            path = shutil.copy(ROOT / "samples" / name, f"{folder}/data")
            subprocess.run([COMMAND, "index", path], check=True, capture_output=True)
            saved = Path(folder, ".data.uidx").read_bytes()
        summary = json.loads(saved[int.from_bytes(saved[-8:], "little") : -12])
        pages, cuts, sums, survey = (
            saved[summary[key][0] : summary[key][1] - 4]
            for key in ["pages", "cuts", "sums", "survey"]
        )
        page = saved[12 : int.from_bytes(pages[8:16], "little") - 4] if summary["ranges"] else b""
        survey = pa.CompressedInputStream(pa.BufferReader(survey), "zstd").read()
        changes = json.dumps(
            {key: summary[key] for key in ["records", "extent", "ranges", "compression"]}
        )
        flipped = changes.replace(json.dumps(summary["ranges"]), json.dumps(not summary["ranges"]))
        for text in [changes, flipped]:
            yield bytes([number]) + join([text.encode(), page, b"", b"", cuts, sums, survey])
        checkpoint, cut = struct.pack("<2Q", 9, 80), struct.pack("<2Q", 1, 9)
        yield bytes([number]) + join(
            [changes.encode(), page, b"abc", checkpoint, cut, sums, survey]
        )


def inflate() -> Seeds:
    text = (ROOT / "README.md").read_bytes()[:1500]
    for content, level in [(text, 9), (text[:60], 1), (text[:40], 0), (text[:9] * 5000, 6)]:
        yield from modes(zlib.compress(content, level)[2:-4], [0, 1, 6, 0x43])
    packer = zlib.compressobj(wbits=-15)
    long = packer.compress(bytes(2 << 20)) + packer.flush(zlib.Z_SYNC_FLUSH)
    yield b"\3" + long + packer.compress(bytes(99) + text[:99]) + packer.flush()
    yield b"\x81" + gzip.compress(text[:99], mtime=0) * 2


def jpeg() -> Seeds:
    rng = np.random.default_rng(0)
    for size, quality, subsampling, restart in itertools.product(
        [(9, 17), (20, 36)], [30, 98], range(3), [0, 2]
    ):
        pixels = rng.integers(quality * 2, size=(*size, 3), dtype="u1")
        picture = Image.fromarray(pixels if subsampling or restart else pixels[..., 0])
        options = {"quality": quality, "subsampling": subsampling, "optimize": size[0] < 10}
        picture.save(out := io.BytesIO(), "JPEG", restart_marker_blocks=restart, **options)
        yield out.getvalue()


def audio() -> Seeds:
    kinds = ["WAV/PCM_16", "WAVEX/FLOAT", "RF64/ULAW", "FLAC/PCM_16", "MP3/MPEG_LAYER_III"]
    for kind, channels in itertools.product([*kinds, "OGG/VORBIS", "OGG/OPUS"], [1, 2]):
        tone = np.sin(np.arange(400 * channels)).reshape(-1, channels) / 2
        container, subtype = kind.split("/")
        soundfile.write(file := io.BytesIO(), tone, 8000, subtype, format=container)
        yield b"\x80" + file.getvalue()


def documents() -> Seeds:
    objects = [{"box": [1, 2.5], "tag": "é\n"}, {"box": [3, 4], "tag": None}]
    values = [{"n": 2**63, "all": objects}, {"n": float("nan"), "in": {"rows": [[1], [], None]}}]
    yield b"\0" + join([json.dumps(it).encode() for it in values])
    yield b"\1" + join([b"\x82\xa1a\x92\x01\xc0\xa1b\x81\x07\xc4\x01x", b"\x91\x81\xa1a\xc3"])


def arrow() -> Seeds:
    columns = [
        pa.array([True, None, False]),
        pa.array(["кот", None, "abababababababab"]),
        pa.array(["кот", None, "abababababababab"], pa.string_view()),
        pa.array(["a", None, "b"]).dictionary_encode(),
        pa.array([[1.5, None], [], None]),
        pa.array([[1], [2, 3], None], pa.list_view(pa.int8())),
        pa.array([[1, 2], [3, 4], None], pa.list_(pa.int32(), 2)),
        pa.array([{"a": 1, "b": [b"x"]}, None, {"a": None, "b": []}]),
    ]
    ways = itertools.product(columns, [pa.ipc.new_stream, pa.ipc.new_file], [None, "lz4", "zstd"])
    for number, (column, start, codec) in enumerate(ways):
        table, options = pa.table({"x": column}), pa.ipc.IpcWriteOptions(compression=codec)
        with start(file := io.BytesIO(), table.schema, options=options) as writer:
            writer.write_table(table, 2)
        yield from modes(file.getvalue(), [number % 7])


def parquet() -> Seeds:
    columns = [
        pa.array([1, None, 300, 1] * 5, pa.int16()),
        pa.array([True, None, False] * 4),
        pa.array(["кот", "", None, "abababababababab"] * 3),
        pa.array([[1.5, None], [], None, [2.5] * 20]),
        pa.array([["a"], ["a", "bc"]] * 5),
        pa.array([[1, 2], [3, 4]], pa.list_(pa.int32(), 2)),
    ]
    ways = itertools.product(columns, ["none", "snappy"], [False, True], ["1.0", "2.0"])
    for column, codec, use_dictionary, version in ways:
        pq.write_table(
            pa.table({"x": column}),
            file := io.BytesIO(),
            compression=codec,
            use_dictionary=use_dictionary,
            data_page_version=version,
            max_rows_per_page=7,
            store_schema=pa.types.is_fixed_size_list(column.type),
        )
        yield file.getvalue()


def metadata() -> Seeds:
    yield b'file_name,text,n\r\na/../1.png,"a ""b""\nc",007\n,,\n..\\2.png,,1.5e-3\n'
    yield b"\xef\xbb\xbfx_file_name;flag;\n/1.png;TRUE;\n"


def patterns() -> Seeds:
    texts = [
        "t-{000..12}.gz",
        "{9..1..2}{a,b{1,2},}",
        "d@4.gz",
        "{a}{x,y}@2",
        f"{{{2**64 - 2}..{2**64 - 1}}}",
    ]
    return (text.encode() for text in texts)


def templates() -> Seeds:
    texts = [
        "images/{id}[_{step:05d}].png\na/b\n-3",
        "[{a}]/{{{b:4}}}/[[x]]\n..\n",
        "/{a}{b}\n.\n.",
    ]
    return (text.encode() for text in texts)


if __name__ == "__main__":
    for source in (ROOT / "fuzz" / "targets").iterdir():
        folder = ROOT / "fuzz" / "corpus" / source.stem
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(globals()[source.stem]()):
            (folder / f"seed-{number}").write_bytes(seed)
