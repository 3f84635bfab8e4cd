"""The examples that use recipes, each on what its script in `samples` writes."""

import subprocess
import sys

import pytest

from helpers import ROOT

pytestmark = pytest.mark.needs_library


def run(script, *arguments):
    """The number that ends each line of its output."""
    command = [sys.executable, ROOT / script, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return [float(line.split()[-1]) for line in done.stdout.splitlines()]


def test_policy_learns(tmp_path):
    run("samples/make_robots.py", tmp_path)
    first, *_, last = run("examples/train_policy.py", tmp_path)
    assert last < first / 20


def test_language_model_learns_and_resumes_with_the_same_losses(tmp_path):
    run("samples/make_texts.py", tmp_path)
    unbroken = run("examples/train_language_model.py", tmp_path)
    assert len(unbroken) == 150
    assert unbroken[-1] < unbroken[0] / 5
    (tmp_path / "last.pt").unlink()
    assert run("examples/train_language_model.py", tmp_path, "--stop", "107") == unbroken[:107]
    assert run("examples/train_language_model.py", tmp_path) == unbroken[100:]


def test_clip_learns_from_the_pairs_that_match(tmp_path):
    run("samples/make_pairs.py", tmp_path)
    pairs, found = run("examples/train_clip.py", tmp_path)
    assert pairs == 3 * sum(number % 4 > 0 and number % 10 != 9 for number in range(200))
    assert found > 0.9
