"""Epochs of batches for training, which can be resumed at any step."""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import json
import operator
import os
import warnings
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from unspool import _frameworks, _native, _progress
from unspool._batches import Batches, only_valid
from unspool._dataset import Dataset
from unspool._indexed import Indexed
from unspool._peeks import Peeks
from unspool._ranks import Ranks

if TYPE_CHECKING:
    from numpy.random import Generator as Random

    Transform = Callable[[dict[str, Any], Random], Any]

# Batches that a transform works ahead.
AHEAD = 2
MOST_WORKERS = 1024


class Loader:
    """One rank's batches of each epoch.

    The order of an epoch depends on the data, the seed, the epoch, the shuffle and the lanes. Step
    `t` takes the next `batch_size * world_size` positions of it, and position `p` goes to rank
    `p % world_size`. With an epoch's last batch the loader moves to the next epoch. A loop goes on
    from the current position, but an unshuffled one starts over unless a state was just loaded.

    Args:
        dataset: What `open` or `Dataset.indexed` gave.
        batch_size: Records in each step of one rank: 256 by default. With `budget`, the most, if
            it is given.
        steps: Makes the epochs one endless stream, of which each loop takes this many steps.
        budget: Makes batches of like lengths, whose records times the longest one's length are at
            most this.
        length_of: For `budget`: a field whose first dimension varies, or a number.
        shuffle: "full" is a permutation of all records. "block" shuffles blocks and mixes many at
            a time, for files that are dear to read at random. True chooses; False keeps the order.
        seed: For the order, for random crops and flips, and for `transform`.
        last: A last step that is not full is left out ("drop"), filled with repeats that are
            false in `__valid__` ("pad"), or short ("keep"). By default "drop" when shuffling, and
            otherwise "keep" for one rank and "pad" for several.
        rank: By default that of `torch.distributed`, of a JAX cluster, or in `RANK`, at the time
            when it is needed.
        world_size: Likewise.
        lanes: For "block". A rank reads only its own share of the data if `world_size` divides
            this. By default enough to mix well.
        to: "numpy", or "torch" for tensors that share the batch's memory.
        transform: Called with each batch and a NumPy generator, on another thread. The loader
            gives what it returns.
        workers: Processes that run `transform` in that thread's place. The global generators of
            `random`, NumPy and PyTorch are seeded there for each batch.
        pin_memory: With "torch", copies tensors to page-locked memory on another thread.
    """

    __module__ = "unspool"

    def __init__(
        self,
        dataset: Dataset | Indexed,
        batch_size: int | None = None,
        *,
        steps: int | None = None,
        budget: float | None = None,
        length_of: str | None = None,
        shuffle: bool | Literal["full", "block"] = True,
        seed: int = 0,
        last: Literal["drop", "pad", "keep"] | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        lanes: int | None = None,
        to: Literal["numpy", "torch"] = "numpy",
        transform: Callable[[dict[str, Any], Random], Any] | None = None,
        workers: int = 0,
        pin_memory: bool = False,
    ) -> None:
        if not isinstance(dataset, Dataset | Indexed):
            raise TypeError(f"a Loader takes what unspool.open gave, not {type(dataset).__name__}")
        if to not in ("numpy", "torch"):
            raise ValueError(f'to is "numpy" or "torch", not {to!r}')
        if pin_memory and to != "torch":
            raise ValueError('pin_memory needs to="torch"')
        if not hasattr(workers, "__index__") or not 0 <= workers <= MOST_WORKERS:
            raise ValueError(f"workers is an integer from 0 to {MOST_WORKERS}, not {workers!r}")
        if workers and transform is None:
            raise ValueError("workers run a transform. Reading has threads: see open(threads=...)")
        self._workers = operator.index(workers)
        self._to, self._transform, self._pin_memory = to, transform, bool(pin_memory)
        self._peeks = Peeks()
        self._ranks = Ranks(rank, world_size)
        shuffle = bool(shuffle) if shuffle in (0, 1) else shuffle
        arguments = {
            "batch_size": batch_size,
            "shuffle": shuffle,
            "seed": seed,
            "last": last,
            "lanes": lanes,
            "steps": steps,
            "budget": budget,
            "length_of": length_of,
        }
        _native.Loader.check(arguments, self._ranks())
        self._data = dataset if isinstance(dataset, Indexed) else dataset.indexed()
        with _progress.showing(_progress.reading) as progress:
            self._native = _native.Loader(self._data._native, arguments, progress)
        if budget is not None:
            self._data._warn_of_skipped()

    def __len__(self) -> int:
        """This rank's steps in a whole loop."""
        if (steps := self._native.steps(self._ranks())) is None:
            raise TypeError("under a budget, epochs differ in their steps. Give the loader steps")
        return steps

    def __bool__(self) -> bool:
        steps = self._native.steps(self._ranks())
        return bool(len(self._data) if steps is None else steps)

    def set_epoch(self, epoch: int) -> None:
        """Go to the start of another epoch. For the current one, the position stays.

        After loading a state from the last step of that epoch, the next loop is empty. With
        `steps` it numbers the loops, and the stream goes on where it is.
        """
        _frameworks.set_epoch(self, epoch)

    def state_dict(self) -> dict[str, Any]:
        """What has been delivered, as a small dict that JSON can hold.

        All ranks have the same after the same step. Under `last="keep"`, save that of rank 0.
        """
        state: dict[str, Any] = json.loads(self._native.state(self._ranks()))
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on after that state, with its seed, shuffle and lanes.

        The number of ranks and the place of the files may differ, and without a budget the batch
        size too.

        Raises:
            ValueError: The state is of other data, budget or version, or is damaged.
        """
        self._native.load_state(state, self._ranks())

    def __iter__(self) -> Iterator[Any]:
        if _frameworks.worker_seed():
            raise RuntimeError(
                "every DataLoader worker would give the same batches. Iterate over the Loader "
                "itself, which has threads of its own, or give the DataLoader dataset.indexed()"
            )
        return Batches(self._loop(), self)

    def _loop(self) -> Iterator[Any]:
        # Nothing moves before the first batch: Lightning sets the epoch after it calls `iter`.
        ranks = self._ranks()
        read_ahead = _frameworks.accelerate_read_ahead(ranks[1])
        loop = self._native.begin(ranks, read_ahead)
        if loop is None:
            return
        for message in self._native.warnings(ranks):
            warnings.warn(message, stacklevel=3)

        def place() -> object:
            # Under Accelerate, the state lags behind the batches.
            if read_ahead or loop.is_finished():
                return None
            return os.getpid(), ranks, self._native.state(ranks)

        batches = self._peeks.resume(place()) or self._prepared(loop)
        steps, after_first = 0, None
        try:
            for batch in batches:
                if not self._native.deliver(loop):
                    raise RuntimeError(
                        "the loader was moved, or another loop over it began, in this loop"
                    )
                if loop.is_finished():
                    # A caller that counts the steps never lets this loop end.
                    batches.close()
                steps += 1
                after_first = place() if steps == 1 else None
                yield batch
                after_first = None
                # So that the next batch can reuse its memory.
                del batch
            self._native.end(loop)
        finally:
            self._peeks.leave(batches, after_first)

    def _prepared(self, loop: _native.Loop, to_write: bool = False) -> Generator[Any]:
        work = functools.partial(_prepare, self._to, self._transform)
        with contextlib.ExitStack() as stack:
            apply: Callable[[Iterator[Any]], Iterator[Any]] = functools.partial(_each, work)
            if self._to == "torch":
                # Once, and not in each worker.
                from unspool._torch import pinner
            if self._workers:
                from unspool._workers import Workers

                # Before the engine's threads start, which a fork would not take along.
                apply = stack.enter_context(contextlib.closing(Workers(self._workers, work))).map
            batches = loop.batches(self._data._native)
            if to_write:
                batches = map(only_valid, batches)
            if self._transform is not None:
                seeds = map(loop.seed_of_step, itertools.count())
                batches = apply(zip(batches, seeds, strict=False))
            elif self._to == "torch":
                batches = map(work, batches)
            if self._pin_memory:
                batches = map(pinner(), batches)
            if self._transform or self._pin_memory:
                batches = _ahead(batches)
            # The loader may keep this generator, and must not be kept by it.
            del self
            yield from batches

    @property
    def dataset(self) -> _frameworks.Records:
        """The records, by position."""
        return _frameworks.Records(self._data)

    @property
    def sampler(self) -> _frameworks.Sampler:
        """For frameworks that take the loader for a `DataLoader`."""
        return _frameworks.sampler(self)

    batch_sampler, prefetch_factor = sampler, None

    @staticmethod
    def collate_fn(batch: Any) -> Any:
        """For frameworks that take the loader for a `DataLoader`."""
        return batch

    def __reduce__(self) -> tuple[Any, ...]:
        members = vars(self) | {"_native": self._native.serialize(), "_peeks": Peeks()}
        return _unpickle, (type(self), members)


def _unpickle(kind: type[Loader], members: dict[str, Any]) -> Loader:
    loader = kind.__new__(kind)
    with _progress.showing(_progress.reading) as progress:
        native = _native.Loader.deserialize(members["_data"]._native, members["_native"], progress)
    vars(loader).update(members, _native=native)
    return loader


def _prepare(
    to: str, transform: Transform | None, batch: dict[str, Any], seed: Sequence[int] = ()
) -> Any:
    if to == "torch":
        from unspool._torch import tensors

        batch = tensors(batch)
    if transform is None:
        return batch
    from numpy.random import default_rng

    return transform(batch, default_rng(seed))


def _each(work: Callable[..., Any], tasks: Iterator[Any]) -> Iterator[Any]:
    # A generator, since `map` would take a StopIteration in `transform` for the end.
    return (work(*task) for task in tasks)


def _ahead(items: Iterator[Any]) -> Iterator[Any]:
    """The same items, made on another thread."""
    from concurrent.futures import ThreadPoolExecutor

    thread, end, process = ThreadPoolExecutor(1, "unspool"), object(), os.getpid()
    try:
        coming = collections.deque(thread.submit(next, items, end) for _ in range(AHEAD))
        while (item := coming.popleft().result()) is not end:
            coming.append(thread.submit(next, items, end))
            yield item
            if os.getpid() != process:
                raise ValueError(
                    "this loop was started before a fork, and its threads stayed behind. Iterate "
                    "over the loader again in this process"
                )
    finally:
        if os.getpid() == process:
            thread.shutdown(wait=False, cancel_futures=True)
