"""Each format against soundfile, also as other tools save it."""

import json
import struct
from hashlib import sha256

import numpy as np
import pytest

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
    opus_of,
    packets,
    pages,
    patched_page,
    reference,
    sound,
    stating,
)
from helpers import ROOT

CORPUS = ROOT.parent / "shared" / "corpus" / "containers.json"
ID3V2 = b"ID3\4\0\0\0\0\1\0" + b"\xff" * 128
ID3V1 = b"TAG" + b"title".ljust(125, b"\0")
APE = b"APETAGEX" + struct.pack("<II16x", 2000, 32) + b"APETAGEX" + bytes(24)


def assert_as_soundfile(folder, file, tolerance=0, original=None):
    fields = {"x": unspool.audio(channels=None), "seconds": unspool.duration("x")}
    (record,) = dataset = opened(folder, [file], fields)
    expected = reference(original or file)
    assert_close(record["x"], expected, tolerance)
    assert record["seconds"] == len(expected) / dataset.schema["x"].rate


@pytest.mark.parametrize("container", ["WAV", "WAVEX", "RF64"])
@pytest.mark.parametrize(
    "subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW"]
)
def test_wav_equals_soundfile(tmp_path, container, subtype):
    for channels in (1, 2, 3):
        samples = np.concatenate([sound(3001, channels), np.linspace([-1] * channels, 1, 4000)])
        assert_as_soundfile(tmp_path, encoded(samples, 11_025, container, subtype))


@pytest.mark.parametrize("subtype", ["PCM_S8", "PCM_16", "PCM_24"])
@pytest.mark.parametrize(("rate", "channels"), [(16_000, 1), (44_100, 2), (12_345, 6)])
def test_flac_equals_soundfile(tmp_path, subtype, rate, channels):
    for frames, level in [(1, 0.5), (4096, 0.5), (20_001, 0), (20_001, 1)]:
        samples = np.concatenate([sound(frames, channels), np.zeros((frames // 2, channels))])
        file = encoded(samples, rate, "FLAC", subtype, compression_level=level)
        assert_as_soundfile(tmp_path, file)


@pytest.mark.parametrize("khz", [8, 22.05, 24, 32, 48, 88.2, 96, 176.4, 192])
def test_flac_has_a_code_for_each_usual_rate(tmp_path, khz):
    assert_as_soundfile(tmp_path, clip("flac", 100, round(1000 * khz)))


@pytest.mark.parametrize("kind", ["mp3", "ogg", "opus"])
@pytest.mark.parametrize("rate", [8000, 16_000, 24_000, 48_000])
@pytest.mark.parametrize("channels", [1, 2])
def test_lossy_is_within_the_tolerance(tmp_path, kind, rate, channels):
    for frames, level in [(100, 0.5), (30_011, 0.2), (30_011, 0.97)]:
        file = clip(kind, frames, rate, channels, compression_level=level)
        assert_as_soundfile(tmp_path, file, TOLERANCE[kind])


@pytest.mark.parametrize("kind", ["ogg", "opus"])
@pytest.mark.parametrize("channels", [3, 4, 5, 6, 7, 8])
def test_surround_channels_keep_their_stored_order(tmp_path, kind, channels):
    assert_as_soundfile(tmp_path, clip(kind, 5000, 48_000, channels), TOLERANCE[kind])


@pytest.mark.parametrize("rate", [16_000, 48_000])
def test_opus_changes_its_mode(tmp_path, rate):
    ways = [(16_000, 0.97), (48_000, 0.5), (48_000, 0.92), (8000, 0.97)]
    streams = [packets(clip("opus", it, it, compression_level=level)) for it, level in ways]
    assert len({it[9][0] >> 3 for it in streams}) == 4
    frames = [streams[number // 6 % 4][2 + number] for number in range(48)]
    file = opus_of(packets(clip("opus", rate=rate))[:2], frames)
    assert_as_soundfile(tmp_path, file, 5e-3)


def test_opus_with_pauses_that_were_not_sent(tmp_path):
    head, tags, *frames = packets(clip("opus"))
    file = opus_of([head, tags], [*frames[:10], *[frames[9][:1]] * 20, *frames[10:40]])
    found, expected = decoded(tmp_path, file), reference(file)[:, 0]
    assert len(found) == len(expected) and np.abs(found).max() < 1
    assert_close(found[:3000], expected[:3000], TOLERANCE["opus"])
    assert_close(found[-3000:], expected[-3000:], 0.02)


def test_vorbis_clips_each_use_their_own_codebooks(tmp_path):
    files = [clip("ogg", 3000, compression_level=level) for level in (0, 0, 0.9, 0)]
    for file, record in zip(files, opened(tmp_path, files, {"x": unspool.audio()}), strict=True):
        assert_close(record["x"], reference(file)[:, 0], TOLERANCE["ogg"])


def test_floats_are_not_clipped(tmp_path):
    file = encoded(np.array([2.5, -3, 0.25]), 8000, "WAV", "FLOAT")
    assert decoded(tmp_path, file).tolist() == [2.5, -3, 0.25]


@pytest.mark.parametrize("kind", KINDS)
def test_tags_change_nothing(tmp_path, kind):
    file = clip(kind)
    tagged = [ID3V2 + file, ID3V2 + bytes(40) + ID3V2 + file + ID3V1]
    tagged += [file + APE, file + APE + ID3V1, file + bytes(99)]
    for variant in tagged + [file + b"left by a tagger"] * (kind != "flac"):
        assert_as_soundfile(tmp_path, variant, TOLERANCE[kind], file)


@pytest.mark.parametrize("size", [0, 0x7FFF0000, 0x7FFFF000, 0x80000000, 0xFFFFFFFF])
def test_wav_from_a_pipe_is_read_to_its_end(tmp_path, size):
    file = clip("wav")
    assert_as_soundfile(tmp_path, file[:40] + struct.pack("<I", size) + file[44:], 0, file)


def test_wav_chunks_are_no_samples(tmp_path):
    chunk, file, empty = b"LIST\3\0\0\0abc\0", clip("wav"), clip("wav", 0)
    assert_as_soundfile(tmp_path, file[:36] + chunk + file[36:] + chunk, 0, file)
    assert decoded(tmp_path, empty + chunk).shape == (0,)


def test_flac_from_a_pipe_is_counted(tmp_path):
    assert_as_soundfile(tmp_path, stating(clip("flac"), 0), 0, clip("flac"))


def test_mp3_of_variable_rate_with_no_summary_is_whole(tmp_path):
    file = clip("mp3", 50_000, 44_100, bitrate_mode="VARIABLE", compression_level=0.5)
    found, expected = decoded(tmp_path, file[file.index(b"\xff\xfb", 4) :]), reference(file)[:, 0]
    # Nothing says what the encoder and the decoder added.
    assert len(found) % 1152 == 0
    assert_close(found[576 + 529 :][:50_000], expected, TOLERANCE["mp3"])


@pytest.mark.parametrize(
    "rate", [8000, 11_025, 12_000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000]
)
def test_mp3_has_other_bands_at_each_rate(tmp_path, rate):
    """Loud clicks take short blocks and large values, and like channels become mid and side."""
    samples = sound(9000, 2) @ [[1, 0.9], [0, 0.1]]
    samples[1000::2100] = [0.9, 0.8]
    for mode, level in [("CONSTANT", 0), ("VARIABLE", 0), ("VARIABLE", 0.6)]:
        file = encoded(samples, rate, *KINDS["mp3"], bitrate_mode=mode, compression_level=level)
        assert_as_soundfile(tmp_path, file, TOLERANCE["mp3"])


def test_mp3_with_intensity_stereo(tmp_path):
    """LAME never writes it, so the headers are changed. Scale factors of 0 then mean all right."""
    left = encoded(sound(9000) * [1, 0], 44_100, *KINDS["mp3"], **CONSTANT)
    first, *rest = mp3_packets(left)
    file = first + b"".join(it[:3] + bytes([it[3] & 0xF | 0x50]) + it[4:] for it in rest)
    assert_close(decoded(tmp_path, file, channels=2), reference(left)[:, ::-1], TOLERANCE["mp3"])


def test_mp3_copied_out_of_a_longer_one_starts_with_silence(tmp_path):
    parts = mp3_packets(clip("mp3", 30_000, 44_100, **CONSTANT))
    whole, later = (decoded(tmp_path, b"".join(parts[first:])) for first in (1, 9))
    assert len(later) == len(whole) - 8 * 1152 and not later[:1152].any()
    assert_close(later[4 * 1152 :], whole[12 * 1152 :], 0)


def test_joined_mp3_files_are_both_there(tmp_path):
    assert len(decoded(tmp_path, clip("mp3") + ID3V1 + ID3V2 + clip("mp3"))) > 32_000


@pytest.mark.parametrize("kind", ["ogg", "opus"])
def test_ogg_taken_from_a_longer_stream(tmp_path, kind):
    def later(page):
        (position,) = struct.unpack("<q", page[6:14])
        return patched_page(page, 6, struct.pack("<q", position + 96_000)) if position else page

    file = clip(kind, 80_000)
    assert_as_soundfile(tmp_path, b"".join(map(later, pages(file))), TOLERANCE[kind], file)


@pytest.mark.parametrize(("offset", "data"), [(44, b"\0\xfa"), (40, struct.pack("<I", 44_100))])
def test_opus_header_gives_the_gain_and_the_rate(tmp_path, offset, data):
    head, *rest = pages(clip("opus"))
    file = b"".join([patched_page(head, offset, data), *rest])
    assert_as_soundfile(tmp_path, file, TOLERANCE["opus"])


@pytest.mark.skipif(not CORPUS.exists(), reason="no corpus in ../shared/corpus")
def test_audio_corpus_matches_its_manifest(tmp_path):
    formats = {"wav": "wav", "flac": "flac", "mp3": "mp3", "ogg-vorbis": "ogg", "ogg-opus": "opus"}
    entries = [it for it in json.loads(CORPUS.read_text())["entries"] if it["format"] in formats]
    assert {it["format"] for it in entries} == set(formats)
    for entry in entries:
        path = CORPUS.parent / "containers" / entry["repo"].replace("/", "+") / entry["paths"][0]
        file, expected = path.read_bytes(), entry["expected"]
        (record,) = dataset = opened(tmp_path, [file], {"x": unspool.audio(channels=None)})
        samples, tolerance = record["x"], TOLERANCE[formats[entry["format"]]]
        assert dataset.schema["x"].rate == expected["rate"]
        assert samples.shape == (expected["frames"], expected["channels"])
        if "samples" in expected:
            assert sha256(samples.tobytes()).hexdigest() == expected["samples"]["sha256"]
        else:
            values = np.array(expected["values"])
            assert_close(samples[expected["at"] :, 0][: len(values)], values, tolerance)
            assert np.sqrt(np.mean(samples**2)) == pytest.approx(expected["rms"], abs=1e-5)
        assert_as_soundfile(tmp_path, file, tolerance)
