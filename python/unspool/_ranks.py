"""Which of how many processes this one is."""

from __future__ import annotations

import os
import sys


class Ranks:
    """Asks again each time, since a loader is often made before its process group."""

    def __init__(self, rank: int | None, world_size: int | None) -> None:
        self._rank, self._world_size = rank, world_size
        # Outlives the group, for a state that is saved after training.
        self._found: tuple[int, int] | None = None

    def __call__(self) -> tuple[int | None, int | None]:
        """The rank and the world size, as far as they are known. The engine checks them."""
        rank, world_size = self._rank, self._world_size
        if world_size is None or (rank is None and world_size != 1):
            self._found = _of_torch() or _of_jax() or _of_environment() or self._found
            if self._found is not None:
                rank = self._found[0] if rank is None else rank
                world_size = self._found[1] if world_size is None else world_size
        return rank, world_size


def _of_torch() -> tuple[int, int] | None:
    group = sys.modules.get("torch.distributed")
    if group is None or not (group.is_available() and group.is_initialized()):
        return None
    return group.get_rank(), group.get_world_size()


def _of_jax() -> tuple[int, int] | None:
    # Asking for the index starts the backend, after which no cluster can be joined.
    jax = sys.modules.get("jax")
    if jax is None or not getattr(jax.distributed, "is_initialized", bool)():
        return None
    return jax.process_index(), jax.process_count()


def _of_environment() -> tuple[int, int] | None:
    rank, world_size = os.environ.get("RANK"), os.environ.get("WORLD_SIZE")
    if not rank or not world_size:
        return None
    if not (rank.isdecimal() and world_size.isdecimal() and int(rank) < int(world_size)):
        raise ValueError(
            f"the environment has RANK={rank} and WORLD_SIZE={world_size}, which is no rank among "
            "that many. Correct them, or give the loader rank and world_size"
        )
    return int(rank), int(world_size)
