"""Public files, which are kept outside the repository."""

import hashlib

import numpy as np
import pytest

import unspool
from token_files import by_position, corpus


def stored(value):
    return value.encode() if isinstance(value, str) else value.tobytes()


@pytest.mark.parametrize(("path", "expected"), corpus("mds", "megatron"))
def test_records(path, expected):
    dataset = unspool.open(path)
    for records in list(dataset), by_position(dataset.take(expected["records"])):
        assert (len(records), list(records[0])) == (expected["records"], expected["fields"])
        for record, values in (records[0], expected["first"]), (records[-1], expected["last"]):
            for name, value in values.items():
                own = record[name]
                if isinstance(value, dict):
                    assert (own.dtype, list(own.shape)) == (value["dtype"], value["shape"])
                else:
                    assert own == value
        for name, digest in expected["all"].items():
            values = [stored(record[name]) for record in records]
            joined = b"".join(len(it).to_bytes(8, "little") + it for it in values)
            assert hashlib.sha256(joined).hexdigest() == digest


@pytest.mark.parametrize(("path", "expected"), corpus("bare-tokens"))
def test_bare_tokens(path, expected):
    dataset = unspool.open(path, format="tokens", options={"dtype": expected["dtype"]})
    tokens = np.concatenate([record["tokens"] for record in dataset])
    assert (len(tokens), tokens.sum()) == (expected["tokens"], expected["sum"])
    assert (tokens[:8].tolist(), tokens[-8:].tolist()) == (expected["head"], expected["tail"])
