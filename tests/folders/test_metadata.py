"""Folders whose records are the rows of a metadata file."""

import hashlib
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import unspool
from command import run, verify
from helpers import CHECK
from media_folders import column, fill, picture
from pictures import tagged

CORPUS = CHECK.parent
ROWS = [
    {"file_name": "b/2.png", "text": 'a "red", café\nsign', "score": 0.5, "count": 3},
    {"file_name": "1.png", "text": "NA word", "score": 2.0, "count": -1},
]
CSV = 'file_name,text,score,count\nb/2.png,"a ""red"", café\nsign",0.5,3\n1.png,NA word,2,-1\n'


def described(folder, text, name="metadata.csv"):
    return fill(fill(folder, ["1.png", "b/2.png"]), {name: text})


def with_rows(folder, rows, ending):
    if ending == "parquet":
        pq.write_table(
            pa.Table.from_pylist(rows), fill(folder, ["1.png", "b/2.png"]) / "metadata.parquet"
        )
        return folder
    return described(folder, "".join(f"{json.dumps(it)}\n" for it in rows), "metadata.jsonl")


def rows(dataset):
    return [{name: np.asarray(value).tolist() for name, value in it.items()} for it in dataset]


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_records_are_those_of_datasets(ending, tmp_path, monkeypatch):
    import datasets

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    folder = tmp_path / "data"
    _ = described(folder, CSV) if ending == "csv" else with_rows(folder, ROWS, ending)
    turned = np.arange(72, dtype="uint8").reshape(4, 6, 3)
    fill(folder, {"1.png": tagged(turned, "PNG", 6)})
    theirs = datasets.load_dataset("imagefolder", data_dir=folder, cache_dir=tmp_path / "cache")
    ours = rows(unspool.open(folder))
    assert [(it.pop("__key__"), it.pop("file_name")) for it in ours] == [
        ("b/2", "b/2.png"),
        ("1", "1.png"),
    ]
    assert ours == rows(theirs["train"])


@pytest.mark.skipif(not CHECK.exists(), reason="no corpus in ../shared/corpus")
def test_corpus_entries_give_their_values():
    lists = json.loads((CORPUS / "containers.json").read_text()).values()
    entries = [
        it for all_ in lists if isinstance(all_, list) for it in all_ if isinstance(it, dict)
    ]
    [entry] = [it for it in entries if it["format"] == "image-folder"]
    path = CORPUS / "containers" / entry["repo"].replace("/", "+") / entry["paths"][0]
    records, expected = list(unspool.open(path.parent, decode=False)), entry["expected"]
    assert len(records) == expected["records"]
    for record, known in [(records[0], expected["first"]), (records[-1], expected["last"])]:
        image = {
            "bytes": len(record["image"]),
            "sha256": hashlib.sha256(record["image"]).hexdigest(),
        }
        assert {name: record[name] for name in expected["fields"]} | {"image": image} == known


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CSV.replace("file_name", "FILE_NAME"),
        CSV.replace(",3\n", ",3\r\n").replace("count\n", "count\r\n"),
        CSV.replace("count\n", "count,,\n\n,,,,,\n")
        .replace(",3\n", ",3,,\n")
        .replace("-1\n", "-1,,"),
        CSV.replace(",", ";").replace("; café", ", café"),
        CSV.replace(",", "\t").replace("\t café", ", café"),
        CSV.replace("b/2", "b\\2").replace("1.png", "./b/../1.png"),
    ],
    ids=["mark", "crlf", "empty cells", "semicolons", "tabs", "paths"],
)
def test_a_table_as_spreadsheets_save_it_gives_the_same(saved, tmp_path):
    fields = ["__key__", "image", "text", "score", "count"]
    dataset = unspool.open(described(tmp_path / "saved", saved))
    assert set(dataset.schema) == {*fields, "file_name"}
    clean = unspool.open(described(tmp_path / "clean", CSV), fields)
    assert rows(unspool.open(tmp_path / "saved", fields)) == rows(clean)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (CSV.encode("cp1252"), "line 2 is not UTF-8"),
        (CSV.encode("utf-16"), "line 1 is not UTF-8"),
        ("My pictures\n" + CSV, 'no column "file_name", only "My pictures"'),
        ("file_name;score\n1.png;0,5\n", '"0,5" may be a number with a decimal comma'),
        ("file_name,text\n1.png,a, b\n", "line 2: it has 3 values"),
        ("file_name,text\n1.png\n", "line 2: it has 1 value"),
        ('file_name,text\n1.png,"a\nb/2.png,b\n', "line 2: a quote is never closed"),
        ("file_name,a,a\n1.png,1,2\n", "two columns"),
        ("file_name,image\n1.png,1\n", "Rename that column"),
        ("", "it is empty"),
        ("file_name;n\n1.png;1.200\n", "a point after the thousands"),
        ("file_name, text\n1.png, a\n", "spaces after the separators"),
    ],
)
def test_any_other_table_gets_its_cause(saved, cause, tmp_path):
    with pytest.raises(unspool.FormatError, match=f"metadata.csv.*{cause}"):
        unspool.open(described(tmp_path, saved))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["007", "8"], ["007", "8"]),
        (["NA", "null"], ["NA", "null"]),
        (["1", ""], [1, None]),
        (["1", "2.5e-3"], [1.0, 0.0025]),
        (["9007199254740993", "1"], [2**53 + 1, 1]),
        (["9007199254740993", "0.5"], ["9007199254740993", "0.5"]),
        ([str(2**70), "1"], [str(2**70), "1"]),
        (["12e3", "1_0"], ["12e3", "1_0"]),
        (["inf", "1"], [float("inf"), 1.0]),
        (["nan", "inf"], ["nan", "inf"]),
        (["TRUE", "false"], [True, False]),
        (["2024-01-02", "1-2"], ["2024-01-02", "1-2"]),
    ],
)
def test_no_value_loses_anything_to_its_type(cells, expected, tmp_path):
    text = f"file_name,x\n1.png,{cells[0]}\nb/2.png,{cells[1]}\n"
    found = [it["x"] for it in rows(unspool.open(described(tmp_path, text)))]
    assert repr(found) == repr(expected)


@pytest.mark.parametrize("cell", ['"1,200"', "(3)", "\u22123", "n/a", "5%"])
def test_numbers_that_stay_text_get_a_warning(cell, tmp_path):
    described(tmp_path, f"file_name,x\n1.png,1\n1.png,2\nb/2.png,{cell}\n")
    with pytest.warns(UserWarning, match='"x" is read as text, since it has'):
        assert column(unspool.open(tmp_path), "x") == ["1", "2", cell.strip('"')]


def test_splits_agree_on_types_and_one_may_have_no_metadata(tmp_path):
    for split, code in [("train", "007"), ("val", "8")]:
        fill(
            tmp_path / split, {"1.png": picture(0), "metadata.csv": f"file_name,x\n1.png,{code}\n"}
        )
    fill(tmp_path, ["test/1.png"])
    assert column(unspool.open(tmp_path, split="val"), "x") == ["8"]
    assert column(unspool.open(tmp_path, split="all"), "x") == ["007", "8", None]


@pytest.mark.parametrize(
    ("train", "test"), [(None, 1), ([1], []), (1, 0.5), (1, "a"), (2**60 + 1, 0.5)]
)
def test_splits_of_json_agree_on_types(train, test, tmp_path):
    for split, value in [("train", train), ("test", test)]:
        line = json.dumps({"file_name": "1.png", "x": value})
        fill(tmp_path / split, {"1.png": picture(0), "metadata.jsonl": line})
    datasets = [unspool.open(tmp_path, ["x"], split=it) for it in ["all", "train", "test"]]
    assert rows(datasets[0]) == [{"x": train}, {"x": test}]
    assert len({(str(it.schema["x"].dtype), it.schema["x"].shape) for it in datasets}) == 1


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ('{"file_name": "1.png"}\n{"file_na\n', "line 2: .*Correct it"),
        ('{"image": "1.png"}\n', 'no column "file_name", only "image"'),
        ('{"file_name": "../1.png"}\n', "leads out"),
    ],
)
@pytest.mark.parametrize("has_other", [False, True])
def test_bad_json_metadata_gets_its_cause(lines, cause, has_other, tmp_path):
    described(tmp_path, lines, "metadata.jsonl")
    fill(tmp_path, {"b/metadata.jsonl": '{"file_name": "2.png"}'} if has_other else {})
    with pytest.raises(unspool.Error, match=f"metadata.jsonl.*{cause}"):
        unspool.open(tmp_path, on_error="skip")


def test_one_table_serves_several_splits(tmp_path):
    fill(tmp_path, ["train/1.png", "test/1.png"])
    fill(tmp_path, {"metadata.csv": "file_name,x\ntest/1.png,1\ntrain/1.png,2\n"})
    assert [column(unspool.open(tmp_path, split=it), "x") for it in ["train", "test"]] == [[2], [1]]


@pytest.mark.parametrize("ending", ["jsonl", "parquet"])
def test_several_files_and_nested_values_in_a_row(ending, tmp_path):
    objects = {"box": [[1.0, 2.0]], "name": ["a"]}
    table = [
        {"file_names": ["b/2.png", "1.png"], "mask_file_name": "1.png", "objects": objects},
        {"file_names": [], "mask_file_name": None, "objects": objects},
    ]
    folder = with_rows(tmp_path / "in", table, ending)
    run("convert", folder, tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["objects"].to_pylist() == [objects] * 2
    for source in [folder, tmp_path / "out.parquet"]:
        first, second = unspool.open(source, ["image", "mask", "objects"])
        assert [int(it[0, 0, 0]) for it in first["image"]] == [1, 0]
        assert (first["mask"].shape, first["objects"]["name"]) == ((4, 6, 3), ["a"])
        assert (len(second["image"]), second["mask"]) == (0, None)


@pytest.mark.parametrize(
    "path",
    [
        "../secret.png",
        "b/../../secret.png",
        "..\\secret.png",
        "ABSOLUTE",
        "link.png",
        "out/secret.png",
        ".hidden.png",
        "file://ABSOLUTE",
    ],
)
def test_a_path_never_leaves_the_folder(path, tmp_path):
    secret = fill(tmp_path, ["secret.png"]) / "secret.png"
    folder = described(
        tmp_path / "data", f"file_name\n1.png\n{path}\n".replace("ABSOLUTE", str(secret))
    )
    for name, target in [("link.png", secret), (".hidden.png", secret), ("out", tmp_path)]:
        (folder / name).symlink_to(target)
    with pytest.raises(unspool.FormatError, match=r"metadata\.csv, record 1.*leads out"):
        unspool.open(folder, on_error="skip")


def test_the_links_of_the_hubs_cache_are_followed(tmp_path):
    repository = fill(
        tmp_path / "datasets--me--pets", {"blobs/a": picture(5), "blobs/b": "file_name\n1.png\n"}
    )
    (snapshot := repository / "snapshots" / "abc").mkdir(parents=True)
    (snapshot / "1.png").symlink_to("../../blobs/a")
    (snapshot / "metadata.csv").symlink_to("../../blobs/b")
    assert column(unspool.open(snapshot, decode=False), "image") == [picture(5)]


def test_missing_and_unlisted_files_are_reported(tmp_path):
    described(tmp_path, "file_name\ngone.png\n1.png\n")
    with pytest.warns(UserWarning, match=r"no metadata lists.*b/2\.png"):
        dataset = unspool.open(tmp_path)
    with pytest.raises(unspool.CorruptError, match=r'record 0.*no file "gone\.png"'):
        list(dataset)
    found = verify(tmp_path)
    assert (found["records"], len(found["faults"])) == (1, 1)


def test_two_metadata_files_are_refused(tmp_path):
    with_rows(described(tmp_path, CSV), ROWS, "parquet")
    with pytest.raises(unspool.FormatError, match="both"):
        unspool.open(tmp_path)


def test_a_parquet_table_still_opens_as_one(tmp_path):
    assert rows(unspool.open(with_rows(tmp_path / "a", ROWS, "parquet"), format="parquet")) == ROWS
    assert rows(unspool.open(with_rows(tmp_path / "b", [{"x": 1}], "parquet"))) == [{"x": 1}]
