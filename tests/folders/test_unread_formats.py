"""Formats that are not read are called by name, with the way in."""

import gzip
import re

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import unspool
from command import run
from helpers import ROOT
from media_folders import column, fill, picture

MP4 = b"\0\0\0\x18ftypisom" + bytes(100)
CHUNK = b"\1\0\0\0\x0c\0\0\0\x18\0\0\0" + b"\x08\0\0\0" + bytes(8)
FOLDERS = {
    "CSV": {"train.csv": "a,b\n1,2\n", "logo.png": b"x"},
    "CSV.*pyarrow": {"train.csv.gz": gzip.compress(b"a,b\n1,2\n")},
    "Lance": {"data/0a.lance": bytes(range(256)) + b"LANC", "_versions/1.manifest": b"\1LANC"},
    "LitData": {"chunk-0-0.bin": CHUNK, "index.json": '{"chunks": [], "config": {}}'},
    "HDF5": {"digits.mat": b"\x89HDF\r\n\x1a\n" + bytes(600)},
    "video.*LeRobot": {"episode_000000.mp4": MP4},
}


@pytest.mark.parametrize("name", FOLDERS)
def test_a_file_or_its_folder_is_named_and_not_called_damaged(name, tmp_path):
    fill(tmp_path, FOLDERS[name])
    for source in [tmp_path, tmp_path / next(iter(FOLDERS[name]))]:
        with pytest.raises(unspool.FormatError, match=f"this is .*{name}") as caught:
            unspool.open(source)
        printed = "".join(run("verify", source, status=1))
        for message in [str(caught.value), printed]:
            assert "unspool.write" in message and "damage" not in message.replace(str(tmp_path), "")


def test_the_way_in_for_csv_works(tmp_path):
    fill(tmp_path, {"a.csv": "a,b\n1,2\n"})
    unspool.write(tmp_path / "out/%05d.parquet", pyarrow.csv.open_csv(tmp_path / "a.csv"))
    assert list(unspool.open(tmp_path / "out")) == [{"a": 1, "b": 2}]


def test_lerobot_gives_its_frames_and_says_that_video_is_not_read(tmp_path):
    fill(tmp_path, {"meta/info.json": "{}", "videos/top/0.mp4": MP4, "data/.keep": ""})
    pq.write_table(pa.table({"frame_index": [0, 1]}), tmp_path / "data/0.parquet")
    with pytest.warns(UserWarning, match="LeRobot's video.*LeRobotDataset"):
        assert column(unspool.open(tmp_path), "frame_index") == [0, 1]


def test_a_lone_picture_leads_to_its_folder(tmp_path):
    with pytest.raises(unspool.FormatError, match=r"an image file.*Open its folder"):
        unspool.open(fill(tmp_path, {"1.png": picture(0)}) / "1.png")


def test_the_manual_and_the_help_list_every_format(tmp_path):
    with pytest.raises(ValueError, match="Use one of") as caught:
        unspool.open(fill(tmp_path, {"data": "x"}), format="other")
    names = set(str(caught.value).partition("Use one of: ")[2].split(", "))
    table = (ROOT / "docs/formats.md").read_text()
    assert set(re.findall(r'^\| `"(\w+)"` \|', table, re.M)) == names
    assert names <= set(re.findall(r"\w+", run("cat", "--help")[0]))


@pytest.mark.parametrize("names", [["1.png"], ["1.png", "2.png"], ["1.wav", "2.wav"]])
def test_a_list_of_files_is_refused_with_a_way_in(tmp_path, names):
    fill(tmp_path, {name: picture(0) for name in [*names, f"3.{names[0][2:]}"]})
    with pytest.raises(unspool.FormatError, match=r"not files that are named one by one.*__key__"):
        unspool.open([tmp_path / name for name in names], format="files")
    keys = [name[0] for name in names]
    chosen = unspool.open(tmp_path, ["__key__"], format="files").filter({"__key__": set(keys)})
    assert column(chosen, "__key__") == keys
