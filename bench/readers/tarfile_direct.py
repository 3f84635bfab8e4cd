"""`tarfile` for the offsets only: given the real file, NumPy reads straight into the array."""

from __future__ import annotations

from typing import Any

import numpy as np

from bench.readers import tarfile
from bench.readers.common import Sink, Task

columns = tarfile.columns


def in_place(archive: Any, member: Any) -> np.ndarray:
    archive.fileobj.seek(member.offset_data)
    return np.lib.format.read_array(archive.fileobj)


def read(task: Task, sink: Sink) -> int:
    return tarfile.read(task, sink, in_place)
