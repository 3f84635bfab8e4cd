"""Compare unspool with its peers, making the data and the peers' environments if they are absent.

The exit status is 1 if a reader fails or values differ. A missed bar is only reported, because
timings depend on the machine and on what else it does.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from ctypes.util import find_library
from dataclasses import asdict
from pathlib import Path

from bench import environments, everyday, memory, remote, report, runner, training, view, workloads
from bench.containers import parts as containers
from bench.interfaces import parts as interfaces
from bench.jobs import JOBS, Job
from bench.readers import PEERS, READERS, Reader
from bench.recipes import parts
from bench.tables import parts as tables

SUITES = {
    "recipes": parts,
    "tables": tables,
    "containers": containers,
    "everyday": everyday,
    "interfaces": interfaces,
}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def folder(text: str) -> Path:
    return Path(text).resolve()


def arguments() -> argparse.Namespace:
    # bench/run looks for --no-setup by its full name.
    parser = argparse.ArgumentParser("bench/run", description=__doc__, allow_abbrev=False)
    add, here = parser.add_argument, environments.BENCH
    add("jobs", nargs="*", metavar="JOB", help=f"default: {' '.join(JOBS)}")
    add("--data", type=folder, default=here / "data", metavar="DIR", help="default: bench/data")
    add("--envs", type=folder, default=here / "envs", metavar="DIR", help="default: bench/envs")
    add("--runs", type=positive, default=3, metavar="N", help="rounds to take medians of (3)")
    add("--peers", default=",".join(PEERS), metavar="A,B", help="default: %(default)s")
    add("--shards", type=positive, metavar="N", help="read only N shards, for a quick trial")
    add("--json", type=Path, metavar="FILE", help="write every measurement there too")
    add("--memory", action="store_true", help="measure unspool's peak memory and `head` instead")
    add("--convert", action="store_true", help="measure the memory to convert 10 GB instead")
    add("--training", action="store_true", help="measure shuffles, indexes and `verify` instead")
    for name, suite in SUITES.items():
        names = " ".join(suite.PARTS)
        add(f"--{name}", dest="suite", action="store_const", const=suite, help=f"instead: {names}")
    add("--remote", action="store_true", help="measure HTTP and Spark instead")
    add("--view", action="store_true", help="measure `unspool view` in Chromium instead")
    add("--kernels", action="store_true", help="measure our own codecs instead")
    add("--no-setup", action="store_true", help="do not run scripts/setup first")
    args = parser.parse_args()
    args.peers = [name for name in args.peers.split(",") if name]
    jobs = args.suite.PARTS if args.suite else JOBS
    for kind, given, known in (("job", args.jobs, jobs), ("peer", args.peers, PEERS)):
        if unknown := [name for name in given if name not in known]:
            parser.error(f"unknown {kind} {unknown[0]!r}; choose from {', '.join(known)}")
    return args


def timed_files(job: Job, args: argparse.Namespace) -> list[Path]:
    # Most peers share out whole files, so fewer files than cores would hold them back.
    usual = max(job.shards, environments.CORES) if job.shards else None
    return workloads.ensure(job.workload, args.data)[: args.shards or usual]


def interpreter(reader: Reader, envs: Path) -> Path | None:
    if reader.library and not find_library(reader.library):
        print(f"{reader.module} needs the system's lib{reader.library}", file=sys.stderr)
        return None
    return environments.ensure(reader.environment, envs)


def compare(jobs: list[Job], args: argparse.Namespace) -> int:
    files = {job.name: timed_files(job, args) for job in jobs}
    environments.extend("limits", "isal", "simplejpeg")
    pythons = {
        name: interpreter(READERS[name], args.envs)
        for name in ("unspool", *args.peers)
        if any(name in job.readers for job in jobs)
    }
    results = [runner.compare(job, files[job.name], pythons, args.runs) for job in jobs]
    print(report.speed(results))
    if args.json:
        rows = [asdict(r) | {"ratio": r.ratio, "share": r.share} for r in results]
        report.write_json(args.json, jobs=rows)
    return int(any(result.errors for result in results))


def measure_memory(jobs: list[Job], args: argparse.Namespace) -> tuple[str, dict[str, object]]:
    def files(job: Job) -> list[Path]:
        return workloads.ensure(job.workload, args.data) if job.exports else timed_files(job, args)

    usual = [job for job in jobs if job.bar and not job.against_best]
    peaks = [
        memory.peaks(job, files(job)) for job in (jobs if args.jobs else usual) if not job.writes
    ]
    head = memory.head(workloads.ensure(workloads.DETECTION, args.data), args.runs)
    return report.memory(peaks, head), {"memory": peaks, "head": head}


def measure_other(args: argparse.Namespace) -> tuple[str, dict[str, object]]:
    if args.suite:
        found = args.suite.measure(args)
        return report.figures(found), {"figures": found}
    if args.training or args.remote:
        found = training.measure(args.data, args.runs) if args.training else remote.measure(args)
        return report.figures(found), {"figures": found}
    files = workloads.ensure(workloads.DETECTION, args.data)[: args.shards]
    if args.convert:
        conversions = memory.conversions(files)
        return report.conversions(conversions), {"conversions": conversions}
    visits = view.measure(files, len(files) * workloads.DETECTION.records_per_shard, args.runs)
    return view.table(visits), {"view": visits}


def measure_kernels(data: Path) -> int:
    inputs = data / "kernels"
    if not inputs.exists():
        environments.extend("generate", "skimage")
        command = [sys.executable, "-m", "bench.kernel_inputs", str(inputs)]
        subprocess.run(command, check=True, env=environments.variables())
    command = ["cargo", "bench", "--locked", "--workspace", "--bench", "kernels", "--", str(inputs)]
    return subprocess.run(command, cwd=environments.BENCH.parent).returncode


def run(args: argparse.Namespace) -> int:
    if args.kernels:
        return measure_kernels(args.data)
    jobs = [] if args.suite else [JOBS[name] for name in args.jobs or JOBS]
    if jobs and not (args.memory or args.convert or args.training or args.remote or args.view):
        return compare(jobs, args)
    try:
        text, results = measure_memory(jobs, args) if args.memory else measure_other(args)
    except runner.RunError as error:
        print(f"ERROR: {error}", file=sys.stderr)
        return 1
    print(text)
    if args.json:
        report.write_json(args.json, **results)
    return 0


def main() -> int:
    args = arguments()
    # An index from an earlier run would speed up gzip.
    with tempfile.TemporaryDirectory() as os.environ["UNSPOOL_CACHE"]:
        return run(args)


if __name__ == "__main__":
    sys.exit(main())
