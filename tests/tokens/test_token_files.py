"""llm.c, datatrove and bare files, and the options that they take."""

import gzip
import json
import pickle

import numpy as np
import pytest

import unspool
from command import cat, report, run, verify
from helpers import SAMPLE
from token_files import by_position, datatrove, documents, flat, llm_c, shuffled, tokens
from viewing import serve  # noqa: F401

DOCS = [[*doc, 0] for doc in documents(9000)]
ALL = [token for doc in DOCS for token in doc]


def bare(path, **options):
    return unspool.open(path, format="tokens", options=options)


def windows(length):
    return [ALL[at : at + length] for at in range(0, len(ALL), length)]


@pytest.mark.parametrize("name", ["a.bin", "a.bin.gz"])
@pytest.mark.parametrize("dtype", ["uint16", "uint32"])
def test_records_end_at_a_length_or_a_separator(tmp_path, dtype, name):
    path, pack = tmp_path / name, gzip.compress if name.endswith("gz") else bytes
    for data, given in (flat(DOCS, dtype), {"dtype": dtype}), (llm_c(DOCS, dtype), {}):
        path.write_bytes(pack(data))
        assert tokens(bare(path, **given)) == windows(65_536)
        for options, expected in ({"length": 1000}, windows(1000)), ({"separator": 0}, DOCS):
            dataset = pickle.loads(pickle.dumps(bare(path, **given, **options)))
            assert tokens(dataset) == expected
            assert sorted(shuffled(dataset, "tokens")) == sorted(expected)
    assert unspool.open(path).format == "tokens"


def test_a_separator_is_a_whole_token_and_the_last_document_needs_none(write):
    path = write(flat([[0x0700, 0x0100, 7], [0x0700, 0x0700]], "uint16"), "a.bin")
    assert tokens(bare(path, dtype=np.uint16, separator=7)) == [[0x700, 0x100, 7], [0x700, 0x700]]


@pytest.mark.parametrize("name", ["train.bin", "part-0.npy", "a.ds"])
@pytest.mark.parametrize("dtype", ["uint16", "uint32"])
def test_the_dtype_of_a_bare_file_is_never_guessed(write, name, dtype):
    path = write(flat([[12, 0, 0, 19], *DOCS], dtype), name)
    for options in {}, {"format": "tokens"}, {"on_error": "skip"}:
        with pytest.raises(unspool.FormatError, match=f"--option dtype={dtype}"):
            unspool.open(path, **options)


@pytest.mark.parametrize(
    ("name", "start"),
    [("a.bin", bytes(2048)), ("a.bin", b"PAR1"), ("a.npy", b"\x1f\x8b\x08\0"), ("a.u16", b"")],
)
def test_a_dtype_is_enough_to_open_bare_tokens(write, name, start):
    path = write(start + flat(DOCS[:9], "uint16"), name)
    expected = np.fromfile(path, "uint16").tolist()
    assert tokens(unspool.open(path, options={"dtype": "uint16"})) == [expected]


def test_a_folder_of_bare_files_leaves_its_other_files_out(write, tmp_path):
    write(flat(DOCS, "uint16"), "train.bin")
    write(flat([[1, 2]], "uint16"), "val.bin")
    write(pickle.dumps({}), "meta.pkl")
    write(b"\x0a\x0e\xff\x00", "tokenizer.model")
    options = {"format": "tokens", "options": {"dtype": "uint16"}}
    assert tokens(unspool.open(tmp_path, split="val", **options)) == [[1, 2]]
    assert unspool.open(tmp_path, split="all", **options).count() == len(windows(65_536)) + 1


def test_an_array_with_a_numpy_header_states_its_dtype(tmp_path):
    np.save(tmp_path / "a.npy", np.array(ALL, "int32"))
    assert tokens(by_position(bare(tmp_path / "a.npy", length=5000))) == windows(5000)
    with pytest.raises(ValueError, match="the file states int32"):
        bare(tmp_path / "a.npy", dtype="uint16")


def test_options_from_the_command_and_a_pipe():
    arguments = ["-", "--format", "tokens", "--option", "dtype=uint16", "--option", "length=2"]
    printed = cat(*arguments, stdin=flat([[1, 2, 3]], "uint16"))
    assert printed == [{"tokens": [1, 2]}, {"tokens": [3]}]
    assert "KEY=VALUE" in run("cat", SAMPLE, "--option", "dtype", status=2)[1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"dytpe": "uint16"}, "Use one of: dtype, length, separator"),
        ({"dtype": "float32"}, "integer type"),
        ({"dtype": "uint16", "length": 0}, "from 1"),
        ({"dtype": "uint16", "separator": 70_000}, "does not fit uint16"),
        ({"dtype": "uint16", "separator": 1, "length": 2}, "not both"),
    ],
)
def test_wrong_options(write, options, cause):
    with pytest.raises(ValueError, match=cause):
        bare(write(flat(DOCS, "uint16"), "a.bin"), **options)


def test_every_command_takes_options(write, tmp_path, serve):  # noqa: F811
    path = write(flat(DOCS[:30], "uint16"), "a.bin")
    arguments = [path, "--option", "dtype=uint16", "--option", "separator=0"]
    assert report(*arguments)["format"] == "tokens"
    assert verify(*arguments, status=0)["records"] == 30
    assert "30 records" in "".join(run("index", *arguments))
    run("convert", path, tmp_path / "b.idx", *arguments[1:])
    assert tokens(unspool.open(tmp_path / "b")) == DOCS[:30]
    assert str(DOCS[7][0]) in json.dumps(serve(*arguments).tiles([7]))
    # The saved index is of other options.
    assert len(bare(path, dtype="uint16", separator=DOCS[3][0]).indexed()) == 2


def test_a_format_without_options_refuses_them():
    with pytest.raises(ValueError, match="not an option of tfrecord"):
        unspool.open(SAMPLE, options={"dtype": "uint16"})
    assert unspool.open(SAMPLE, options={"dtype": None}).format == "tfrecord"


@pytest.mark.parametrize("options", [{}, {"separator": 0}])
def test_files_of_the_wrong_size(write, options):
    whole = llm_c(DOCS[:20])
    cases = [(whole[:size], {}) for size in (9, 600, 1024, len(whole) - 2)]
    cases += [(whole + b"\1\1", {}), (flat(DOCS, "uint16")[:-1], {"dtype": "uint16"})]
    for data, given in cases:
        for read in list, by_position:
            with pytest.raises(unspool.CorruptError, match=r"a\.bin, record"):
                read(bare(write(data, "a.bin"), **given, **options))


def test_a_document_past_the_limit_and_other_files_of_llm_c(write):
    path, options = write(flat(DOCS, "uint16"), "a.bin"), {"dtype": "uint16", "separator": 60_000}
    with pytest.raises(unspool.LimitError, match="record_size"):
        unspool.open(path, format="tokens", options=options, limits={"record_size": 1000})
    with pytest.raises(unspool.FormatError, match="test questions"):
        bare(write(flat([[20240522, 1, 5, 9]], "int32") + bytes(2000), "b.bin"), dtype="uint16")


def test_no_damage_to_datatroves_files_passes(tmp_path):
    path = datatrove(tmp_path / "a.ds", DOCS[:4])
    assert tokens(unspool.open(sorted(tmp_path.iterdir()))) == DOCS[:4]
    for file in path, tmp_path / "a.ds.index":
        data = file.read_bytes()
        flips = [data[:at] + b"\xff" + data[at + 1 :] for at in range(len(data)) if file != path]
        for damaged in [*(data[:size] for size in range(len(data))), *flips, data + bytes(8)]:
            file.write_bytes(damaged)
            for read in list, by_position:
                with pytest.raises(unspool.CorruptError, match=r"a\.ds"):
                    read(unspool.open(path))
        file.write_bytes(data)
    metadata = tmp_path / "a.ds.metadata"
    metadata.write_bytes(b"\xef\xbb\xbf" + metadata.read_bytes().replace(b"\n", b"\r\n"))
    assert tokens(unspool.open(path)) == DOCS[:4]
