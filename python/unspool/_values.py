"""Values of rarer types, made into those that the writer takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from unspool._ragged import Ragged
from unspool._sparse import Sparse


def plain(value: Any) -> object:
    """The same value as a native array, or as Python's own numbers, bytes, lists and dicts."""
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence | Ragged):
        return list(value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if type(value) is complex:
        return np.complex128(value)
    if getattr(value, "mode", None) in ("P", "CMYK", "YCbCr"):
        raise TypeError(f"convert an image of mode {value.mode} to RGB, or pass its file's bytes")
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        return None if np.ma.getmaskarray(value).all() and value.ndim == 0 else list(value)
    if any(hasattr(value, name) for name in ("__array__", "__array_interface__")):
        array = np.asarray(value)
        if array.dtype.kind in "SUOT":
            return array.tolist()
        if array.dtype.kind in "biufc" and array.dtype.char not in "gG":
            return array.astype(array.dtype.newbyteorder("="), copy=False)
        raise TypeError(f"the dtype {array.dtype} cannot be written")
    raise TypeError(f"a {type(value).__name__} cannot be written")


def sparse_parts(value: Any) -> tuple[list[Any], list[Any], int | None] | None:
    """The indices and values of each row of a `Sparse` or a SciPy matrix, and the rows' length."""
    if isinstance(value, Sparse):
        values = value.values
    elif hasattr(value, "tocsr"):
        value = value.reshape(-1, value.shape[-1]).tocsr()
        values = value.data
    else:
        return None
    steps = [slice(*ends) for ends in zip(value.indptr[:-1], value.indptr[1:], strict=True)]
    # With no step, only an empty array can still say what the dtype is.
    rows: list[Any] = [
        [part[step] for step in steps] or part[:0].reshape(0, 0) for part in (value.indices, values)
    ]
    return rows[0], rows[1], value.shape[1]
