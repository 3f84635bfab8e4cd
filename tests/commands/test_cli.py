"""The `unspool` command that ships with the package."""

import base64
import json
import signal
import subprocess
import sys
import unicodedata

import numpy as np
import pytest
from PIL import Image

import unspool
from command import cat, json_lines, report, run
from helpers import (
    COMMAND,
    COMPRESS,
    INT64_MAX,
    INT64_MIN,
    NO_KIND,
    SAMPLE,
    TIMEOUT,
    column,
    example,
    frames,
    ids,
    ints,
    numbered,
    offset_of,
    read,
)

COMMANDS = ["inspect", "head", "cat"]


def test_help_lists_the_commands():
    out, _ = run("--help")
    assert all(command in out for command in COMMANDS)


def test_inspect_shows_a_line_per_field():
    out, err = run("inspect", SAMPLE)
    lines = out.splitlines()
    for words in [("embedding", "float32", "8"), ("price", "float32", "%"), ("text", "This ")]:
        assert any(all(word in line for word in words) for line in lines), words
    assert "tfrecord" in out
    assert "200" in out
    assert "~" not in out
    assert err == ""


def test_inspect_json(write, tmp_path):
    files = [
        write([example({"n": 5, "v": [1, 2]}), example({"n": -3, "v": 3})], "a", "gzip"),
        write([example({"n": 9, "text": b"hello"}), example({"n": 0, "v": 4})], "b", "zstd"),
    ]
    write(b"{}", "info.json")
    found = report(tmp_path)
    assert (found["version"], found["format"]) == (1, "tfrecord")
    assert sorted(found["compression"]) == ["gzip", "zstd"]
    assert found["files"] == list(map(str, files))
    assert found["passed_over"] == [str(tmp_path / "info.json")]
    assert found["size"] == sum(path.stat().st_size for path in files)
    assert (found["records"], found["records_exact"]) == (4, True)
    assert {name: (f["dtype"], f["shape"]) for name, f in found["schema"].items()} == {
        "n": ("int64", []),
        "text": ("bytes", []),
        "v": ("int64", [None]),
    }
    statistics = found["statistics"]
    assert [statistics[name]["missing"] for name in ("n", "text", "v")] == [0, 0.75, 0.25]
    assert "hello" in statistics["text"]["example"]
    assert "info.json" in run("inspect", tmp_path)[0]


def test_inspect_all_gives_exact_ranges(write):
    path = write([example({"i": [INT64_MIN, 0], "f": 2.5}), example({"i": INT64_MAX, "f": -0.5})])
    statistics = report(path, "--all")["statistics"]
    assert (statistics["i"]["min"], statistics["i"]["max"]) == (INT64_MIN, INT64_MAX)
    assert (statistics["f"]["min"], statistics["f"]["max"]) == (-0.5, 2.5)


def test_inspect_all_gives_the_spread_of_lengths_and_class_names(tmp_path):
    lengths = np.random.default_rng(0).integers(0, 300, 777)
    for number, name in enumerate(["cat", "dog"]):
        (folder := tmp_path / "pets" / name).mkdir(parents=True)
        Image.new("L", (3, 2 + number)).save(folder / "a.png")
    records = [{"id": 1, "tokens": [7] * n, "text": "é" * n} for n in lengths] + [{"id": 2}]
    (path,) = unspool.write(tmp_path / "a.parquet", records)

    spread = np.percentile(lengths, [0, 50, 90, 99, 100], method="inverted_cdf").tolist()
    expected = dict(zip(["min", "median", "p90", "p99", "max"], spread, strict=True))
    found = {name: it.get("lengths") for name, it in report(path, "--all")["statistics"].items()}
    assert found == {"id": None, "tokens": expected, "text": expected}
    lines = run("inspect", "--all", path)[0].splitlines()
    assert ["tokens", *map(str, spread)] in map(str.split, lines)
    assert "cat, dog" in run("inspect", "--all", tmp_path / "pets")[0]


def test_inspect_marks_estimates(large):
    estimated, exact = report(large), report(large, "--all")
    assert (estimated["records_exact"], exact["records_exact"]) == (False, True)
    assert estimated["records"] == pytest.approx(1100, rel=0.05)
    assert exact["records"] == 1100
    assert "~" in run("inspect", large)[0]
    assert "~" not in run("inspect", large, "--all")[0]


@pytest.mark.parametrize("command", ["inspect", "head"])
def test_long_values_are_summarised(write, command):
    record = {"binary": b"\xff\xfe" * 9000, "prose": b"word " * 9000, "many": list(range(9000))}
    out, _ = run(command, write([example(record)]))
    assert all(name in out for name in record)
    assert len(out) < 3000


def test_empty_file(write):
    path = write(b"")
    assert (report(path)["records"], cat(path)) == (0, [])
    assert "records" in run("inspect", path)[0].lower()


@pytest.mark.parametrize(("flags", "count"), [([], 5), (["-n", 2], 2), (["--limit", 3], 3)])
def test_head(write, flags, count):
    out, _ = run("head", write(column(*(b"value%d" % n for n in range(9)))), *flags)
    assert [n for n in range(9) if f"value{n}" in out] == list(range(count))


def test_head_reads_no_more_than_it_needs(endless):
    out, _ = run("head", endless, "-n", 1, "--select", "pair")
    assert "pair" in out


def test_cat_gives_every_record():
    found, expected = cat(SAMPLE), read(SAMPLE)
    assert [list(record) for record in found] == [list(record) for record in expected]
    for line, record in zip(found, expected, strict=True):
        assert (line["id"], line["tokens"]) == (record["id"], record["tokens"])
        assert [line["text"].encode(), *map(str.encode, line["tags"])] == [
            record["text"],
            *record["tags"],
        ]
        assert np.float32(line["embedding"]).tolist() == record["embedding"]
        assert line["price"] == record["price"]


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ([INT64_MIN, INT64_MAX, 2**53 + 1, None], [INT64_MIN, INT64_MAX, 2**53 + 1, None]),
        ([float("nan"), float("inf"), -float("inf"), 0.5], ["NaN", "Infinity", "-Infinity", 0.5]),
        (['é"\\\n\0'.encode(), b"", NO_KIND], ['é"\\\n\0', "", None]),
        ([b"\xff\0\0"], [{"base64": base64.b64encode(b"\xff\0\0").decode()}]),
        ([[1, 2], ints(), None], [[1, 2], [], None]),
    ],
)
def test_cat_values(write, stored, expected):
    assert cat(write(column(*stored))) == [{"x": value} for value in expected]


def test_cat_feature_lists(write):
    lists = {"rows": [[1, 2], [3, 4]], "uneven": [b"a", NO_KIND, [b"b", b"c"]]}
    assert cat(write([example({}, lists)])) == [
        {"rows": [[1, 2], [3, 4]], "uneven": [["a"], None, ["b", "c"]]}
    ]


def test_cat_several_sources_with_shared_flags(write):
    files = [write(numbered(0, 3), "b"), write(numbered(3, 9), "a", "gzip")]
    flags = ["--limit", 5, "--threads", 3, "--format", "tfrecord"]
    assert ids(cat(*files, *flags)) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("compression", COMPRESS)
def test_cat_standard_input(compression):
    assert ids(cat("-", stdin=COMPRESS[compression](frames(numbered(0, 3))))) == [0, 1, 2]


def test_select_orders_and_renames():
    [line] = cat(SAMPLE, "--select", "tokens,number=id", "--limit", 1)
    assert list(line.items()) == [("tokens", read(SAMPLE)[0]["tokens"]), ("number", 1000)]


def test_infer_all(write):
    assert cat(write(column(1, 0.5)), "--infer", "all") == [{"x": 1}, {"x": 0.5}]


@pytest.mark.slow
def test_cat_starts_over_without_repeating_records(late_surprise):
    path, name, value = late_surprise
    records = cat(path)
    assert ids(records) == list(range(1100))
    assert records[-1][name] == value


def test_report_is_a_schema_file(write):
    sequences = [example({"s": 1}, {"s": [1, [2, 3]], "t": [0.5, NO_KIND]}), example({"a": 1}, {})]
    for path in (SAMPLE, write(sequences)):
        schema = write(json.dumps(report(path)).encode(), "schema.json")
        assert cat(path, "--schema", schema) == cat(path)


def test_bare_schema_file_from_a_windows_editor(write):
    text = json.dumps({"x": {"dtype": "int32", "shape": [2, 2]}}, indent=2).replace("\n", "\r\n")
    schema = write(text.encode("utf-8-sig"), "schema.json")
    path = write([example({"x": [1, 2, 3, 4], "y": 5})])
    assert cat(path, "--schema", schema) == [{"x": [[1, 2], [3, 4]]}]


@pytest.mark.parametrize("text", [b"{", b"[1]", b'{"id": {"dtype": "int65", "shape": []}}'])
def test_bad_schema_file_is_a_bad_call(write, text):
    out, err = run("cat", SAMPLE, "--schema", write(text, "schema.json"), status=2)
    assert out == ""
    assert "schema.json" in err


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        (["unwind", SAMPLE], "unwind"),
        (["cat"], "usage"),
        (["cat", SAMPLE, "--sideways"], "--sideways"),
        (["cat", SAMPLE, "--threads", 0], "threads"),
        (["cat", SAMPLE, "--format", "spreadsheet"], "spreadsheet"),
        (["cat", SAMPLE, "--select", "ratng"], "rating"),
        (["head", SAMPLE, "-n", "few"], "few"),
    ],
)
def test_bad_call(arguments, word):
    out, err = run(*arguments, status=2)
    assert out == ""
    assert word in err.lower()


@pytest.mark.parametrize("command", COMMANDS)
def test_missing_or_foreign_file(write, tmp_path, command):
    page = write(b"<!DOCTYPE html><html><body>Not found</body></html>")
    for path, word in [(tmp_path / "absent", "absent"), (page, "HTML")]:
        out, err = run(command, path, status=1)
        assert out == ""
        assert word in err
        assert "Traceback" not in err


def test_damage_is_reported_after_the_good_records(write):
    payloads = numbered(0, 24)
    path = write(frames(payloads)[:-1], "cut.tfrecord")
    out, err = run("cat", path, status=1)
    assert ids(json_lines(out)) == list(range(23))
    assert all(part in err for part in ("cut.tfrecord", "record 23", str(offset_of(payloads, 23))))
    assert "record 23" in run("inspect", "--all", path, status=1)[1]


def test_control_characters_never_reach_the_terminal(write, tmp_path):
    text = "a\x1b[2J\x07\r\x08\x7f\x9bz"
    path = write([example({text: text.encode(), "list": [text.encode()] * 2})], f"good/{text}")
    write(b"{}", f"good/{text}.json")
    mixed = write([example({text: 1}), example({text: b"a"})], f"bad/{text}")
    for arguments, status in [
        (["inspect", tmp_path / "good"], 0),
        (["inspect", "--all", path], 0),
        (["head", path], 0),
        (["head", path, "--select", text.replace("z", "y")], 2),
        (["head", mixed], 1),
    ]:
        shown = "".join(run(*arguments, status=status))
        assert {c for c in shown if unicodedata.category(c) == "Cc"} == {"\n"}, arguments


def start_cat(source):
    return subprocess.Popen(
        [COMMAND, "cat", source],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        # A test run that was started in the background ignores SIGINT, and children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def test_closed_pipe_is_a_quiet_success(endless):
    with start_cat(endless) as process:
        try:
            assert json.loads(process.stdout.readline())["id"] == 0
            process.stdout.close()
            assert (process.wait(TIMEOUT), process.stderr.read()) == (0, b"")
        finally:
            process.kill()


def test_ctrl_c_ends_the_command(endless):
    with start_cat(endless) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert process.wait(5) in (-signal.SIGINT, 128 + signal.SIGINT)
            assert b"Traceback" not in process.stderr.read()
        finally:
            process.kill()


def test_the_command_does_not_wait_for_numpy():
    code = "import sys, unspool.__main__; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_limit_does_not_pass_for_the_count_of_a_filter():
    for limit, expected in [(5, (None, False)), (500, (100, True))]:
        found = report(SAMPLE, "--where", "id>=1100", "--limit", limit)
        assert (found["records"], found["records_exact"]) == expected
