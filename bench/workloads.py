"""Where the data of the benchmark lies. `generate` says what is in it."""

from __future__ import annotations

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from bench import environments

DENSE = [f"I{i}" for i in range(1, 14)]
CATEGORICAL = [f"C{i}" for i in range(1, 27)]
WIDE_FLOATS = [f"float_{i}" for i in range(1000)]
WIDE_INTS = [f"int_{i}" for i in range(600)]
WIDE_BYTES = [f"bytes_{i}" for i in range(400)]
FRAMES_IN_EPISODE = 40


@dataclass(frozen=True)
class Workload:
    name: str
    shards: int
    records_per_shard: int
    gzip: bool = False
    tar: bool = False
    cbf: bool = False
    source: Workload | None = None
    """The workload whose records this one holds in another arrangement."""

    def paths(self, data: Path) -> list[Path]:
        suffix = "tar" if self.tar else "tfrecord.gz" if self.gzip else "tfrecord"
        suffix = "cbf" if self.cbf else suffix
        return [data / self.name / f"{shard:02d}.{suffix}" for shard in range(self.shards)]


TABULAR = Workload("tabular", 8, 100_000)
TOKENS = Workload("tokens", 8, 32_000)
SEQUENCE = Workload("sequence", 8, 800)
DETECTION = Workload("detection", 16, 3_000)
EPISODES = Workload("episodes", 16, 80, gzip=True)
NPYTAR = Workload("npytar", 4, 6, tar=True)
WDS = Workload("wds", 8, 768, tar=True)
CBF_DENSE = Workload("cbf-dense", 1, 10_400, cbf=True)
CBF_SPARSE = Workload("cbf-sparse", 1, 300_000, cbf=True)
REORDERED = Workload("reordered", 4, 100_000, source=TABULAR)
WIDE = Workload("wide", 8, 2_000)
NEGATIVE = Workload("negative", 8, 6_000)
TINY_FILES = Workload("tiny-files", 10_000, 10, source=TABULAR)
HUGE_FILE = Workload("huge-file", 1, 3_200_000, source=TABULAR)
PHOTOS = Workload("photos", 1, 20_480)
# TurboLoader reads one archive.
PHOTOS_TAR = Workload("photos-tar", 1, 16_384, tar=True)
LARGE_PHOTOS = Workload("large-photos", 1, 1_536, tar=True)
FRAMES = Workload("frames", 1, 1_024)
WEBP = Workload("webp", 1, 4_096, tar=True)
PNG = Workload("png", 1, 1_536, tar=True)
WORKLOADS = {it.name: it for it in list(globals().values()) if isinstance(it, Workload)}


def ensure(workload: Workload, data: Path) -> list[Path]:
    """The shards. Another process writes absent ones, to keep TensorFlow out of this one."""
    paths = workload.paths(data)
    if all(path.exists() for path in paths):
        return paths
    if workload.source:
        ensure(workload.source, data)
    environments.extend("generate", "skimage")
    print(f"writing {data / workload.name}", file=sys.stderr)
    command = [sys.executable, "-m", "bench.generate", str(data), workload.name]
    subprocess.run(command, check=True, env=environments.variables())
    return paths
