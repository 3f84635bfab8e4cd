"""Stop a writer at a chosen call, by preloading `interrupt.c`."""

import os
import subprocess

from helpers import SUPPORT, TIMEOUT


def build_interrupter(folder):
    library, source = folder / "interrupt.so", SUPPORT / "interrupt.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    return library


def stopping(call, cause, library):
    """The environment of such a writer."""
    settings = {"LD_PRELOAD": str(library), "STOP_AT": str(call), "STOP_BY": str(int(cause))}
    return os.environ | settings | {"PYTHONDONTWRITEBYTECODE": "1"}


def stopped_at(call, cause, library, command):
    variables = stopping(call, cause, library)
    return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=TIMEOUT)
