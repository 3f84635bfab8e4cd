"""Tars with the indexes that release 0.1 built for them, when it took any zeros for an end mark.

With that release installed, running this file writes the indexes again.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tars import archive, labelled

INDEXES = Path(__file__).parents[1] / "fixtures" / "0.1" / "tar-indexes"
COUNT, RECORD, MODIFIED = 62, 10_240, 1_700_000_000


def padded(members):
    data = archive(members)
    return data + bytes(-len(data) % RECORD)


def zeroed(start, size):
    data = padded(labelled(0, COUNT))
    return data[:start] + bytes(size) + data[start + size :]


SOUND = {
    "bare": archive(labelled(0, COUNT)),
    "padded": padded([("NOTES", b""), *labelled(0, COUNT)]),
    "joined": padded(labelled(0, 40)) + archive(labelled(40, COUNT)),
}
DAMAGED = {
    "start": zeroed(0, 4096),
    "middle": zeroed(20_480, 4096),
    "like-padding": zeroed(8 * RECORD - 4096, 4096),
    "end": zeroed(102_400, 30_720),
    "cut": archive(labelled(0, COUNT), end=b""),
}


def write(folder, name):
    path = folder / f"{name}.tar"
    path.write_bytes((SOUND | DAMAGED)[name])
    os.utime(path, (MODIFIED, MODIFIED))
    return path


def indexed(folder, name):
    shutil.copy(INDEXES / f"{name}.uidx", folder / f".{name}.tar.uidx")
    return write(folder, name)


if __name__ == "__main__":
    INDEXES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        for name in SOUND | DAMAGED:
            path = write(Path(folder), name)
            subprocess.run([sys.executable, "-m", "unspool", "index", path], check=True)
            shutil.copy(path.with_name(f".{path.name}.uidx"), INDEXES / f"{name}.uidx")
