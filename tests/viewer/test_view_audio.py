"""Sound in the viewer."""

import io
import json
import wave

import numpy as np
import pytest

import unspool
from viewing import SAMPLES, expect, row, sample


def tone(frames, channels=1):
    return (np.sin(np.arange(frames * channels) / 9) * 9000).astype("<i2").reshape(frames, channels)


def wav(samples, rate):
    with wave.open(file := io.BytesIO(), "wb") as out:
        out.setparams((samples.shape[1], 2, rate, 0, "NONE", ""))
        out.writeframes(samples.tobytes())
    return file.getvalue()


def play(page, audio):
    """Click its button, and give the seconds that the browser finds."""
    audio.click(position={"x": 24, "y": 17})
    page.wait_for_function("it => it.played.length > 0", arg=audio.element_handle())
    return audio.evaluate("it => it.duration")


def test_play_on_a_tile_plays_and_opens_nothing(look, tmp_path):
    page = look(sample(tmp_path, wav=wav(tone(4000), 8000), txt=b"hello"))
    expect(page.locator(".tile .under")).to_have_text("0.5 s · 8,000 Hz")
    assert play(page, page.locator(".tile audio")) == pytest.approx(0.5)
    assert "record" not in page.url


@pytest.mark.parametrize(
    "members",
    [
        {"json": b'{"sample_rate": 44100}'},
        {"meta.json": b'{"audio": {"sampling_rate": "44100"}}'},
        {"sample_rate": np.array(44100)},
        {"json": b'{"original_sample_rate": 48000, "sample_rate": 44100}'},
        {"sample_rate": np.array(44100), "source_sample_rate": np.array(8000)},
    ],
    ids=["document", "within one", "field", "former member", "former field"],
)
def test_samples_play_at_the_rate_of_their_record(look, tmp_path, members):
    page = look(sample(tmp_path, audio=tone(88200)[:, 0], **members))
    expect(page.locator(".tile .under")).to_have_text("2 s · 44,100 Hz")
    page.get_by_role("link", name="Record 0").click(position={"x": 2, "y": 2})
    assert play(page, page.locator(".field audio")) == pytest.approx(2)


@pytest.mark.parametrize("channels_first", [False, True])
def test_an_array_of_two_channels(look, tmp_path, channels_first):
    samples = tone(8000, 2)
    page = look(sample(tmp_path, audio=samples.T if channels_first else samples))
    expect(page.locator(".tile .under")).to_contain_text("assumed")
    assert play(page, page.locator(".tile audio")) == pytest.approx(0.5)
    assert page.server.get("audio", at=0, field="audio.npy").body == wav(samples, 16000)


@pytest.mark.parametrize("length", [10, 30, 3000])
def test_a_cut_file_is_called_damaged(look, tmp_path, length):
    page = look(sample(tmp_path, wav=wav(tone(4000), 8000)[:length]))
    expect(page.locator(".tile .error")).to_contain_text("WAV")
    page.get_by_role("link", name="Record 0").click()
    expect(row(page, "wav").locator(".error")).to_contain_text("WAV")
    expect(page.locator("audio")).to_have_count(0)


def test_clips_of_mixed_formats_have_their_durations(look):
    path = SAMPLES / "speech.tar"
    seconds = [it["s"] for it in unspool.open(path, {"s": unspool.duration("flac;mp3;opus")})]
    page = look(path)
    assert [it["figure"]["seconds"] for it in page.server.tiles(range(24))] == seconds[:24]
    for number in range(3):
        assert play(page, page.locator(".tile audio").nth(number)) == pytest.approx(
            seconds[number], abs=0.1
        )


def test_declared_audio_plays_as_the_model_gets_it(look, tmp_path):
    clip = {"source": "wav", "encoding": "audio", "rate": 4000, "seconds": 0.2, "fit": "crop"}
    (tmp_path / "schema.json").write_text(json.dumps({"x": clip}))
    page = look(sample(tmp_path, wav=wav(tone(8000), 8000)), "--schema", tmp_path / "schema.json")
    assert play(page, page.locator(".tile audio")) == pytest.approx(0.2)
    expect(page.locator(".tile .under")).to_have_text("0.2 s · 4,000 Hz")
