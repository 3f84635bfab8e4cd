"""A part for each table. Its jobs are short, so all run in one process, in turns."""

from __future__ import annotations

import statistics
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from bench import environments
from bench.report import Figure
from bench.runner import CONTENDER, RunError
from bench.turns import Part, figures

SECONDS = 0.2


def seconds(job: Callable[[], int]) -> float:
    passes, start = 0, time.perf_counter()
    while (taken := time.perf_counter() - start) < SECONDS or not passes:
        job()
        passes += 1
    return taken / passes


def table(name: str, args: Namespace) -> Iterator[Figure]:
    environments.extend("tables", "datasets", "polars", "pyarrow")
    from bench.interfaces.jobs import contests

    folder = environments.written(args.data / "interfaces" / name, "bench.interfaces.data")
    # In memory, since only unspool syncs its files.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as out:
        for what, ours, peers in contests(folder, Path(out)):
            if len({job() for job in (ours, *peers.values())}) > 1:
                raise RunError(f"{what}: the numbers of rows differ")
            own, best = [], dict.fromkeys(peers, float("inf"))
            for _ in range(args.runs):
                own.append(seconds(ours))
                least = min(best.values()) / CONTENDER
                best = {it: min(best[it], seconds(peers[it])) for it in best if best[it] <= least}
            peer, median = min(best, key=best.__getitem__), statistics.median(own)
            value = f"{best[peer] / median:.2f}x {peer} ({median * 1000:,.1f} ms)"
            yield Figure(f"{name}: {what}", value, "1x", best[peer] >= median)


PARTS: dict[str, Part] = {
    name: partial(table, name) for name in ("clicks", "embeddings", "chats", "tiny")
}


def measure(args: Namespace) -> list[Figure]:
    return figures(PARTS, args)
