"""When the JSON in a folder is its data."""

import json
import warnings

import pytest

import unspool
from helpers import numbered, read, read_ids


def lines(*numbers):
    return b"".join(b'{"id": %d}\n' % n for n in numbers)


@pytest.mark.parametrize(
    ("ending", "compression"),
    [
        ("jsonl", "plain"),
        ("ndjson", "plain"),
        ("json", "plain"),
        ("json.gz", "gzip"),
        ("jsonl.zst", "zstd"),
    ],
)
def test_json_is_data_only_where_there_is_no_other(ending, compression, write, tmp_path):
    write(lines(0, 1), f"part-0.{ending}", compression)
    write(lines(2), f"part-1.{ending}", compression)
    write(b'{"id": 8}', "stats.json")
    write(lines(8, 9), "dataset_info.json.txt")
    write(b"", "DONE")
    with warnings.catch_warnings(action="ignore"):
        assert read_ids(tmp_path) == read_ids(tmp_path / "part-*") == [0, 1, 2]
        write(numbered(5, 7))
        assert read_ids(tmp_path) == [5, 6]
        assert (
            read_ids(tmp_path, format="jsonl") == read_ids(tmp_path / f"p*.{ending}") == [0, 1, 2]
        )


def test_one_document_is_no_dataset_unless_it_is_named(write, tmp_path):
    write(json.dumps({"images": [{"id": 1}]}, indent=1).encode(), "annotations.json")
    write(lines(3), "stats.json")
    with pytest.raises(FileNotFoundError, match="no data file"):
        unspool.open(tmp_path)
    assert read_ids(tmp_path / "stats.json") == read_ids(tmp_path / "s*.json") == [3]


def test_shards_of_one_record_are_data_if_compressed_or_asked_for(write, tmp_path):
    for n, name in enumerate("ab"):
        write(lines(n), f"plain/{name}.json")
        write(lines(n), f"packed/{name}.json.gz", "gzip")
    with pytest.raises(FileNotFoundError, match='format="jsonl"'):
        unspool.open(tmp_path / "plain")
    assert read_ids(tmp_path / "plain", format="jsonl") == read_ids(tmp_path / "packed") == [0, 1]


def test_an_unpacked_copy_does_not_double_the_records(write, tmp_path):
    write(lines(0, 1), "a.jsonl")
    write(lines(0, 1), "a.jsonl.zst", "zstd")
    write(lines(2), "b.jsonl.zst", "zstd")
    with pytest.warns(match=r"unpacked copy.*a\.jsonl\.zst"):
        assert read_ids(tmp_path) == [0, 1, 2]


def test_json_that_another_file_hides_is_named(write, tmp_path):
    write(lines(*range(9000)), "train.jsonl.zst", "zstd")
    other = write(b"all:\n\techo made\n", "Makefile")
    with pytest.raises(unspool.FormatError, match=r'Makefile.*format="jsonl"'):
        unspool.open(tmp_path)
    assert unspool.open(tmp_path, format="jsonl").count() == 9000
    other.unlink()
    write(numbered(5, 7))
    with pytest.warns(match=r'train\.jsonl\.zst.*format="jsonl"'):
        assert read_ids(tmp_path) == [5, 6]


def test_splits_come_from_names_and_from_the_card(write, tmp_path):
    write(lines(0, 1), "train.jsonl")
    write(lines(2), "test.jsonl")
    write(b"* filter=lfs", ".gitattributes")
    assert [read_ids(tmp_path, split=it) for it in ("train", "test")] == [[0, 1], [2]]
    with pytest.raises(ValueError, match="several splits"):
        unspool.open(tmp_path)
    files = "[{split: both, path: '*.jsonl'}]"
    write(f"---\nconfigs:\n- config_name: a\n  data_files: {files}\n---\n".encode(), "README.md")
    assert read_ids(tmp_path) == [2, 0, 1]


def test_an_array_beside_lines_is_named_in_a_warning(write, tmp_path):
    write(lines(0), "data.jsonl")
    write(b'[{"name": "cat"}]', "labels.json")
    with pytest.warns(match=r"labels\.json"):
        assert read(tmp_path) == [{"id": 0}]


@pytest.mark.parametrize("name", ["b.jsonl", "b.json"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "LFS"),
        (b'{"id": ?\n' + lines(3), "line 1"),
    ],
)
def test_a_damaged_shard_is_not_taken_for_a_sidecar(name, content, cause, write, tmp_path):
    write(lines(0, 1), name.replace("b", "a"))
    write(content, name)
    with pytest.raises(unspool.Error, match=cause):
        read(tmp_path)


def test_folders_of_spark_give_their_partition_keys(write, tmp_path):
    write(lines(0, 1), "out.json/year=2024/part-0.json")
    write(lines(2), "out.json/year=2025/part-0.json")
    write(b"", "out.json/_SUCCESS")
    assert [it["year"] for it in read(tmp_path / "out.json")] == [2024, 2024, 2025]
