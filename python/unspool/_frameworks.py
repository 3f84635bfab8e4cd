"""What PyTorch, Lightning, Accelerate and `Trainer` expect of a loader. None is imported."""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Callable, Iterator
from types import FrameType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from unspool._indexed import Indexed
    from unspool._loader import Loader

# How far a Lightning `Trainer`'s count of epochs is ahead of the state that it started from. This
# outlives the loader, which it may replace in each epoch.
_LEADS: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()


def worker_seed() -> int:
    """That of this `DataLoader` worker, which is new in each epoch. 0 in any other process."""
    data = sys.modules.get("torch.utils.data")
    worker = data and data.get_worker_info()
    return worker.seed % 2**64 or 1 if worker else 0


def accelerate_read_ahead(world_size: int | None) -> int:
    """The batches that the caller holds back, if it is a `DataLoader` that Accelerate prepared.

    Accelerate tells a dataset nothing, so only the stack shows it.
    """
    module = sys.modules.get("accelerate.data_loader")
    # Not this frame, which would refer to itself and keep the loader alive.
    frame: FrameType | None = sys._getframe(1)
    while module is not None and frame is not None:
        wrapper: Any = frame.f_locals.get("self") if frame.f_globals is vars(module) else None
        if isinstance(wrapper, module.DataLoaderShard | module.DataLoaderDispatcher):
            processes = module.PartialState().num_processes
            if processes > 1 and world_size != 1:
                raise RuntimeError(
                    "Accelerate would divide this rank's batches among the ranks again. Give "
                    "accelerator.prepare the Loader itself, with no DataLoader around it"
                )
            if getattr(wrapper, "use_stateful_dataloader", False):
                # It takes the state before it reads ahead.
                return 0
            return 1 if getattr(wrapper, "split_batches", False) else int(processes)
        frame = frame.f_back
    return 0


def set_epoch(loader: Loader, epoch: int) -> None:
    """For the caller's caller.

    Hugging Face's `Trainer` resumes with no state, by this call alone. So its call must move a
    stream of `steps`, which no other does.
    """
    is_trainer = sys._getframe(2).f_globals.get("__name__") == "transformers.trainer"
    (loader._native.follow_epoch if is_trainer else loader._native.set_epoch)(
        epoch, loader._ranks()
    )


def _calling_trainer() -> Any:
    """Lightning's `Trainer`, if Lightning made the current call of `Sampler.set_epoch`.

    A loader gets the same calls whether Lightning goes on with a checkpoint's epoch or starts the
    next, so only the stack shows which it is.
    """
    frame = sys._getframe(2)
    if frame.f_code.co_name != "_set_sampler_epoch" or frame.f_back is None:
        return None
    return frame.f_back.f_locals.get("trainer")


def _follow_lightning(loader: Loader, trainer: Any) -> None:
    # The epoch that Lightning passes runs ahead of this one after a resume from an epoch's end.
    counted, overfits = trainer.current_epoch, trainer.overfit_batches > 0
    epoch = 0 if overfits else max(0, counted - _LEADS.get(trainer, 0))
    if not trainer.training:
        loader._native.follow(epoch, {}, loader._ranks())
        return
    if loader._native.steps(loader._ranks()) is None:
        raise ValueError(
            "Lightning reads ahead of a loader that has no length, so it could not resume. Give "
            "a loader with a budget steps too"
        )
    loop, steps = trainer.fit_loop.epoch_loop, min(trainer.num_training_batches, sys.maxsize)
    # Not yet reset, so on a resume they are the checkpoint's.
    batches = loop.batch_progress.current
    # Since 2.5, a checkpoint of an epoch's last step resumes with the next epoch.
    moves_on = getattr(loop, "restarted_on_train_batch_end", False) and batches.processed >= steps
    count = {
        "steps": steps,
        "done": batches.processed,
        "continues": loop.restarting and not moves_on,
        "repeats_step": batches.ready > batches.processed,
        "ignores_state": overfits,
    }
    _LEADS[trainer] = counted - loader._native.follow(epoch, count, loader._ranks())


def sampler(loader: Loader) -> Sampler:
    """Under `overfit_batches`, Lightning rebuilds a loader that has no `SequentialSampler`."""
    data = sys.modules.get("torch.utils.data")
    return (Sampler if data is None else _sampler_subclass(data.SequentialSampler))(loader)


@functools.cache
def _sampler_subclass(base: type) -> type[Sampler]:
    return type("Sampler", (Sampler, base), {})


class Sampler:
    """Lightning tells a loader its epoch through this, and `skip_first_batches` skips its items.

    An item is a function that reads one step, so a skipped step is never read.
    """

    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def set_epoch(self, epoch: int) -> None:
        if (trainer := _calling_trainer()) is None:
            set_epoch(self._loader, epoch)
        else:
            _follow_lightning(self._loader, trainer)

    def __len__(self) -> int:
        return len(self._loader)

    def __reduce__(self) -> tuple[Any, ...]:
        return sampler, (self._loader,)

    def __iter__(self) -> Iterator[Callable[[], Any]]:
        batches: Iterator[Any] | None = None

        def read(step: int) -> Any:
            nonlocal batches
            if batches is None:
                self._loader._native.seek(step, self._loader._ranks())
                batches = iter(self._loader)
            return next(batches)

        return (functools.partial(read, step) for step in range(len(self)))


class Records:
    """The `dataset` of a loader, which also takes the items of its `Sampler`."""

    def __init__(self, data: Indexed) -> None:
        self._data = data

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, index: Any) -> dict[str, Any]:
        return self._data[index]

    def __getitems__(self, step: Any) -> Any:
        return step() if callable(step) else self._data.__getitems__(step)
