"""Other rates, against soxr and against exact tones."""

import numpy as np
import pytest
import soxr

import unspool
from clips import assert_close, clip, decoded, encoded, opened, reference, tone

DOWN = [(48_000, 16_000), (44_100, 16_000), (22_050, 16_000), (16_000, 8000), (44_101, 24_000)]
PAIRS = [*DOWN, (8000, 16_000), (16_000, 44_100), (44_100, 48_000)]


def faded(hertz, rate):
    """Three seconds, which start and end so softly that they have no other pitch."""
    return tone(hertz, rate, 3 * rate) * np.sin(np.pi * np.arange(3 * rate) / (3 * rate)) ** 4


def resampled(folder, signals, stored, rate):
    files = [encoded(it, stored, "WAV", "FLOAT") for it in signals]
    return [record["x"] for record in opened(folder, files, {"x": unspool.audio(rate=rate)})]


@pytest.mark.parametrize(("stored", "rate"), PAIRS)
def test_tones_agree_with_soxr_and_have_no_delay(tmp_path, stored, rate):
    pitches = np.array([0.01, 0.1, 0.5, 0.8, 0.91]) * min(stored, rate) / 2
    tones = [faded(it, stored) for it in pitches]
    for pitch, found in zip(pitches, resampled(tmp_path, tones, stored, rate), strict=True):
        assert_close(found, faded(pitch, rate), 2e-5)
        # soxr lets its passband fall by 0.01 dB.
        assert_close(found, soxr.resample(faded(pitch, stored), stored, rate), 6e-4)


@pytest.mark.parametrize(("stored", "rate"), DOWN)
def test_what_lies_above_the_new_nyquist_rate_is_100_db_down(tmp_path, stored, rate):
    pitches = [rate / 2 + 1, rate * 0.502, *np.linspace(rate * 0.51, stored * 0.499, 12)]
    tones = [faded(it, stored) for it in pitches]
    assert max(np.abs(it).max() for it in resampled(tmp_path, tones, stored, rate)) < 0.5 * 1e-5


def test_a_higher_rate_has_no_images(tmp_path):
    (found,) = resampled(tmp_path, [tone(3900, 8000, 8000) * np.hanning(8000)], 8000, 48_000)
    assert np.abs(np.fft.rfft(found))[4000:].max() < 48_000 / 8 * 1e-4


@pytest.mark.parametrize(("stored", "rate"), PAIRS)
def test_length_is_the_nearest_whole_number_as_in_soxr(tmp_path, stored, rate):
    signals = [np.ones(frames, "float32") for frames in (0, 1, 2, 3, 5, 441, 1001, 1536, 20_003)]
    for signal, found in zip(signals, resampled(tmp_path, signals, stored, rate), strict=True):
        assert len(found) == (2 * len(signal) * rate + stored) // (2 * stored)
        assert len(found) == len(soxr.resample(signal, stored, rate))


def test_the_stored_rate_changes_nothing(tmp_path):
    assert_close(decoded(tmp_path, clip("flac"), rate=16_000), reference(clip("flac"))[:, 0], 0)


def test_clips_of_many_rates_and_channels_do_not_touch_each_other(tmp_path):
    rates = [8000, 11_025, 22_050, 32_000, 44_100, 48_000] * 2
    files = [clip("flac", 5000, rate, 2) for rate in rates]
    records = list(opened(tmp_path, files, {"x": unspool.audio(rate=16_000, channels=2)}))
    for file, rate, record in zip(files, rates, records, strict=True):
        alone = [resampled(tmp_path, [it], rate, 16_000)[0] for it in reference(file).T]
        assert_close(record["x"], np.stack(alone, 1), 0)
