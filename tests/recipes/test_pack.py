"""Rows of one length from documents of any."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import unspool
from recipes import records_of, stored, stream_of


@pytest.fixture
def documents(tmp_path):
    def documents(*lists, **options):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        return stored(folder, [{"id": 0, "tokens": it} for it in lists], **options)

    return documents


def columns(rows):
    records = records_of(rows)
    return [[record[name] for record in records] for name in records[0]]


def test_documents_are_joined_and_cut(documents):
    rows = documents([1, 2], [], None, [3, 4, 5, 6, 7], [8]).pack_sequences(
        "tokens", 5, cut=True, separator=9, pad=-1
    )
    assert columns(rows) == [
        [[1, 2, 9, 9, 3], [4, 5, 6, 7, 9], [8, 9, -1, -1, -1]],
        [[1, 1, 1, 2, 3], [1, 1, 1, 1, 1], [1, 1, 0, 0, 0]],
        [[0, 1, 2, 0, 0], [0, 1, 2, 3, 4], [0, 1, 0, 0, 0]],
    ]
    assert [(it.name, str(it.dtype), it.shape) for it in rows.schema.values()] == [
        ("tokens", "int64", (5,)),
        ("__segment__", "int32", (5,)),
        ("__position__", "int32", (5,)),
    ]


def test_whole_documents_fill_rows_by_best_fit(documents):
    dataset = documents([1], [2, 2], [], [3, 3, 3], [4, 4, 4, 4], [5] * 5)
    assert columns(dataset.pack_sequences("tokens", 5, cut=False))[:2] == [
        [[1, 4, 4, 4, 4], [2, 2, 3, 3, 3], [5] * 5],
        [[1, 2, 2, 2, 2], [1, 1, 2, 2, 2], [1] * 5],
    ]


def test_a_document_that_is_too_long_is_refused_or_truncated(documents):
    dataset = documents([1], [2, 3, 4])
    with pytest.raises(unspool.SchemaError, match=r"record 1.*4 tokens.*only 3.*truncate=True"):
        dataset.pack_sequences("tokens", 3, cut=False, separator=9)
    rows = dataset.pack_sequences("tokens", 3, cut=False, separator=9, truncate=True)
    assert columns(rows)[0] == [[1, 9, 0], [2, 3, 4]]
    with pytest.raises(unspool.SchemaError, match="truncate=True"):
        dataset.pack_sequences("tokens", 3, cut=False, separator=9)


@pytest.mark.parametrize("cut", [True, False])
def test_empty_documents_give_no_rows(documents, cut):
    rows = documents([], []).pack_sequences("tokens", 3, cut=cut)
    assert rows.count() == 0 and not list(rows) and pa.table(rows).num_rows == 0
    assert not [it for how in ("full", "block") for it in unspool.Loader(rows, 1, shuffle=how)]


def test_fields_of_other_dtypes_and_shapes_are_packed_in_step(tmp_path):
    frames = pa.array([[[0.5, 1]], [[2, 3], [4, 5]]], pa.list_(pa.list_(pa.float32(), 2)))
    table = pa.table({"frames": frames, "mask": [[True], [False, True]]})
    pq.write_table(table, path := tmp_path / "data.parquet")
    rows = unspool.open(path).pack_sequences(
        ["mask", "frames"], 6, cut=True, separator={"frames": -1.5, "mask": True}
    )
    assert columns(rows)[:2] == [
        [[True, True, False, True, True, False]],
        [[[0.5, 1], [-1.5, -1.5], [2, 3], [4, 5], [-1.5, -1.5], [0, 0]]],
    ]


def test_a_field_need_not_be_selected_and_can_have_a_fixed_length(documents):
    rows = unspool.open(documents([1, 2], [3, 4]).files, ["id"]).pack_sequences(
        "tokens", 3, cut=True
    )
    assert columns(rows)[0] == [[1, 2, 3], [4, 0, 0]]


@pytest.mark.parametrize("options", [{"shuffle": "full"}, {"shuffle": "block", "lanes": 3}])
def test_each_epoch_has_new_rows_if_they_are_cut(documents, options):
    dataset = documents(*([n] * (n % 5 + 1) for n in range(1, 60)), files=3)
    for cut in (True, False):
        loader = unspool.Loader(dataset.pack_sequences("tokens", 8, cut=cut), 1, **options)
        one, other = ([row["tokens"] for row in stream_of(loader)] for _ in range(2))
        assert one != other and (sorted(one) != sorted(other)) == cut
        assert sorted(np.ravel(one)) == sorted(np.ravel(other))


def test_a_mix_of_packings_weights_tokens(documents):
    sources = documents(*[[1] * 40] * 4), documents(*[[2]] * 80)
    mixed = unspool.mix([it.pack_sequences("tokens", 8, cut=True) for it in sources], [1, 4])
    tokens = np.ravel([batch["tokens"] for batch in unspool.Loader(mixed, 10)])
    assert np.bincount(tokens).tolist() == [0, 48, 192]


@pytest.mark.slow
def test_a_full_shuffle_of_more_documents_than_one_window_holds(tmp_path):
    ends = np.cumsum([0, *(np.arange(2**19 + 777) % 3)], dtype=np.int32)
    tokens = pa.ListArray.from_arrays(ends, np.arange(1, ends[-1] + 1, dtype=np.int32))
    unspool.write(path := tmp_path / "data.tfrecord", pa.table({"tokens": tokens}))
    rows = unspool.open(path).pack_sequences("tokens", 1024, cut=True)
    loader = unspool.Loader(rows, 16, shuffle="full", last="keep")
    epoch = np.concatenate([batch["tokens"] for batch in loader])
    assert np.array_equal(np.sort(epoch[epoch > 0]), np.arange(1, ends[-1] + 1))
    assert np.histogram(epoch[0], 8, (0, ends[-1]))[0].min() > 64
    resumed = unspool.Loader(rows, 2, rank=1, world_size=2)
    resumed.load_state_dict(loader.state_dict() | {"epoch": 0, "position": 400})
    assert np.array_equal(next(iter(resumed))["tokens"], epoch[[401, 403]])


BOTH = ["tokens", "labels"]


@pytest.mark.parametrize(
    ("fields", "length", "options", "error", "message"),
    [
        ([], 4, {}, ValueError, "at least one field"),
        ("tokens", 0, {}, ValueError, "length must be at least 1"),
        ("tokens", 2**31, {}, ValueError, "a length from 1 to"),
        ("tokens", 4, {"truncate": True}, ValueError, "truncate is for cut=False"),
        ("text", 4, {}, unspool.SchemaError, "text"),
        ("id", 4, {}, unspool.SchemaError, r"only lists of numbers.* of shape \(\)"),
        (["tokens"] * 2, 4, {}, unspool.SchemaError, "Pack each field once"),
        ("tokens", 4, {"pad": -100}, ValueError, "the pad -100 does not fit uint8"),
        ("tokens", 4, {"separator": 0.5}, ValueError, "the separator 0.5 does not fit uint8"),
        (BOTH, 4, {"separator": 1}, ValueError, "separator is a dict with a value for each"),
        (BOTH, 4, {"pad": {"tokens": 1}}, ValueError, "pad is a dict with a value for each"),
        (BOTH, 4, {}, unspool.SchemaError, r'record 1.*"labels".*length 1 where "tokens" has 2'),
    ],
)
def test_packing_refuses(tmp_path, fields, length, options, error, message):
    records = [{"id": n, "tokens": [1] * n, "labels": [1]} for n in (1, 2)]
    with pytest.raises(error, match=message):
        stored(tmp_path, records, dtype="uint8").pack_sequences(fields, length, cut=True, **options)


def test_a_missing_token_is_refused(tmp_path):
    pq.write_table(pa.table({"tokens": [[1], [2, None]]}), path := tmp_path / "data.parquet")
    with pytest.raises(unspool.SchemaError, match=r"record 1.*missing"):
        unspool.open(path).pack_sequences("tokens", 4, cut=True)
