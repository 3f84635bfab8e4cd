"""One measurement: `python -m bench.recipes.worker MODULE FUNCTION ARGUMENTS`, the last as JSON."""

from __future__ import annotations

import importlib
import json
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

from bench.worker import peak_mb

Result = dict[str, Any]


def consume(
    start: Callable[[], Iterable[Any]], seconds: float, look: Callable[[Any], object]
) -> Result:
    """Take batches for that long after the first. `look` sees each, and must be quick."""
    began = time.perf_counter()
    batches = iter(start())
    look(next(batches))
    first, count = time.perf_counter(), 0
    while (now := time.perf_counter()) < first + seconds:
        look(next(batches))
        count += 1
    return {"batches": count, "seconds": now - first, "first_seconds": first - began}


def require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(f"not the work that was asked for: {fault}")


def main() -> None:
    module, function, arguments = sys.argv[1:]
    measure = getattr(importlib.import_module(f"bench.recipes.{module}"), function)
    result = measure(**json.loads(arguments))
    print(f"\n{json.dumps(result | {'peak_mb': peak_mb()})}")


if __name__ == "__main__":
    main()
