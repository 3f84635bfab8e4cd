"""Text that is not CTF, and CTF with a bad line."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unspool
from cntk_files import (
    STREAMS,
    ctf,
    declared,
    load,
    load_skipping,
    load_until_error,
    message,
    sequences,
)
from command import run

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FIELDS = declared(STREAMS)
BEFORE, AFTER = sequences(0, 30), sequences(31, 34)
# A comment and a blank line, which count as lines, and a sound first line of sequence 30.
HEAD = ctf(BEFORE) + b"|# next\n\n30 |pitch 0 0\n"
TAIL = b"\n30 |pitch 0 0\n" + ctf(AFTER, range(31, 34))
LINE = HEAD.count(b"\n") + 1

BAD_FIELDS = [
    *(f"pitch 1 {word}" for word in ["x", "1,5", "1f", "0x10", "1.5.5", "1e", "-", ".", "--1"]),
    *(f"pitch 1 {word}" for word in ["1_0", "\N{MINUS SIGN}1", "2 # note", "0:1", "info"]),
    "pitch 1\v2",
    "pitch 1\r2",
    "pitch 1 2 3",
    *(f"words {word}" for word in ["1", "1:", ":1", "1 :1", "1: 1", "1:1:1", "1:x", "1.0:1"]),
    *(f"words {index}:1" for index in [-1, 50, 2**31, 2**32 + 1, 2**64 + 1]),
]


def names_line(error, line):
    return re.search(rf"\bline {line}\b", message(error))


@pytest.mark.parametrize("text", BAD_FIELDS)
def test_bad_sample_loses_its_sequence(write, text):
    path = write(HEAD + f"30 |{text}".encode() + TAIL)
    found, error = load_until_error(path, FIELDS)
    assert isinstance(error, unspool.CorruptError | unspool.SchemaError)
    assert (found, error.path, error.record, error.field) == (BEFORE, str(path), 30, text[:5])
    assert names_line(error, LINE)
    found, (loss,) = load_skipping(path, FIELDS)
    assert (found, str(loss)) == (BEFORE + AFTER, str(error))


@pytest.mark.parametrize(
    "text",
    [
        "pitch 1 x",
        "pitch 1 2 # note",
        "pitch 1 2 3f",
        "pitch 0:1 1:1",
        "words 1:x",
        "words 2147483648:1",
    ],
)
def test_bad_sample_does_not_spoil_inference(write, text):
    path = write(HEAD + f"30 |{text}".encode() + TAIL)
    found, error = load_until_error(path)
    assert (found, error.record) == (BEFORE, 30)
    assert names_line(error, LINE)


@pytest.mark.parametrize(
    "line",
    [
        *(f"{start} |pitch 1 2" for start in ["x", "-30", "30.5", "30x", "30 x", 2**64]),
        *(f"30 {rest}" for rest in ["| pitch 1 2", "|pitch 1 2 |", "||pitch 1 2", "1 2"]),
        "30 |pitch\N{NO-BREAK SPACE}1 2",
        "# a note",
    ],
)
@pytest.mark.parametrize("fields", [None, FIELDS], ids=["inferred", "declared"])
def test_bad_line(write, line, fields):
    path = write(HEAD + line.encode() + TAIL)
    found, error = load_until_error(path, fields)
    assert isinstance(error, unspool.CorruptError)
    assert found == BEFORE
    assert names_line(error, LINE)
    found, losses = load_skipping(path, fields)
    assert (found, len(losses)) == (BEFORE + AFTER, 1)


def test_decimal_commas_are_named_even_if_no_sample_is_sound(write):
    with pytest.raises(unspool.CorruptError, match='line 1: "1,5" is not a number'):
        load(write(b"|a 1,5 2,5\n|a 0,5 1,0\n"))


@pytest.mark.parametrize("shape", [(2, 2), (None,)], ids=str)
def test_uneven_samples_are_not_run_together(write, shape):
    path = write(b"0 |a 1 2\n0 |a 3 4\n1 |a 1 2 3\n1 |a 4\n")
    found, error = load_until_error(path, {"a": unspool.tensor(dtype="float32", shape=shape)})
    assert (len(found), error.record, error.field) == (1, 1, "a")
    assert names_line(error, 4)


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_large_integer_is_not_rounded(write, dtype):
    path = write(b"|a %d\n|a %d\n" % (2**53 - 1, 2**53 + 1))
    found, error = load_until_error(path, {"a": unspool.tensor(dtype=dtype)})
    assert found == [{"a": [[2**53 - 1]]}]
    assert str(2**53 + 1) in message(error)


@pytest.mark.parametrize("on_error", ["raise", "skip"])
@pytest.mark.parametrize("value", [2**24 + 1, -(2**24) - 1, 123456790, 10**40, f"3:{2**24 + 1}"])
def test_integer_that_float32_lacks_is_an_error(write, tmp_path, value, on_error):
    path = write(f"0 |a {value}\n".encode())
    with pytest.raises(unspool.SchemaError, match=r'\("a", dtype="float64"\)'):
        load(path, on_error=on_error)
    with pytest.raises(unspool.SchemaError, match="float64"):
        unspool.write(tmp_path / "a.cbf", unspool.open(path, on_error=on_error))
    assert "no errors" in run("verify", "--deep", path)[0]


@pytest.mark.parametrize(
    ("dtype", "expected"), [("float64", 2**24 + 1), ("int32", 2**24 + 1), ("float32", 2**24)]
)
def test_declared_dtype_holds_or_rounds_an_integer(write, dtype, expected):
    assert load(write(b"|a 16777217\n"), {"a": unspool.tensor(dtype=dtype)}) == [
        {"a": [[expected]]}
    ]


def test_large_floats_are_no_integers(write, tmp_path):
    values = np.float32([2**24, 2**24 + 2, -123456792, 1e20, 3.4e38])
    (path,) = unspool.write(tmp_path / "a.ctf", [{"a": values}])
    assert load(path) == [{"a": [values.tolist()]}]
    assert load(write(b"|a 8.61489e+007 16777217.0\n")) == [{"a": [[86148896, 2**24]]}]


def test_lines_are_counted_in_each_file_and_across_pieces(write):
    text = ctf(sequences(0, 20_000)).replace(b"\n", b"\r\n")
    files = [write(ctf(BEFORE), "a"), write(text + b"0 |pitch x\r\n", "b", "gzip")]
    with pytest.raises(unspool.Error) as caught:
        list(unspool.open(files, FIELDS, threads=3).batches(999))
    assert (caught.value.record, caught.value.offset) == (20_000, len(text))
    assert names_line(caught.value, text.count(b"\n") + 1)


@pytest.mark.parametrize("end", [b"pitch 1", b"pitch", b"words", b"pitch 1 2\0\0\0"])
def test_file_that_ends_inside_a_sample(write, end):
    found, error = load_until_error(write(HEAD + b"30 |" + end), FIELDS)
    assert isinstance(error, unspool.CorruptError)
    assert (found, error.record) == (BEFORE, 30)


def test_no_sequence_is_delivered_without_a_line_whose_id_is_malformed(write):
    text = b"1 |a 1\n2 |a 2\n3x |a 3\n3 |a 3\n4 |a 4\n"
    found, (loss,) = load_skipping(write(text))
    assert found == [{"a": [[1]]}, {"a": [[4]]}]
    assert names_line(loss, 3)


@pytest.mark.parametrize("text", [b"|a 1\n|a 2\n", b"1 |a 1\n2 |a 2\n"])
def test_title_loses_no_sequence(write, text):
    found, (loss,) = load_skipping(write(b"Training data\n" + text))
    assert found == [{"a": [[1]]}, {"a": [[2]]}]
    assert names_line(loss, 1)


def test_cut_anywhere_never_changes_an_earlier_sequence(write):
    """CTF has no end mark, so most cuts leave a sound file with another last sequence."""
    items = sequences(0, 4)
    text = ctf(items)
    for size in range(len(ctf(items[:1])), len(text)):
        found, _ = load_until_error(write(text[:size]), FIELDS)
        assert found[:-1] == items[: len(found[:-1])]
        assert len(found) >= sum(len(ctf(items[:n])) <= size for n in range(1, 5)) - 1


@pytest.mark.parametrize(
    "text",
    [
        "| name | size |\n|---|---|\n| a | 1 |\n",
        "|name|size|\n|-|-|\n|a|1|\n",
        "id|name|size\n1|apple|3\n",
        "1|apple|3\n2|pear|4\n",
        "1|2|3\n4|5|6\n",
        "1|Toy Story (1995)|01-Jan-1995\n",
        "1 |ns height:1.5 width:2\n-1 |ns height:2\n",
        "1 1:0.5 2:1\n0 3:1\n",
        "1 2 3\n",
    ],
)
def test_other_text_is_not_taken_for_ctf(write, text):
    with pytest.raises(unspool.FormatError):
        load(write(text.encode(), "data.ctf"))


@pytest.mark.parametrize("options", [{}, {"format": "ctf"}], ids=str)
def test_utf_16_is_refused_by_name(write, options):
    with pytest.raises(unspool.FormatError, match="UTF-16"):
        load(write(ctf(BEFORE).decode().encode("utf-16"), "data.ctf"), **options)


@pytest.mark.parametrize(
    "text", [b"|a 1 2\r|a 3 4\r", b"0 |a 1 2\r1 |a 3 4\r", b"0 |a 1 2\r1 |b 3\r"]
)
def test_lines_that_end_in_cr_alone_are_not_joined(write, text):
    with pytest.raises(unspool.CorruptError, match="CR alone"):
        load(write(text))


@given(st.lists(st.sampled_from([*"|||   \n\n\r\t#:.-e019", "pitch", "words", "é"]), max_size=40))
def test_any_text_keeps_the_sequences_before_it(write, parts):
    path = write(ctf(BEFORE) + b"777 |pitch 0 0\n" + "".join(parts).encode())
    assert load_until_error(path, FIELDS)[0][:30] == load_skipping(path, FIELDS)[0][:30] == BEFORE


def test_limits(write):
    path = write(b"0 |x 1 |y 1\n" * 1000)
    for limit in ({"record_size": 1000}, {"fields": 1}):
        with pytest.raises(unspool.LimitError, match=next(iter(limit))):
            load(path, limits=limit)
