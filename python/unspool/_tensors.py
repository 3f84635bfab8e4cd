"""The tensors of a pack: a mapping that reads each when it is first asked for."""

from __future__ import annotations

import ast
import importlib
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import ArrayLike, NDArray

from unspool._errors import FormatError
from unspool._native import StoredTensor

# What `dtype.isbuiltin` is for a dtype that another package has added.
ADDED = 2


class Tensors(MutableMapping[str, NDArray[Any]]):
    """Arrays by name. One that has been read is kept, so that changes to it last."""

    def __init__(self, tensors: Mapping[str, Any]) -> None:
        self._items: dict[str, StoredTensor | NDArray[Any]] = {}
        for name, value in (tensors._items if isinstance(tensors, Tensors) else tensors).items():
            self[name] = value

    def __getitem__(self, name: str) -> NDArray[Any]:
        item = self._items[name]
        if isinstance(item, StoredTensor):
            array = _read(name, item)
            # Another thread may have read it meanwhile, and changed what it got.
            if self._items[name] is item:
                self._items[name] = array
            return self[name]
        return item

    def __setitem__(self, name: str, value: ArrayLike | StoredTensor) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a tensor's name is a str, not {name!r}")
        if isinstance(value, np.ma.MaskedArray) and value.mask.any():
            raise ValueError(f"no pack can hold the mask of {name!r}; use .filled()")
        self._items[name] = value if isinstance(value, StoredTensor) else np.asarray(value)

    def __delitem__(self, name: str) -> None:
        del self._items[name]

    def __contains__(self, name: object) -> bool:
        return name in self._items

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def clear(self) -> None:
        self._items.clear()

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensors, (dict(self),)

    def __repr__(self) -> str:
        def form(item: StoredTensor | NDArray[Any]) -> str:
            if isinstance(item, StoredTensor):
                dtype, shape, _ = item.describe()
                return f"{dtype} {tuple(shape)}"
            return f"{item.dtype} {item.shape}"

        return "{" + ",\n ".join(f"{name!r}: {form(it)}" for name, it in self._items.items()) + "}"

    def _for_saving(self) -> list[tuple[str, object]]:
        return [
            (name, item if isinstance(item, StoredTensor) else _elements(item))
            for name, item in self._items.items()
        ]


def _read(name: str, stored: StoredTensor) -> NDArray[Any]:
    text, shape, size = stored.describe()
    elements = np.empty(size, np.uint8)
    stored.read_into(elements)
    dtype = _dtype(name, text)
    array: NDArray[Any] = np.ndarray(shape, dtype, elements)
    return array if dtype.isnative else array.astype(dtype.newbyteorder("="))


def _dtype(name: str, text: str) -> np.dtype[Any]:
    def unknown(reason: str) -> FormatError:
        return FormatError(f"the tensor {name!r} has the dtype {text}, {reason}", field=name)

    if text.startswith("packed_"):
        raise unknown("whose elements share bytes. It can be saved again, but not read")
    if text.startswith(("bfloat", "float8")):
        try:
            scalar: type[np.generic] = getattr(importlib.import_module("ml_dtypes"), text)
        except (ImportError, AttributeError):
            raise unknown("which NumPy lacks. To read it: pip install -U ml_dtypes") from None
        return np.dtype(scalar)
    try:
        descr: Any = ast.literal_eval(text) if text.startswith("[") else text
        dtype = npy.descr_to_dtype(descr)
    except (TypeError, ValueError, SyntaxError) as error:
        raise unknown(f"which NumPy refuses: {error}") from None
    # Plain names stand for little-endian numbers.
    return dtype.newbyteorder("<") if text[0].isalpha() else dtype


def _elements(array: NDArray[Any]) -> tuple[str, tuple[int, ...], NDArray[np.uint8]]:
    """The dtype as the engine names it, the shape, and the bytes."""
    dtype = array.dtype
    if dtype.hasobject:
        return str(dtype), array.shape, np.empty(0, np.uint8)
    if dtype.isbuiltin == ADDED:
        text = dtype.name
    else:
        dtype = dtype if dtype.names else dtype.newbyteorder("<")
        text = str(npy.dtype_to_descr(dtype))
    flat = np.ascontiguousarray(array, dtype).reshape(-1)
    return text, array.shape, flat.view(np.uint8) if array.nbytes else np.empty(0, np.uint8)
