"""Epochs of batches for training, which can be taken up again at any step."""

from __future__ import annotations

import collections
import itertools
import operator
import sys
import warnings
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal

from unspool._dataset import Dataset
from unspool._indexed import Indexed

if TYPE_CHECKING:
    from numpy.random import Generator as Random

STATE_VERSION = 1
MODES = ("none", "full", "block")
MOST_RANKS = 2**20
# Batches that a transform works ahead.
AHEAD = 2


class Loader:
    """One rank's batches of each epoch.

    The order of an epoch depends on the data, the seed, the epoch, the shuffle and the lanes. Step
    `t` takes the next `batch_size * world_size` positions of it, and position `p` goes to rank
    `p % world_size`. A `for` loop goes on from the current position, and when it ends, the
    loader moves to the next epoch.

    Args:
        dataset: What `open` or `Dataset.indexed` gave.
        batch_size: Records in each step of one rank.
        shuffle: "full" is a permutation of all records. "block" shuffles blocks and mixes many at
            a time, for files that are dear to read at random. True chooses; False keeps the order.
        seed: For the order, for random crops and flips, and for `transform`.
        last: A last step that is not full is left out ("drop"), filled with repeats that are
            false in `__valid__` ("pad"), or short ("keep"). By default "drop" when shuffling, and
            otherwise "keep" for one rank and "pad" for several.
        rank: By default that of `torch.distributed`, if it is initialised.
        world_size: Likewise.
        lanes: For "block". A rank reads only its own share of the data if `world_size` divides
            this. By default `world_size`.
        to: "numpy", or "torch" for tensors that share the batch's memory.
        transform: Called with each batch and a NumPy generator, on another thread. The loader
            gives what it returns.
        pin_memory: With "torch", copies tensors to page-locked memory on another thread.
    """

    __module__ = "unspool"

    def __init__(
        self,
        dataset: Dataset | Indexed,
        batch_size: int = 256,
        *,
        shuffle: bool | Literal["full", "block"] = True,
        seed: int = 0,
        last: Literal["drop", "pad", "keep"] | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        lanes: int | None = None,
        to: Literal["numpy", "torch"] = "numpy",
        transform: Callable[[dict[str, Any], Random], Any] | None = None,
        pin_memory: bool = False,
    ) -> None:
        if not isinstance(dataset, Dataset | Indexed):
            raise TypeError(f"a Loader takes what unspool.open gave, not {type(dataset).__name__}")
        _choose("shuffle", shuffle, (True, False, "full", "block"))
        _choose("last", last, ("drop", "pad", "keep", None))
        _choose("to", to, ("numpy", "torch"))
        if pin_memory and to != "torch":
            raise ValueError('pin_memory needs to="torch"')
        self._rank, self._world_size = _ranks(rank, world_size)
        self._batch_size = _within("batch_size", batch_size, 1, 2**31)
        self._seed = _within("seed", seed, 0, 2**64 - 1)
        lanes = self._world_size if lanes is None else _within("lanes", lanes, 1, MOST_RANKS)
        self._chosen_last = last
        self._to, self._transform, self._pin_memory = to, transform, bool(pin_memory)
        self._data = dataset if isinstance(dataset, Indexed) else dataset.indexed()
        chosen = "block" if self._data._native.prefers_blocks() else "full"
        self._mode = shuffle if isinstance(shuffle, str) else chosen if shuffle else "none"
        self._lanes = lanes if self._mode == "block" else None
        self._epoch = self._position = 0
        # Counts the moves, so that an earlier loop cannot undo one.
        self._moves = 0

    @property
    def _last(self) -> str:
        unshuffled = "keep" if self._world_size == 1 else "pad"
        return self._chosen_last or (unshuffled if self._mode == "none" else "drop")

    def __len__(self) -> int:
        """This rank's steps in a whole epoch."""
        count, step = len(self._data), self._batch_size * self._world_size
        if self._last == "keep":
            return -(-len(range(self._rank, count, self._world_size)) // self._batch_size)
        return count // step if self._last == "drop" else -(-count // step)

    def set_epoch(self, epoch: int) -> None:
        """Go to the start of another epoch. For the current one, the position stays."""
        if _within("epoch", epoch, 0, 2**63) != self._epoch:
            self._move(operator.index(epoch), 0)

    def state_dict(self) -> dict[str, Any]:
        """What has been delivered, as a small dict that JSON can hold.

        All ranks have the same after the same step. Under `last="keep"`, save that of rank 0.
        """
        return {
            "version": STATE_VERSION,
            "fingerprint": self._data._native.fingerprint(),
            "seed": self._seed,
            "epoch": self._epoch,
            "mode": self._mode,
            "lanes": self._lanes,
            "position": self._position,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on after that state, with its seed, shuffle and lanes.

        The batch size, the number of ranks and the place of the files may differ.

        Raises:
            ValueError: The state is of other data, of an unknown version, or damaged.
        """
        own = self.state_dict()
        if not isinstance(state, Mapping) or "version" not in state:
            raise ValueError("this is not the state of an unspool.Loader")
        if state["version"] != STATE_VERSION:
            raise ValueError(
                f"the state has version {state['version']!r}, and this release reads version "
                f"{STATE_VERSION}. Upgrade unspool"
            )
        if lacking := own.keys() - state.keys():
            raise ValueError(f"the state lacks {', '.join(sorted(lacking))}")
        if state["fingerprint"] != own["fingerprint"]:
            raise ValueError(
                f"the state is of other data (fingerprint {state['fingerprint']}, not "
                f"{own['fingerprint']}): the files, their order or the filter differ. Open the "
                "same data, or start the epoch anew with set_epoch"
            )
        _choose("the state's mode", state["mode"], MODES)
        seed = _within("the state's seed", state["seed"], 0, 2**64 - 1)
        epoch = _within("the state's epoch", state["epoch"], 0, 2**63)
        position = _within("the state's position", state["position"], 0, len(self._data))
        lanes = None
        if state["mode"] == "block":
            lanes = _within("the state's lanes", state["lanes"], 1, MOST_RANKS)
        self._seed, self._mode, self._lanes = seed, state["mode"], lanes
        self._move(epoch, position)

    def _move(self, epoch: int, position: int) -> int:
        self._epoch, self._position = epoch, position
        self._moves += 1
        return self._moves

    def __iter__(self) -> Iterator[Any]:
        workers = sys.modules.get("torch.utils.data")
        if workers is not None and workers.get_worker_info() is not None:
            raise RuntimeError(
                "every DataLoader worker would give the same batches. Iterate over the Loader "
                "itself, which has threads of its own, or give the DataLoader dataset.indexed()"
            )
        self._warn()
        return self._deliver(self._move(self._epoch, self._position))

    def _warn(self) -> None:
        step, native = self._batch_size * self._world_size, self._data._native
        doubts = {
            f"{len(native)} records do not fill one step of {step}, so an epoch is empty. "
            'Use last="pad" or a smaller batch': self._last == "drop" and len(native) < step,
            f"world_size {self._world_size} does not divide the {self._lanes} lanes, so every "
            "rank also reads data of others": (self._lanes or 0) % self._world_size != 0,
            "only gzip and zlib can be taken up in mid-file, so a shuffle decompresses these "
            "files many times. Convert them": self._mode != "none" and native.rereads(),
        }
        for doubt in itertools.compress(doubts, doubts.values()):
            warnings.warn(doubt, stacklevel=3)

    def _deliver(self, move: int) -> Iterator[Any]:
        step, count = self._batch_size * self._world_size, len(self._data)
        batches = self._prepared(step)
        try:
            for batch in batches:
                self._check(move)
                self._position = min(self._position + step, count)
                yield batch
                # So that the next batch can reuse its memory.
                del batch
            if move == self._moves:
                self._move(self._epoch + 1, 0)
        finally:
            batches.close()

    def _check(self, move: int) -> None:
        if move != self._moves:
            raise RuntimeError("the loader was moved, or another loop over it began, in this loop")

    def _prepared(self, step: int) -> Generator[Any]:
        ranks = {"batch_size": self._batch_size, "rank": self._rank, "world_size": self._world_size}
        batches = self._data._native.epoch(self.state_dict() | ranks | {"last": self._last})
        if self._to == "torch":
            from unspool._torch import tensors

            batches = map(tensors, batches)
        if (transform := self._transform) is not None:
            from numpy.random import default_rng

            seed, epoch, rank = self._seed, self._epoch, self._rank
            # A generator, since `map` would take a StopIteration in `transform` for the end.
            batches = (
                transform(batch, default_rng([seed, epoch, position, rank]))
                for batch, position in zip(batches, itertools.count(self._position, step))
            )
        if self._pin_memory:
            from unspool._torch import pinner

            batches = map(pinner(), batches)
        yield from _ahead(batches) if transform or self._pin_memory else batches


def _ahead(items: Iterator[Any]) -> Iterator[Any]:
    """The same items, made on another thread."""
    from concurrent.futures import ThreadPoolExecutor

    thread, end = ThreadPoolExecutor(1, "unspool"), object()
    try:
        coming = collections.deque(thread.submit(next, items, end) for _ in range(AHEAD))
        while (item := coming.popleft().result()) is not end:
            coming.append(thread.submit(next, items, end))
            yield item
    finally:
        thread.shutdown(wait=False, cancel_futures=True)


def _ranks(rank: int | None, world_size: int | None) -> tuple[int, int]:
    group = sys.modules.get("torch.distributed")
    if group is not None and group.is_available() and group.is_initialized():
        world_size = group.get_world_size() if world_size is None else world_size
        rank = group.get_rank() if rank is None and world_size != 1 else rank
    world_size = _within("world_size", 1 if world_size is None else world_size, 1, MOST_RANKS)
    if rank is None and world_size > 1:
        raise ValueError("with a world_size, give the rank too")
    return _within("rank", rank or 0, 0, world_size - 1), world_size


def _choose(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} is one of {', '.join(map(repr, choices))}, not {value!r}")


def _within(name: str, value: Any, least: int, most: int) -> int:
    if not hasattr(value, "__index__") or not least <= operator.index(value) <= most:
        raise ValueError(f"{name} is an integer from {least} to {most}, not {value!r}")
    return operator.index(value)
