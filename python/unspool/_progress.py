"""One line of progress on a terminal, once work has taken a second."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

DELAY, INTERVAL = 1.0, 0.2


def on_terminal() -> bool:
    return sys.stderr is not None and not sys.stderr.closed and sys.stderr.isatty()


@contextmanager
def showing(line: Callable[..., str]) -> Iterator[Callable[..., None]]:
    """Give a function to call with the arguments of `line`. The line is erased at the end."""
    due, shown = time.monotonic() + DELAY, False

    def progress(*counts: int) -> None:
        nonlocal due, shown
        if time.monotonic() >= due and on_terminal():
            due, shown = time.monotonic() + INTERVAL, True
            print(f"\runspool: {line(*counts)}", end="", file=sys.stderr, flush=True)

    try:
        yield progress
    finally:
        if shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def indexing(done: int, size: int) -> str:
    return f"indexing, {done / 1e9:,.2f} of {size / 1e9:,.2f} GB"


def reading(done: int, size: int) -> str:
    return f"reading, {done:,} of {size:,} records"


def writing(done: int) -> str:
    return f"writing, {done:,} records"
