"""Processes that run a transform on the batches of one loop, which come back in order."""

from __future__ import annotations

import collections
import contextlib
import itertools
import multiprocessing
import os
import signal
import socket
import sys
import threading
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from unspool._shared import Bytes, Slot, load
from unspool._worker import RESULT, TASK, Work, serve

# Batches that a worker has at a time.
DEPTH = 2
# Results that may lie in shared memory. If the caller keeps more, the later ones are copies.
MOST_LENT = 6
# Seconds between looks at a worker, whose own children may keep its socket open after its death.
POLL_INTERVAL = 0.2

_POOLS: weakref.WeakSet[Workers] = weakref.WeakSet()


class WorkerTraceback(Exception):
    """Shows where an exception was raised in a worker."""


@dataclass
class _Numbered:
    """A slot, as workers know it."""

    number: int
    generation: int
    slot: Slot
    # What the arrays of its result keep alive.
    memory: weakref.ref[Bytes] | None = None
    # Whether a forked process may have that result too, so that it must never be overwritten.
    is_inherited: bool = False


class Workers:
    """They start at once, on the caller's thread. Another thread may then `map`."""

    def __init__(self, count: int, work: Work) -> None:
        usual = "fork" if sys.platform == "linux" else "spawn"
        context: Any = multiprocessing.get_context(multiprocessing.get_start_method(True) or usual)
        self._owner = os.getpid()
        self._processes: list[Any] = []
        self._channels: list[socket.socket] = []
        self._free: list[_Numbered] = []
        self._lent: list[_Numbered] = []
        self._numbers = itertools.count()
        # Of two threads that wait for one process, the second would take it for alive.
        self._waiting = threading.RLock()
        # Nothing is sent. Only this process has the writing end, so it closes when this one ends.
        lifeline, self._lifeline = context.Pipe(duplex=False)
        weakref.finalize(self, _close_all, self._channels).atexit = False
        _POOLS.add(self)
        # Until a worker has a handler of its own.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            for _ in range(count):
                ours, theirs = socket.socketpair()
                ours.settimeout(POLL_INTERVAL)
                self._channels.append(ours)
                with theirs:
                    arguments = work, theirs, lifeline
                    process = context.Process(target=serve, args=arguments, daemon=True)
                    process.start()
                self._processes.append(process)
        except BaseException:
            self.close()
            raise
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def close(self) -> None:
        """A `map` that is waiting raises."""
        if os.getpid() == self._owner:
            with self._waiting:
                for process in self._processes:
                    process.kill()
                for process in self._processes:
                    process.join()

    def map(self, tasks: Iterator[tuple[dict[str, Any], Sequence[int]]]) -> Iterator[Any]:
        """The results for batches and their seeds. An exception in `tasks` comes in its turn."""
        busy: collections.deque[tuple[int, _Numbered]] = collections.deque()
        turns, failure = itertools.cycle(range(len(self._processes))), None
        while True:
            try:
                for task in itertools.islice(tasks, DEPTH * len(self._processes) - len(busy)):
                    busy.append(self._send(next(turns), *task))
                    del task
            except Exception as error:
                tasks, failure = iter(()), error
            if not busy:
                break
            yield self._receive(*busy.popleft())
        if failure is not None:
            raise failure

    def _send(
        self, worker: int, batch: dict[str, Any], seed: Sequence[int]
    ) -> tuple[int, _Numbered]:
        self._reclaim()
        used = self._free.pop() if self._free else _Numbered(next(self._numbers), 0, Slot())
        task = TASK.pack(used.number, used.generation, *used.slot.dump(batch), *seed)
        # A worker's death is reported in its turn.
        with contextlib.suppress(ConnectionError):
            socket.send_fds(self._channels[worker], [task], [used.slot.descriptor])
        return worker, used

    def _reclaim(self) -> None:
        done = [used for used in self._lent if used.memory is None or used.memory() is None]
        self._lent = [used for used in self._lent if all(used is not other for other in done)]
        for used in done:
            if used.is_inherited:
                used = _Numbered(used.number, used.generation + 1, Slot())
            self._free.append(used)

    def _receive(self, worker: int, used: _Numbered) -> Any:
        start, end, has_failed = RESULT.unpack(self._answer(worker))
        memory = used.slot.bytes(end)
        self._reclaim()
        if len(self._lent) < MOST_LENT:
            used.memory = weakref.ref(memory)
            self._lent.append(used)
        else:
            memory.flags.writeable = False
            self._free.append(used)
        result = load(memory, start, end)
        if has_failed:
            raise result[0] from WorkerTraceback(f"\n\n{result[1]}")
        return result

    def _answer(self, worker: int) -> bytes:
        process = self._processes[worker]
        while True:
            with self._waiting:
                is_alive = process.is_alive()
            try:
                if answer := self._channels[worker].recv(RESULT.size):
                    return answer
            except TimeoutError:
                if is_alive:
                    continue
            except ConnectionError:
                pass
            with self._waiting:
                process.join(1)
            raise RuntimeError(
                f"the transform's worker (process {process.pid}) {_exit_reason(process.exitcode)}"
            )


def _exit_reason(code: int | None) -> str:
    if code == -signal.SIGKILL:
        return "was killed, perhaps for lack of memory. Use fewer workers or smaller batches"
    how = f"by signal {-code} ({signal.strsignal(-code)})" if code and code < 0 else f"with {code}"
    return f"ended {how}. Use workers=0 to run the transform in this process"


def _close_all(channels: list[socket.socket]) -> None:
    for channel in channels:
        channel.close()


def _before_fork() -> None:
    for pool in list(_POOLS):
        for used in pool._lent:
            used.is_inherited = True


def _in_child() -> None:
    for pool in list(_POOLS):
        pool._lifeline.close()


os.register_at_fork(before=_before_fork, after_in_child=_in_child)
