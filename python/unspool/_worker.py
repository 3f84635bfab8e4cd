"""A process that runs a loader's transform."""

from __future__ import annotations

import contextlib
import gc
import os
import pickle
import random
import signal
import socket
import struct
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from unspool._shared import Slot, load

Work = Callable[[dict[str, Any], Sequence[int]], Any]

# The slot's number and its generation, where the pickle lies, and the seed. The slot comes with it.
TASK = struct.Struct("8Q")
# Where the pickle lies, and whether it is of an exception.
RESULT = struct.Struct("2Q?")


def serve(work: Work, channel: socket.socket, lifeline: Connection) -> None:
    """Until the loader's process kills this one, or ends."""
    _leave_signals_to_the_loader()
    threading.Thread(target=_end_with, args=[lifeline], daemon=True).start()
    # A collection would copy the pages of all inherited objects.
    gc.freeze()
    if torch := sys.modules.get("torch"):
        # OpenMP's threads did not come along, and it would wait for them.
        torch.set_num_threads(1)
    channel.setblocking(True)
    slots: dict[int, tuple[int, Slot]] = {}
    with contextlib.suppress(ConnectionError):
        while (received := socket.recv_fds(channel, TASK.size, 1))[0]:
            number, generation, start, end, *seed = TASK.unpack(received[0])
            sent = Slot(*received[1])
            # The known one has its pages mapped.
            if number not in slots or slots[number][0] != generation:
                slots[number] = generation, sent
            result = _run(work, slots[number][1], start, end, seed)
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(AttributeError, ValueError, OSError):
                    stream.flush()
            channel.sendall(result)


def _run(work: Work, slot: Slot, start: int, end: int, seed: Sequence[int]) -> bytes:
    try:
        memory = slot.bytes(end)
        batch = load(memory, start, end)
        _seed_generators(seed)
        made = work(batch, seed)
        try:
            return RESULT.pack(*slot.dump(made, end, memory), False)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise TypeError(f"with workers, what transform returns is pickled: {error}") from error
    except BaseException as error:
        text = "".join(traceback.format_exception(error))
        return RESULT.pack(*slot.dump((_portable(error), text)), True)


def _portable(error: BaseException) -> BaseException:
    try:
        copy: BaseException = pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"transform raised {type(error).__name__}: {error}")
    return copy


def _seed_generators(seed: Sequence[int]) -> None:
    """Each gets other words, since all three are Mersenne Twisters."""
    words = np.random.SeedSequence(seed, spawn_key=[0]).generate_state(10)
    random.seed(words[:4].tobytes())
    np.random.seed(words[4:8])
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(int.from_bytes(words[8:].tobytes(), "little"))


def _leave_signals_to_the_loader() -> None:
    """Ctrl-C reaches the whole group, and an inherited handler might save a checkpoint."""
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):
            signal.signal(number, lambda *_: None)
    # With this, `multiprocessing` ends its processes at exit.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])


def _end_with(lifeline: Connection) -> None:
    lifeline.poll(None)
    os._exit(0)
