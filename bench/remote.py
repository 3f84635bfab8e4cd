"""Reading over HTTP, and converting on Spark. It needs nginx, curl and Java."""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import median

from bench import digest, environments, runner, server, workloads
from bench.jobs import JOBS, Job
from bench.report import Figure
from bench.worker import timed

PYTHON = Path(sys.executable)


def files_of(job: Job, args: argparse.Namespace) -> list[Path]:
    count = job.shards and max(job.shards, environments.CORES)
    return workloads.ensure(job.workload, args.data)[:count]


def check_same_as_local(job: Job, files: list[Path], urls: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, "local.npz"), Path(folder, "remote.npz")]
        for sources, path in zip((files, urls), paths, strict=True):
            runner.run_once(PYTHON, job, "unspool", sources, "--digest", str(path))
        if problem := digest.difference(*map(digest.load, paths), whole=True):
            raise runner.RunError(f"local and remote values differ: {problem}")


def select(args: argparse.Namespace) -> Figure:
    job = JOBS["npytar-select"]
    files = files_of(job, args)
    with server.serving(args.data) as nginx:
        runner.run_once(PYTHON, job, "unspool", nginx.urls(files))
        sent, size = nginx.sent(), sum(file.stat().st_size for file in files)
        check_same_as_local(job, files, nginx.urls(files))
    figure = f"{sent / size:.2%} ({sent / 1e6:.1f} of {size / 1e6:,.0f} MB)"
    return Figure("`npytar-select` over HTTP, bytes fetched", figure, "under 1%", sent < size / 100)


def latency(args: argparse.Namespace) -> Figure:
    job = JOBS["detection-resize"]
    files = files_of(job, args)
    with server.serving(args.data) as nginx:
        urls = nginx.urls(files, delayed=True)
        check_same_as_local(job, files, urls)
        rounds = [
            [runner.run_once(PYTHON, job, "unspool", sources).rate for sources in (files, urls)]
            for _ in range(args.runs)
        ]
    local, remote = map(median, zip(*rounds, strict=True))
    figure = f"{remote / local:.0%} of local ({remote:,.0f} and {local:,.0f} records/s)"
    return Figure(
        "`detection-resize` over HTTP, 50 ms a request", figure, "80%", remote >= 0.8 * local
    )


def wds(args: argparse.Namespace) -> Figure:
    job = JOBS["wds"]
    files = files_of(job, args)
    pythons = {"unspool": PYTHON, "webdataset": environments.ensure("torch", args.envs)}
    with server.serving(args.data) as nginx:
        result = runner.compare(replace(job, limit=None), nginx.urls(files), pythons, args.runs)
    if result.errors or result.ratio is None:
        raise runner.RunError("; ".join(result.errors) or "webdataset is absent")
    rates = f"{result.rate('unspool'):,.0f} and {result.rate('webdataset'):,.0f} records/s"
    figure = f"{result.ratio:.2f}x `webdataset` ({rates})"
    return Figure("`wds` over HTTP", figure, f"{job.bar}x", result.ratio >= job.bar)


def spark(args: argparse.Namespace) -> Figure:
    import pyarrow as pa
    from pyspark.sql import SparkSession

    import unspool
    from unspool.spark import register

    files = list(map(str, workloads.ensure(workloads.TABULAR, args.data)))
    with tempfile.TemporaryDirectory() as out:
        alone = timed(lambda: unspool.write(f"{out}/alone/%05d.parquet", unspool.open(files)))
        os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
        settings = {"spark.ui.enabled": "false", "spark.master.rest.enabled": "false"}
        builder = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings)
        with builder.getOrCreate() as session:
            register(session)

            def convert() -> None:
                frame = session.read.format("unspool").load(files)
                frame.write.format("unspool").mode("overwrite").save(f"{out}/spark")

            first, again = timed(convert), timed(convert)
        tables = [pa.table(unspool.open(f"{out}/{name}")) for name in ("alone", "spark")]
        if not tables[0].equals(tables[1]):
            raise runner.RunError("Spark's result differs from one machine's")
    figure = f"{first:.1f} s, then {again:.1f} s; one process {alone:.1f} s"
    return Figure("`tabular` to Parquet on two Spark executors", figure, "equal records", True)


def measure(args: argparse.Namespace) -> list[Figure]:
    return [job(args) for job in (select, latency, wds, spark)]
