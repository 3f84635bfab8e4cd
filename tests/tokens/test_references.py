"""What mosaicml-streaming, megatron-core and datatrove write, and what Megatron reads of ours."""

import decimal
import io
import json
import pickle

import numpy as np
import pytest
import torch
from PIL import Image

import token_oracles
import unspool
from command import run
from token_files import by_position, documents, shuffled, tokens

NUMBERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
NUMBERS += ["float16", "float32", "float64"]
HASHES = "blake2b blake2s md5 sha1 sha224 sha256 sha384 sha512 sha3_224 sha3_256 sha3_384 sha3_512"
HASHES += " xxh32 xxh64 xxh128 xxh3_64 xxh3_128"


def write_mds(folder, columns, rows, **options):
    with token_oracles.streaming().MDSWriter(out=str(folder), columns=columns, **options) as out:
        for row in rows:
            out.write(row)
    return folder


def picture(n, mode="RGB"):
    pixels = np.random.default_rng(n).integers(0, 256, (5 + n % 3, 11, 3), np.uint8)
    return Image.fromarray(pixels).convert(mode)


def test_every_plain_encoding_equals_the_reference(tmp_path):
    def row(n):
        return {name: np.dtype(name).type(n) for name in NUMBERS} | {
            "bytes": bytes([n]) * n,
            "str": "кот" * n,
            "int": -n,
            "str_int": n * 10**15,
            "str_float": [n / 7, float("inf")][n % 2],
            "json": {"n": n, "list": [n, None]},
            "ndarray": np.arange(n + 1, dtype="float32"),
            "ndarray:int16": np.full((n + 1, 300, 1 + n % 2), n, "int16"),
            "ndarray:uint8:2,3": np.full((2, 3), n, "uint8"),
        }

    rows = [row(n) for n in range(40)]
    write_mds(tmp_path, {name: name for name in rows[0]}, rows, size_limit=100_000)
    reference, dataset = token_oracles.streaming().LocalDataset(tmp_path), unspool.open(tmp_path)
    assert dataset.format == "mds" and len(dataset.files) > 2
    for records in list(dataset), by_position(dataset):
        assert len(records) == len(reference)
        for n, record in enumerate(records):
            assert record.keys() == reference[n].keys()
            for name, expected in reference[n].items():
                np.testing.assert_equal(record[name], expected)
                assert getattr(expected, "dtype", None) in (None, np.asarray(record[name]).dtype)
    assert [it["n"] for it in unspool.open(tmp_path, {"n": "json/n"})] == list(range(40))


def test_images_and_lists_of_them(tmp_path):
    columns = {"png": "png", "pil": "pil", "pngs": "list[png]", "pils": "list[pil]"}
    columns |= {"jpeg": "jpeg", "jpegs": "jpeg_array"}

    def jpeg(n):
        picture(n).save(file := io.BytesIO(), "JPEG")
        return file.getvalue()

    rows = [
        dict.fromkeys(["png", "pil"], picture(n))
        | {name: [picture(k) for k in range(1 + n % 3)] for name in ("pngs", "pils")}
        | {"jpeg": jpeg(n), "jpegs": [bytearray(jpeg(k)) for k in range(2)]}
        for n in range(6)
    ]
    write_mds(tmp_path, columns, rows)
    reference = token_oracles.streaming().LocalDataset(tmp_path)
    for n, record in enumerate(unspool.open(tmp_path)):
        for name in "png", "pil", "jpeg":
            np.testing.assert_array_equal(record[name], np.asarray(reference[n][name]))
        for name in "pngs", "pils", "jpegs":
            for ours, theirs in zip(record[name], reference[n][name], strict=True):
                np.testing.assert_array_equal(ours, np.asarray(theirs))
    sized = {name: unspool.image(name, size=(4, 4)) for name in ("png", "pil")}
    [batch] = unspool.open(tmp_path, sized).batches(6)
    np.testing.assert_array_equal(batch["png"], batch["pil"])


def test_pillows_modes(tmp_path):
    inks = np.random.default_rng(0).integers(0, 256, 800, np.uint8).tobytes()
    images = [picture(1, mode) for mode in ("L", "1", "RGBA", "RGB")]
    images.append(Image.frombytes("CMYK", (20, 10), inks))
    write_mds(tmp_path, {"x": "pil"}, [{"x": image} for image in images])
    for record, image in zip(unspool.open(tmp_path), images, strict=True):
        expected = image.convert({"1": "L", "CMYK": "RGB"}.get(image.mode, image.mode))
        np.testing.assert_array_equal(record["x"], np.atleast_3d(expected))


def test_pickles_stay_bytes_and_long_numbers_stay_exact(tmp_path):
    columns = {"p": "pkl", "big": "str_int", "d": "str_decimal"}
    write_mds(tmp_path, columns, [{"p": {1: 2}, "big": 10**30, "d": decimal.Decimal("0.10")}])
    expected = {"p": pickle.dumps({1: 2}), "big": str(10**30), "d": "0.10"}
    assert list(unspool.open(tmp_path)) == [expected]


def test_arrays_that_differ_in_dtype_or_rank(tmp_path):
    arrays = [np.array([1, 2], "uint8"), np.array([-3], "int32"), np.ones((2, 2), "int32")]
    write_mds(tmp_path, {"x": "ndarray"}, [{"x": it} for it in arrays])
    records = iter(unspool.open(tmp_path))
    assert [next(records)["x"].tolist() for _ in range(2)] == [[1, 2], [-3]]
    with pytest.raises(unspool.SchemaError, match=r"record 2.*shape"):
        next(records)


@pytest.mark.parametrize("compression", ["br", "bz2", "gz", "snappy", "zstd:7"])
def test_compressed_shards(tmp_path, compression):
    rows = [{"id": n, "text": "ab" * n} for n in range(300)]
    options = {"compression": compression, "hashes": ["xxh64"], "size_limit": 30_000}
    write_mds(tmp_path, {"id": "int", "text": "str"}, rows, **options)
    dataset = unspool.open(tmp_path)
    assert list(dataset) == rows
    assert [dataset.indexed()[n] for n in (299, 0, 150)] == [rows[299], rows[0], rows[150]]
    assert sorted(shuffled(dataset, "id")) == list(range(300))
    first = min(tmp_path.glob("shard*"))
    assert next(iter(unspool.open(first))) == rows[0]
    first.write_bytes(first.read_bytes()[:-30])
    with pytest.raises(unspool.CorruptError, match=first.name):
        list(unspool.open(tmp_path))


def test_each_hash_is_checked(tmp_path):
    rows = [{"text": "sound"}] * 3
    write_mds(tmp_path, {"text": "str"}, rows, hashes=sorted(HASHES.split()))
    index, shard = json.loads((tmp_path / "index.json").read_text()), next(tmp_path.glob("*.mds"))
    raw, data = index["shards"][0]["raw_data"], shard.read_bytes()
    for name, digits in dict(raw["hashes"]).items():
        raw["hashes"] = {name: digits}
        (tmp_path / "index.json").write_text(json.dumps(index))
        shard.write_bytes(data)
        assert list(unspool.open(tmp_path)) == rows
        shard.write_bytes(data[:-1] + b"e")
        with pytest.raises(unspool.CorruptError, match=f"{name} hash"):
            list(unspool.open(tmp_path))


def test_a_merged_index_gives_the_order(tmp_path):
    for name in "ab":
        write_mds(tmp_path / name, {"s": "str"}, [{"s": name}])
    parts = [str(tmp_path / name / "index.json") for name in "ba"]
    token_oracles.streaming().merge_index(parts, str(tmp_path), keep_local=True)
    assert [record["s"] for record in unspool.open(tmp_path)] == ["b", "a"]


@pytest.mark.parametrize("multimodal", [False, True])
@pytest.mark.parametrize("dtype", ["uint16", "int32", "int64", "uint8", "float32"])
def test_megatron_documents_of_several_sequences(tmp_path, dtype, multimodal):
    sequences, builder = iter(documents(200, most=200)), token_oracles.megatron()
    docs = [[next(sequences) for _ in range(n % 3)] for n in range(100)]
    out = builder.IndexedDatasetBuilder(str(tmp_path / "a.bin"), np.dtype(dtype).type, multimodal)
    for doc in docs:
        for sequence in doc:
            out.add_item(torch.tensor(sequence))
        out.end_document()
    out.finalize(str(tmp_path / "a.idx"))
    dataset, expected = unspool.open(tmp_path / "a"), [sum(doc, []) for doc in docs]  # noqa: RUF017
    assert tokens(dataset) == tokens(by_position(dataset)) == expected
    assert next(iter(dataset))["tokens"].dtype == dtype


@pytest.mark.parametrize("dtype", ["uint16", "int32", "uint32", "int64"])
def test_megatron_reads_what_we_write(tmp_path, dtype):
    docs = [*documents(500), []]
    rows = [{"input_ids": np.array(doc, dtype)} for doc in docs]
    unspool.write(tmp_path / "a.parquet", rows)
    run("convert", tmp_path / "a.parquet", tmp_path / "out", "--to-format", "megatron")
    reference = token_oracles.megatron().IndexedDataset(str(tmp_path / "out"))
    assert [reference[n].tolist() for n in range(len(reference))] == docs
    assert reference.document_indices.tolist() == list(range(502))
    assert reference[0].dtype == dtype.replace("uint32", "int32")


@pytest.mark.parametrize("width", [2, 4])
def test_datatrove(tmp_path, width):
    docs = documents(300, most=50_000 * (width - 1))
    file = token_oracles.datatrove_file()(
        str(tmp_path), "a.ds", token_size=width, save_loss_metadata=True, save_final_metadata=True
    )
    for doc in docs:
        file.write(doc, np.ones(len(doc)))
    file.close()
    dataset = unspool.open(tmp_path)
    assert tokens(dataset) == tokens(by_position(dataset)) == docs
    (tmp_path / "a.ds.metadata").unlink()
    assert tokens(unspool.open(tmp_path / "a.ds")) == docs
