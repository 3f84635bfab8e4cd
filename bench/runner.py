"""Run unspool and the peers alternately, each time in a fresh process.

The processes of a round import their libraries side by side. Then one at a time is timed while the
others wait, and at the end they all feed the value check.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

from bench import digest, environments
from bench.jobs import Job, Limit
from bench.worker import PAUSE, Sample

CONTENDER = 0.6
"""A peer below this share of the fastest peer's rate in the first round runs no more."""
HICCUP_SECONDS = 0.5
"""Unless it would have reached that share in a run shorter by this."""
SIZE_BAR = 1.15
"""Exported files may be this much larger than Pillow's default, for unspool and peers alike."""
TIMEOUT_SECONDS = 900
SECONDS = 2
"""A shorter run would mostly measure the first touch of memory, so its pass is repeated."""


class RunError(Exception):
    """A process of the benchmark failed."""


@dataclass
class Comparison:
    job: str
    bar: float | None
    limit: Limit | None
    share_bar: float | None
    against_best: bool = False
    limit_rates: list[float] = field(default_factory=list)
    samples: dict[str, list[Sample]] = field(default_factory=dict)
    agreed: list[str] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def rate(self, reader: str) -> float:
        rates = [sample.rate for sample in self.samples[reader]]
        return max(rates) if self.against_best and reader != "unspool" else median(rates)

    def peak_mb(self, reader: str) -> float:
        return max(sample.peak_mb for sample in self.samples[reader])

    @property
    def peers(self) -> list[str]:
        """The peers that ran, fastest first."""
        names = (name for name in self.samples if name != "unspool")
        return sorted(names, key=self.rate, reverse=True)

    def size(self, reader: str) -> float | None:
        """The size of a reader's exported files as a multiple of Pillow's, for each record."""
        if "pillow" not in self.samples:
            return None
        own, pillow = self.samples[reader][0], self.samples["pillow"][0]
        return own.output_bytes / own.records / (pillow.output_bytes / pillow.records)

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
        """unspool's rate as a share of the limit's."""
        if "unspool" not in self.samples or not self.limit_rates:
            return None
        return self.rate("unspool") / median(self.limit_rates)

    def contends(self, peer: str) -> bool:
        """Whether a peer could yet prove the fastest, after the first round."""
        if not self.fastest or self.oversized(peer):
            return False
        first = self.samples[peer][0]
        least = CONTENDER * self.rate(self.fastest)
        return first.records >= least * (first.seconds - HICCUP_SECONDS)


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


class Worker:
    """A process of `bench.worker`, which waits before and after its timed part."""

    def __init__(
        self, python: Path, job: Job, reader: str, files: Sequence[Path | str], *options: str
    ) -> None:
        self.job, self.reader = job, reader
        self.expected = len(files) * job.workload.records_per_shard
        self.log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self.process = subprocess.Popen(
            [python, "-m", "bench.worker", job.name, reader, *files, "--paced", *options],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            bufsize=0,
            env=environments.variables(),
        )
        self.timeout = threading.Timer(TIMEOUT_SECONDS, self.process.kill)
        self.timeout.start()

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *_: object) -> None:
        self.timeout.cancel()
        with self.log, self.process:
            if self.process.poll() is None:
                self.process.kill()

    def failure(self) -> RunError:
        status = self.process.wait()
        self.log.seek(0)
        return RunError(f"exit status {status}\n{self.log.read()[-2000:].rstrip()}")

    def paused(self) -> str:
        """Wait for the next pause, and return its message."""
        for line in self.process.stdout:
            if line.startswith(PAUSE.encode()):
                return line[len(PAUSE) :].decode()
        raise self.failure()

    def resume(self) -> None:
        with suppress(BrokenPipeError):  # The next wait says why it ended.
            self.process.stdin.write(b"\n")

    def measure(self) -> Sample:
        self.resume()
        sample = Sample(**json.loads(self.paused()))
        if self.job.readers[self.reader].cap is None and sample.records != self.expected:
            raise RunError(f"read {sample.records} records of {self.expected}")
        show(self.job, self.reader, sample.rate)
        return sample

    def finish(self) -> None:
        self.process.stdout.read()
        if self.process.wait():
            raise self.failure()


def show(job: Job, name: str, rate: float) -> None:
    print(f"{job.name:<18}{name:<18}{rate:>12,.0f} records/s", file=sys.stderr)


def run_once(
    python: Path, job: Job, reader: str, files: Sequence[Path | str], *options: str
) -> Sample:
    with Worker(python, job, reader, files, *options) as worker:
        worker.paused()
        sample = worker.measure()
        worker.resume()
        worker.finish()
    return sample


def run_round(
    job: Job,
    files: Sequence[Path | str],
    pythons: Mapping[str, Path],
    result: Comparison,
    digests: Path | None = None,
) -> list[str]:
    """Add a sample of each reader and of the limit. Returns the readers that did not fail."""
    workers: dict[str, Worker] = {}

    def each(step: Callable[[Worker], Any]) -> dict[str, Any]:
        outcomes = {}
        for name, worker in list(workers.items()):
            try:
                outcomes[name] = step(worker)
            except RunError as error:
                result.errors.append(f"{name} failed: {error}")
                del workers[name]
        return outcomes

    with ExitStack() as stack:
        for name, python in pythons.items():
            options = ["--digest", str(digests / f"{name}.npz")] if digests else []
            options += ["--seconds", str(SECONDS)]
            workers[name] = stack.enter_context(Worker(python, job, name, files, *options))
        each(Worker.paused)
        if job.limit:
            measure_limit(job, files, result)
        samples = each(Worker.measure)
        each(Worker.resume)
        each(Worker.finish)
    for name in workers:
        result.samples.setdefault(name, []).append(samples[name])
    return list(workers)


def measure_limit(job: Job, files: Sequence[Path | str], result: Comparison) -> None:
    try:
        rate = float(execute([sys.executable, "-m", "bench.limits", job.name, *map(str, files)]))
    except RunError as error:
        result.errors.append(f"the limit failed: {error}")
    else:
        result.limit_rates.append(rate)
        show(job, f"({job.limit})", rate)


def compare(
    job: Job, files: Sequence[Path | str], pythons: Mapping[str, Path | None], rounds: int
) -> Comparison:
    """Measure the job's readers that are in `pythons`, where None stands for an absent one."""
    result = Comparison(job.name, job.bar, job.limit, job.share_bar, job.against_best)
    result.absent = [name for name in job.readers if name in pythons and not pythons[name]]
    present = {name: python for name in job.readers if (python := pythons.get(name))}
    with tempfile.TemporaryDirectory() as folder:
        running = run_round(job, files, present, result, Path(folder))
        if "unspool" not in running:
            return result
        check(job, Path(folder), result)
    running = [name for name in running if name == "unspool" or result.contends(name)]
    for _ in range(rounds - 1):
        running = run_round(job, files, {name: present[name] for name in running}, result)
    return result


def check(job: Job, digests: Path, result: Comparison) -> None:
    ours = digest.load(digests / "unspool.npz")
    for name in result.peers:
        theirs = digest.load(digests / f"{name}.npz")
        if problem := digest.difference(ours, theirs, whole=job.readers[name].cap is None):
            result.errors.append(f"unspool and {name} gave different values: {problem}")
        else:
            result.agreed.append(name)
