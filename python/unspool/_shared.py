"""Pickles in memory that processes share, whose large arrays are read where they lie."""

from __future__ import annotations

import io
import itertools
import mmap
import os
import pickle
import sys
import tempfile
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Smaller arrays are copied, so that keeping a batch's labels does not keep its pictures.
LARGE = 16 << 10
ALIGNMENT = 64
# Stands for the slot's bytes in a pickle.
MEMORY = pickle.PickleBuffer(bytearray(1))

Bytes = NDArray[np.uint8]


class Slot:
    """Holds a batch, and after it what a transform made of it.

    It has no name, so nothing outlasts the processes, however they end.
    """

    def __init__(self, descriptor: int | None = None) -> None:
        self._map: mmap.mmap | None = None
        self.descriptor = -1
        self.descriptor = _unnamed_file() if descriptor is None else descriptor

    def __del__(self, close: Any = os.close) -> None:
        if self.descriptor >= 0:
            close(self.descriptor)

    def bytes(self, size: int) -> Bytes:
        """At least that many, as a new array. Views of it keep it alive."""
        if self._map is None or len(self._map) < size:
            if (length := os.fstat(self.descriptor).st_size) < size:
                # Pages cost nothing until they are written.
                os.ftruncate(self.descriptor, length := 2 * size + mmap.PAGESIZE)
            self._map = mmap.mmap(self.descriptor, length)
        return np.frombuffer(self._map, np.uint8)

    def dump(self, value: Any, start: int = 0, held: Bytes | None = None) -> tuple[int, int]:
        """Write from `start` on, and say where the pickle lies. Views of `held` are not copied."""
        pickler = _Pickler(stream := io.BytesIO(), start, held)
        pickler.dump(value)
        start, end = pickler.end, pickler.end + stream.tell()
        memory = self.bytes(end)
        for array, offset, strides in pickler.arrays:
            np.copyto(np.ndarray(array.shape, array.dtype, memory.data, offset, strides), array)
        memory.data[start:end] = stream.getbuffer()
        return start, end


def load(memory: Bytes, start: int, end: int) -> Any:
    """What `dump` wrote. Its large arrays are views of `memory`, or copies if that is read-only."""
    return pickle.loads(memory.data[start:end], buffers=itertools.repeat(memory))


def _unnamed_file() -> int:
    if sys.platform == "linux":
        # Unlike /dev/shm, it has no limit of its own in a container.
        return os.memfd_create("unspool")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


class _Pickler(pickle.Pickler):
    """Gives each large array a place, and pickles only that."""

    def __init__(self, stream: io.BytesIO, start: int, held: Bytes | None) -> None:
        super().__init__(stream, 5, buffer_callback=lambda buffer: buffer is not MEMORY)
        self.end, self._held = start, held
        self.arrays: list[tuple[NDArray[Any], int, tuple[int, ...]]] = []

    def reducer_override(self, value: Any) -> Any:
        if type(value) is np.ndarray and value.nbytes >= LARGE and not value.dtype.hasobject:
            return _array, (value.shape, value.dtype, MEMORY, *self._place(value))
        torch = sys.modules.get("torch")
        if torch is not None and isinstance(value, torch.Tensor) and _is_dense(value, torch):
            # NumPy lacks some of the dtypes, but has an integer of each one's size.
            integer = getattr(torch, f"int{8 * value.element_size()}")
            array = value.as_subclass(torch.Tensor).view(integer).numpy()
            return _tensor, (array, value.dtype, type(value), vars(value))
        return NotImplemented

    def _place(self, array: NDArray[Any]) -> tuple[int, tuple[int, ...]]:
        if self._held is not None and array.flags.writeable:
            offset = array.ctypes.data - self._held.ctypes.data
            if 0 <= offset < len(self._held):
                return offset, array.strides
        offset = -(-self.end // ALIGNMENT) * ALIGNMENT
        # The axes keep their order in memory, which makes the copy a plain one.
        strides = (array if array.flags.forc else np.empty_like(array)).strides
        self.arrays.append((array, offset, strides))
        self.end = offset + array.nbytes
        return offset, strides


def _is_dense(tensor: Any, torch: Any) -> bool:
    """Whether its elements and attributes are all that there is to it."""
    kind = type(tensor)
    return (
        kind.__reduce_ex__ is torch.Tensor.__reduce_ex__
        and kind.__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and tensor.is_cpu
        and tensor.layout is torch.strided
        and not (tensor.requires_grad or tensor.is_quantized or tensor.is_nested)
        and not (tensor.is_complex() or tensor.is_neg())
    )


def _array(*place: Any) -> NDArray[Any]:
    array: NDArray[Any] = np.ndarray(*place)
    return array if array.flags.writeable else array.copy("K")


def _tensor(array: NDArray[Any], dtype: Any, kind: Any, attributes: dict[str, Any]) -> Any:
    import torch

    tensor = torch.from_numpy(array).view(dtype)
    if kind is not torch.Tensor:
        tensor = tensor.as_subclass(kind)
    vars(tensor).update(attributes)
    return tensor
