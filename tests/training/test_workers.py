"""A transform in processes: the same results as without, and nothing left behind."""

import multiprocessing
import os
import pickle
import random
import signal
import subprocess
import time
import traceback
from pathlib import Path

import numpy as np
import pytest

import unspool
from helpers import TIMEOUT, flipped, plain, python_command, read_ids, run_python
from unspool import Loader

COUNT = 60


@pytest.fixture
def path(tmp_path):
    records = (
        {"id": n, "wide": np.full(4000, n, "f4"), "tokens": np.arange(n * 100), "text": "ä" * n}
        for n in range(COUNT)
    )
    return unspool.write(tmp_path / "a.tfrecord", records)[0]


@pytest.fixture
def dataset(path):
    yield unspool.open(path)
    assert not multiprocessing.active_children()


def draws(batch, rng):
    return [batch["id"].tolist(), rng.random(), random.random(), np.random.rand()]


def test_any_number_of_workers_gives_the_same(dataset):
    alone, *others = (list(Loader(dataset, 4, transform=draws, workers=n)) for n in (0, 1, 2, 5))
    assert others[0] == others[1] == others[2]
    assert [result[:2] for result in alone] == [result[:2] for result in others[0]]
    loader = Loader(dataset, 4, transform=draws, workers=2)
    next(iter(loader))
    copy = pickle.loads(pickle.dumps(loader))
    assert list(copy) == others[0][1:]
    rank = Loader(dataset, 4, transform=draws, workers=2, rank=1, world_size=2)
    drawn = [value for result in [*others[0], *copy, *rank] for value in result[1:]]
    assert len(set(drawn)) == len(drawn)


def reshaped(batch, _):
    wide = batch["wide"]
    wide += 1
    grown = np.tile(wide, int(batch["id"][0]) + 1)
    return batch | {
        "views": {"back": wide[::-1, ::-1], "turned": wide.T, "twice": wide},
        "new": [grown.T, grown[:, ::2], np.broadcast_to(wide, (2, *wide.shape))[1]],
        "odd": [np.ma.masked_less(wide, 30), wide.astype(">f8"), wide[:, :3].astype(object)],
        "picked": batch["tokens"][1:],
    }


def assert_same(got, expected):
    assert type(got) is type(expected)
    if isinstance(got, dict):
        assert_same(list(got.items()), list(expected.items()))
    elif isinstance(got, list | tuple | unspool.Ragged):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
    else:
        assert getattr(got, "dtype", None) == getattr(expected, "dtype", None)
        np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("keeps", [False, True])
def test_arrays_arrive_whole_and_stay_so(dataset, keeps):
    got, expected = (Loader(dataset, 3, transform=reshaped, workers=n) for n in (2, 0))
    for batch, model in zip(list(got) if keeps else got, expected, strict=True):
        assert_same(batch, model)
        assert batch["wide"].flags.writeable and batch["wide"].flags.aligned


def test_a_view_keeps_its_memory_and_kept_batches_keep_few_descriptors(dataset):
    loader = Loader(dataset, 2, shuffle=False, transform=lambda batch, _: batch, workers=2)
    before = len(os.listdir("/dev/fd"))
    rows = [batch["wide"][1, 5:] for batch in loader]
    assert [set(row.tolist()) for row in rows] == [{n} for n in range(1, COUNT, 2)]
    assert not rows[0].base.flags.owndata and rows[-1].base.flags.owndata
    assert len(os.listdir("/dev/fd")) < before + 15


def test_a_batch_that_a_fork_took_along_is_not_overwritten(dataset):
    context = multiprocessing.get_context("fork")
    batches = iter(Loader(dataset, 2, shuffle=False, transform=lambda it, _: it, workers=1))
    held, over = [next(batches)["wide"]], context.Event()
    child = context.Process(target=lambda: over.wait() and os._exit(int(held[0].max())))
    child.start()
    held.clear()
    assert sum(1 for _ in batches) == COUNT // 2 - 1
    over.set()
    child.join()
    assert child.exitcode == 1


def test_tensors(dataset):
    import torch
    from torchvision import tv_tensors

    def change(batch, _):
        wide = batch["wide"]
        made = [wide.bfloat16(), wide.T, wide > 9, wide[0, 0], wide[:0], wide * 1j, wide @ wide.T]
        boxes = tv_tensors.BoundingBoxes(wide[:, :4], format="XYWH", canvas_size=(3, 4))
        return [*made, batch["tokens"].values, boxes], batch["tokens"], torch.rand(1).item()

    torch.ones(500, 500) @ torch.ones(500, 500)
    alone, one, two = (
        list(Loader(dataset, 6, to="torch", transform=change, workers=n)) for n in (0, 1, 2)
    )
    for (got, tokens, _), (expected, model, _) in zip(two, alone, strict=True):
        for tensor, other in zip(got, expected, strict=True):
            assert (type(tensor), tensor.dtype) == (type(other), other.dtype)
            assert torch.equal(tensor, other) and vars(tensor) == vars(other)
        assert type(tokens) is type(model) and torch.equal(tokens.offsets, model.offsets)
    assert [it[2] for it in one] == [it[2] for it in two] and len({it[2] for it in two}) == 10


class Unpicklable(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


@pytest.mark.parametrize(
    ("act", "kind", "message"),
    [
        (lambda: {}["absent"], KeyError, "absent"),
        (lambda: next(iter([])), RuntimeError, "StopIteration"),
        (lambda: (_ for _ in ()).throw(Unpicklable(1, 2)), RuntimeError, "Unpicklable: 1 and 2"),
        (lambda: lambda: 1, TypeError, "what transform returns is pickled"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), RuntimeError, "was killed"),
        (lambda: os.kill(os.getpid(), signal.SIGTERM), RuntimeError, "ended by signal 15"),
        (lambda: os._exit(3), RuntimeError, "ended with 3"),
    ],
)
def test_a_failure_comes_in_its_turn(dataset, act, kind, message):
    def fail_at_five(batch, _):
        return act() if batch["id"][0] == 5 else int(batch["id"][0])

    loader, got = Loader(dataset, 1, shuffle=False, transform=fail_at_five, workers=2), []
    with pytest.raises(kind, match=message) as raised:
        got.extend(loader)
    assert got == [0, 1, 2, 3, 4] and loader.state_dict()["position"] == 5
    if kind is KeyError:
        assert "in fail_at_five" in "".join(traceback.format_exception(raised.value))


def test_damage_comes_after_the_batches_before_it(path):
    loader = Loader(unspool.open(path), 1, shuffle=False, transform=draws, workers=3)
    stored, got = Path(path), []
    before = stored.stat()
    stored.write_bytes(flipped(stored.read_bytes(), before.st_size - 100))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(unspool.CorruptError):
        got.extend(loader)
    assert len(got) == COUNT - 1


def test_writing(dataset, tmp_path):
    loader = Loader(dataset, 7, transform=lambda batch, _: {"id": -batch["id"]}, workers=2)
    written = read_ids(unspool.write(tmp_path / "out.parquet", loader))
    assert written == [-n for n in plain(next(iter(Loader(dataset, COUNT)))["id"])]


def test_spawned_workers(path, tmp_path):
    (tmp_path / "mine.py").write_text("def total(batch, rng):\n    return batch['wide'] * 2")
    code = """
        import multiprocessing
        sys.path.insert(0, sys.argv[2])
        from mine import total
        multiprocessing.set_start_method("spawn")
        loader = unspool.Loader(unspool.open(sys.argv[1]), 6, transform=total, workers=2)
        print(int(sum(wide[:, 0].sum() for wide in loader)), "torch" in sys.modules)
    """
    assert run_python(code, path, tmp_path) == [str(COUNT * (COUNT - 1)), "False"]


@pytest.mark.parametrize("how", ["kill", "ctrl-c"])
def test_nothing_outlasts_the_main_process(path, how):
    code = """
        import signal
        # A shell's background job starts with it ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def stuck(batch, rng):
            os.write(1, b"working\\n")
            time.sleep(1000)
        list(unspool.Loader(unspool.open(sys.argv[1]), 4, transform=stuck, workers=3))
    """
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(python_command(code, path), **pipes) as main:
        assert [main.stdout.readline() for _ in range(3)] == [b"working\n"] * 3
        main.kill() if how == "kill" else os.killpg(main.pid, signal.SIGINT)
        # The pipes end only when the workers have.
        errors = main.communicate(timeout=TIMEOUT)[1]
    assert errors.count(b"KeyboardInterrupt") == (how == "ctrl-c")


def test_a_break_ends_workers_that_are_busy(dataset):
    def stuck(batch, _):
        return os.getpid() if batch["id"][0] == 0 else time.sleep(1000)

    worker = next(iter(Loader(dataset, 1, shuffle=False, transform=stuck, workers=2)))
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)


def test_wrong_arguments(dataset):
    for workers in (-1, 1.5, "2", None):
        with pytest.raises(ValueError, match="workers is an integer"):
            Loader(dataset, transform=draws, workers=workers)
    with pytest.raises(ValueError, match="workers run a transform"):
        Loader(dataset, workers=2)
