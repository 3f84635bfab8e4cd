"""Declaring audio: rates, channels, lengths, random crops, and the containers that hold it."""

import json
import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tars
import unspool
from clips import (
    CONSTANT,
    KINDS,
    TOLERANCE,
    assert_close,
    clip,
    decoded,
    encoded,
    mp3_packets,
    opened,
    reference,
)
from helpers import MIB, example
from unspool import audio, duration

RAMP = np.arange(8000, dtype="int16")


def ramp(rate=8000):
    """Each sample tells its place."""
    return encoded(RAMP, rate, "FLAC", "PCM_16")


def starts(records, name="x"):
    return [round(float(record[name][0]) * 32768) for record in records]


def test_mixed_codecs_are_one_field(tmp_path):
    members = [(f"{n}.{kind}", clip(kind, channels=1 + n % 2)) for n, kind in enumerate(KINDS)]
    source, path = ";".join(KINDS), tars.shard(tmp_path, members)
    assert {it.dtype for it in unspool.open(path).schema.values()} == {"bytes", "str"}
    dataset = unspool.open(path, {"a": audio(source), "seconds": duration(source)})
    field = dataset.schema["a"]
    assert (field.dtype, field.shape, field.encoding, field.rate) == (
        "float32",
        (None,),
        "audio",
        16_000,
    )
    (batch,) = dataset.batches(8)
    assert batch["seconds"].dtype == "float64" and batch["seconds"].tolist() == [1] * 5
    for (_, file), kind, found in zip(members, KINDS, batch["a"], strict=True):
        assert_close(found, reference(file).mean(1), TOLERANCE[kind])


def test_channels(tmp_path):
    mono, stereo = clip("flac"), clip("flac", channels=2)
    assert_close(decoded(tmp_path, stereo, channels=2), reference(stereo), 0)
    assert_close(decoded(tmp_path, mono, channels=3), reference(mono).repeat(3, 1), 0)
    with pytest.raises(unspool.SchemaError, match=r"2 channels, not 3.*channels=1"):
        decoded(tmp_path, stereo, channels=3)
    fields = {"x": audio(channels=None, seconds=2)}
    assert opened(tmp_path, [stereo], fields).schema["x"].shape == (32_000, 2)
    mixed = opened(tmp_path, [mono, stereo], fields)
    assert [record["x"].shape for record in mixed] == [(32_000, 1), (32_000, 2)]


def test_clips_must_share_a_rate_that_is_not_given(tmp_path):
    with pytest.raises(unspool.SchemaError, match=r"8000 to 16000.*rate="):
        opened(tmp_path, [clip("wav"), clip("flac", rate=8000)], {"x": audio()})
    schema = opened(tmp_path, [clip("wav")], {"x": audio()}).schema
    other = opened(tmp_path, [clip("wav", rate=8000)], schema, on_error="skip")
    with pytest.raises(unspool.SchemaError, match="rate 8000 where others have 16000"):
        list(other)


@pytest.mark.slow
def test_another_rate_beyond_the_sample_is_never_skipped(tmp_path):
    files = [encoded(np.zeros(MIB // 8, "int16"), 8000, "WAV", "PCM_16")] * 260 + [clip("wav")]
    dataset = opened(tmp_path, files, {"x": audio(seconds=1, fit="crop")}, on_error="skip")
    with pytest.raises(unspool.SchemaError, match="rate=") as caught:
        list(dataset)
    assert caught.value.record == 260


def test_seconds_pad_or_cut(tmp_path):
    whole = RAMP / 32768
    for fit in ("pad", "crop", "random_crop"):
        assert_close(decoded(tmp_path, ramp(), seconds=1, fit=fit), whole, 0)
        assert_close(decoded(tmp_path, ramp(), seconds=1.5, fit=fit), np.pad(whole, (0, 4000)), 0)
    assert_close(decoded(tmp_path, ramp(), seconds=0.25, fit="crop"), whole[:2000], 0)
    with pytest.raises(unspool.SchemaError, match=r"lasts 1.0000 seconds.*fit="):
        decoded(tmp_path, ramp(), seconds=0.999)
    (batch,) = opened(tmp_path, [ramp(), clip("mp3")], {"x": audio(rate=4000, seconds=2)}).batches(
        2
    )
    assert batch["x"].shape == (2, 8000) and not batch["x"][:, 4000:].any()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("stored", "rate", "channels"), [(16_000, None, 1), (48_000, 22_050, 2)])
def test_random_crop_is_a_part_of_the_whole(tmp_path, kind, stored, rate, channels):
    file = clip(kind, 4 * stored, stored, channels)
    whole = decoded(tmp_path, file, rate=rate)
    windows, found = np.lib.stride_tricks.sliding_window_view(whole, 64), {}
    for record in opened(
        tmp_path, [file] * 12, {"x": audio(rate=rate, seconds=0.2, fit="random_crop")}
    ):
        crop = record["x"]
        start = np.abs(windows - crop[-64:]).max(1).argmin() + 64 - len(crop)
        found[start] = np.abs(crop - whole[start : start + len(crop)]).max()
    # An Opus decoder never quite forgets where it started, least of all in steady tones.
    usual, worst = (2e-3, 0.1) if kind == "opus" else (0, 0)
    assert np.median(list(found.values())) <= usual and max(found.values()) <= worst
    assert len(found) == 12 and max(found) - min(found) > len(whole) / 2


def test_crop_decodes_little_more_than_it_uses(tmp_path):
    parts = mp3_packets(clip("mp3", 80_000, 44_100, **CONSTANT))
    expected = decoded(tmp_path, b"".join(parts))[:66_150]
    # One bit for all values of a granule, which only decoding notices.
    side = int.from_bytes(parts[-6][4:8], "big") & ~(0xFFF << 2) | 1 << 2
    parts[-6] = parts[-6][:4] + side.to_bytes(4, "big") + parts[-6][8:]
    with pytest.raises(unspool.CorruptError, match="MP3 file is damaged"):
        decoded(tmp_path, b"".join(parts))
    assert_close(decoded(tmp_path, b"".join(parts), seconds=1.5, fit="crop"), expected, 0)


def test_folder_of_mixed_codecs(tmp_path):
    for kind in KINDS:
        (tmp_path / f"a.{kind}").write_bytes(clip(kind))
    dataset = unspool.open(tmp_path, {"audio": audio("audio"), "seconds": duration("audio")})
    for kind, record in zip(sorted(KINDS), dataset.filter([("seconds", "==", 1)]), strict=True):
        assert_close(record["audio"], reference(clip(kind))[:, 0], TOLERANCE[kind])
    (tmp_path / "b.flac").write_bytes(clip("flac")[:-99])
    with pytest.raises(unspool.CorruptError, match=r"b\.flac.*is cut"):
        list(unspool.open(tmp_path, {"audio": audio()}))


def test_crops_are_drawn_for_each_epoch_and_resume(tmp_path):
    dataset = opened(tmp_path, [ramp()] * 6, {"x": audio(seconds=0.1, fit="random_crop")})

    def epoch(loader):
        return [(batch["x"][:, 0] * 32768).tolist() for batch in loader]

    loader, again = (unspool.Loader(dataset, 3, shuffle=False) for _ in range(2))
    first, state = epoch(loader), loader.state_dict()
    assert first == epoch(again) != (second := epoch(loader))
    (resumed := unspool.Loader(dataset, 3, shuffle=False)).load_state_dict(state)
    assert epoch(resumed) == second
    assert starts(dataset) != starts(dataset)


def test_every_start_can_be_drawn(tmp_path):
    fields = {"x": audio(seconds=7998 / 8000, fit="random_crop")}
    assert set(starts(opened(tmp_path, [ramp()] * 40, fields))) == {0, 1, 2}


def test_clips_of_a_record_share_their_crop(tmp_path):
    crop = {"seconds": 0.1, "fit": "random_crop"}
    both = list(opened(tmp_path, [ramp()] * 6, {"x": audio(**crop), "y": audio("x", **crop)}))
    left = opened(tmp_path, [ramp()] * 6, {"x": audio(**crop), "__key__": "__key__"})
    rows = [{"key": f"s{n}", "y": ramp()} for n in reversed(range(6))]
    right = unspool.open(
        unspool.write(tmp_path / "b.parquet", rows), {"key": "key", "y": audio(**crop)}
    )
    joined = left.join(right, on={"__key__": "key"}, how="inner")
    for records in (both, list(joined)):
        assert starts(records) == starts(records, "y") and len(set(starts(records))) == 6
    assert starts(joined, "y") != starts(joined, "y")


def test_missing_clips(tmp_path):
    path = tars.shard(tmp_path, [("a.wav", clip("wav")), ("b.txt", b"none"), ("c.wav", b"")])
    with pytest.raises(unspool.SchemaError, match="missing"):
        list(unspool.open(path, {"wav": audio()}))
    dataset = unspool.open(path, {"wav": audio(default=None), "s": duration("wav", default=0)})
    assert [(it["wav"] is None, it["s"]) for it in dataset] == [(False, 1), (True, 0), (True, 0)]
    assert [it["s"] for it in dataset.filter([("wav", "!=", None), ("s", ">", 0)])] == [1]
    (batch,) = unspool.open(path, {"wav": audio(seconds=1, default=0)}).batches(3)
    assert batch["wav"].any(1).tolist() == [True, False, False]


def test_lists_of_clips(write):
    path = write([example({"x": [clip("flac"), clip("wav", 8000)]})])
    (record,) = unspool.open(path, {"x": unspool.steps(audio()), "s": unspool.steps(duration("x"))})
    assert [len(it) for it in record["x"]] == [16_000, 8000] and record["s"].tolist() == [1, 0.5]


def test_schema_and_pickle_keep_the_rate(tmp_path):
    dataset = opened(tmp_path, [ramp()], {"x": audio(seconds=2)})
    for other in (pickle.loads(pickle.dumps(dataset)), opened(tmp_path, [ramp()], dataset.schema)):
        assert (other.schema["x"].rate, other.schema["x"].shape) == (8000, (16_000,))
    assert dataset.indexed()[0]["x"].shape == (16_000,)


def test_mix_refuses_rates_that_conflict(tmp_path):
    def source(stored, **options):
        path = tars.shard(tmp_path, [("a.flac", ramp(stored))], f"{stored}.tar")
        return unspool.open(path, {"flac": audio(**options)})

    with pytest.raises(unspool.SchemaError, match=r"rate 8000 where .* rate 16000"):
        unspool.mix({"a": source(8000), "b": source(16_000)})
    mixed = unspool.mix({"a": source(8000, rate=16_000), "b": source(16_000)})
    assert mixed.schema["flac"].rate == 16_000
    assert sorted(len(record["flac"]) for record in mixed) == [8000, 16_000]


def test_budget_of_seconds_decodes_nothing_beforehand(tmp_path):
    files = [clip("flac", 800 * (1 + n % 10)) for n in range(40)]
    fields = {"x": audio(), "seconds": duration("x")}
    loader = unspool.Loader(opened(tmp_path, files, fields), budget=2, length_of="seconds")
    batches = list(loader)
    assert all(it["x"].pad()[0].size <= 32_000 for it in batches) and len(batches) < 10
    # With every clip cut, the lengths are still there.
    cut = opened(tmp_path, [it[:100] for it in files], {"seconds": duration("x")})
    again = unspool.Loader(cut, budget=2, length_of="seconds")
    assert sum(len(it["seconds"]) for it in again) == 40


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="only Linux counts what is read")
def test_duration_reads_only_the_headers_of_flac_and_wav(tmp_path):
    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    files = [clip(kind, 400_000) for kind in ("wav", "flac")] * 5
    dataset, before = opened(tmp_path, files, {"seconds": duration("x")}), bytes_read()
    assert [record["seconds"] for record in dataset] == [25] * 10
    assert bytes_read() - before < sum(map(len, files)) / 10


@pytest.mark.parametrize(("stated", "frames"), [(8000, 8000), (None, 16_000)])
def test_hugging_face_supplies_the_default_rate(tmp_path, stated, frames):
    file, feature = (
        {"bytes": clip("flac"), "path": "a.flac"},
        {"sampling_rate": stated, "_type": "Audio"},
    )
    features = {"a": feature, "turn": {"b": feature}}
    table = pa.table({"a": [file], "turn": [{"b": file}]})
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(table.replace_schema_metadata(metadata), path := tmp_path / "a.parquet")
    assert unspool.open(path).schema["a"].dtype == "bytes"
    dataset = unspool.open(path, {"a": audio(), "b": audio("turn/b"), "c": audio("a", rate=4000)})
    assert [field.rate for field in dataset.schema.values()] == [frames, frames, 4000]
    assert [len(it) for it in next(iter(dataset)).values()] == [frames, frames, 4000]


def test_audio_that_datasets_saved(tmp_path):
    import datasets

    files = datasets.Dataset.from_dict({"audio": [{"bytes": clip("mp3"), "path": "a.mp3"}]})
    files.cast_column("audio", datasets.Audio(sampling_rate=24_000)).save_to_disk(
        tmp_path / "saved"
    )
    (record,) = unspool.open(tmp_path / "saved", {"audio": audio()})
    assert record["audio"].shape == (24_000,)


def test_lazy_audio_of_tfds(tmp_path):
    from tfds_oracle import features, write_shards

    lazy = features.Audio(file_format="flac", sample_rate=16_000, dtype=np.int16, lazy_decode=True)
    top = features.FeaturesDict({"speech": lazy, "samples": features.Audio()})
    (tmp_path / "a.flac").write_bytes(clip("flac"))
    payload = top.serialize_example({"speech": tmp_path / "a.flac", "samples": [1, 2]})
    top.save_config(str(folder := write_shards(tmp_path / "toy", {"train": [[payload]]})))
    assert next(iter(unspool.open(folder)))["speech"] == clip("flac")
    (record,) = dataset = unspool.open(folder, {"speech": audio(), "s": duration("speech")})
    assert_close(record["speech"], reference(clip("flac"))[:, 0], 0)
    assert (dataset.schema["speech"].rate, record["s"]) == (16_000, 1)
    with pytest.raises(unspool.SchemaError, match="numbers, and no audio file"):
        unspool.open(folder, {"samples": audio()})


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"rate": 0}, "rate"),
        ({"rate": 16.5}, "rate"),
        ({"channels": 0}, "channels"),
        ({"seconds": -1}, "seconds"),
        ({"seconds": 1e-9}, "seconds"),
        ({"seconds": float("nan")}, "seconds"),
        ({"fit": "crop"}, "needs seconds"),
        ({"fit": "stretch", "seconds": 1}, "fit"),
    ],
)
def test_wrong_arguments(tmp_path, options, named):
    with pytest.raises(ValueError, match=named):
        opened(tmp_path, [ramp()], {"x": audio(**options)})
