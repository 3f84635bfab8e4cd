"""A run of Lightning that is resumed gets the batches that an unbroken one gets."""

import itertools
import logging
import pickle
import random

import pytest

import unspool
from layouts import open_numbers, shards

pytestmark = [pytest.mark.needs_library, pytest.mark.filterwarnings("ignore")]

COUNT, BATCH, STEPS, EPOCHS = 20, 4, 5, 3


@pytest.fixture
def make(tmp_path):
    data = open_numbers(shards(tmp_path, "tfrecord", [COUNT])).indexed()
    return lambda size=BATCH, **options: unspool.Loader(data, size, to="torch", **options)


@pytest.fixture
def fit(make, tmp_path, caplog):
    """Gives the model, whose `saved` has the checkpoints by their moment and count of batches."""
    import lightning

    from lightning_parts import Data, EveryCheckpoint, InMemory, Model

    caplog.set_level(logging.ERROR, "lightning.pytorch")

    def fit(train=make, checkpoint=None, stop_at=None, fail_at=None, **options):
        model, store = Model(stop_at, fail_at), InMemory(checkpoint)
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        trainer = lightning.Trainer(
            accelerator="cpu",
            plugins=store,
            callbacks=EveryCheckpoint(tmp_path / "run"),
            **{"num_sanity_val_steps": 0, "limit_val_batches": 1} | quiet | options,
        )
        try:
            trainer.fit(model, Data(train, make), ckpt_path=checkpoint and tmp_path)
        except InterruptedError:
            assert fail_at is not None
        model.saved = store.saved
        return model

    return fit


def epochs(loader, count=EPOCHS, steps=None):
    """What a plain loop gets, from the loader's position on."""
    first, batches = loader.state_dict()["epoch"], []
    for epoch in range(first, first + count):
        loader.set_epoch(epoch)
        batches += [batch["id"].tolist() for batch in itertools.islice(loader, steps)]
    return batches


def matrix():
    """Seeded combinations in which each two values meet."""
    axes = {
        "by_steps": [False, True],
        "limit_train_batches": [None, 3],
        "accumulate_grad_batches": [1, 2],
        "val_check_interval": [None, 1.0, 2],
        "reload_dataloaders_every_n_epochs": [0, 1, 2],
        "shuffle": [False, "full", "block"],
    }
    cases = [dict(zip(axes, case, strict=True)) for case in itertools.product(*axes.values())]
    random.Random(15).shuffle(cases)
    met = set()

    def new(case):
        return set(itertools.combinations(case.items(), 2)) - met

    while new(case := max(cases, key=lambda case: len(new(case)))):
        met |= new(case)
        yield pytest.param(case, id="-".join(map(str, case.values())))


def plan(make, by_steps, shuffle, **options):
    """The loader, the arguments of the `Trainer`, and the batches of the whole run."""
    steps = options["limit_train_batches"] or STEPS
    updates = EPOCHS * -(-steps // options["accumulate_grad_batches"])
    options |= {"max_steps": updates} if by_steps else {"max_epochs": EPOCHS}
    options["limit_val_batches"] = int(options["val_check_interval"] is not None)
    return lambda: make(shuffle=shuffle), options, epochs(make(shuffle=shuffle), steps=steps)


@pytest.mark.parametrize("case", list(matrix()))
def test_resuming_from_every_checkpoint(make, fit, case):
    train, options, expected = plan(make, **case)
    unbroken = fit(train, **options)
    assert unbroken.trained == expected
    for name, checkpoint in unbroken.saved.items():
        assert fit(train, checkpoint, **options).trained == expected, name


@pytest.mark.parametrize("case", [case for case in matrix() if case.values[0]["by_steps"]])
def test_a_run_that_stopped_goes_on_under_max_steps(make, fit, case):
    train, options, expected = plan(make, **case)
    stops = [{"max_steps": n} for n in range(1, options["max_steps"] * 2 // 3 + 1)]
    for stop in [*stops, {"stop_at": 2}, {"stop_at": len(expected) // EPOCHS}]:
        stopped = fit(train, **options | stop)
        for moment in ("epoch", "end"):
            checkpoint = stopped.saved[f"{moment} {len(stopped.trained)}"]
            assert fit(train, checkpoint, **options).trained == expected, (stop, moment)


@pytest.mark.parametrize("case", [case for case in matrix() if case.values[0]["by_steps"]])
def test_resuming_again_and_again_under_max_steps(make, fit, case):
    train, options, expected = plan(make, **case)
    first, choose = fit(train, **options), random.Random(15).choice
    for _ in range(3):
        run, names = first, []
        while run.saved and len(names) < 4:
            names.append(choose(list(run.saved)[:8]))
            run = fit(train, run.saved[names[-1]], **options)
            assert run.trained == expected, names


@pytest.mark.parametrize("limit", [None, 3])
@pytest.mark.parametrize("length", [{"max_epochs": 2}, {"max_steps": 6}], ids=str)
def test_a_step_that_failed_gets_its_batch_again(fit, limit, length):
    options = length | {"limit_train_batches": limit}
    expected = fit(**options).trained
    for step in range(6):
        checkpoint = fit(fail_at=step, **options).saved[f"exception {step}"]
        assert fit(checkpoint=checkpoint, **options).trained == expected, step


@pytest.mark.parametrize("length", [{"max_epochs": 2}, {"max_steps": 2 * STEPS}], ids=str)
def test_a_short_loader_that_is_cycled_beside_a_long_one(make, fit, length):
    def both():
        return [make(10), make()]

    unbroken = fit(both, **length)
    assert [batch[10:] for batch in unbroken.trained] == epochs(make(), 2)
    for name, checkpoint in unbroken.saved.items():
        assert fit(both, checkpoint, **length).trained == unbroken.trained, name


def test_a_loaded_state_wins_over_a_count_that_is_behind(make, fit):
    loader, plain = make(), make()
    state = loader.state_dict() | {"epoch": 5, "position": 2 * BATCH}
    loader.load_state_dict(state)
    plain.load_state_dict(state)
    expected, run = epochs(plain), fit(lambda: loader, max_epochs=EPOCHS)
    assert run.trained == expected
    assert fit(checkpoint=run.saved["step 4"], max_epochs=EPOCHS).trained == expected
    # That does not outlast the run.
    assert fit(lambda: loader, max_epochs=EPOCHS).trained == epochs(make())


@pytest.mark.parametrize("reloads", [0, 1])
def test_a_loaded_state_wins_over_a_count_that_is_ahead(make, fit, reloads):
    """Lightning counts an epoch that `max_steps` ended, and again when it has finished it."""
    options = {"max_steps": EPOCHS * STEPS, "reload_dataloaders_every_n_epochs": reloads}
    resumed = fit(checkpoint=fit(max_steps=2).saved["end 2"], **options)
    assert pickle.loads(resumed.saved["step 3"])["epoch"] == 1
    assert resumed.trained == epochs(make())
    assert resumed.validated == fit(**options).validated
    assert fit(checkpoint=resumed.saved["step 7"], **options).trained == epochs(make())


def test_a_state_of_version_1_goes_on_in_its_order(make, fit):
    old = {"version": 1, "seed": 3, "epoch": 0, "mode": "full", "lanes": None, "position": 8}
    old["fingerprint"] = (plain := make()).state_dict()["fingerprint"]
    plain.load_state_dict(old)
    checkpoint = pickle.loads(fit(max_steps=2).saved["step 2"])
    checkpoint["loops"]["fit_loop"]["state_dict"]["combined_loader"] = [old]
    resumed = fit(checkpoint=pickle.dumps(checkpoint), max_epochs=EPOCHS)
    assert resumed.trained[2:] == epochs(plain)


def test_a_state_outlasts_a_reload_that_gives_the_same_loader(make, fit):
    options = {"max_steps": EPOCHS * STEPS, "reload_dataloaders_every_n_epochs": 1}
    resumed, loader = fit(checkpoint=fit(max_steps=2).saved["end 2"], **options), make()
    assert fit(lambda: loader, resumed.saved["step 5"], **options).trained == epochs(make())


@pytest.mark.parametrize(("size", "first_epoch"), [(2, COUNT), (10, 2 * BATCH)])
def test_lightning_keeps_its_count_of_steps_at_another_batch_size(make, fit, size, first_epoch):
    resumed = fit(lambda: make(size), fit(max_steps=2).saved["step 2"], max_epochs=2)
    order = list(itertools.chain(*epochs(make(), 2)))
    found = list(itertools.chain(*resumed.trained))
    assert found[: first_epoch + COUNT] == order[:first_epoch] + order[COUNT:]


def test_where_lightning_drops_the_state_of_any_loader(make, fit):
    from torchdata.stateful_dataloader import StatefulDataLoader

    def theirs():
        return StatefulDataLoader([{"id": n} for n in range(COUNT)], BATCH)

    for train, whole in [(make, epochs(make())), (theirs, epochs(make(shuffle=False)))]:
        stopped = fit(train, stop_at=2, max_epochs=EPOCHS)
        resumed = fit(train, stopped.saved["epoch 2"], max_epochs=EPOCHS)
        assert resumed.trained == whole[:2] + whole[STEPS:]
        resumed = fit(train, fit(train, max_epochs=1).saved["step 5"], max_epochs=EPOCHS)
        again = fit(train, resumed.saved["step 7"], max_epochs=EPOCHS)
        assert again.trained[:12] == whole[:7] + whole[STEPS : 2 * STEPS]


@pytest.mark.parametrize("batches", [2, STEPS])
@pytest.mark.parametrize("by_steps", [False, True])
def test_overfit_batches(make, fit, batches, by_steps):
    options = {"max_steps": 2 * batches} if by_steps else {"max_epochs": 2}
    unbroken = fit(overfit_batches=batches, **options)
    assert unbroken.trained == unbroken.validated == epochs(make(), 1, batches) * 2
    for name, checkpoint in unbroken.saved.items():
        resumed = fit(make, checkpoint, overfit_batches=batches, **options)
        assert resumed.trained == unbroken.trained, name


@pytest.mark.parametrize("case", list(matrix())[::2])
def test_a_stream_of_steps_resumes_from_every_checkpoint(make, fit, case):
    own = {"budget": 40, "length_of": "id"} if case["shuffle"] == "full" else {}
    train, options, expected = plan(lambda **it: make(3, steps=STEPS, **own, **it), **case)
    assert expected == epochs(make(3, steps=len(expected), shuffle=case["shuffle"], **own), 1)
    unbroken = fit(train, **options)
    assert unbroken.trained == expected
    for name, checkpoint in unbroken.saved.items():
        assert fit(train, checkpoint, **options).trained == expected, name


@pytest.mark.parametrize("own", [{}, {"budget": 40, "length_of": "id"}], ids=str)
def test_a_stream_repeats_a_step_that_failed_and_can_be_overfitted(make, fit, own):
    def train():
        return make(7, steps=3, **own)

    expected = epochs(train())
    for step in range(9):
        checkpoint = fit(train, fail_at=step, max_epochs=3).saved[f"exception {step}"]
        assert fit(train, checkpoint, max_epochs=3).trained == expected, step
    assert fit(train, max_epochs=3, overfit_batches=2).trained == expected[:2] * 3


def test_a_budget_needs_steps_to_train_but_not_to_validate(make, fit):
    import lightning

    from lightning_parts import Model

    loader, model = make(budget=40, length_of="id", shuffle=False), Model()
    trainer = lightning.Trainer(accelerator="cpu", logger=False, enable_checkpointing=False)
    trainer.validate(model, loader)
    assert model.validated == epochs(loader, 1)
    with pytest.raises(ValueError, match="Give a loader with a budget steps"):
        fit(lambda: loader, max_steps=3)
