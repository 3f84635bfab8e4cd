"""Audio in `extract`, `convert` and `write`."""

import io
import json
import tarfile

import numpy as np
import pytest
import soundfile

import unspool
from clips import KINDS, TOLERANCE, assert_close, clip, decoded, opened, reference
from command import cat, report, run
from helpers import example, read
from unspool import audio, duration


def names(shard):
    with tarfile.open(shard) as archive:
        return [name.partition(".")[2] for name in archive.getnames()]


def extract(source, to, *flags, status=0):
    return run("extract", source, "--field", "x", "--to", to, *flags, status=status)[1]


@pytest.mark.parametrize("kind", KINDS)
def test_extract_writes_wav_or_the_file_itself(tmp_path, write, kind):
    path = write([example({"x": (file := clip(kind, channels=2))})])
    extract(path, tmp_path / "a.wav")
    extract(path, tmp_path / f"b.{kind}")
    assert (tmp_path / f"b.{kind}").read_bytes() == file
    info = soundfile.info(tmp_path / "a.wav")
    assert (info.format, info.samplerate) == ("WAV", 16_000)
    assert (info.subtype == "PCM_16") or kind not in ("wav", "flac")
    assert_close(reference((tmp_path / "a.wav").read_bytes()), reference(file), TOLERANCE[kind])


def test_extract_gives_no_false_ending_and_no_half_clip(tmp_path, write):
    path = write([example({"x": clip("flac")[:-9]})])
    assert "cut" in extract(path, tmp_path / "a.wav", status=1)
    path = write([example({"x": clip("flac")})])
    assert "Save audio as .wav" in extract(path, tmp_path / "a.mp3", status=1)
    assert not list(tmp_path.glob("a.*"))


def test_schema_file_declares_audio(tmp_path, write):
    path = write([example({"x": clip("wav", channels=2)})])
    fields = {
        "x": {"encoding": "audio", "rate": 8000, "channels": 1},
        "seconds": {"encoding": "duration", "source": "x"},
    }
    (schema := tmp_path / "schema.json").write_text(json.dumps(fields))
    expected = decoded(tmp_path, clip("wav", channels=2), rate=8000)
    schema.write_text(json.dumps(report(path, "--schema", schema)))
    (record,) = cat(path, "--schema", schema, "--where", "seconds>0.5")
    assert_close(np.array(record["x"], "float32"), expected, 0)
    extract(path, tmp_path / "a.wav", "--schema", schema)
    extract(path, tmp_path / "a.npy", "--schema", schema)
    samples, rate = soundfile.read(tmp_path / "a.wav", dtype="float32")
    assert (
        rate == 8000
        and samples.tolist() == np.load(tmp_path / "a.npy").tolist() == expected.tolist()
    )


@pytest.mark.parametrize("kind", KINDS)
def test_tar_members_get_their_true_ending(tmp_path, write, kind):
    path = write([example({"audio": clip(kind), kind: clip(kind), "mp3": clip(kind)})])
    run("convert", path, shard := tmp_path / "a.tar")
    assert set(names(shard)) == {f"audio.{kind}", kind, "mp3" if kind == "mp3" else f"mp3.{kind}"}
    run("convert", shard, back := tmp_path / "back.tfrecord")
    assert read(back) == read(path)


@pytest.mark.parametrize("name", ["Speech", "flac"])
@pytest.mark.parametrize("leading", [1, 3000])
def test_clips_of_several_formats_each_get_their_own_ending(tmp_path, write, name, leading):
    kinds = ["flac"] * leading + [*KINDS]
    path = write([example({name: clip(kind, 100)}) for kind in kinds])
    run("convert", path, shard := tmp_path / "a.tar")
    assert names(shard) == [it if it == name else f"{name.lower()}.{it}" for it in kinds]
    run("convert", shard, copy := tmp_path / "b.tar")
    assert names(copy) == names(shard)
    run("convert", copy, back := tmp_path / "back.tfrecord")
    assert read(back) == read(path)


def test_ending_of_a_clip_is_never_another_field(tmp_path):
    rows = [{"a": clip(kind), "a.mp3": clip("mp3")} for kind in ("flac", "mp3")]
    with pytest.raises(unspool.SchemaError, match=r'both be the member "a\.mp3"'):
        unspool.write(tmp_path / "a.tar", rows)


@pytest.mark.parametrize("ending", ["parquet", "tfrecord", "tar"])
@pytest.mark.parametrize("as_recipe", [False, True])
def test_files_stay_unless_the_declaration_changes_them(tmp_path, ending, as_recipe):
    fields = {"same": audio("x"), "low": audio("x", rate=8000)}
    dataset = opened(tmp_path, [clip("flac")], fields)
    data = unspool.mix({"only": dataset}) if as_recipe else dataset
    (written,) = read(unspool.write(tmp_path / f"out.{ending}", data), decode=False)
    stored = {name.partition(".")[0]: value for name, value in written.items()}
    assert stored["same"] == clip("flac")
    samples, rate = soundfile.read(io.BytesIO(stored["low"]), dtype="float32")
    assert rate == 8000 and samples.tolist() == next(iter(dataset))["low"].tolist()


def test_parquet_gives_back_what_was_written(tmp_path):
    fields = {"same": audio("x"), "low": audio("x", rate=8000, seconds=2), "seconds": duration("x")}
    dataset = opened(tmp_path, [clip("flac", channels=2)], fields)
    for options in ({}, {"fields": dataset.schema}):
        back = unspool.open(unspool.write(tmp_path / f"{len(options)}.parquet", dataset, **options))
        assert (back.schema["same"].rate, back.schema["low"].rate) == (16_000, 8000)
        assert read(back.files) == [{k: v.tolist() for k, v in it.items()} for it in dataset]


def test_writer_declares_audio(tmp_path):
    rows = [{"a": np.array([0.5, -0.1]), "b": np.array([[1, -2]], "int16"), "c": clip("flac")}]
    fields = {"a": audio(rate=8000), "b": audio(rate=8000, channels=2), "c": audio(rate=4000)}
    (record,) = read(unspool.write(tmp_path / "a.tar", rows, fields=fields))
    assert_close(reference(record["a.wav"])[:, 0], np.float32([0.5, -0.1]), 0)
    assert (reference(record["b.wav"]) * 32768).tolist() == [[1, -2]]
    assert_close(reference(record["c.wav"])[:, 0], decoded(tmp_path, clip("flac"), rate=4000), 0)
    with pytest.raises(ValueError, match="rate="):
        unspool.write(tmp_path / "b.tar", rows, fields={"a": audio()})
