"""One measurement: `python -m bench.passes MODULE:READER SECONDS ARGUMENTS`, the last as JSON."""

from __future__ import annotations

import json
import sys
import time
from pkgutil import resolve_name

import numpy as np

from bench.worker import peak_mb


def main() -> None:
    read, arguments = resolve_name(sys.argv[1]), json.loads(sys.argv[3])
    # The first pass imports, builds an index and touches memory, and is not on the clock.
    ids = read(**arguments)
    peak, passes, start = peak_mb(), 0, time.perf_counter()
    while (seconds := time.perf_counter() - start) < float(sys.argv[2]) or not passes:
        read(**arguments)
        passes += 1
    found = {
        "rate": passes * len(ids) / seconds,
        "peak_mb": peak,
        "rows": [len(np.unique(ids)), len(ids), int(ids.sum())],
    }
    print(f"\n{json.dumps(found)}")


if __name__ == "__main__":
    main()
