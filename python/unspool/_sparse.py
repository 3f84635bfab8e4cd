"""Sequences of sparse vectors."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray


class Sparse:
    """A CSR matrix with a row for each step. Entries keep their stored order, repeats too.

    Attributes:
        values: The entries of all steps.
        indices: The column of each entry.
        indptr: Where each step starts in those, and where the last one ends.
        shape: The steps, and the length of their vectors, which is None if it is not known.
    """

    __module__ = "unspool"
    __slots__ = ("indices", "indptr", "shape", "values")

    def __init__(
        self,
        values: NDArray[Any],
        indices: NDArray[np.int32],
        indptr: NDArray[np.int64],
        shape: tuple[int, int | None],
    ) -> None:
        self.values = values
        self.indices = indices
        self.indptr = indptr
        self.shape = shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the values."""
        return self.values.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def to_dense(self) -> NDArray[Any]:
        """The matrix as an array. Entries with the same index add up."""
        dense = np.zeros(self._known_shape(), self.dtype)
        steps = np.repeat(np.arange(len(self)), np.diff(self.indptr))
        np.add.at(dense, (steps, self.indices), self.values)
        return dense

    def to_scipy(self) -> Any:
        """The matrix as a `scipy.sparse.csr_array`, with memory of its own."""
        from scipy.sparse import csr_array  # type: ignore[import-untyped]

        # SciPy sorts entries in place, which would change the batch.
        return csr_array((self.values, self.indices, self.indptr), self._known_shape(), copy=True)

    def _known_shape(self) -> tuple[int, int]:
        steps, dim = self.shape
        if dim is None:
            raise ValueError("the file does not store dim: declare it with unspool.sparse(dim=...)")
        return steps, dim

    def _between(self, start: int, end: int) -> Sparse:
        indptr = self.indptr[start : end + 1]
        entries = slice(indptr[0], indptr[-1])
        shape = (end - start, self.shape[1])
        return Sparse(self.values[entries], self.indices[entries], indptr - indptr[0], shape)

    def _take(self, steps: NDArray[np.int64]) -> Sparse:
        indptr, entries = regather(self.indptr[steps], np.diff(self.indptr)[steps])
        shape = (len(steps), self.shape[1])
        return Sparse(self.values[entries], self.indices[entries], indptr, shape)

    def __repr__(self) -> str:
        return f"<Sparse: {self.shape} of {self.dtype}, {len(self.values)} entries>"


def regather(
    starts: NDArray[np.int64], lengths: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The offsets of just these stretches, and where each of their items was."""
    kept = np.concatenate([np.zeros(1, np.int64), np.cumsum(lengths)])
    return kept, np.arange(kept[-1]) + np.repeat(starts - kept[:-1], lengths)
