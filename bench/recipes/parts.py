"""The parts of the benchmark. Every figure comes from a fresh process."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from bench import environments, workloads
from bench.environments import CORES
from bench.recipes import data
from bench.recipes.windows import BATCH, BUFFER
from bench.recipes.worker import Result
from bench.report import Figure
from bench.runner import CONTENDER, TIMEOUT_SECONDS, RunError
from bench.worker import warm

Run = Callable[[], Result]
FORMATS = {"TFRecord": "tfrecord", "gzip": "tfrecord.gz", "Parquet": "parquet"}


def family_mb(pid: int) -> float:
    """Of a process and its descendants, if it has any. A page that they share counts once."""
    import psutil

    with suppress(psutil.Error):
        parent = psutil.Process(pid)
        if children := parent.children(recursive=True):
            return sum(it.memory_full_info().pss for it in [parent, *children]) / 1e6
    return 0


def fresh(name: str, python: Path | str = sys.executable, **arguments: Any) -> Result:
    """What the function "MODULE.FUNCTION" of this package gives, with its peak memory."""
    command = [python, "-m", "bench.recipes.worker", *name.split("."), json.dumps(arguments)]
    deadline, peak = time.monotonic() + TIMEOUT_SECONDS, 0.0
    with (
        tempfile.TemporaryFile("w+") as out,
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(command, stdout=out, stderr=log, env=environments.variables()) as process,
    ):
        while process.poll() is None:
            if time.monotonic() > deadline:
                process.kill()
            peak = max(peak, family_mb(process.pid))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.5)
        out.seek(0)
        log.seek(0)
        if process.returncode:
            raise RunError(f"{name}: exit status {process.returncode}\n{log.read()[-2000:]}")
        result = json.loads(out.read().splitlines()[-1])
    return result | {"peak_mb": max(peak, result["peak_mb"])}


def rate(result: Result, whole: bool = False) -> float:
    """`whole` puts the time to the first batch on the clock."""
    seconds = result["seconds"] + result["first_seconds"] * whole
    return (result["batches"] + whole) * result["items"] / seconds


def in_turns(
    ours: dict[str, Run], peers: dict[str, Run], rounds: int, whole: bool = True
) -> dict[str, Result]:
    """Our median runs and the peers' best. A slow peer runs only in the first round."""
    found: dict[str, list[Result]] = {name: [] for name in ours | peers}

    def best(name: str) -> Result:
        return max(found[name], key=lambda result: result["rate"])

    for _ in range(rounds):
        for name, run in (ours | peers).items():
            result = run()
            found[name].append(result | {"rate": rate(result, whole and name in ours)})
        least = CONTENDER * max(best(name)["rate"] for name in peers)
        peers = {name: run for name, run in peers.items() if best(name)["rate"] >= least}
    return {
        name: sorted(runs, key=lambda it: it["rate"])[(len(runs) - 1) // 2]
        if name in ours
        else best(name)
        for name, runs in found.items()
    }


def described(result: Result, unit: str) -> str:
    return (
        f"{float(format(result['rate'], '.3g')):,.0f} {unit}/s, {result['peak_mb']:,.0f} MB, "
        f"first batch in {result['first_seconds']:.2f} s"
    )


def folders_of(args: Namespace, *names: str) -> list[str]:
    folders = [data.ensure(args.data, name) for name in names]
    warm([str(path) for folder in folders for path in folder.rglob("*") if path.is_file()])
    return list(map(str, folders))


def zephon_python(args: Namespace) -> Path:
    if not (python := environments.ensure("zephon", args.envs)):
        raise RunError("could not install Zephon")
    return python


def packing(args: Namespace) -> Iterator[Figure]:
    folders = folders_of(args, *data.MIXED)
    grain = partial(fresh, "rows_grain.speed", folders=folders)
    zephon = partial(fresh, "rows_zephon.speed", zephon_python(args), folders=folders)
    peers = {
        "Grain, mapped arrays": partial(grain, mapped=True, processes=0),
        f"Grain, mapped arrays, {CORES} processes": partial(grain, mapped=True, processes=CORES),
        f"Grain, ArrayRecord, {CORES} processes": partial(grain, mapped=False, processes=CORES),
        "Zephon, Parquet, threads": partial(zephon, runner="threads"),
        "Zephon, Parquet, inline": partial(zephon, runner="inline"),
        f"Zephon, Parquet, {CORES} pipelines": partial(zephon, runner="inline", pipelines=CORES),
    }
    ours = {}
    for name, ending in FORMATS.items():
        first = fresh("rows_unspool.prepare", folders=folders, ending=ending)
        yield Figure(f"Packed mix, {name}: indexes and the one pass", f"{first['seconds']:.2f} s")
        ours[name] = partial(fresh, "rows_unspool.speed", folders=folders, ending=ending)
    found = in_turns(ours, peers, args.runs)
    fastest = max(found[name]["rate"] for name in peers)
    for name in ours:
        ratio = found[name]["rate"] / fastest
        value = f"{ratio:.1f}x ({described(found[name], 'tokens')})"
        bar = ("10x", ratio >= 10) if name == "TFRecord" else ()
        yield Figure(f"Packed mix, {name}, against the fastest peer", value, *bar)
    for name in peers:
        yield Figure(f"Packed mix: {name}", described(found[name], "tokens"))
    held = zephon(runner="inline", pipelines=CORES, stored=False)
    yield Figure(
        f"Packed mix: Zephon, no files, {CORES} pipelines",
        described(held | {"rate": rate(held)}, "tokens"),
    )


def waste(args: Namespace) -> Iterator[Figure]:
    def text(result: Result) -> str:
        return f"{result['waste']:.3%} in {result['rows']:,} rows"

    ours = fresh("rows_unspool.waste", folders=folders_of(args, *data.MIXED))
    zephon = partial(fresh, "rows_zephon.waste", zephon_python(args))
    sorting = {"shuffle_strategy": "length", "flush_strategy": "fullest"}
    peers = {
        "Grain": fresh("rows_grain.waste"),
        "Zephon": min(zephon(), zephon(**sorting), key=lambda result: result["rows"]),
    }
    least = min(peers.values(), key=lambda result: result["rows"])
    value = f"{ours['waste'] / least['waste']:.2f}x ({text(ours)})"
    met = ours["rows"] <= least["rows"]
    yield Figure("Padding of `cut=False`, against the better peer", value, "1x at most", met)
    for name, result in peers.items():
        yield Figure(f"Padding of best fit: {name}", text(result))


def windows(args: Namespace) -> Iterator[Figure]:
    folders = folders_of(args, *data.ROBOTS)
    first = fresh("windows.prepare", folders=folders)
    yield Figure("Windows: indexes and the one pass", f"{first['seconds']:.2f} s")
    ours, peer = in_turns(
        {"unspool": partial(fresh, "windows.ours", folders=folders)},
        {"tf.data": partial(fresh, "windows.tf_data", folders=folders)},
        args.runs,
    ).values()
    speed, memory = (ours[key] / peer[key] for key in ("rate", "peak_mb"))
    value = f"{speed:.2f}x ({described(ours, 'windows')})"
    yield Figure("Windows: speed against tf.data", value, "1.5x", speed >= 1.5)
    yield Figure("Windows: memory against tf.data", f"{memory:.2f}x", "0.25x", memory <= 0.25)
    yield Figure(f"Windows: tf.data, buffer of {BUFFER:,}", described(peer, "windows"))
    value = f"{ours['episodes']:.0f}, and {peer['episodes']:.0f} for tf.data"
    yield Figure(f"Windows: episodes in a batch of {BATCH}", value)


def budget(args: Namespace) -> Iterator[Figure]:
    found = fresh("rows_unspool.budget", folder=folders_of(args, "chats")[0])
    value = f"{found['ours']:.1%} ({found['peak_mb']:,.0f} MB)"
    yield Figure("Real tokens in a budget", value, "90%", found["ours"] >= 0.9)
    yield Figure("Real tokens in a budget: all records sorted", f"{found['sorted']:.1%}")
    yield Figure("Real tokens in a budget: none sorted", f"{found['unsorted']:.1%}")


def workers(args: Namespace) -> Iterator[Figure]:
    for job, files in {
        "images": list(map(str, workloads.ensure(workloads.PHOTOS, args.data))),
        "tokens": data.files(data.ensure(args.data, "chats"), "tfrecord/*"),
    }.items():
        fresh("rows_unspool.index", files=files)
        ours, peer = in_turns(
            {"unspool": partial(fresh, "transforms.ours", job=job, files=files)},
            {"DataLoader": partial(fresh, "transforms.data_loader", job=job, files=files)},
            args.runs,
            whole=False,
        ).values()
        ratio = ours["rate"] / peer["rate"]
        value = f"{ratio:.2f}x ({described(ours, 'records')})"
        yield Figure(f"Transform of {job} against `DataLoader`", value, "1x", ratio >= 1)
        yield Figure(f"Transform of {job}: `DataLoader`", described(peer, "records"))


def short_records(count: int, args: Namespace) -> Iterator[Figure]:
    def text(results: list[Result]) -> tuple[str, bool]:
        seconds = median(result["seconds"] for result in results)
        peak = max(result["peak_mb"] for result in results)
        return f"{seconds:.2f} s, {peak:,.0f} MB", seconds <= 3 and peak <= 500

    files = data.files(data.ensure(args.data, "short"))[:count]
    warm(files[:1])
    title = f"{count * data.SHORT_RECORDS // 10**6} million records"
    state = os.path.join(os.environ["UNSPOOL_CACHE"], "state.json")
    start = partial(fresh, "rows_unspool.first_batch", files=files, state=state)
    yield Figure(f"{title}: indexing", text([fresh("rows_unspool.index", files=files)])[0])
    yield Figure(f"{title}: the one pass and a batch", text([start()])[0])
    for what, resume in [("first batch", False), ("resuming at 90%", True)]:
        value, met = text([start(resume=resume) for _ in range(args.runs)])
        yield Figure(f"{title}: {what}", value, "3 s, 500 MB", met)


PARTS: dict[str, Callable[[Namespace], Iterator[Figure]]] = {
    "packing": packing,
    "waste": waste,
    "windows": windows,
    "budget": budget,
    "workers": workers,
    "10m": partial(short_records, data.SHORT_FILES // 10),
    "100m": partial(short_records, data.SHORT_FILES),
}


def measure(args: Namespace) -> list[Figure]:
    environments.extend("recipes", "grain", "psutil")
    figures, cache = [], os.environ["UNSPOOL_CACHE"]
    for name in args.jobs or PARTS:
        # No part finds what another one kept.
        with tempfile.TemporaryDirectory(dir=cache) as os.environ["UNSPOOL_CACHE"]:
            for figure in PARTS[name](args):
                print(f"{figure.what}: {figure.value}", file=sys.stderr)
                figures.append(figure)
    return figures
