"""Choosing fields, and `tensor`, `steps` and `raw`."""

import struct
import warnings

import numpy as np
import pytest

import unspool
from helpers import (
    INT64_MAX,
    NO_KIND,
    SAMPLE,
    Feature,
    column,
    example,
    field,
    floats,
    ints,
    offset_of,
    place,
    plain,
    read,
    read_until_error,
    read_x,
    step_column,
)
from unspool import raw, steps, tensor


def assert_second_record_is_refused(path, declaration):
    records, error = read_until_error(path, {"x": declaration})
    assert isinstance(error, unspool.SchemaError)
    assert (len(records), error.record, error.field) == (1, 1, "x")


def test_list_selects_in_its_order():
    ds = unspool.open(SAMPLE, ["text", "id"])
    assert list(ds.schema) == list(next(iter(ds))) == list(next(iter(ds.batches(2))))
    assert list(ds.schema) == ["text", "id"]


def test_dict_renames_and_may_read_a_field_twice(write):
    fields = {"a": "x", "b": tensor("x", dtype="float32"), "x": tensor(shape=(None,))}
    ds = unspool.open(write(column(1, 2)), fields)
    assert [(f.name, f.source, f.dtype, f.shape) for f in ds.schema.values()] == [
        ("a", "x", "int64", ()),
        ("b", "x", "float32", ()),
        ("x", "x", "int64", (None,)),
    ]
    assert list(map(plain, ds)) == [{"a": 1, "b": 1.0, "x": [1]}, {"a": 2, "b": 2.0, "x": [2]}]


def test_schema_serves_as_declarations(write):
    payloads = [
        example({"a": 1, "b": [1, 2], "s": 1}, {"s": [1, [2, 3]], "t": [0.5, NO_KIND]}),
        example({"b": 3, "c": NO_KIND}, {}),
    ]
    for path in (SAMPLE, write(payloads)):
        assert read(path, unspool.open(path).schema) == read(path)


def test_unselected_fields_are_not_parsed(write):
    cut_varint = Feature(field(3, field(1, b"\x80")))
    path = write([example({"x": n, "y": y}) for n, y in enumerate([1, b"a", 0.5, cut_varint])])
    assert read_x(path, tensor(dtype="int64", shape=())) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "fields",
    [
        ["ratng"],
        {"r": "ratng"},
        {"r": tensor("ratng", default=0)},
        {"ratng": tensor(dtype="int64", shape=())},
    ],
)
def test_unknown_name_offers_near_ones(fields):
    with pytest.raises(unspool.SchemaError, match="rating") as caught:
        unspool.open(SAMPLE, fields)
    assert "ratng" in str(caught.value)


@pytest.mark.parametrize(
    ("declaration", "value"),
    [
        (tensor(dtype="float32", shape=(), default=1), 1),
        (unspool.image(channels=1, size=(1, 2), default=0), [[[0], [0]]]),
    ],
)
def test_unknown_name_with_a_default_warns(declaration, value):
    with pytest.warns(UserWarning, match='no record has a field named "weight_kg".* default'):
        assert read(SAMPLE, {"weight_kg": declaration}) == [{"weight_kg": value}] * 200


def test_unknown_name_that_stays_missing_is_accepted_in_silence():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        records = read(SAMPLE, {"weight_kg": tensor(dtype="float32", shape=(), default=None)})
    assert records == [{"weight_kg": None}] * 200


def test_unknown_name_near_a_stored_one_warns():
    with pytest.warns(UserWarning, match="rating"):
        records = read(SAMPLE, {"ratng": tensor(dtype="int64", shape=(), default=0)})
    assert records == [{"ratng": 0}] * 200


def test_unknown_varying_field_warns_and_is_empty():
    with pytest.warns(UserWarning, match="weight_kg"):
        records = read(SAMPLE, {"weight_kg": tensor(dtype="float32", shape=(None,))})
    assert records == [{"weight_kg": []}] * 200


@pytest.mark.parametrize("absent", [None, NO_KIND], ids=["no key", "no kind"])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"shape": (2,), "default": 7}, [7, 7]),
        ({"shape": (2,), "default": [7, 8]}, [7, 8]),
        ({"shape": (2, 1), "default": np.array([[7], [8]])}, [[7], [8]]),
        ({"shape": (2,), "default": None}, None),
        ({"shape": (None,)}, []),
        ({"shape": (None, 2)}, []),
        ({"shape": (None,), "default": None}, None),
        ({"shape": (None,), "default": [7, 8, 9]}, [7, 8, 9]),
    ],
)
def test_absent_field(write, absent, options, expected):
    assert read_x(write(column([1, 2], absent)), tensor(dtype="int64", **options))[1] == expected


@pytest.mark.parametrize(
    ("stored", "dtype", "default"),
    [(1, "int64", INT64_MAX), (1, "bool", True), (b"a", "bytes", b"\xff\0"), (b"a", "str", "é")],
)
def test_default_is_exact(write, stored, dtype, default):
    declared = tensor(dtype=dtype, shape=(), default=default)
    assert read_x(write(column(stored, None)), declared)[1] == default


@pytest.mark.parametrize(
    ("options", "second"),
    [
        ({"shape": ()}, None),
        ({"shape": ()}, NO_KIND),
        ({"shape": ()}, [1, 2]),
        ({"shape": (), "default": 0}, ints()),
        ({"shape": (), "default": 0}, b"a"),
        ({"shape": (None,)}, b"a"),
    ],
)
def test_record_that_does_not_fit_its_declaration(write, options, second):
    payloads = column(1, second, 1)
    path = write(payloads)
    records, error = read_until_error(path, {"x": tensor(dtype="int64", **options)})
    assert len(records) == 1
    assert isinstance(error, unspool.SchemaError)
    assert (*place(error), error.field) == (str(path), 1, offset_of(payloads, 1), "x")


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((2, 3), [[0, 1, 2], [3, 4, 5]]),
        ((None, 2), [[0, 1], [2, 3], [4, 5]]),
        ((2, None), [[0, 1, 2], [3, 4, 5]]),
        ((None, 1, 3), [[[0, 1, 2]], [[3, 4, 5]]]),
    ],
)
def test_shape_is_filled_row_by_row(write, shape, expected):
    assert read_x(write(column(list(range(6)))), tensor(shape=shape)) == [expected]


@pytest.mark.parametrize("shape", [(2,), (None, 2)])
def test_count_that_does_not_fit_the_shape(write, shape):
    assert_second_record_is_refused(write(column([1, 2], [1, 2, 3])), tensor(shape=shape))


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "uint8", "uint16", "uint32"])
def test_narrow_integers_take_their_range_and_no_more(write, dtype):
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    [record] = unspool.open(write(column([low, high])), {"x": tensor(dtype=dtype)})
    np.testing.assert_array_equal(record["x"], np.array([low, high], dtype), strict=True)
    for outside in (low - 1, high + 1):
        assert_second_record_is_refused(write(column(0, outside)), tensor(dtype=dtype))


@pytest.mark.parametrize(
    ("stored", "dtype"),
    [
        ([-3, 2**24], "float32"),
        ([-3, 2**53], "float64"),
        ([0.5, -2.0], "float16"),
        ([0.5, -2.0], "float64"),
        ([3.0, -2.0], "int32"),
        ([0, INT64_MAX], "uint64"),
        ([0, 1], "bool"),
        ([0, 1], np.int16),
        ([0, 1], np.dtype("uint8")),
    ],
)
def test_declared_dtype_converts(write, stored, dtype):
    [record] = unspool.open(write(column(stored)), {"x": tensor(dtype=dtype)})
    np.testing.assert_array_equal(record["x"], np.array(stored, dtype), strict=True)


@pytest.mark.parametrize(
    ("good", "bad", "dtype"),
    [
        (1.0, 1.5, "int64"),
        (1.0, float("nan"), "int64"),
        (1.0, float("inf"), "int64"),
        (1.0, 2.0**63, "int64"),
        (1.0, 256.0, "uint8"),
        (1, 2, "bool"),
        (1, -1, "bool"),
        (b"a", b"\xff", "str"),
        ([b"a", b"b"], [b"\xc3", b"\xa9"], "str"),
    ],
)
def test_value_that_the_dtype_cannot_hold(write, good, bad, dtype):
    assert_second_record_is_refused(write(column(good, bad)), tensor(dtype=dtype))


def test_text(write):
    path = write(column("é\0".encode(), b""))
    assert read_x(path, tensor(dtype="str")) == ["é\0", ""]
    assert read_x(path, tensor(dtype="str", shape=(None,))) == [["é\0"], [""]]


@pytest.mark.parametrize(("stored", "dtype"), [(b"1", "int64"), (1, "bytes"), (0.5, "str")])
def test_bytes_and_numbers_do_not_convert(write, stored, dtype):
    with pytest.raises(unspool.SchemaError) as caught:
        read_x(write(column(stored)), tensor(dtype=dtype))
    assert caught.value.field == "x"


@pytest.mark.parametrize(
    "declared",
    [steps(tensor(dtype="int32", shape=(2,))), tensor(dtype="int32", shape=(None, 2))],
    ids=["steps", "tensor"],
)
@pytest.mark.parametrize(
    "payloads",
    [step_column([[1, 2], [3, 4]], [], None), column([1, 2, 3, 4], ints(), None)],
    ids=["feature list", "flat list"],
)
def test_rows_of_a_feature_list_or_a_flat_list(write, declared, payloads):
    ds = unspool.open(write(payloads), {"x": declared})
    values = [record["x"] for record in ds]
    assert ds.schema["x"].shape == (None, 2)
    assert [value.shape for value in values] == [(2, 2), (0, 2), (0, 2)]
    np.testing.assert_array_equal(values[0], np.array([[1, 2], [3, 4]], "int32"), strict=True)


@pytest.mark.parametrize("step", [[1, 2, 3, 4], ints(), NO_KIND, [b"a", b"b"]])
def test_step_that_does_not_fit(write, step):
    path = write(step_column([[1, 2]], [[1, 2], step]))
    assert_second_record_is_refused(path, steps(tensor(dtype="int64", shape=(2,))))


def test_default_fills_steps_with_no_kind(write):
    declared = steps(tensor(dtype="int64", shape=(), default=-1))
    assert read_x(write(step_column([1, NO_KIND, 3])), declared) == [[1, -1, 3]]


def test_default_of_none_keeps_an_absent_list_missing(write):
    declared = steps(tensor(dtype="int64", shape=(), default=None))
    assert read_x(write(step_column([1], [], None)), declared) == [[1], [], None]


@pytest.mark.parametrize("payloads", [step_column([b"\1\2", b"\3\4"]), column([b"\1\2", b"\3\4"])])
def test_steps_of_raw_values(write, payloads):
    assert read_x(write(payloads), steps(raw(dtype="uint8", shape=(2,)))) == [[[1, 2], [3, 4]]]


@pytest.mark.parametrize(
    ("stored", "options", "expected"),
    [
        (b"\1\0\2\0", {"dtype": "int16", "shape": (2, 1)}, np.array([[1], [2]], "int16")),
        (b"\0\1\0\2", {"dtype": ">i2", "shape": (None,)}, np.array([1, 2], "int16")),
        (b"", {"dtype": "int16", "shape": (None, 3)}, np.zeros((0, 3), "int16")),
        (struct.pack("<d", 0.1), {"dtype": "float64", "shape": ()}, np.float64(0.1)),
        (b"\xff" * 8, {"dtype": "uint64", "shape": ()}, np.uint64(2**64 - 1)),
        (b"\xc0\x3f\0\xc0", {"dtype": "bfloat16", "shape": (2,)}, np.array([1.5, -2], "float32")),
        (b"\1\0", {"dtype": "bool", "shape": (2,)}, np.array([True, False])),
        (struct.pack("<2f", 1, 2), {"dtype": "complex64", "shape": ()}, np.complex64(1 + 2j)),
        ([b"\1", b"\2\3"], {"dtype": "uint8", "shape": (3,)}, np.array([1, 2, 3], "uint8")),
        (
            [b"\1", b"\2\3\4"],
            {"dtype": "uint8", "shape": (2, 2), "fixed_length": 2},
            np.array([[1, 0], [2, 3]], "uint8"),
        ),
    ],
)
def test_raw(write, stored, options, expected):
    ds = unspool.open(write(column(stored)), {"y": raw("x", **options)})
    [record] = ds
    np.testing.assert_array_equal(record["y"], expected, strict=True)
    assert (ds.schema["y"].dtype, ds.schema["y"].encoding) == (expected.dtype.name, "raw")


def test_raw_default(write):
    path = write(column(b"\1\2", None))
    assert read_x(path, raw(dtype="uint8", shape=(2,), default=9)) == [[1, 2], [9, 9]]
    assert read_x(path, raw(dtype="uint8", shape=(2,), default=None)) == [[1, 2], None]


@pytest.mark.parametrize(
    ("shape", "second"),
    [((2,), bytes(2)), ((2,), bytes(6)), ((None,), bytes(3)), ((2,), None), ((2,), [1, 2])],
)
def test_raw_value_that_does_not_fit(write, shape, second):
    path = write(column(bytes(4), second))
    assert_second_record_is_refused(path, raw(dtype="int16", shape=shape))


def test_raw_dimensions_from_unselected_fields(write):
    path = write(
        [example({"h": 1, "x": b"\1\2", "w": 2}), example({"x": b"\1\2\3", "w": 1, "h": 3})]
    )
    fields = {"x": raw(dtype="uint8", shape=("h", "w", 1))}
    assert unspool.open(path, fields).schema["x"].shape == (None, None, 1)
    assert read(path, fields) == [{"x": [[[1], [2]]]}, {"x": [[[1]], [[2]], [[3]]]}]


@pytest.mark.parametrize(
    "sizes",
    [
        {"h": 3, "w": 2},
        {"h": -2, "w": -2},
        {"h": 2**62 + 1, "w": 4},
        {"h": 2},
        {"h": 2, "w": floats()},
    ],
    ids=["too large", "negative", "product wraps to the size", "absent", "no value"],
)
def test_raw_dimensions_that_do_not_fit(write, sizes):
    path = write([example({"x": bytes(4)} | size) for size in ({"h": 2, "w": 2}, sizes)])
    records, error = read_until_error(path, {"x": raw(dtype="uint8", shape=("h", "w"))})
    assert isinstance(error, unspool.SchemaError)
    assert (len(records), error.record) == (1, 1)


@pytest.mark.parametrize(
    "declare",
    [
        pytest.param(lambda: tensor(dtype="int65"), id="unknown dtype"),
        pytest.param(lambda: tensor(shape=(-2,)), id="negative dimension"),
        pytest.param(lambda: tensor(shape=(1.5,)), id="fractional dimension"),
        pytest.param(lambda: tensor(encoding="rot13"), id="unknown encoding"),
        pytest.param(
            lambda: tensor(dtype="int64", shape=(2,), default=[1, 2, 3]), id="default size"
        ),
        pytest.param(lambda: tensor(dtype="uint8", shape=(), default=256), id="default range"),
        pytest.param(lambda: tensor(dtype="int64", shape=(), default=b"a"), id="default kind"),
        pytest.param(lambda: raw(dtype="str", shape=()), id="raw text"),
        pytest.param(lambda: raw(dtype="uint8"), id="raw without a shape"),
        pytest.param(lambda: steps(3), id="steps of a number"),
        pytest.param(lambda: 3, id="a number"),
    ],
)
def test_bad_declaration(declare):
    with pytest.raises((ValueError, TypeError)):
        unspool.open(SAMPLE, {"id": declare()})


@pytest.mark.parametrize("encoding", ["json", "msgpack", "npz"])
@pytest.mark.parametrize("default", [b"\x92", ""])
def test_the_default_of_a_document_must_be_one(write, encoding, default):
    path = write([example({"id": 0}), example({"x": b"1"})])
    with pytest.raises(ValueError, match="the default cannot be decoded"):
        read(path, {"x": tensor(encoding=encoding, default=default)})


def test_the_default_of_a_document_is_decoded(write):
    path = write([example({"x": b"[1]"}), example({"id": 0})])
    assert read(path, {"x": tensor(encoding="json", default="[2]")}) == [{"x": [1]}, {"x": [2]}]
