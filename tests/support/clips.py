"""Write audio files with soundfile, and take them apart. `opened` and `decoded` use unspool."""

import functools
import io
import struct

import numpy as np
import soundfile

import tars
import unspool

KINDS = {
    "wav": ("WAV", "PCM_16"),
    "flac": ("FLAC", "PCM_16"),
    "mp3": ("MP3", "MPEG_LAYER_III"),
    "ogg": ("OGG", "VORBIS"),
    "opus": ("OGG", "OPUS"),
}
# The most that a sample may differ from soundfile's.
TOLERANCE = {"wav": 0, "flac": 0, "mp3": 1e-5, "ogg": 1e-5, "opus": 1e-4}
CONSTANT = {"bitrate_mode": "CONSTANT", "compression_level": 0.67}


def sound(frames, channels=1):
    """Tones that differ between the channels, with bursts of noise for the codecs' short blocks."""
    time = np.arange(frames)[:, None]
    noise = np.random.default_rng(frames).normal(0, 0.1, (frames, channels))
    tones = np.sin(time * (0.05 + time * 1e-6) * np.arange(1, channels + 1)) / 3
    return tones + noise * np.where(time % 5000 < 700, 1, 0.05)


def tone(hertz, rate, frames):
    return np.sin(2 * np.pi * hertz * np.arange(frames) / rate) / 2


def encoded(samples, rate, container, subtype, **options):
    soundfile.write(file := io.BytesIO(), samples, rate, subtype, format=container, **options)
    return file.getvalue()


@functools.cache
def clip(kind, frames=16_000, rate=16_000, channels=1, **options):
    return encoded(sound(frames, channels), rate, *KINDS[kind], **options)


def reference(file):
    """Frames x channels."""
    return soundfile.read(io.BytesIO(file), dtype="float32", always_2d=True)[0]


def opened(folder, files, fields, **options):
    """A dataset whose field `x` has the files."""
    return unspool.open(tars.shard(folder, tars.one_field("x", *files)), fields, **options)


def decoded(folder, file, **options):
    (record,) = opened(folder, [file], {"x": unspool.audio(**options)})
    return record["x"]


def assert_close(found, expected, tolerance):
    assert (found.dtype, found.shape) == ("float32", expected.shape)
    assert np.abs(found - expected).max(initial=0) <= tolerance


def mp3_packets(file):
    """Of a file of 44.1 kHz."""
    found, bit_rates = [], [0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320]
    while file:
        size = 144_000 * bit_rates[file[2] >> 4] // 44_100 + (file[2] >> 1 & 1)
        found.append(file[:size])
        file = file[size:]
    return found


def pages(file):
    found = []
    while file:
        size = 27 + file[26] + sum(file[27 : 27 + file[26]])
        found.append(file[:size])
        file = file[size:]
    return found


def patched_page(page, offset, data):
    """With `data` put in, and a checksum that is right again."""
    page, checksum = bytearray(page), 0
    page[offset : offset + len(data)] = data
    page[22:26] = bytes(4)
    for byte in page:
        checksum ^= byte << 24
        for _ in range(8):
            checksum = checksum << 1 ^ (0x104C11DB7 if checksum >> 31 else 0)
    page[22:26] = struct.pack("<I", checksum)
    return bytes(page)


def stating(flac, frames):
    """The FLAC file with another length in its header."""
    (bits,) = struct.unpack(">Q", flac[18:26])
    return flac[:18] + struct.pack(">Q", bits >> 36 << 36 | frames) + flac[26:]


def packets(file):
    found, open_part = [], b""
    for page in pages(file):
        body = page[27 + page[26] :]
        for size in page[27 : 27 + page[26]]:
            open_part, body = open_part + body[:size], body[size:]
            if size < 255:
                found.append(open_part)
                open_part = b""
    return found


def opus_of(headers, frames):
    """A file with a page for each packet. The frames last 20 ms each."""
    file, positions = b"", [0, 0, *range(960, 960 * len(frames) + 1, 960)]
    for number, (packet, position) in enumerate(zip(headers + frames, positions, strict=True)):
        sizes = [255] * (len(packet) // 255) + [len(packet) % 255]
        flags = {0: 2, len(positions) - 1: 4}.get(number, 0)
        head = struct.pack("<4sxBqII4xB", b"OggS", flags, position, 1, number, len(sizes))
        file += patched_page(head + bytes(sizes) + packet, 0, b"")
    return file
