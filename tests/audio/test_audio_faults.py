"""Clips that are cut, damaged, too large or of another format."""

import random
import struct

import pytest

import unspool
from clips import (
    CONSTANT,
    KINDS,
    clip,
    decoded,
    encoded,
    mp3_packets,
    opened,
    pages,
    patched_page,
    sound,
    stating,
)

CROP = {"seconds": 0.1, "fit": "crop"}


def assert_all_skipped(folder, kind, files, **options):
    """Each lies between sound clips."""
    good = clip(kind)
    mixed = [good, *(it for file in files for it in (file, good))]
    dataset = opened(folder, mixed, {"x": unspool.audio(rate=16_000, **options)}, on_error="skip")
    with pytest.warns(UserWarning):
        assert len(list(dataset)) == len(files) + 1
    assert [it.record for it in dataset.skipped] == list(range(1, len(mixed), 2))


@pytest.mark.parametrize("kind", KINDS)
def test_cut_clip_is_a_located_error(tmp_path, kind):
    file = clip(kind)
    records = iter(opened(tmp_path, [file, file[: len(file) * 3 // 4]], {"a": unspool.audio("x")}))
    assert next(records)["a"].shape == (16_000,)
    with pytest.raises(unspool.CorruptError, match=r"is (cut|truncated).*on_error") as caught:
        next(records)
    error = caught.value
    assert (error.path, error.record, error.field) == (str(tmp_path / "data.tar"), 1, "a")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("options", [{}, CROP], ids=["whole", "crop"])
def test_no_cut_gives_a_shorter_clip(tmp_path, kind, options):
    file = clip(kind, 40_000)
    # Also wherever a packet or a page may start.
    starts = [
        at for at in range(1, len(file)) if file[at : at + 2] in (b"\xff\xf8", b"\xff\xf3", b"Og")
    ]
    cuts = {*range(1, 64), *range(1, len(file), len(file) // 40), *starts[:100], len(file) - 1}
    assert_all_skipped(tmp_path, kind, [file[:at] for at in sorted(cuts)], **options)


@pytest.mark.parametrize("kind", ["flac", "ogg", "opus"])
@pytest.mark.parametrize("options", [{}, CROP], ids=["whole", "crop"])
def test_checksums_notice_any_changed_byte(tmp_path, kind, options):
    file = clip(kind)
    first = file.index(b"\xff\xf8", 42) if kind == "flac" else 0
    places = [*range(first, first + 30), *range(first, len(file), len(file) // 60), len(file) - 1]
    files = [file[:at] + bytes([file[at] ^ 0x10]) + file[at + 1 :] for at in places]
    assert_all_skipped(tmp_path, kind, files, **options)


def test_lost_parts_are_noticed(tmp_path):
    files = [b"".join(it[:3] + it[4:]) for it in (pages(clip(k, 80_000)) for k in ("ogg", "opus"))]
    flac, mp3 = clip("flac"), clip("mp3")
    second, third = (flac.index(b"\xff\xf8\xc5\x08" + bytes([number])) for number in (1, 2))
    files += [stating(flac[:second] + flac[third:], frames) for frames in (0, 16_000)]
    files += [stating(flac, 15_999), mp3[:1000] + mp3[1100:], mp3[:1000] + bytes(len(mp3) - 1000)]
    assert_all_skipped(tmp_path, "wav", files)


@pytest.mark.parametrize("rate", [16_000, 11_000, 12_345, 100_010])
def test_flac_whose_header_has_another_rate_than_its_blocks(tmp_path, rate):
    """Each of the rates is coded in its own way."""
    file = clip("flac", 500, rate)
    assert len(decoded(tmp_path, file)) == 500
    with pytest.raises(unspool.CorruptError, match=f"has {rate} Hz at frame 0 but states"):
        decoded(tmp_path, file[:18] + bytes([file[18] ^ 0x40]) + file[19:])


def test_wav_that_states_too_few_samples(tmp_path):
    def stating_size(size, after=b""):
        body = clip("wav")[8:40] + size.to_bytes(4, "little") + clip("wav")[44:] + after
        return b"RIFF" + len(body).to_bytes(4, "little") + body

    with pytest.raises(unspool.CorruptError, match="has 32000 bytes of samples but states 16000"):
        decoded(tmp_path, stating_size(16_000))
    # As careless writers and taggers leave them.
    chunk, junk = b"LIST\0\1\0\0" + b"\xff" * 256, b"\xff" * 300
    sound = [stating_size(32_000, it) for it in (chunk, b"\0" + chunk, bytes(300))]
    for file in [*sound, clip("wav") + junk]:
        assert len(decoded(tmp_path, file)) == 16_000
    assert len(decoded(tmp_path, stating_size(32_000 - 44))) == 16_000 - 22


def test_mp3_that_states_more_padding_than_it_has_frames(tmp_path):
    file = clip("mp3", 600)
    at = file.index(b"LAME") + 21
    with pytest.raises(unspool.CorruptError, match="more delay and padding than it has frames"):
        decoded(tmp_path, file[:at] + b"\xff" * 3 + file[at + 3 :])


@pytest.mark.parametrize("options", [{}, CROP], ids=["whole", "crop"])
def test_mp3_with_no_count_shows_a_lost_packet_whose_data_is_missed(tmp_path, options):
    _, *parts = mp3_packets(clip("mp3", 50_000, 44_100, **CONSTANT))
    reaches = [it[4] << 1 | it[5] >> 7 for it in parts]
    lost = [at for at in range(9, len(parts) - 1) if reaches[at + 1] > reaches[at] + 2]
    files = [b"".join(parts[:at] + parts[at + 1 :]) for at in lost]
    assert_all_skipped(tmp_path, "wav", files, **options)


@pytest.mark.parametrize("kind", ["wav", "flac", "mp3"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_any_damage_gives_a_clip_or_a_loss(tmp_path, kind, capfd):
    rng, files = random.Random(0), []
    for _ in range(300):
        file = bytearray(clip(kind, 2000, channels=2))
        for _ in range(3):
            file[rng.randrange(rng.choice([48, len(file)]))] = rng.choice(
                [0, 255, rng.randrange(256)]
            )
        files.append(bytes(file))
    fields, limits = {"x": unspool.audio(rate=8000)}, {"value_size": 1 << 20}
    dataset = opened(tmp_path, files, fields, on_error="skip", limits=limits)
    assert len(list(dataset)) + len(dataset.skipped) == 300
    assert dataset.skipped and "panic" not in capfd.readouterr().err


@pytest.mark.parametrize("kind", ["wav", "mp3", "ogg", "opus"])
def test_duration_notices_a_cut_where_it_looks_at_the_end(tmp_path, kind):
    with pytest.raises(unspool.CorruptError, match="truncated"):
        list(opened(tmp_path, [clip(kind)[:-100]], {"x": unspool.duration()}))


def test_claim_is_held_to_value_size(tmp_path):
    huge = stating(clip("flac"), 2**36 - 1)
    with pytest.raises(unspool.LimitError, match="value_size"):
        decoded(tmp_path, huge)
    with pytest.raises(unspool.CorruptError, match="16000 of the 68719476735 frames"):
        decoded(tmp_path, huge, **CROP)
    # Such a clip can still be filtered out, since nothing is decoded for its duration.
    fields = {"x": unspool.audio(), "seconds": unspool.duration("x")}
    dataset = opened(tmp_path, [huge, clip("flac")], fields).filter([("seconds", "<", 30)])
    assert [record["seconds"] for record in dataset] == [1]


@pytest.mark.parametrize("kind", KINDS)
def test_limit_counts_what_is_decoded(tmp_path, kind):
    def read(**options):
        fields = {"x": unspool.audio(**options)}
        return list(opened(tmp_path, [clip(kind)], fields, limits={"value_size": 63_999}))

    for options in [{}, {"rate": 8000}, {"seconds": 1}]:
        with pytest.raises(unspool.LimitError):
            read(**options)
    assert read(**CROP)[0]["x"].shape == (1600,)


def test_huge_codebook_is_refused(tmp_path):
    head, setup, *rest = pages(clip("ogg"))
    # The dimensions and the entries of the first.
    setup = patched_page(setup, setup.index(b"\5vorbis") + 11, b"\xff" * 5)
    with pytest.raises(unspool.FormatError, match="codebooks"):
        decoded(tmp_path, b"".join([head, setup, *rest]))


def test_absurd_rate_is_refused(tmp_path):
    file = clip("wav", 100)
    for rate in (1, 2**32 - 1):
        with pytest.raises(unspool.FormatError, match=f"{rate} Hz"):
            decoded(tmp_path, file[:24] + struct.pack("<I", rate) + file[28:], rate=16_000)


@pytest.mark.parametrize(
    ("file", "named"),
    [
        (b"\0\0\0\x20ftypM4A " + bytes(99), "M4A"),
        (encoded(sound(99), 8000, "AIFF", "PCM_16"), "AIFF"),
        (encoded(sound(99), 8000, "NIST", "PCM_16"), "SPHERE"),
        (encoded(sound(99), 8000, "WAV", "IMA_ADPCM"), "encoding 0x11"),
        (b"\xff\xfd\x90\x04" + bytes(999), "MP2"),
        (b"\xff\xfb\x00\x04" + bytes(999), "free bit rate"),
        (clip("opus") + clip("opus", 99), "several streams"),
    ],
)
def test_other_formats_are_named(tmp_path, file, named):
    with pytest.raises(unspool.FormatError, match=f"{named}.*another library"):
        decoded(tmp_path, file)
