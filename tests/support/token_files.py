"""MDS shards and files of tokens, built without their libraries, to be damaged quickly."""

import hashlib
import json
import struct

import numpy as np

import unspool
from helpers import COMPRESS, ROOT

CORPUS = ROOT.parent / "shared" / "corpus"
SIZES = {"int": 8, "int32": 4}


def mds_shard(columns, rows):
    """`rows` have the stored bytes of each column."""
    sizes = [SIZES.get(encoding) for encoding in columns.values()]
    described = {
        "column_encodings": list(columns.values()),
        "column_names": list(columns),
        "column_sizes": sizes,
    }
    text = json.dumps(described).encode()
    records = []
    for row in rows:
        varying = [len(value) for value, size in zip(row, sizes, strict=True) if not size]
        records.append(np.array(varying, "<u4").tobytes() + b"".join(row))
    offsets = np.cumsum([8 + 4 * len(rows) + len(text), *map(len, records)])
    return np.array([len(rows), *offsets], "<u4").tobytes() + text + b"".join(records)


def text_of(number):
    return f"text {number} " * (number % 5)


def mds_folder(folder, counts=(30, 20), compression=None, hashed=True):
    """Records with an `id` that counts on from 0, and a `text`."""
    folder.mkdir(parents=True, exist_ok=True)
    entries, starts = [], np.cumsum([0, *counts]).tolist()
    for nth, count in enumerate(counts):
        numbers = range(starts[nth], starts[nth] + count)
        rows = [(struct.pack("<q", n), text_of(n).encode()) for n in numbers]
        data, name = mds_shard({"id": "int", "text": "str"}, rows), f"shard.{nth:05}.mds"
        hashes = {"sha1": hashlib.sha1(data).hexdigest()} if hashed else {}
        raw = {"basename": name, "bytes": len(data), "hashes": hashes}
        packed = compression and {"basename": f"{name}.{compression}"}
        (folder / (packed or raw)["basename"]).write_bytes(COMPRESS[compression or "plain"](data))
        entries.append(
            {"format": "mds", "version": 2, "samples": count, "raw_data": raw, "zip_data": packed}
        )
    (folder / "index.json").write_text(json.dumps({"version": 2, "shards": entries}))
    return folder


def documents(count, seed=0, most=50_000, longest=40):
    random = np.random.default_rng(seed)
    return [random.integers(1, most, random.integers(1, longest)).tolist() for _ in range(count)]


def flat(docs, dtype):
    return np.array([token for doc in docs for token in doc], dtype).tobytes()


def megatron_index(docs, dtype="uint16"):
    lengths = np.array([len(doc) for doc in docs], "<i4")
    starts = (np.cumsum(lengths) - lengths) * np.dtype(dtype).itemsize
    code, count = {"uint16": 8, "int32": 4}[dtype], len(docs)
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, code, count, count + 1)
    return header + lengths.tobytes() + np.array([*starts, *range(count + 1)], "<i8").tobytes()


def megatron(prefix, docs, dtype="uint16"):
    prefix.with_name(f"{prefix.name}.bin").write_bytes(flat(docs, dtype))
    prefix.with_name(f"{prefix.name}.idx").write_bytes(megatron_index(docs, dtype))
    return prefix


def llm_c(docs, dtype="uint16"):
    header = np.zeros(256, "<i4")
    header[:3] = *{"uint16": (20240520, 1), "uint32": (20240801, 7)}[dtype], sum(map(len, docs))
    return header.tobytes() + flat(docs, dtype)


def datatrove(path, docs):
    ends = np.cumsum([len(doc) for doc in docs], dtype="<u8")
    path.write_bytes(flat(docs, "uint16"))
    path.with_suffix(".ds.index").write_bytes(ends.tobytes())
    path.with_suffix(".ds.metadata").write_text(f"gpt2|2\n{ends[-1]}\n1 kT")
    return path


def tokens(records):
    return [record["tokens"].tolist() for record in records]


def by_position(dataset):
    indexed = dataset.indexed()
    return [indexed[n] for n in range(len(indexed))]


def shuffled(dataset, name, **options):
    loader = unspool.Loader(dataset, 16, shuffle=options.pop("shuffle", True), last="keep")
    return [np.asarray(value).tolist() for batch in loader for value in batch[name]]


def corpus(*formats):
    """Each entry's first path, and what is expected of it."""
    listing = CORPUS / "containers.json"
    entries = json.loads(listing.read_text())["entries"] if listing.exists() else []
    return [
        (CORPUS / "containers" / it["repo"].replace("/", "+") / it["paths"][0], it["expected"])
        for it in entries
        if it["format"] in formats
    ]
