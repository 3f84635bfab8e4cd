"""JSON Lines against Polars and `json.loads`, and shuffles of zstd.

`python -m bench.containers.jsonl DIR NAME` writes one folder of data.
"""

from __future__ import annotations

import json
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import unspool
from bench import environments
from bench.report import Figure
from bench.tables.readers import arrow, batches, ids
from bench.turns import Part, against, described, fresh, in_turns
from bench.worker import warm

FILE = "data.jsonl"
BATCH = {"text": 256, "escaped": 256, "mixed": 4096}


def text_records() -> Iterator[dict[str, Any]]:
    """Web pages as Dolma has them, of 3 kB with paragraphs."""
    from bench.tables.data import documents

    for n, page in enumerate(documents(60_000, 400)["text"].to_pylist()):
        text = "\n".join(page[at : at + 300] for at in range(0, len(page), 300))
        meta = {"url": f"https://example.org/{n}", "language": "en", "score": n % 97 / 97}
        yield {"id": n, "text": text, "added": "2023-03-21T06:21:25Z", "metadata": meta}


def escaped_records() -> Iterator[dict[str, Any]]:
    """The same pages in Cyrillic and Chinese, for `json.dumps` to escape as it does by default."""
    letters = range(ord("a"), ord("z") + 1)
    scripts = [{it: it + 0x3CF for it in letters}, {it: 0x4E00 + 151 * it for it in letters}]
    for record in islice(text_records(), 12_000):
        yield record | {"text": record["text"].translate(scripts[record["id"] % 2])}


def mixed_records() -> Iterator[dict[str, Any]]:
    """Small records with every type, of 190 bytes."""
    random = np.random.default_rng(0)
    for n, (share, x, y) in enumerate(random.random((1_000_000, 3)).tolist()):
        yield {
            "id": n,
            "user": f"user-{int(x * 1e6)}",
            "label": ["news", "sport", "science"][n % 3],
            "score": x,
            "price": round(100 * y, 2),
            "is_new": y < 0.3,
            "note": None if n % 4 else "seen before",
            "tags": [n % (7 + k) for k in range(int(share * 8))],
            "place": {"x": n % 640, "y": n % 480},
        }


def write_lines(
    records: Callable[[], Iterator[dict[str, Any]]], folder: Path, escape: bool = False
) -> None:
    with (folder / FILE).open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(record, ensure_ascii=escape) + "\n" for record in records())


def write_zstd(folder: Path) -> None:
    import pyarrow as pa

    write_lines(text_records, folder)
    unspool.write(folder / "frames.jsonl.zst", unspool.open(folder / FILE))
    with pa.CompressedOutputStream(folder / "whole.jsonl.zst", "zstd") as file:
        file.write((folder / FILE).read_bytes())
    (folder / FILE).unlink()


def folder_of(args: Namespace, name: str) -> Path:
    folder = environments.written(args.data / "jsonl" / name, __name__)
    warm([str(path) for path in folder.iterdir()])
    return folder


def count(path: str, size: int, copies: int) -> np.ndarray:
    """Only the count is kept, or the numbers would be most of the memory."""
    return np.array([sum(len(it["id"]) for it in unspool.open([path] * copies).batches(size))])


def polars_whole(path: str) -> np.ndarray:
    import polars

    return ids([polars.read_ndjson(path)])


def polars_streaming(path: str) -> np.ndarray:
    import polars

    return ids(polars.scan_ndjson(path).collect_batches())


def pyarrow_whole(path: str) -> np.ndarray:
    import pyarrow.json

    return ids([pyarrow.json.read_json(path)])


def json_loads(path: str) -> np.ndarray:
    with open(path, encoding="utf-8") as file:
        return np.array([json.loads(line)["id"] for line in file])


def shuffled(path: str) -> np.ndarray:
    return ids(unspool.Loader(unspool.open(path), BATCH["text"], last="keep"))


def scan(name: str, args: Namespace) -> Iterator[Figure]:
    environments.extend("tables", "polars", "pyarrow")
    run, size = partial(partial, fresh, path=str(folder_of(args, name) / FILE)), BATCH[name]
    ours = {"to Arrow": run(arrow), f"in batches of {size:,}": run(batches, size=size)}
    peers = {
        "Polars `read_ndjson`": run(polars_whole),
        "Polars `scan_ndjson`": run(polars_streaming),
        "pyarrow": run(pyarrow_whole),
    }
    found = in_turns(dict(ours), dict(peers), args.runs)
    loads = in_turns({}, {"by line": run(json_loads)}, args.runs)
    for way, result in {way: found.pop(way) for way in ours}.items():
        what = f"JSON Lines, {name}, {way}"
        yield from against(what, result, found, 1)
        yield from against(f"{what}, against `json.loads`", result, loads, 5)
    once, tenfold = (run(count, size=size, copies=copies)()["peak_mb"] for copies in (1, 10))
    value = f"{once:,.0f} MB, {tenfold:,.0f} MB"
    yield Figure(f"JSON Lines, {name}, memory at 1x and 10x", value, "flat", tenfold < 1.25 * once)


def times_read(path: Path) -> float:
    def bytes_read() -> int:
        return int(Path("/proc/self/io").read_text().partition("rchar:")[2].split()[0])

    loader = unspool.Loader(unspool.open(path), BATCH["text"], last="keep")
    before = bytes_read()
    ids(loader)
    return (bytes_read() - before) / path.stat().st_size


def zstd(args: Namespace) -> Iterator[Figure]:
    for what, name in {"as we write it": "frames", "of one frame": "whole"}.items():
        path = folder_of(args, "zstd") / f"{name}.jsonl.zst"
        result, times = fresh(shuffled, path=str(path)), times_read(path)
        value = f"read {times:.2f} times ({described(result)})"
        yield Figure(f"Shuffled epoch of zstd {what}", value, "1.2 at most", times <= 1.2)


WRITERS: dict[str, Callable[[Path], None]] = {
    "text": partial(write_lines, text_records),
    "escaped": partial(write_lines, escaped_records, escape=True),
    "mixed": partial(write_lines, mixed_records),
    "zstd": write_zstd,
}
PARTS: dict[str, Part] = {
    "jsonl-text": partial(scan, "text"),
    "jsonl-escaped": partial(scan, "escaped"),
    "jsonl-mixed": partial(scan, "mixed"),
    "zstd": zstd,
}

if __name__ == "__main__":
    environments.write_folder(WRITERS)
