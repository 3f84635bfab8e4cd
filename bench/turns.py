"""Readers timed in turns, each in a fresh process."""

from __future__ import annotations

import json
import subprocess
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from bench import environments
from bench.report import Figure
from bench.runner import CONTENDER, TIMEOUT_SECONDS, RunError

Reader = Callable[..., Any]
"""Reads its data once, and gives a number for each record, by which readers are compared."""
Result = dict[str, Any]
Run = Callable[[], Result]
Part = Callable[[Namespace], Iterator[Figure]]
SECONDS = 1.5


def fresh(reader: Reader, python: Path | str = sys.executable, **arguments: Any) -> Result:
    name = f"{reader.__module__}:{reader.__name__}"
    done = subprocess.run(
        [str(python), "-m", "bench.passes", name, str(SECONDS), json.dumps(arguments)],
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
        env=environments.variables() | {"HF_HUB_OFFLINE": "1"},
    )
    if done.returncode:
        raise RunError(f"{name}: exit status {done.returncode}\n{done.stderr[-2000:]}")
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


def against(what: str, ours: Result, peers: dict[str, Result], bar: float) -> Iterator[Figure]:
    ratio = ours["rate"] / max(result["rate"] for result in peers.values())
    yield Figure(what, f"{ratio:.2f}x ({described(ours)})", f"{bar:g}x", ratio >= bar)
    for name, result in peers.items():
        yield Figure(f"{what}: {name}", described(result))


def figures(parts: Mapping[str, Part], args: Namespace) -> list[Figure]:
    found = []
    for name in args.jobs or parts:
        for figure in parts[name](args):
            print(f"{figure.what}: {figure.value}", file=sys.stderr)
            found.append(figure)
    return found
