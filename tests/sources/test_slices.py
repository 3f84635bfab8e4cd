"""Slices and sums of splits, against `tensorflow_datasets`."""

import itertools
import pickle
import random

import pyarrow.parquet as pq
import pytest

import unspool
from command import cat, report, run, verify
from helpers import example, flipped, frames, ids, numbered, offset_of
from layouts import LAYOUTS, numbers, open_numbers, shards
from tfds_folders import write_splits

LENGTHS = {"train": [13, 0, 30, 7], "test": [4, 6]}
FIRST = {"train": 0, "test": 100}


@pytest.fixture
def folder(tmp_path):
    def split(name):
        ends = [FIRST[name] + sum(LENGTHS[name][:at]) for at in range(len(LENGTHS[name]) + 1)]
        return [numbered(*pair) for pair in itertools.pairwise(ends)]

    return write_splits(tmp_path / "set", {name: split(name) for name in LENGTHS})


def read(source, split, **options):
    return numbers(open_numbers(source, split=split, **options).batches(16))


def indexes(cache):
    return sum(path.stat().st_size > 0 for path in cache.glob("indexes/*"))


def random_part(draw):
    name, unit = draw.choice(list(LENGTHS)), draw.choice(["", "%", "%", "shard", None])
    most = {"": 52, "%": 101, "shard": 5}.get(unit, 1)
    # TFDS reads [:0shard] as all shards.
    bounds = [draw.choice([-1, 1, 1]) * draw.randint(unit == "shard", most) for _ in range(2)]
    texts = [f"{it}{draw.choice(['', '.5']) if unit == '%' else ''}{unit}" for it in bounds]
    slices = [f"{texts[0]}:", f":{texts[1]}", ":".join(texts)]
    return name if unit is None else f"{name}[{draw.choice(slices)}]"


def test_against_tfds(folder):
    from tensorflow_datasets.core import splits

    infos = {name: splits.SplitInfo(name, lengths, 0) for name, lengths in LENGTHS.items()}

    def theirs(split):
        try:
            parts = splits.AbstractSplit.from_spec(split).to_absolute(infos)
        except ValueError:
            return [[]]
        whole = {name: [FIRST[name] + n for n in range(sum(LENGTHS[name]))] for name in LENGTHS}
        return [whole[it.splitname][it.from_ : it.to] for it in parts]

    draw = random.Random(18)
    chosen = ["train[:1%]", "train[:3%]", "train[-1%:]", "train[10:50%]", "train[1_0:]"]
    chosen += ["train[2shard]", "train[-1shard]", "test + train", "train[:9]+train[5:14]"]
    drawn = ["+".join(random_part(draw) for _ in range(draw.choice([1, 1, 2]))) for _ in range(300)]
    for split in chosen + drawn:
        parts = theirs(split)
        if any(parts):
            assert read(folder, split) == [n for part in parts for n in part], split
        elif "shard" not in split:
            with pytest.raises(ValueError, match="slice"):
                unspool.open(folder, split=split)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_slice_is_a_dataset_like_any_other(tmp_path, layout):
    files = shards(tmp_path / "set", layout, [30, 40, 0, 50, 80])
    dataset, expected = open_numbers(files, layout, split="all[20%:-45%]"), list(range(40, 110))
    assert dataset.files == list(map(str, files[1:4]))
    assert numbers(dataset.batches(7)) == expected
    assert numbers(pickle.loads(pickle.dumps(dataset)).batches(7)) == expected
    assert [n for part in dataset.partitions(3) for n in numbers(part.batches(7))] == expected
    assert dataset.count() == len(dataset.indexed()) == 70
    assert sorted(numbers(unspool.Loader(dataset, 10))) == expected
    assert numbers(dataset.filter([("id", "<", 45)]).batches(7)) == expected[:5]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_slice_starts_and_ends_within_blocks(tmp_path, layout, threads):
    files = shards(tmp_path / "set", layout, [3000], size=2000 if "tar" in layout else 300)
    dataset = open_numbers(files, layout, split="all[2501:2777]", threads=threads)
    assert numbers(dataset.batches(50)) == list(range(2501, 2777))


def test_one_file_twice(tmp_path):
    dataset = open_numbers(shards(tmp_path, "tfrecord.gzip", [20]), split="all[-3:]+all[:2]")
    for each in (dataset, pickle.loads(pickle.dumps(dataset))):
        assert ids(each) == ids(each.indexed()) == [17, 18, 19, 0, 1]


def test_only_files_that_are_cut_or_uncounted_are_indexed(tmp_path, folder):
    assert read(folder, "train[:40%]", cache_dir=tmp_path / "a") == list(range(20))
    assert read(folder, "train[:13]", cache_dir=tmp_path / "b") == list(range(13))
    tables = shards(tmp_path / "tables", "parquet", [10] * 8)
    assert read(tables, "all[-15%:]", cache_dir=tmp_path / "c") == list(range(68, 80))
    plain = shards(tmp_path / "plain", "tfrecord", [10] * 8)
    assert read(plain, "all[15:]", cache_dir=tmp_path / "d") == list(range(15, 80))
    assert read(plain, "all[10:]", cache_dir=tmp_path / "e") == list(range(10, 80))
    assert [indexes(tmp_path / name) for name in "abcde"] == [1, 0, 1, 2, 2]


def test_slices_have_the_schema_of_their_split(tmp_path, write):
    files = [write([example({"id": 0})], "a"), write([example({"id": 1, "x": 0.5})], "b")]
    first, second = (unspool.open(files, split=it) for it in ("all[:1]", "all[1:]"))
    assert dict(first.schema) == dict(second.schema) == dict(first.indexed().schema)
    assert list(first) == [{"id": 0, "x": None}]


def test_a_state_is_for_its_slice(folder):
    def loader(split):
        return unspool.Loader(unspool.open(folder, split=split), 5)

    loader("train[:100%]").load_state_dict(loader("train").state_dict())
    with pytest.raises(ValueError, match="differ"):
        loader("train[:20]").load_state_dict(loader("train[1:21]").state_dict())


@pytest.mark.filterwarnings("ignore:skipped")
def test_a_damaged_record_keeps_its_position(write):
    payloads = numbered(0, 10)
    path = write(flipped(frames(payloads), offset_of(payloads, 4) + 14))
    with pytest.raises(unspool.CorruptError):
        unspool.open(path, split="all[2:7]")
    dataset = unspool.open(path, split="all[2:7]", on_error="skip")
    assert ids(dataset) == ids(pickle.loads(pickle.dumps(dataset))) == [2, 3, 5, 6]


@pytest.mark.filterwarnings("ignore:skipped")
def test_a_shard_with_fewer_records_than_listed(folder):
    (shard,) = folder.glob("*train.tfrecord-00002*")
    shard.write_bytes(frames(numbered(13, 18)))
    with pytest.raises(unspool.CorruptError, match="lists 30"):
        unspool.open(folder, split="train[30:]")
    assert read(folder, "train[30:]", on_error="skip") == list(range(43, 50))
    assert read(folder, "train[:30]", on_error="skip") == list(range(18))


@pytest.mark.parametrize(
    ("split", "words"),
    [
        ("train[:51]", "50 records"),
        ("train[51:]", "50 records"),
        ("train[50:]", "no records"),
        ("test[:1%]", "no records"),
        ("train[:101%]", "-100 to 100"),
        ("train[5]", "slice"),
        ("train[:0.5]", "slice"),
        ("train[1:2:3]", "slice"),
        ("train[1%:2shard]", "slice"),
        ("train[:5", "slice"),
        ("train+", "slice"),
        ("trian[:5]", '"train"'),
    ],
)
def test_wrong_slice(folder, split, words):
    with pytest.raises(ValueError, match=words):
        unspool.open(folder, split=split)


def test_data_without_splits_is_told_how(write):
    with pytest.raises(ValueError, match=r"all\[:10%\]"):
        unspool.open(write(numbered(0, 3)), split="train[:1]")


def test_a_pipe_is_refused_unless_it_is_kept():
    data = frames(numbered(0, 9))
    assert "pipe" in run("cat", "-", "--split", "all[:2]", stdin=data, status=2)[1]
    assert ids(cat("-", "--split", "all[:2]", "--infer", "all", stdin=data)) == [0, 1]


def test_commands(folder, tmp_path):
    flags = [folder, "--split", "train[10:20]"]
    assert ids(cat(*flags)) == list(range(10, 20))
    seen = report(*flags)
    assert (seen["records"], seen["records_exact"]) == (10, True)
    assert seen["statistics"]["id"]["example"] == "10"
    assert [report(*flags, "--all")["statistics"]["id"][end] for end in ("min", "max")] == [10, 19]
    assert report(*flags, "--where", "id>=16")["records"] == 4
    run("convert", folder, tmp_path / "a.parquet", *flags[1:])
    assert pq.read_table(tmp_path / "a.parquet")["id"].to_pylist() == list(range(10, 20))
    assert verify(folder, "--split", "train[-3:]", status=0)["records"] == 7
    assert run("index", folder, "--split", "train[-3:]")[0].startswith("7 records in 1 file")


def test_inspect_filters_a_large_indexed_dataset_by_its_sample(write):
    path = write([example({"id": n, "x": bytes([n % 251]) * (1 << 20)}) for n in range(80)])
    run("index", path)
    seen = report(path, "--select", "id", "--where", "id>=0")
    assert (seen["records"], seen["records_exact"]) == (80, False)
    assert report(path, "--select", "id", "--split", "all[10:]")["records"] == 70
