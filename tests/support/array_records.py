"""ArrayRecord files by the reference library."""

import tempfile
from pathlib import Path

from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter


def save(path, payloads, options="group_size:1"):
    writer = ArrayRecordWriter(str(path), options)
    for payload in payloads:
        writer.write(payload)
    writer.close()
    return path


def content(payloads, options="group_size:1"):
    with tempfile.TemporaryDirectory() as folder:
        return save(Path(folder) / "data", payloads, options).read_bytes()


def load(path):
    reader = ArrayRecordReader(str(path))
    payloads = reader.read_all()
    assert len(payloads) == reader.num_records()
    return payloads
