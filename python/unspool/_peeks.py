"""Keeping a loader's threads and windows between the steps of `next(iter(loader))`."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any


class Peeks:
    """Loops that are left after one batch. The first keeps nothing, since no other may follow."""

    def __init__(self) -> None:
        self._place: object = None
        self._batches: Generator[Any] | None = None
        self._is_repeated = False

    def resume(self, place: object) -> Generator[Any] | None:
        """The kept batches, if they go on from where a new loop starts."""
        self._is_repeated = place is not None and place == self._place
        batches, self._batches, self._place = self._batches, None, None
        return batches if self._is_repeated else None

    def leave(self, batches: Generator[Any], place: object) -> None:
        """`place` is where the loader stood after the loop's only batch, or else None."""
        self._place = place
        self._batches = batches if place is not None and self._is_repeated else None
        if self._batches is None:
            batches.close()
