"""Compression is told from content, and every stream in a file is read."""

import gzip
import zlib

import pyarrow as pa
import pytest

import unspool
from helpers import CODECS, COMPRESS, frames, ids, numbered, read, read_ids, read_until_error

DATA = frames(numbered(0, 20))
IDS = list(range(20))


@pytest.mark.parametrize("compression", [None, "GZIP", "ZLIB"])
@pytest.mark.parametrize("count", [0, 20])
def test_files_written_by_tensorflow(tmp_path, compression, count):
    import oracle

    path = oracle.write(tmp_path / "data", numbered(0, count), compression)
    assert read_ids(path) == list(range(count))
    assert unspool.open(path).count() == count


def test_compressions_mix_in_one_dataset(write, tmp_path):
    for n, compression in enumerate(COMPRESS):
        write(numbered(5 * n, 5 * n + 5), f"{n}.gz", compression)
        write([], f"{n}.empty", compression)
    assert read_ids(tmp_path) == IDS


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("size", [1, 7, 31, 400])
def test_several_streams_split_anywhere(write, codec, size):
    pieces = [DATA[start : start + size] for start in range(0, len(DATA), size)]
    assert read_ids(write(b"".join(map(COMPRESS[codec], pieces)))) == IDS


@pytest.mark.parametrize("codec", CODECS)
def test_empty_streams_are_passed(write, codec):
    pieces = [b"", DATA[:50], b"", DATA[50:], b""]
    assert read_ids(write(b"".join(map(COMPRESS[codec], pieces)))) == IDS


def test_gzip_with_a_file_name(tmp_path):
    with gzip.open(tmp_path / "named.gz", "wb") as file:
        file.write(DATA)
    assert read_ids(tmp_path / "named.gz") == IDS


@pytest.mark.parametrize(("level", "window"), [(0, 15), (1, 15), (9, 15), (6, 9)])
def test_every_zlib_header(write, level, window):
    compressor = zlib.compressobj(level, wbits=window)
    assert read_ids(write(compressor.compress(DATA) + compressor.flush())) == IDS


def test_zstd_without_a_stated_size(tmp_path):
    with pa.CompressedOutputStream(str(tmp_path / "data"), "zstd") as stream:
        stream.write(DATA)
    assert read_ids(tmp_path / "data") == IDS


@pytest.mark.parametrize("magic", [b"\x1f\x8b", b"\x1f\x8b\x08", b"\x78\x9c"])
def test_plain_file_whose_first_length_looks_like_a_magic_number(write, magic):
    payload = b"\xff" * int.from_bytes(magic, "little")
    path = write([payload])
    assert path.read_bytes().startswith(magic)
    assert read(path) == [{"record": payload}]


@pytest.mark.parametrize("codec", CODECS)
def test_stream_far_larger_than_its_file_and_the_buffers(write, codec):
    ds = unspool.open(write(DATA * 10_000, compression=codec), memory="64KiB")
    assert [batch["id"].tolist() == IDS * 1000 for batch in ds.batches(20_000)] == [True] * 10


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("junk", [b"\0\0text", b"some trailing text"])
def test_junk_after_the_stream_is_an_error_after_the_records(write, codec, junk):
    records, error = read_until_error(write(COMPRESS[codec](DATA) + junk))
    assert ids(records) == IDS
    assert isinstance(error, unspool.CorruptError)


@pytest.mark.parametrize("count", [1, 64])
def test_zeros_after_gzip_are_padding_as_for_python(write, count):
    stored = COMPRESS["gzip"](DATA) + bytes(count)
    assert gzip.decompress(stored) == DATA
    records, error = read_until_error(write(stored))
    assert (ids(records), error) == (IDS, None)


@pytest.mark.parametrize(("codec", "position"), [("gzip", -8), ("gzip", -4), ("zlib", -1)])
def test_wrong_trailer_is_an_error_after_the_records(write, codec, position):
    data = bytearray(COMPRESS[codec](DATA))
    data[position] ^= 1
    records, error = read_until_error(write(bytes(data)))
    assert ids(records) == IDS
    assert isinstance(error, unspool.CorruptError)


@pytest.mark.parametrize("codec", CODECS)
def test_compressed_text_is_not_a_tfrecord(write, codec):
    with pytest.raises(unspool.FormatError):
        read(write(b"some text, which holds no records\n" * 9, compression=codec))


@pytest.mark.parametrize("past", range(-2, 5))
def test_a_zstd_frame_may_end_anywhere_in_what_is_read_at_once(past, write):
    packed = COMPRESS["zstd"](frames(numbered(0, 50)))
    skipped = (64 << 10) + past - len(packed) - 8
    skippable = b"\x50\x2a\x4d\x18" + skipped.to_bytes(4, "little") + bytes(skipped)
    assert read_ids(write(skippable + packed + packed)) == [*range(50)] * 2
