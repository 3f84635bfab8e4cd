"""Each way in which FLAC can code a block, also those that soundfile never writes."""

import random

import numpy as np
import pytest

import unspool
from clips import assert_close, decoded, encoded, opened, reference, sound

NOISE = np.random.default_rng(0).uniform(-1, 1, (9000, 2))
SIGNALS = {
    "verbatim": NOISE,
    "constant": np.full((9000, 2), [0.25, -1]),
    "wasted bits": np.round(sound(9000, 2) * 64) / 64,
    "long codes": np.where(np.arange(9000)[:, None] % 777 == 5, 0.9, NOISE / 20_000),
    "wide codes": sound(9000, 2) + NOISE / 9,
    "fixed orders": np.linspace(-1, 0.99, 9000)[:, None] ** [1, 3],
    "left and side": sound(9000) + NOISE * [0, 0.1],
    "right and side": sound(9000) + NOISE * [0.1, 0],
    "mid and side": sound(9000) + NOISE[:, :1] * [0.1, -0.1],
}


@pytest.mark.parametrize("name", SIGNALS)
def test_blocks_equal_soundfile(tmp_path, name):
    for subtype, level in [("PCM_16", 0.2), ("PCM_16", 1), ("PCM_24", 0.6)]:
        file = encoded(SIGNALS[name], 44_100, "FLAC", subtype, compression_level=level)
        assert_close(decoded(tmp_path, file, channels=2), reference(file), 0)


def bits(count, *values):
    return "".join(f"{int(it) % 2**count:0{count}b}" for it in values)


def packed(text):
    text += "0" * (-len(text) % 8)
    return int(text, 2).to_bytes(len(text) // 8, "big")


def with_checksum(data, width, polynomial):
    checksum = 0
    for byte in data:
        checksum ^= byte << width - 8
        for _ in range(8):
            checksum = checksum << 1 ^ (polynomial if checksum >> width - 1 else 0)
    return data + checksum.to_bytes(width // 8, "big")


def one_block(frames, depth, layout, subframes):
    stream = bits(16, frames, frames) + bits(48, 0) + bits(20, 8000) + bits(3, layout > 0)
    stream += bits(5, depth - 1) + bits(36, frames) + bits(128, 0)
    head = with_checksum(bytes([0xFF, 0xF8, 0x60, layout << 4, 0, frames - 1]), 8, 0x107)
    return (
        b"fLaC\x80\0\0\x22" + packed(stream) + with_checksum(head + packed(subframes), 16, 0x18005)
    )


def predicted(order):
    """64 samples of 16 bits, whose residuals have one width: 7 bits, and then none."""
    rng = np.random.default_rng(order)
    start = bits(8, 31 + order << 1) + bits(16, *rng.integers(-999, 999, order))
    weights = bits(4, 5) + bits(5, 8) + bits(6, *rng.integers(-32, 32, order))
    first = bits(4, 15) + bits(5, 7) + "".join(bits(7, it) for it in range(32 - order))
    return start + weights + bits(6, 1) + first + bits(4, 15) + bits(5, 0)


def test_all_orders_with_residuals_of_one_width(tmp_path):
    files = [one_block(64, 16, 0, predicted(order)) for order in range(1, 33)]
    records = opened(tmp_path, files, {"x": unspool.audio(channels=None)})
    for file, record in zip(files, records, strict=True):
        assert_close(record["x"], reference(file), 0)


@pytest.mark.parametrize("layout", [8, 9, 10])
def test_difference_of_two_channels_has_33_bits(tmp_path, layout):
    left, right = np.array([[2**31 - 1, -(2**31), 5, -7] * 4, [-(2**31), 2**31 - 1, 2, 0] * 4])
    side = bits(33, *left - right)
    pair = {8: [bits(32, *left), side], 9: [side, bits(32, *right)]}
    first, second = pair.get(layout, [bits(32, *left + right >> 1), side])
    file = one_block(16, 32, layout, bits(8, 2) + first + bits(8, 2) + second)
    expected = np.stack([left, right], 1).astype("float32") / 2**31
    assert_close(decoded(tmp_path, file, channels=2), expected, 0)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_nonsense_with_a_right_checksum_is_refused_without_a_panic(tmp_path, capfd):
    rng, files = random.Random(0), []
    for _ in range(400):
        start = predicted(rng.randint(1, 32))[: rng.randrange(300)]
        files.append(one_block(64, 16, 0, start + bits(900, rng.getrandbits(900))))
    dataset = opened(tmp_path, files, {"x": unspool.audio()}, on_error="skip")
    assert len(list(dataset)) + len(dataset.skipped) == 400
    assert {"a block cannot be decoded" in str(it) for it in dataset.skipped} == {True}
    assert "panic" not in capfd.readouterr().err
