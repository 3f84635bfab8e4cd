"""Batches as PyTorch tensors that share their memory. Only `to="torch"` imports this."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

from unspool._errors import SchemaError
from unspool._ragged import Ragged
from unspool._sparse import Sparse

Change = Callable[[Any], Any]


class _Tensors:
    """A container whose arrays are tensors."""

    __slots__ = ()

    def to(self, *arguments: Any, **options: Any) -> Any:
        """The same on another device. It takes what `Tensor.to` does. Offsets stay integers."""
        device = torch.empty(0).to(*arguments, **options).device
        blocking = {"non_blocking": options.get("non_blocking", False)}
        return _rebuilt(
            self,
            lambda values: values.to(*arguments, **options),
            lambda places: places.to(device, **blocking),
            TENSORS,
        )

    def pin_memory(self) -> Any:
        """The same in page-locked memory."""
        return _rebuilt(self, torch.Tensor.pin_memory, torch.Tensor.pin_memory, TENSORS)

    def _arrays(self) -> Any:
        return _rebuilt(self, _array, _array, ARRAYS)

    def _tensor(self, value: Any) -> Any:
        """What the NumPy twin gave, on this one's device."""
        if isinstance(value, list | tuple):
            return type(value)(map(self._tensor, value))
        container: Any = self
        places = container.offsets if isinstance(self, Ragged) else container.indptr
        return _converted(value).to(places.device)


class TensorRagged(_Tensors, Ragged):
    """A `Ragged` of tensors."""

    __slots__ = ()

    @property
    def lengths(self) -> Any:
        offsets: Any = self.offsets
        return offsets.diff()

    def __getitem__(self, index: Any) -> Any:
        index = _array(index) if isinstance(index, torch.Tensor) else index
        return self._tensor(self._arrays()[index])

    def __iter__(self) -> Iterator[Any]:
        return map(self._tensor, self._arrays())

    def pad(self, value: Any = 0, length: int | None = None, *, truncate: bool = False) -> Any:
        return self._tensor(self._arrays().pad(value, length, truncate=truncate))

    def __repr__(self) -> str:
        return repr(self._arrays()).replace(" items of ", " tensors of ")


class TensorSparse(_Tensors, Sparse):
    """A `Sparse` of tensors."""

    __slots__ = ()

    def to_dense(self) -> Any:
        return self._tensor(self._arrays().to_dense())

    def to_scipy(self) -> Any:
        return self._arrays().to_scipy()


ARRAYS = (Ragged, Sparse)
TENSORS = (TensorRagged, TensorSparse)


def _array(tensor: torch.Tensor) -> Any:
    return tensor.numpy(force=True)


def _rebuilt(column: Any, values: Change, places: Change, classes: tuple[Any, Any]) -> Any:
    if isinstance(column, Ragged):
        shapes = None if column.shapes is None else places(column.shapes)
        inner = _rebuilt(column.values, values, places, classes)
        return classes[0](inner, places(column.offsets), shapes)
    if isinstance(column, Sparse):
        indices, indptr = places(column.indices), places(column.indptr)
        return classes[1](values(column.values), indices, indptr, column.shape)
    return values(column)


def _converted(column: Any) -> Any:
    return _rebuilt(column, torch.from_numpy, torch.from_numpy, TENSORS)


def tensors(batch: dict[str, Any]) -> dict[str, Any]:
    """Bytes, text and documents stay as they are."""
    for name, column in batch.items():
        levels = [column]
        while isinstance(levels[-1], Ragged) and levels[-1]._string is None:
            levels.append(levels[-1].values)
        if isinstance(levels[-1], Ragged):
            continue
        if isinstance(levels[-1], np.ma.MaskedArray) or any(
            level._missing is not None for level in levels[:-1]
        ):
            raise SchemaError(
                f'field "{name}": a value is missing, which a tensor cannot show. Declare a '
                "default, as in unspool.tensor(default=0)",
                field=name,
            )
        batch[name] = _converted(column)
    return batch


def pinner() -> Change:
    """A function that pins all tensors in what it is given, for the caller's device."""
    if not torch.cuda.is_available():
        warnings.warn("pin_memory does nothing, since there is no CUDA device", stacklevel=5)
        return lambda batch: batch
    device = torch.cuda.current_device()

    def pinned(batch: Any) -> Any:
        # Another thread would otherwise set up the first device.
        with torch.cuda.device(device):
            return _pinned(batch)

    return pinned


def _pinned(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _pinned(item) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_pinned, value))
    return value.pin_memory() if hasattr(value, "pin_memory") else value
