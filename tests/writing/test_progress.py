"""Long work shows progress on a terminal, and nowhere else."""

import contextlib
import os
import pty
import re
import subprocess

import pytest

from helpers import COMMAND, TIMEOUT, python_command

SLOW_SOURCES = """
    import time
    import pyarrow as pa
    from unspool import _progress
    _progress.DELAY = _progress.INTERVAL = 0

    def slowly(items):
        for item in items:
            time.sleep(0.06)
            yield item

    batch = pa.record_batch({"id": range(100)})
    sources = {
        "dicts": slowly({"id": n} for n in range(5)),
        "arrow": pa.RecordBatchReader.from_batches(batch.schema, slowly([batch] * 5)),
    }
    unspool.write(sys.argv[1], sources[sys.argv[2]])
"""


def shown_on_a_terminal(command):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stderr=theirs, env=environment) as process:
        os.close(theirs)
        shown = b""
        # Linux ends a terminal with an error.
        with contextlib.suppress(OSError):
            while part := os.read(ours, 4096):
                shown += part
        assert process.wait(TIMEOUT) == 0
    os.close(ours)
    return shown.decode()


@pytest.mark.parametrize("source", ["dicts", "arrow"])
def test_write_counts_its_records_and_erases_the_line(source, tmp_path):
    shown = shown_on_a_terminal(python_command(SLOW_SOURCES, tmp_path / "a.parquet", source))
    counts = list(map(int, re.findall(r"\runspool: writing, (\d+) records", shown)))
    assert counts == sorted(counts)
    assert counts[0] < counts[-1]
    assert shown.endswith("\r\x1b[K")

    command = python_command(SLOW_SOURCES, tmp_path / "b.parquet", source)
    assert subprocess.run(command, capture_output=True, check=True, timeout=TIMEOUT).stderr == b""


def test_commands_show_a_bar(large, tmp_path):
    for words in [["convert", large, tmp_path / "a.tfrecord.gz"], ["inspect", "--all", large]]:
        assert "of about" in shown_on_a_terminal([COMMAND, *words])
