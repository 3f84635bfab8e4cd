"""The parts of the benchmark. Every figure comes from a fresh process."""

from __future__ import annotations

import json
import subprocess
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from bench import environments
from bench.report import Figure
from bench.runner import CONTENDER, TIMEOUT_SECONDS, RunError
from bench.worker import warm

Result = dict[str, Any]
Run = Callable[[], Result]
SECONDS = 1.5
BATCH = {"text": 256, "numbers": 4096, "tokens": 256, "groups": 4096, "saved": 256}
SHUFFLE_BARS = {"text": 1.5, "numbers": 3}


def fresh(reader: str, **arguments: Any) -> Result:
    module = [sys.executable, "-m", "bench.tables.worker"]
    done = subprocess.run(
        [*module, reader, str(SECONDS), json.dumps(arguments)],
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
        env=environments.variables() | {"HF_HUB_OFFLINE": "1"},
    )
    if done.returncode:
        raise RunError(f"{reader}: exit status {done.returncode}\n{done.stderr[-2000:]}")
    result: Result = json.loads(done.stdout.splitlines()[-1])
    return result


def in_turns(ours: dict[str, Run], peers: dict[str, Run], rounds: int) -> dict[str, Result]:
    """Our median runs and the peers' best. A slow peer runs only in the first round."""
    found: dict[str, list[Result]] = {name: [] for name in ours | peers}
    for _ in range(rounds):
        for name, run in (ours | peers).items():
            found[name] = sorted([*found[name], run()], key=lambda result: result["rate"])
        least = CONTENDER * max((found[name][-1]["rate"] for name in peers), default=0)
        peers = {name: run for name, run in peers.items() if found[name][-1]["rate"] >= least}
    if len({tuple(result["rows"]) for runs in found.values() for result in runs}) > 1:
        raise RunError(f"these read different rows: {', '.join(found)}")
    return {
        name: runs[(len(runs) - 1) // 2 if name in ours else -1] for name, runs in found.items()
    }


def described(result: Result) -> str:
    return f"{float(format(result['rate'], '.3g')):,.0f} rows/s, {result['peak_mb']:,.0f} MB"


def path_of(args: Namespace, name: str) -> str:
    from bench.tables import data

    folder = data.ensure(args.data, name)
    warm([str(path) for path in folder.iterdir()])
    return str(folder if name == "saved" else folder / data.FILE)


def against(what: str, ours: Result, peers: dict[str, Result], bar: float) -> Iterator[Figure]:
    ratio = ours["rate"] / max(result["rate"] for result in peers.values())
    yield Figure(what, f"{ratio:.2f}x ({described(ours)})", f"{bar:g}x", ratio >= bar)
    for name, result in peers.items():
        yield Figure(f"{what}: {name}", described(result))


def table(name: str, args: Namespace) -> Iterator[Figure]:
    run, size = partial(partial, fresh, path=path_of(args, name)), BATCH[name]
    ours = {
        "arrow": run("arrow"),
        "batches": run("batches", size=size),
        "shuffled": run("shuffled", size=size),
    }
    peers = {"`read_parquet`": run("polars_whole"), "streaming": run("polars_streaming")}
    found = in_turns(dict(ours), dict(peers), args.runs)
    scan, batches, shuffled = (found.pop(key) for key in ours)
    yield from against(f"Scan of {name} against Polars", scan, found, 1)
    yield Figure(f"Scan of {name} in batches of {size:,}", described(batches))
    ratio, bar = batches["rate"] / shuffled["rate"], SHUFFLE_BARS.get(name)
    what = f"Time of a shuffled epoch of {name}, against that scan"
    value = f"{ratio:.2f}x ({described(shuffled)})"
    yield Figure(what, value, f"{bar:g}x at most", ratio <= bar) if bar else Figure(what, value)


def position(args: Namespace) -> Iterator[Figure]:
    run = partial(partial, fresh, path=path_of(args, "text"))
    found = in_turns({"ours": run("picked")}, {"its row group": run("pyarrow_picked")}, args.runs)
    yield from against("A row of text by position against pyarrow", found.pop("ours"), found, 2)


def saved(args: Namespace) -> Iterator[Figure]:
    run = partial(partial, fresh, path=path_of(args, "saved"), size=BATCH["saved"])
    peers = {"`shuffle`": run("datasets_shuffled"), "a buffer": run("datasets_streamed")}
    found = in_turns({"ours": run("shuffled")}, dict(peers), args.runs)
    yield from against("Shuffled `save_to_disk` against `datasets`", found.pop("ours"), found, 3)


def groups(args: Namespace) -> Iterator[Figure]:
    run = partial(partial, fresh, path=path_of(args, "groups"), size=BATCH["groups"])
    found = in_turns({"scan": run("batches"), "shuffled": run("shuffled")}, {}, 1)
    for name, result in found.items():
        yield Figure(f"3,000 row groups, {name}", described(result))


PARTS: dict[str, Callable[[Namespace], Iterator[Figure]]] = {
    "text": partial(table, "text"),
    "numbers": partial(table, "numbers"),
    "tokens": partial(table, "tokens"),
    "position": position,
    "groups": groups,
    "saved": saved,
}


def measure(args: Namespace) -> list[Figure]:
    environments.extend("tables", "datasets", "polars", "pyarrow")
    figures = []
    for name in args.jobs or PARTS:
        for figure in PARTS[name](args):
            print(f"{figure.what}: {figure.value}", file=sys.stderr)
            figures.append(figure)
    return figures
