"""Which files a source names, in which order, and pipes."""

import os
import pickle

import pytest

import unspool
from helpers import COMPRESS, example, frames, ids, numbered, read, read_ids, run_python


@pytest.fixture
def shards(write):
    """Write one record to each name, numbered in the order given, and return the paths as text."""
    return lambda *names: [str(write(numbered(n, n + 1), name)) for n, name in enumerate(names)]


@pytest.mark.parametrize("spell", [str, lambda path: path, lambda path: [path]])
def test_one_file(write, spell):
    path = write(numbered(0, 3))
    ds = unspool.open(spell(path))
    assert (ds.files, ds.format, ds.count()) == ([str(path)], "tfrecord", 3)
    assert ids(ds) == [0, 1, 2]


@pytest.mark.parametrize("name", ["part-m-00000", "data.gz", "data.tar", "data.json", "é ü.tfr"])
def test_name_does_not_decide_the_format(write, name):
    assert read_ids(write(numbered(0, 2), name)) == [0, 1]


def test_list_keeps_its_order(shards, tmp_path):
    z, b1, b2, a = shards("z", "b1", "b2", "a")
    ds = unspool.open([z, tmp_path / "b*", a])
    assert ds.files == [z, b1, b2, a]
    assert ids(ds) == [0, 1, 2, 3]


@pytest.mark.parametrize("pattern", ["", "*"])
def test_folders_and_globs_sort_bytewise(shards, tmp_path, pattern):
    files = shards("10", "9", "B", "a", "é")
    ds = unspool.open(tmp_path / pattern)
    assert ds.files == files
    assert ids(ds) == [0, 1, 2, 3, 4]


def test_folder_is_read_recursively(shards, tmp_path):
    files = shards("a/deep/0", "a/z", "b", "c/0")
    assert unspool.open(tmp_path).files == files


@pytest.mark.parametrize(
    ("pattern", "chosen"),
    [
        ("a?.rec", ["a1.rec", "a2.rec"]),
        ("a[23]*", ["a2.rec", "a30.rec"]),
        ("*/x.rec", ["d/x.rec"]),
        ("d/**/x.rec", ["d/e/x.rec", "d/x.rec"]),
        ("{b1,a1}.rec", ["b1.rec", "a1.rec"]),
        ("a{1..2}.rec", ["a1.rec", "a2.rec"]),
        ("{a,b}1*", ["a1.rec", "b1.rec"]),
    ],
)
def test_patterns(shards, tmp_path, pattern, chosen):
    shards("a1.rec", "a2.rec", "a30.rec", "b1.rec", "d/x.rec", "d/e/x.rec")
    assert unspool.open(tmp_path / pattern).files == [str(tmp_path / name) for name in chosen]


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("t-{008..010}", ["t-008", "t-009", "t-010"]),
        ("t-{8..10}", ["t-8", "t-9", "t-10"]),
        ("data@2", ["data-00000-of-00002", "data-00001-of-00002"]),
        ("data@2.gz", ["data-00000-of-00002.gz", "data-00001-of-00002.gz"]),
        ("data.tfrecord@1", ["data.tfrecord-00000-of-00001"]),
    ],
)
def test_numbered_shards(shards, tmp_path, pattern, names):
    files = shards(*names)
    assert unspool.open(tmp_path / pattern).files == files


@pytest.mark.parametrize("pattern", ["data@2", "data-{00000..00001}-of-00002"])
def test_missing_shard_is_named(shards, tmp_path, pattern):
    shards("data-00000-of-00002")
    with pytest.raises(FileNotFoundError, match="data-00001-of-00002"):
        unspool.open(tmp_path / pattern)


@pytest.mark.parametrize("name", ["absent.tfrecord", "absent*", "absent/x"])
def test_source_that_names_nothing(shards, tmp_path, name):
    files = shards("present")
    for source in (tmp_path / name, [*files, tmp_path / name]):
        with pytest.raises(FileNotFoundError, match="absent"):
            unspool.open(source)


@pytest.mark.parametrize("literal", ["a[1]", "a{1,2}", "a@1", "a*"])
def test_existing_path_wins_over_a_pattern(shards, literal):
    path, *_ = shards(literal, "a1", "a2", "a-00000-of-00001")
    assert unspool.open(path).files == [path]


@pytest.mark.parametrize("pattern", ["", "*"])
def test_sidecars_are_passed_over(shards, write, tmp_path, pattern):
    files = shards("a.tfrecord", "b.json")
    for name in ["info.json", "labels.txt", "README.md", "a.idx", "a.tfindex"]:
        write(b"0 19\n19 16\nthese are not records\n", name)
    write(b"", "_SUCCESS")
    write(numbered(8, 9), ".hidden")
    write(numbered(9, 10), "_temporary/part-0")
    assert unspool.open(tmp_path / pattern).files == files


def test_other_unreadable_file_in_a_folder_is_an_error(shards, write, tmp_path):
    shards("a.tfrecord")
    bad = write(b"this is not a TFRecord file at all\n", "b.tfrecord")
    with pytest.raises(unspool.FormatError) as caught:
        read(tmp_path)
    assert str(caught.value.path) == str(bad)


@pytest.mark.parametrize("pattern", ["*/data", "**/data", "*/d*"])
def test_broken_link_that_a_glob_matches_is_an_error(shards, tmp_path, pattern):
    shards("a/data")
    (tmp_path / "b").mkdir()
    (tmp_path / "b/data").symlink_to("gone")
    with pytest.raises(FileNotFoundError, match="b/data"):
        unspool.open(tmp_path / pattern)


def test_empty_file_is_an_empty_shard(write, tmp_path):
    empty = unspool.open(write(b"", "a"))
    assert (list(empty), list(empty.batches(4)), empty.count()) == ([], [], 0)
    assert len(empty.schema) == 0
    write(numbered(0, 2), "b")
    write(b"", "c")
    write(numbered(2, 3), "d")
    assert read_ids(tmp_path) == [0, 1, 2]


def test_file_of_each_record_can_be_asked_for(shards):
    files = shards("a", "b")
    assert read(files, ["id", "__file__"]) == [
        {"id": 0, "__file__": files[0]},
        {"id": 1, "__file__": files[1]},
    ]


def test_iterators_are_independent(write):
    ds = unspool.open(write(numbered(0, 3)))
    first, second = iter(ds), iter(ds)
    assert next(first)["id"] == 0
    assert ids(second) == [0, 1, 2]
    assert ids(first) == [1, 2]
    assert list(first) == []


def test_dataset_pickles_with_its_declarations(write):
    fields = {"n": unspool.tensor("id", dtype="uint8", shape=(), default=9)}
    ds = unspool.open(write([example({"id": 1}), example({})]), fields, threads=2, memory="1MB")
    copy = pickle.loads(pickle.dumps(ds))
    assert (copy.files, copy.schema["n"].dtype) == (ds.files, "uint8")
    assert list(copy) == [{"n": 1}, {"n": 9}]


READ_TWICE = """
    ds = unspool.open(sys.argv[1], infer=sys.argv[2])
    for _ in range(2):
        try:
            print(sum(len(batch["id"]) for batch in ds.batches(64)))
        except (unspool.Error, OSError, ValueError):
            print("refused")
"""


@pytest.mark.parametrize("compression", COMPRESS)
def test_short_standard_input_can_be_read_again(compression):
    data = COMPRESS[compression](frames(numbered(0, 100)))
    assert run_python(READ_TWICE, "-", "sample", stdin=data) == ["100", "100"]


@pytest.mark.parametrize(("infer", "second"), [("sample", "refused"), ("all", "1100")])
def test_long_standard_input_is_read_again_only_if_spooled(large, infer, second):
    assert run_python(READ_TWICE, "-", infer, stdin=large.read_bytes()) == ["1100", second]


def test_named_pipe_fed_in_pieces(write, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    feed = """
    def feed():
        with open(sys.argv[3], "rb") as source, open(sys.argv[1], "wb", buffering=0) as pipe:
            while piece := source.read(5):
                pipe.write(piece)
                time.sleep(0.001)

    threading.Thread(target=feed, daemon=True).start()
    """
    words = run_python(feed + READ_TWICE, tmp_path / "pipe", "sample", write(numbered(0, 5)))
    assert words == ["5", "5"]


def test_sets_of_files_and_of_fields_have_one_order_in_every_process(tmp_path):
    names = [f"n{number:02}" for number in range(20)]
    paths = [tmp_path / f"{name}.jsonl" for name in names]
    for path in paths:
        path.write_text("{" + ", ".join(f'"{name}": 1' for name in names) + "}\n")
    dataset = unspool.open(set(paths), set(names))
    assert (dataset.files, list(dataset.schema)) == (list(map(str, paths)), names)
