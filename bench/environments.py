"""A virtual environment for each peer whose dependencies clash with those of the others."""

from __future__ import annotations

import importlib.util
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

BENCH = Path(__file__).resolve().parent
CORES = len(os.sched_getaffinity(0))


def variables() -> dict[str, str]:
    """The environment variables of every process that the benchmark starts."""
    paths = [str(BENCH.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(paths),
        "PYTHONDONTWRITEBYTECODE": "",  # Or what a peer imports late is compiled on the clock.
        "TF_CPP_MIN_LOG_LEVEL": "2",
        "CUDA_VISIBLE_DEVICES": "",
        "DO_NOT_TRACK": "1",
    }


def requirements(name: str) -> Path:
    return BENCH / "requirements" / f"{name}.txt"


def install(python: Path, name: str) -> None:
    command = [str(python), "-m", "pip", "install", "--quiet", "-r", str(requirements(name))]
    subprocess.run(command, check=True, stdout=sys.stderr)


def extend(name: str, *modules: str) -> None:
    """Install into the repository's own environment, unless it has the modules."""
    if not all(map(importlib.util.find_spec, modules)):
        install(Path(sys.executable), name)


def install_cntk(prefix: Path) -> None:
    """CNTK's last wheel wants Python 3.6 and Open MPI 1.10; 3.1 does under the old names."""
    shutil.rmtree(prefix, ignore_errors=True)
    create = ["micromamba", "create", "-qy", "-p", str(prefix), "--override-channels"]
    for command in (
        [*create, "-c", "conda-forge", "python=3.6", "pip", "openmpi=3.1.2"],
        [str(prefix / "bin" / "python"), "-m", "pip", "install", "--quiet", "cntk==2.7"],
    ):
        subprocess.run(command, check=True, stdout=sys.stderr)
    (prefix / "lib" / "libmpi.so.12").symlink_to("libmpi.so.40")
    (prefix / "lib" / "libmpi_cxx.so.1").symlink_to("libmpi_cxx.so.40")


def ensure(name: str | None, envs: Path) -> Path | None:
    """The interpreter of an environment, or None if it cannot be installed here."""
    if name is None:
        return Path(sys.executable)
    python, stamp = envs / name / "bin" / "python", envs / name / "installed.txt"
    wanted = requirements(name).read_text()
    if python.exists() and stamp.exists() and stamp.read_text() == wanted:
        return python
    if name == "cntk" and not shutil.which("micromamba"):
        print("CNTK needs micromamba, to install Python 3.6", file=sys.stderr)
        return None
    print(f"installing {envs / name}", file=sys.stderr)
    try:
        if not python.exists():
            subprocess.run([sys.executable, "-m", "venv", str(envs / name)], check=True)
        install(python, name)
        if name == "cntk":
            install_cntk(envs / name / "python3.6")
    except subprocess.CalledProcessError:
        return None
    stamp.write_text(wanted)
    return python


def written(folder: Path, module: str) -> Path:
    """Another process writes an absent folder, so that this one stays small and imports no peer."""
    if not folder.exists():
        print(f"writing {folder}", file=sys.stderr)
        command = [sys.executable, "-m", module, str(folder.parent), folder.name]
        subprocess.run(command, check=True, env=variables())
    return folder


def write_folder(writers: Mapping[str, Callable[[Path], object]]) -> None:
    """The other process of `written`."""
    parent, name = Path(sys.argv[1]), sys.argv[2]
    # Renamed at the end, so that an interrupted run leaves nothing that passes for data.
    unfinished = parent / f".{name}.partial"
    shutil.rmtree(unfinished, ignore_errors=True)
    unfinished.mkdir(parents=True)
    writers[name](unfinished)
    unfinished.rename(parent / name)
