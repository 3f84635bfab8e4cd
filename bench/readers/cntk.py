"""CNTK 2.7's own reader. It needs Python 3.6, so `cntk_child.py` runs it in another process."""

from __future__ import annotations

import atexit
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from bench import digest
from bench.jobs import Job
from bench.readers.common import Sink, Task, split

PREFIX = Path(sys.prefix) / "python3.6"


def start() -> subprocess.Popen[bytes]:
    """A process that has imported CNTK."""
    script = Path(__file__).with_name("cntk_child.py")
    child = subprocess.Popen(
        [PREFIX / "bin" / "python", "-I", "-W", "ignore", script],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"LD_LIBRARY_PATH": str(PREFIX / "lib")},
    )
    atexit.register(child.kill)
    pickle.load(child.stdout)
    return child


# Started before the clock is, as the other peers import their libraries.
READY = [start()]


def read(task: Task, sink: Sink) -> int:
    streams = {
        name: {"dim": field.shape[1], "sparse": field.encoding == "sparse"}
        | {"weights": digest.weights(field).tolist() if task.checking else None}
        for name, field in task.job.fields.items()
    }
    request = {"files": task.files, "streams": streams, "steps": task.tuning.batch}
    with READY.pop() if READY else start() as child:
        child.stdin.write(json.dumps(request | {"checking": task.checking}).encode())
        child.stdin.close()
        while not isinstance(message := pickle.load(child.stdout), int):
            sink(message)
    return message


def columns(job: Job, batch: Any) -> dict[str, Any]:
    return {
        name: split(
            np.frombuffer(data, np.float32).reshape(sum(lengths), -1), np.cumsum([0, *lengths])
        )
        for name, (lengths, data) in batch.items()
    }
