"""Run unspool and the peers alternately, each time in a fresh process."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from bench import digest, environments
from bench.jobs import YARDSTICK, Job
from bench.worker import Sample

CONTENDER = 0.6
"""A peer below this share of the fastest peer's rate in the first round runs no more."""
BRIEF_SECONDS = 1
"""Unless its run was shorter than this: one hiccup there could hide the fastest peer."""
SIZE_BAR = 1.15
"""Exported files may be this much larger than Pillow's default, for unspool and peers alike."""
TIMEOUT_SECONDS = 900


class RunError(Exception):
    """A process of the benchmark failed."""


@dataclass
class Comparison:
    job: str
    bar: float
    yardstick_bar: float | None = None
    samples: dict[str, list[Sample]] = field(default_factory=dict)
    agreed: list[str] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def rate(self, reader: str) -> float:
        return median(sample.rate for sample in self.samples[reader])

    def peak_mb(self, reader: str) -> float:
        return max(sample.peak_mb for sample in self.samples[reader])

    @property
    def peers(self) -> list[str]:
        """The peers that ran, fastest first."""
        names = (name for name in self.samples if name not in ("unspool", YARDSTICK))
        return sorted(names, key=self.rate, reverse=True)

    def size(self, reader: str) -> float | None:
        """The size of a reader's exported files as a multiple of Pillow's."""
        if "pillow" not in self.samples:
            return None
        return self.samples[reader][0].output_bytes / self.samples["pillow"][0].output_bytes

    def oversized(self, reader: str) -> bool:
        return (self.size(reader) or 0) > SIZE_BAR

    @property
    def fastest(self) -> str | None:
        return next((name for name in self.peers if not self.oversized(name)), None)

    @property
    def ratio(self) -> float | None:
        if "unspool" not in self.samples or not self.fastest:
            return None
        return self.rate("unspool") / self.rate(self.fastest)

    @property
    def share(self) -> float | None:
        """unspool's rate as a share of the yardstick's."""
        if not {"unspool", YARDSTICK} <= self.samples.keys():
            return None
        return self.rate("unspool") / self.rate(YARDSTICK)


def execute(command: list[str]) -> str:
    try:
        done = subprocess.run(
            command,
            capture_output=True,
            text=True,
            errors="replace",
            env=environments.variables(),
            timeout=TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise RunError(str(error)) from error
    if done.returncode:
        raise RunError(f"exit status {done.returncode}\n{done.stderr[-2000:].rstrip()}")
    return done.stdout


def run_once(
    python: Path, job: Job, reader: str, files: Sequence[Path | str], *options: str
) -> Sample:
    command = [str(python), "-m", "bench.worker", job.name, reader, *map(str, files), *options]
    sample = Sample(**json.loads(execute(command).splitlines()[-1]))
    expected = len(files) * job.workload.records_per_shard
    if job.readers[reader].limit is None and sample.records != expected:
        raise RunError(f"read {sample.records} records of {expected}")
    print(f"{job.name:<18}{reader:<18}{sample.rate:>12,.0f} records/s", file=sys.stderr)
    return sample


def compare(
    job: Job, files: Sequence[Path | str], pythons: Mapping[str, Path | None], rounds: int
) -> Comparison:
    """Measure the job's readers that are in `pythons`, where None stands for an absent one."""
    result = Comparison(job.name, job.bar, job.yardstick_bar)
    result.absent = [name for name in job.readers if name in pythons and not pythons[name]]
    running = {name: python for name in job.readers if (python := pythons.get(name))}

    def run_round(digests: Path | None) -> None:
        for name, python in list(running.items()):
            checked = digests if name != YARDSTICK else None
            options = ["--digest", str(checked / f"{name}.npz")] if checked else []
            try:
                sample = run_once(python, job, name, files, *options)
            except RunError as error:
                result.errors.append(f"{name} failed: {error}")
                del running[name]
            else:
                result.samples.setdefault(name, []).append(sample)

    with tempfile.TemporaryDirectory() as folder:
        run_round(Path(folder))
        if "unspool" not in running:
            return result
        check(job, Path(folder), result)
    least = CONTENDER * result.rate(result.fastest) if result.fastest else 0
    for name in result.peers:
        is_slow = result.rate(name) < least and result.samples[name][0].seconds >= BRIEF_SECONDS
        if is_slow or result.oversized(name):
            del running[name]
    for _ in range(rounds - 1):
        run_round(None)
    return result


def check(job: Job, digests: Path, result: Comparison) -> None:
    ours = digest.load(digests / "unspool.npz")
    for name in result.peers:
        theirs = digest.load(digests / f"{name}.npz")
        if problem := digest.difference(ours, theirs, whole=job.readers[name].limit is None):
            result.errors.append(f"unspool and {name} gave different values: {problem}")
        else:
            result.agreed.append(name)
