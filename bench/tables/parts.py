"""The parts of the benchmark. Every figure comes from a fresh process."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from functools import partial

from bench import environments
from bench.report import Figure
from bench.tables import readers
from bench.turns import Part, against, described, figures, fresh, in_turns
from bench.worker import warm

BATCH = {"text": 256, "numbers": 4096, "tokens": 256, "groups": 4096, "saved": 256}
SHUFFLE_BARS = {"text": 1.5, "numbers": 3}


def path_of(args: Namespace, name: str) -> str:
    from bench.tables import data

    folder = data.ensure(args.data, name)
    warm([str(path) for path in folder.iterdir()])
    return str(folder if name == "saved" else folder / data.FILE)


def table(name: str, args: Namespace) -> Iterator[Figure]:
    run, size = partial(partial, fresh, path=path_of(args, name)), BATCH[name]
    ours = {
        "arrow": run(readers.arrow),
        "batches": run(readers.batches, size=size),
        "shuffled": run(readers.shuffled, size=size),
    }
    peers = {
        "`read_parquet`": run(readers.polars_whole),
        "streaming": run(readers.polars_streaming),
    }
    found = in_turns(dict(ours), dict(peers), args.runs)
    scan, batches, shuffled = (found.pop(key) for key in ours)
    yield from against(f"Scan of {name} against Polars", scan, found, 1)
    yield Figure(f"Scan of {name} in batches of {size:,}", described(batches))
    ratio, bar = batches["rate"] / shuffled["rate"], SHUFFLE_BARS.get(name)
    what = f"Time of a shuffled epoch of {name}, against that scan"
    value = f"{ratio:.2f}x ({described(shuffled)})"
    yield Figure(what, value, f"{bar:g}x at most", ratio <= bar) if bar else Figure(what, value)
    whole = in_turns({}, {"`sample`": run(readers.polars_shuffled, size=size)}, args.runs)
    yield from against(f"Shuffled epoch of {name} against Polars", shuffled, whole, 1)


def position(args: Namespace) -> Iterator[Figure]:
    run = partial(partial, fresh, path=path_of(args, "text"))
    found = in_turns(
        {"ours": run(readers.picked)}, {"its row group": run(readers.pyarrow_picked)}, args.runs
    )
    yield from against("A row of text by position against pyarrow", found.pop("ours"), found, 2)


def saved(args: Namespace) -> Iterator[Figure]:
    run = partial(partial, fresh, path=path_of(args, "saved"), size=BATCH["saved"])
    peers = {
        "`shuffle`": run(readers.datasets_shuffled),
        "a buffer": run(readers.datasets_streamed),
    }
    found = in_turns({"ours": run(readers.shuffled)}, dict(peers), args.runs)
    yield from against("Shuffled `save_to_disk` against `datasets`", found.pop("ours"), found, 3)


def groups(args: Namespace) -> Iterator[Figure]:
    run = partial(partial, fresh, path=path_of(args, "groups"), size=BATCH["groups"])
    found = in_turns({"scan": run(readers.batches), "shuffled": run(readers.shuffled)}, {}, 1)
    for name, result in found.items():
        yield Figure(f"3,000 row groups, {name}", described(result))


PARTS: dict[str, Part] = {
    "text": partial(table, "text"),
    "numbers": partial(table, "numbers"),
    "tokens": partial(table, "tokens"),
    "position": position,
    "groups": groups,
    "saved": saved,
}


def measure(args: Namespace) -> list[Figure]:
    environments.extend("tables", "datasets", "polars", "pyarrow")
    return figures(PARTS, args)
