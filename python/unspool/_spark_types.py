"""Arrow columns in the plain types that Spark has, and what restores them for writing."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
import pyarrow as pa

from unspool._declarations import Declaration
from unspool._native import NOTE, NOTE_VERSION
from unspool._schema import Field

WIDER = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.large_binary(): pa.binary(),
    pa.large_string(): pa.string(),
}


def plain(array: pa.Array) -> pa.Array:
    """Each dimension becomes a level of lists, and each number the smallest type that holds it."""
    kind = array.type
    if getattr(kind, "extension_name", None) == "arrow.variable_shape_tensor":
        data, shape = array.storage.field("data"), array.storage.field("shape")
        shapes = shape.flatten().to_numpy().reshape(-1, shape.type.list_size)
        return _nested(data.filter(array.is_valid()).flatten(), shapes, array.is_null())
    if isinstance(kind, pa.BaseExtensionType):
        return plain(array.storage)
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        lengths = array.value_lengths().fill_null(0).to_numpy()
        return _lists(lengths, plain(array.flatten()), array.is_null())
    if isinstance(kind, pa.StructType):
        members = [plain(member) for member in array.flatten()]
        return pa.StructArray.from_arrays(members, kind.names, mask=array.is_null())
    return array.cast(WIDER.get(kind, kind))


def _lists(lengths: Any, items: pa.Array, missing: pa.Array | None = None) -> pa.Array:
    offsets = pa.array(np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]), pa.int32())
    return pa.ListArray.from_arrays(offsets, items, mask=missing)


def _nested(elements: pa.Array, shapes: Any, missing: pa.Array) -> pa.Array:
    shapes = shapes * ~missing.to_numpy(zero_copy_only=False)[:, None]
    array = plain(elements)
    for axis in range(shapes.shape[1] - 1, 0, -1):
        array = _lists(np.repeat(shapes[:, axis], shapes[:, :axis].prod(axis=1)), array)
    return _lists(shapes[:, 0], array, missing)


def note(field: Field, spark_type: str) -> dict[str, str]:
    """Metadata for a Spark column, with the dtype and the shape that its type does not show."""
    kept = ("steps", "dim", "encoding") if field.encoding == "sparse" else ("steps",)
    members = {key: value for key, value in field._members.items() if key in kept}
    members |= {"dtype": field.dtype, "shape": list(field.shape)}
    return {NOTE: json.dumps({"type": spark_type, "members": members, "encoding": field.encoding})}


def restored(field: pa.Field, noted: str | None, spark_type: str) -> tuple[pa.Field, Any]:
    """The Arrow field to cast a column to, and the name or declaration to write it by."""
    found = json.loads(noted) if noted else {}
    field = field.remove_metadata()
    if found.get("type") != spark_type:
        return field, None
    members = found["members"]
    if found["encoding"] == "sparse":
        arrow_note = json.dumps({"version": NOTE_VERSION, "stored": members})
        return field.with_metadata({NOTE: arrow_note}), None
    if found["encoding"] == "json":
        return field.with_type(pa.json_()), None
    if members["dtype"] in ("bytes", "str") or members["dtype"].startswith("complex"):
        return field, None
    if members["dtype"] == "uint64":
        field = field.with_type(_with_elements(field.type, pa.uint64()))
    return field, Declaration(members | {"default": None})


def _with_elements(kind: pa.DataType, elements: pa.DataType) -> pa.DataType:
    is_list = isinstance(kind, pa.ListType | pa.LargeListType)
    return pa.list_(_with_elements(kind.value_type, elements)) if is_list else elements
