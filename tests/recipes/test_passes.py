"""What a pass keeps, what a state holds, and what damage does to both."""

import json
import os
import pickle
import subprocess
import sys

import pytest

import unspool
from helpers import TIMEOUT, example, flipped, frames, ids, offset_of, python_command, unbatch
from pictures import draw, png
from recipes import numbered, records_of, stored, stream_of

pytestmark = pytest.mark.filterwarnings("ignore:skipped")

PASSES = {
    "filter": lambda it: it.take(50).filter([("id", ">", 3)]),
    "split": lambda it: it.split([0.5, 0.5], by="id")[1],
    "cut": lambda it: it.pack_sequences("tokens", 8, cut=True),
    "whole": lambda it: it.pack_sequences("tokens", 8, cut=False),
}


def payloads(numbers):
    return [example({"id": n, "tokens": [n] * (n % 3 + 2)}) for n in numbers]


@pytest.fixture
def path(write):
    return write(payloads(range(1, 41)))


def kept(cache):
    return {path: path.stat().st_ino for path in cache.glob("passes/*.pass")}


@pytest.mark.parametrize("name", PASSES)
def test_a_pass_is_kept_until_the_file_is_written_again(path, cache, name):
    before, files = records_of(PASSES[name](unspool.open(path))), kept(cache)
    assert files and records_of(PASSES[name](unspool.open(path))) == before
    assert kept(cache) == files
    # Every record keeps its size, so only the file's time tells.
    later = [example({"id": 41 - n, "tokens": [200] + [1] * (n % 3)}) for n in range(1, 41)]
    size, pickled = path.stat().st_size, pickle.dumps(PASSES[name](unspool.open(path)))
    assert path.write_bytes(frames(later)) == size
    os.utime(path, (1e9, 1e9))
    fresh = PASSES[name](unspool.open(path, cache_dir=cache / "another"))
    assert records_of(PASSES[name](unspool.open(path))) == records_of(fresh) != before
    with pytest.raises(unspool.Error, match="changed"):
        list(pickle.loads(pickled))


def test_a_pass_serves_only_its_own_arguments_and_records(path, cache):
    def results(folder):
        for source in [
            lambda: unspool.open(path, cache_dir=folder()),
            lambda: unspool.open(path, cache_dir=folder()).filter([("id", "<", 21)]),
            lambda: unspool.open(path, cache_dir=folder()).filter([("id", ">", 20)]),
            lambda: unspool.open(path, cache_dir=folder()).take(range(39, -1, -1)),
        ]:
            yield source().take(50).filter([("id", "in", [5, 25])])
            yield source().take(50).filter([("id", "in", [6, 26])])
            yield source().split([0.5, 0.5], by="id")[0]
            yield source().split([0.5, 0.5], by="id", seed=1)[0]
            yield source().split([0.5, 0.5])[0]
            yield source().pack_sequences("tokens", 8, cut=False)
            yield source().pack_sequences("tokens", 9, cut=False)
            yield source().pack_sequences("tokens", 8, cut=False, separator=0)

    apart = (cache / str(n) for n in range(100))
    expected = list(map(records_of, results(lambda: next(apart))))
    assert list(map(records_of, results(lambda: cache))) == expected


def test_selections_that_are_written_with_the_same_numbers_stay_apart(path):
    dataset = unspool.open(path)
    # The ends of a range, and the bits of a mask.
    for one, other in [(slice(2, 9), [2, 9]), ([6], [n in (1, 2) for n in range(40)])]:
        one, other = dataset.take(one), dataset.take(other)
        for taken in (one, other):
            assert ids(taken.filter([("id", ">", 0)])) == ids(taken)
        with pytest.raises(ValueError, match="another recipe"):
            unspool.Loader(other).load_state_dict(unspool.Loader(one).state_dict())


def test_a_pass_knows_which_side_of_a_join_gives_a_field(tmp_path):
    left, right = (tmp_path / name for name in ("left", "right"))
    stored(left, [{"id": n, "score": n} for n in range(6)])
    stored(right, [{"id": n, "score": 5 - n} for n in range(6)])
    for own, theirs, expected in [(["id", "score"], ["id"], [5]), (["id"], ["id", "score"], [0])]:
        joined = unspool.open(left, own).join(unspool.open(right, theirs), "id", how="inner")
        assert ids(joined.filter([("score", "==", 5)])) == expected


def test_a_pass_under_other_limits_finds_its_own_damage(write):
    path = write([example({"x": png(draw(n, 2))}) for n in (2, 3, 400)])
    fields = {"x": unspool.image()}
    for limits, expected in [({}, []), ({"value_size": 1000}, [2])]:
        dataset = unspool.open(path, fields, on_error="skip", limits=limits)
        unspool.Loader(dataset, budget=400, length_of="x")
        assert [loss.record for loss in dataset.skipped] == expected


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has files without a name")
def test_a_pass_that_is_killed_leaves_no_file_with_content(path, cache):
    code = """
        import signal
        from unspool import _progress
        _progress.DELAY, _progress.on_terminal = 0, lambda: True
        _progress.reading = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
        unspool.open(sys.argv[1]).pack_sequences("tokens", 8, cut=True)
    """
    assert subprocess.run(python_command(code, path), timeout=TIMEOUT).returncode == -9
    assert [it.suffix for it in (cache / "passes").iterdir()] == [".lock"]
    unspool.open(path).pack_sequences("tokens", 8, cut=True)
    assert [it.suffix for it in (cache / "passes").iterdir()] == [".pass"]


def test_processes_that_start_together_share_one_pass(path, cache):
    code = """
        rows = unspool.open(sys.argv[1]).pack_sequences("tokens", 8, cut=True)
        (file,) = [it for it in os.scandir(sys.argv[2]) if it.name.endswith(".pass")]
        print(rows.count(), file.inode())
    """
    command = python_command(code, path, cache / "passes")
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    printed = {process.communicate(timeout=TIMEOUT)[0].decode() for process in processes}
    assert printed == {f"15 {inode}\n" for inode in kept(cache).values()}


@pytest.mark.parametrize("name", PASSES)
@pytest.mark.parametrize(
    "harm",
    [lambda it: b"", lambda it: it[:-5], lambda it: flipped(it, -20)],
    ids=["emptied", "truncated", "directory"],
)
def test_a_damaged_pass_is_made_anew(path, cache, name, harm):
    before = records_of(PASSES[name](unspool.open(path)))
    for file in kept(cache):
        file.write_bytes(harm(file.read_bytes()))
    assert records_of(PASSES[name](unspool.open(path))) == before


@pytest.mark.parametrize("name", PASSES)
def test_a_damaged_page_is_never_used_or_skipped(path, cache, name):
    before = records_of(PASSES[name](unspool.open(path, on_error="skip")))
    for file in kept(cache):
        file.write_bytes(flipped(file.read_bytes(), 0))
        with pytest.raises(OSError, match=r"has been removed\. Run it again"):
            list(PASSES[name](unspool.open(path, on_error="skip")))
        assert records_of(PASSES[name](unspool.open(path, on_error="skip"))) == before


@pytest.mark.parametrize("name", PASSES)
def test_a_pass_needs_no_cache(path, name):
    unwritable = unspool.open(path, cache_dir=path / "no folder")
    assert records_of(PASSES[name](unwritable)) == records_of(PASSES[name](unspool.open(path)))


def damage(path, record):
    """Behind the back of the index and of any pass."""
    status, offset = path.stat(), offset_of(payloads(range(1, 41)), record)
    with path.open("r+b") as file:
        file.write(flipped(path.read_bytes(), offset + 14))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def numbers_in(records):
    return {n for record in records for n in record["tokens"]} - {0}


@pytest.mark.parametrize("name", PASSES)
def test_damage_that_a_pass_finds_removes_the_record(path, cache, name):
    whole = PASSES[name](unspool.open(path, cache_dir=cache / "another"))
    state, numbers = unspool.Loader(whole, 2).state_dict(), numbers_in(records_of(whole))
    unspool.open(path).indexed()
    strict, skipping = unspool.open(path), unspool.open(path, on_error="skip")
    lost = max(numbers - {40})
    damage(path, lost - 1)
    for _ in range(2):
        with pytest.warns(UserWarning, match=f"skipped .*record {lost - 1}"):
            recipe = PASSES[name](skipping)
        assert [loss.record for loss in recipe.skipped] == [lost - 1]
        records = stream_of(unspool.Loader(recipe, 2, last="keep"))
        assert numbers_in(records) == numbers - {lost} and all(it["__valid__"] for it in records)
    with pytest.raises(ValueError, match="the state is of"):
        unspool.Loader(recipe, 2).load_state_dict(state)
    with pytest.raises(unspool.CorruptError, match=f"record {lost - 1}"):
        PASSES[name](strict)


@pytest.mark.parametrize("is_in_index", [False, True])
def test_a_filter_is_kept_if_the_index_reports_its_damage(path, cache, is_in_index):
    if is_in_index:
        damage(path, 16)
    else:
        path.write_bytes(frames(example({"id": [n] * (1 + (n == 17))}) for n in range(1, 41)))
    fields = {"id": unspool.tensor(dtype="int64", shape=())}
    dataset = unspool.open(path, fields, on_error="skip")
    for _ in range(2):
        data = dataset.filter([("id", ">", 10)]).indexed()
        assert data[:]["id"].tolist() == [n for n in range(11, 41) if n != 17]
        assert [loss.record for loss in data.skipped] == [16]
        assert len(kept(cache)) == is_in_index
    with pytest.raises(unspool.Error, match="record 16"):
        unspool.open(path, fields).filter([("id", ">", 10)]).indexed()


@pytest.mark.parametrize("shuffle", [False, "full", "block"])
@pytest.mark.parametrize("name", ["cut", "whole"])
def test_a_document_that_is_damaged_later_becomes_padding(path, name, shuffle):
    rows, strict = (PASSES[name](unspool.open(path, on_error=it)) for it in ("skip", "raise"))
    before = stream_of(unspool.Loader(rows, 1, shuffle=shuffle))
    damage(path, 16)
    with pytest.warns(UserWarning, match=r"skipped .*record 16"):
        after = stream_of(unspool.Loader(rows, 1, shuffle=shuffle))
    for old, new in zip(before, after, strict=True):
        assert new["tokens"] == [0 if n == 17 else n for n in old["tokens"]] and new["__valid__"]
        assert list(map(bool, new["__segment__"])) == list(map(bool, new["tokens"]))
    assert 17 in numbers_in(before) and [loss.record for loss in rows.skipped] == [16]
    with pytest.raises(unspool.CorruptError, match="record 16"):
        list(unspool.Loader(strict, 1, shuffle=shuffle))


READERS = {
    "indexed": lambda it: [it.indexed()[start : start + 4] for start in range(0, it.count(), 4)],
    "in order": lambda it: unspool.Loader(it, 4, shuffle=False),
    "full": lambda it: unspool.Loader(it, 4, shuffle="full"),
    "block": lambda it: unspool.Loader(it, 4, shuffle="block", lanes=2),
    "steps": lambda it: unspool.Loader(it, 4, steps=90),
    "budget": lambda it: unspool.Loader(it, budget=5000, length_of="id"),
}


@pytest.mark.parametrize("reader", READERS)
def test_a_stand_in_comes_from_the_same_source(path, tmp_path, reader):
    sources = [numbered(tmp_path / "other", 200, 1000), unspool.open(path, on_error="skip")]
    mixed = unspool.mix(sources)
    before, lost = unbatch(READERS[reader](mixed)), {3, 17, 18, 30}
    for number in lost:
        damage(path, number - 1)
    for old, new in zip(before, unbatch(READERS[reader](mixed)), strict=True):
        assert new["__valid__"] == (old["id"] not in lost) and new["id"] not in lost
        assert new == old or not new["__valid__"]
        # A budget takes stand-ins only from where they fit.
        assert new["__source__"] == old["__source__"] or reader == "budget"
    assert [loss.record + 1 for loss in mixed.skipped] == sorted(lost)
    assert sorted(ids(mixed)) == [*sorted(set(range(1, 41)) - lost), *range(1000, 1200)]


@pytest.mark.parametrize("reader", READERS)
def test_a_mix_skips_damage_only_in_sources_that_ask_for_it(path, tmp_path, reader):
    mixed = unspool.mix([numbered(tmp_path / "other", 8, on_error="skip"), unspool.open(path)])
    list(READERS[reader](mixed))
    damage(path, 16)
    with pytest.raises(unspool.CorruptError, match="record 16"):
        list(READERS[reader](mixed))


@pytest.mark.parametrize("inner", ["mix", "join"])
def test_nested_sources_each_report_damage_at_the_same_record(write, inner):
    def source(name, field, *damaged):
        records = [example({"id": n, field: [n] * (1 + (n in damaged))}) for n in range(4)]
        fields = {"id": "id", field: unspool.tensor(dtype="int64", shape=())}
        return unspool.open(write(records, name), fields, on_error="skip")

    a, b, c = source("a", "x", 0), source("b", "y", 1), source("c", "x", 1)
    mixed = unspool.mix([unspool.mix([a, b]) if inner == "mix" else a.join(b, "id", how="left"), c])
    list(mixed)
    found = sorted((os.path.basename(loss.path), loss.record) for loss in mixed.skipped)
    assert found == [("a", 0), ("b", 1), ("c", 1)]


def test_a_state_of_another_recipe_is_refused_with_what_differs(path, write):
    def loader(source=path, seed=0, length=8, cut=True, weights=(1, 2), count=None):
        parts = unspool.open(source).split([0.5, 0.5], seed=seed)
        parts[1] = parts[1].take(count) if count else parts[1]
        rows = [part.pack_sequences("tokens", length, cut=cut) for part in parts]
        return unspool.Loader(unspool.mix(rows, weights, length=20), 2)

    state = loader().state_dict()
    loader(write(path.read_bytes(), "moved")).load_state_dict(state)
    for change, message in [
        ({"seed": 1}, r"seed=0.* where this one has split\(.*seed=1"),
        ({"length": 9}, r"it has pack_sequences\(8, .* where this one has pack_sequences\(9, "),
        ({"cut": False}, r"cut=True.* where this one has .*cut=False"),
        ({"weights": (2, 1)}, r"it has mix\(\[1.0, 2.0\].* where this one has mix\(\[2.0, 1.0\]"),
        ({"count": 5}, r"it lacks take\(0:5\)"),
        ({"source": write(payloads(range(50)), "other")}, "other data"),
        ({"source": path.with_name("other"), "count": 5}, "take.*and the files or their filters"),
    ]:
        with pytest.raises(ValueError, match=message):
            loader(**change).load_state_dict(state)


def test_a_state_stays_small_with_many_sources(tmp_path):
    def source(number):
        records = [{"id": n, "tokens": [number] * n} for n in range(10)]
        chosen = stored(tmp_path / str(number), records).take(9).filter([("id", ">", 1)])
        return chosen.split([0.8, 0.2], seed=number)[0].pack_sequences("tokens", 8, cut=True)

    mixed = unspool.mix(map(source, range(50)), [1 / n for n in range(1, 51)])
    assert len(json.dumps(unspool.Loader(mixed, 4, steps=10**6).state_dict())) < 600
