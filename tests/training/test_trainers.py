"""The loader inside Lightning, Accelerate, `Trainer` and JAX, on one process and on two."""

import json
import os
import subprocess
import sys

import pytest

import unspool
from helpers import ROOT, python_command
from servers import free_port

pytestmark = pytest.mark.needs_library

COUNT, EPOCHS, PATIENCE = 24, 3, 600
QUIET = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "JAX_PLATFORMS": "cpu"}
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}


@pytest.fixture
def folder(tmp_path):
    records = ({"id": n, "tokens": [1] * (1 + n % 3), "text": b"\xff" * n} for n in range(COUNT))
    unspool.write(tmp_path / "data/%d.tfrecord.gz", records, shard_records=7)
    return tmp_path


def launch(command, world_size, folder):
    """The exit status and the output of each rank."""
    ranks, logs = [], [folder / f"{rank}.log" for rank in range(world_size)]
    try:
        for rank, log in enumerate(logs):
            own = {"TEST_RANK": str(rank), "TEST_WORLD_SIZE": str(world_size)}
            with log.open("w") as out:
                env = os.environ | QUIET | LOOPBACK | own
                ranks.append(subprocess.Popen(command, env=env, stdout=out, stderr=out, cwd=folder))
        return [(it.wait(PATIENCE), log.read_text()) for it, log in zip(ranks, logs, strict=True)]
    finally:
        for rank in ranks:
            rank.kill()
            rank.wait()


def program(name, folder, *arguments):
    return [
        sys.executable,
        ROOT / "tests/training/trainers" / f"with_{name}.py",
        folder,
        *arguments,
    ]


def check_training(command, world_size, folder):
    for status, output in launch(command, world_size, folder):
        assert status == 0, output
    ranks = [json.loads((folder / f"{rank}.json").read_text()) for rank in range(world_size)]
    epochs = [
        [n for rank in ranks for number, ids in rank["trained"] if number == epoch for n in ids]
        for epoch in range(EPOCHS)
    ]
    assert [sorted(order) for order in epochs] == [list(range(COUNT))] * EPOCHS
    assert len(set(map(tuple, epochs))) == EPOCHS
    for rank in ranks:
        assert len(rank["resumed"]) >= len(rank["trained"]) - 1
        for name, (steps, trained) in rank["resumed"].items():
            assert trained == rank["trained"][steps:], name
    return ranks


@pytest.mark.parametrize("world_size", [1, 2])
def test_lightning(folder, world_size):
    ranks = check_training(program("lightning", folder), world_size, folder)
    assert {name.split()[0] for name in ranks[0]["resumed"]} == {"step", "validation", "epoch"}
    sanity, *validations = zip(*(rank["validated"] for rank in ranks), strict=True)
    assert [len(ids) for ids in sanity[0]] == [8, 8]
    assert len(validations) == EPOCHS
    for shares in validations:
        for loader in zip(*shares, strict=True):
            assert sorted(n for share in loader for n in share) == list(range(COUNT))


@pytest.mark.parametrize(("way", "world_size"), [("bare", 2), ("wrapped", 1)])
def test_accelerate(folder, way, world_size):
    check_training(program("accelerate", folder, way), world_size, folder)


def test_accelerate_may_not_divide_a_share_again(folder):
    (status, output), _ = launch(program("accelerate", folder, "wrapped"), 2, folder)
    assert status != 0
    assert "prepare the Loader itself" in output


def test_accelerate_may_divide_all_records(folder):
    for status, output in launch(program("accelerate", folder, "dispatched"), 2, folder):
        assert status == 0, output
    ranks = [json.loads((folder / f"{rank}.json").read_text())["trained"] for rank in (0, 1)]
    first = [n for rank in ranks for epoch, ids in rank if epoch == 0 for n in ids]
    assert sorted(first) == list(range(COUNT))


def test_trainer(folder):
    check_training(program("trainer", folder), 2, folder)


@pytest.mark.parametrize(
    ("name", "way", "world_size", "budget"),
    [("trainer", [], 2, None), ("trainer", [], 1, 6), ("accelerate", ["wrapped"], 1, None)],
)
def test_loops_of_steps(folder, monkeypatch, name, way, world_size, budget):
    options = {"steps": 4} | ({"budget": budget, "length_of": "tokens"} if budget else {})
    monkeypatch.setenv("TEST_OPTIONS", json.dumps(options))
    for status, output in launch(program(name, folder, *way), world_size, folder):
        assert status == 0, output
    for rank in range(world_size):
        found = json.loads((folder / f"{rank}.json").read_text())
        data = unspool.open(folder / "data")
        loader = unspool.Loader(data, 4, rank=rank, world_size=world_size, **options)
        expected = [[loop, batch["id"].tolist()] for loop in range(EPOCHS) for batch in loader]
        assert found["trained"] == expected and len(found["resumed"]) >= len(expected) - 1
        for checkpoint, (steps, trained) in found["resumed"].items():
            assert trained == expected[steps:], checkpoint


def test_ranks_of_a_jax_cluster(folder):
    code = """
        import jax

        loader = unspool.Loader(unspool.open("data"), 4)
        # Its collectives would listen on the machine's own address.
        jax.config.update("jax_cpu_collectives_implementation", None)
        address, rank = sys.argv[1], int(os.environ["TEST_RANK"])
        local = {"cluster_detection_method": "deactivate", "coordinator_bind_address": address}
        jax.distributed.initialize(address, 2, rank, **local)
        print("ids", *(n for batch in loader for n in batch["id"]))
    """
    shares = []
    for status, output in launch(python_command(code, f"127.0.0.1:{free_port()}"), 2, folder):
        assert status == 0, output
        shares += map(int, output.split("ids ")[1].splitlines()[0].split())
    assert sorted(shares) == list(range(COUNT))
