"""PyTorch, Grain and JAX, each in its own process, as they can clash with TensorFlow."""

import subprocess
import sys

import numpy as np
import pytest

from helpers import ROOT, SAMPLE, example, run_python
from layouts import shards

pytestmark = pytest.mark.needs_library

EXAMPLES = ROOT / "examples"
PATIENCE = 300


def test_torch_is_imported_only_on_request():
    code = """
        list(unspool.Loader(unspool.open(sys.argv[1]), 64))
        print("torch" in sys.modules)
    """
    assert run_python(code, SAMPLE) == ["False"]


def test_data_loader_workers(tmp_path):
    shards(tmp_path, "tfrecord.gzip", [20, 0, 13])
    code = """
        import torch
        from torch.utils.data import DataLoader, IterableDataset

        data = unspool.open(sys.argv[1]).indexed()
        data[5]
        for start in [None, "fork", "spawn"]:
            workers = 2 if start else 0
            options = {"num_workers": workers, "multiprocessing_context": start}
            batches = list(DataLoader(data, 4, shuffle=True, **options))
            print(sorted(torch.cat([batch["id"] for batch in batches]).tolist()) == list(range(33)))
            assert batches[0]["text"][0] == data[batches[0]["id"][0]]["text"]

        class Wrapped(IterableDataset):
            def __iter__(self):
                return iter(unspool.Loader(data, 4))

        try:
            list(DataLoader(Wrapped(), None, num_workers=1, multiprocessing_context="fork"))
        except RuntimeError as error:
            print("the same batches" in str(error))
    """
    assert run_python(code, tmp_path) == ["True"] * 4


def test_tensors(write, tmp_path):
    gaps = write([example({"a": 1}), example({"b": 2})])
    (tmp_path / "words.ctf").write_text("0 |w 1:2 3:4\n0 |w 0:1\n1 |w 2:5\n")
    code = """
        import warnings
        import numpy as np, pytest, torch
        from unspool._torch import tensors

        def both(*arguments):
            data = unspool.open(*arguments)
            loaders = [unspool.Loader(data, 2, shuffle=False, to=to) for to in ["numpy", "torch"]]
            return [next(iter(loader)) for loader in loaders]

        arrays, batch = both(sys.argv[1], ["embedding", "tokens", "text"])
        assert isinstance(batch["tokens"], unspool.Ragged)
        assert torch.is_tensor(batch["tokens"].offsets)
        assert batch["embedding"].tolist() == arrays["embedding"].tolist()
        assert batch["text"].tolist() == arrays["text"].tolist()
        assert [it.tolist() for it in batch["tokens"]] == [it.tolist() for it in arrays["tokens"]]
        assert batch["tokens"].lengths.tolist() == arrays["tokens"].lengths.tolist()
        for ours, theirs in zip(batch["tokens"].pad(-1), arrays["tokens"].pad(-1)):
            assert torch.equal(ours, torch.from_numpy(theirs))
        moved = batch["tokens"].to("cpu", torch.float32)
        assert (moved.values.dtype, moved.offsets.dtype) == (torch.float32, torch.int64)
        assert batch["tokens"].to("meta").offsets.device.type == "meta"
        shared = tensors(dict(arrays))
        assert shared["embedding"].data_ptr() == arrays["embedding"].ctypes.data
        assert shared["tokens"].values.data_ptr() == arrays["tokens"].values.ctypes.data

        arrays, batch = both(sys.argv[2], ["image/encoded"])
        assert np.array_equal(batch["image/encoded"][1], arrays["image/encoded"][1])

        arrays, batch = both(sys.argv[3], {"w": unspool.sparse(dim=4)})
        steps = batch["w"].values
        parts = steps.indptr, steps.indices.long(), steps.values, steps.shape
        dense = [[0, 2, 0, 4], [1, 0, 0, 0], [0, 0, 5, 0]]
        assert torch.sparse_csr_tensor(*parts).to_dense().tolist() == dense
        assert steps.to_dense().tolist() == dense
        assert batch["w"][1].to_dense().tolist() == [[0, 0, 5, 0]]
        indices = tensors(dict(arrays))["w"].values.indices
        assert indices.data_ptr() == arrays["w"].values.indices.ctypes.data

        with pytest.raises(unspool.SchemaError, match='"a": a value is missing'):
            both(sys.argv[4])
        assert both(sys.argv[4], {"a": unspool.tensor(default=7)})[1]["a"].tolist() == [1, 7]

        with warnings.catch_warnings(record=True) as warned:
            data = unspool.open(sys.argv[1], ["tokens"])
            pinned = next(iter(unspool.Loader(data, 2, to="torch", pin_memory=True)))
        assert pinned["tokens"].values.is_pinned() if torch.cuda.is_available() else warned
        print("done")
    """
    paths = [SAMPLE, ROOT / "samples/detection.tfrecord", tmp_path / "words.ctf", gaps]
    assert run_python(code, *paths) == ["done"]


def test_grain(tmp_path):
    shards(tmp_path, "tar", [20, 13])
    code = """
        import grain

        def loader():
            data = unspool.open(sys.argv[1], ["cls"]).indexed()
            sampler = grain.samplers.IndexSampler(len(data), shuffle=True, seed=1, num_epochs=1)
            return iter(grain.DataLoader(data_source=data, sampler=sampler))

        data = unspool.open(sys.argv[1], ["cls"]).indexed()
        batches = grain.MapDataset.source(data).shuffle(seed=0).batch(8).to_iter_dataset()
        print(sorted(number for batch in batches for number in batch["cls"]) == list(range(33)))
        first, second = loader(), loader()
        next(first)
        second.set_state(first.get_state())
        print(list(first) == list(second))
    """
    assert run_python(code, tmp_path) == ["True"] * 2


def train(folder, stop_after=None):
    """Both ranks of the example. They are killed once they have printed that step."""
    folder.mkdir(exist_ok=True)
    (folder / "group").unlink(missing_ok=True)
    command = [sys.executable, EXAMPLES / "train_torch.py", folder, "--rank"]
    ranks = [subprocess.Popen([*command, rank], stdout=subprocess.PIPE, text=True) for rank in "01"]
    try:
        lines = []
        for line in ranks[0].stdout:
            lines.append(line)
            if len(lines) == stop_after:
                return lines
        assert [rank.wait(PATIENCE) for rank in ranks] == [0, 0]
        return lines
    finally:
        for rank in ranks:
            rank.kill()
            rank.wait()


def test_killed_training_ends_with_the_same_weights(tmp_path):
    unbroken = train(tmp_path / "unbroken")
    before = train(tmp_path / "broken", stop_after=17)
    assert not (tmp_path / "broken/weights.npz").exists()
    after = train(tmp_path / "broken")
    assert before == unbroken[:17]
    assert 0 < len(after) <= len(unbroken) - 17
    assert after == unbroken[-len(after) :]
    ours, theirs = (np.load(tmp_path / name / "weights.npz") for name in ["broken", "unbroken"])
    assert len(ours) == 5
    assert all(np.array_equal(ours[name], theirs[name]) for name in theirs)


def test_jax_example_learns():
    done = subprocess.run(
        [sys.executable, EXAMPLES / "train_jax.py"], capture_output=True, timeout=PATIENCE
    )
    assert done.returncode == 0, done.stderr.decode()
    losses = [float(line.split()[-1]) for line in done.stdout.splitlines()]
    assert losses[-1] < losses[0] / 2


def test_detector_example_learns():
    done = subprocess.run(
        [sys.executable, EXAMPLES / "train_detector.py"], capture_output=True, timeout=PATIENCE
    )
    assert done.returncode == 0, done.stderr.decode()
    *_, found, overlap = (float(line.split()[-1]) for line in done.stdout.splitlines())
    assert found > 0.8 and overlap > 0.8
