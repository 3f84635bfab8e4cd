"""How soon `unspool view` shows its first page and any other, in a real browser, and its memory."""

from __future__ import annotations

import random
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from bench import environments, report
from bench.runner import RunError
from bench.worker import warm

FIRST_PAGE_BAR, JUMP_BAR, MEMORY_BAR_MB = 1.0, 0.3, 300
JUMPS, PAGE = 20, 24
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]

# Ends once the page that starts at a position is there, its pictures decoded and a frame drawn.
SHOWN = """async (position) => {
  const frame = () => new Promise(requestAnimationFrame);
  while (document.querySelector(".tile")?.dataset.position != position) await frame();
  const images = [...document.querySelectorAll(".tile img")];
  await Promise.all(images.map((image) => image.decode()));
  await frame();
  await new Promise((resolve) => setTimeout(resolve));
  return images.length;
}"""


@dataclass(frozen=True)
class Visit:
    first_page: float
    """From the start of the command, with no index saved and the browser running."""
    indexed: float
    jumps: list[float]
    peak_mb: float


def wait_for_page(page: Any, position: int) -> None:
    if (pictures := page.evaluate(SHOWN, position)) != PAGE:
        raise RunError(f"the page at {position} has {pictures} pictures")


def visit(page: Any, files: list[Path], records: int, seed: int) -> Visit:
    command = [Path(sys.executable).with_name("unspool"), "view", "--no-open", *files]
    with tempfile.TemporaryDirectory() as cache:
        variables = environments.variables() | {"UNSPOOL_CACHE": cache}
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=variables) as server:
            try:
                # The printed address has the token, and leads on to the page.
                page.goto(server.stdout.readline().strip(), wait_until="commit")
                wait_for_page(page, 0)
                first_page = time.perf_counter() - start
                page.get_by_text(f"{records:,} records").wait_for(timeout=600_000)
                indexed, jumps = time.perf_counter() - start, []
                for position in random.Random(seed).sample(range(1, records - PAGE), JUMPS):
                    page.get_by_label("Position").fill(str(position))
                    start = time.perf_counter()
                    page.keyboard.press("Enter")
                    wait_for_page(page, position)
                    jumps.append(time.perf_counter() - start)
                status = Path(f"/proc/{server.pid}/status").read_text()
            finally:
                server.kill()
    peak = int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    return Visit(first_page, indexed, jumps, peak)


def measure(files: list[Path], records: int, runs: int) -> list[Visit]:
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        raise RunError("there is no chromium on PATH")
    warm([str(file) for file in files])
    visits = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        for seed in range(runs):
            with browser.new_page(viewport={"width": 1440, "height": 900}) as page:
                page.evaluate("() => new Promise(requestAnimationFrame)")
                visits.append(visit(page, files, records, seed))
    return visits


def table(visits: list[Visit]) -> str:
    def row(what: str, values: list[float], form: str, bar: float | None) -> list[str]:
        verdict = "" if bar is None else "met" if max(values) <= bar else "MISSED"
        figures = [form.format(value) for value in (median(values), max(values))]
        return [what, *figures, "" if bar is None else form.format(bar), verdict]

    jumps = [jump for visit in visits for jump in visit.jumps]
    rows = [
        row("First page", [visit.first_page for visit in visits], "{:.2f} s", FIRST_PAGE_BAR),
        row("Index built", [visit.indexed for visit in visits], "{:.2f} s", None),
        row(f"A jump, of {len(jumps)}", jumps, "{:.2f} s", JUMP_BAR),
        row("Peak memory", [visit.peak_mb for visit in visits], "{:.0f} MB", MEMORY_BAR_MB),
    ]
    header = {"unspool view": "<", "Median": ">", "Worst": ">", "Bar": ">", "Result": "<"}
    return "\n\n".join([report.machine(), report.table(header, rows)])
