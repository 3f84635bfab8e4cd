"""The example that batches speech by duration, on two ranks."""

import re
import subprocess
import sys

import numpy as np
import pytest

from helpers import ROOT

LINE = r"rank (\d), epoch (\d): (\S+) s, (\S+) s padded, loss (\S+)"


@pytest.mark.needs_library
def test_two_ranks_take_equal_steps_of_at_most_200_seconds(tmp_path):
    for script in ("samples/make_speech.py", "examples/train_speech.py"):
        command = [sys.executable, ROOT / script, tmp_path]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
    ranks, epochs, seconds, padded, losses = np.array(re.findall(LINE, done.stdout), float).T
    assert epochs[ranks == 0].tolist() == epochs[ranks == 1].tolist()
    assert np.bincount(epochs[ranks == 0].astype(int)).min() >= 3
    assert 190 < padded.max() <= 200
    # In any order, nearly half of a batch would be padding.
    assert seconds.sum() > 0.8 * padded.sum()
    assert losses[epochs == 3].mean() < losses[epochs == 0].mean() / 5
