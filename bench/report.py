"""The results as tables, which are valid Markdown, and as JSON."""

from __future__ import annotations

import json
import platform
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from typing import Any

from bench.environments import CORES
from bench.memory import Conversion, Head, Peaks
from bench.readers import READERS
from bench.runner import SIZE_BAR, Comparison


@dataclass(frozen=True)
class Figure:
    what: str
    value: str
    bar: str = ""
    met: bool | None = None


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    return f"{CORES} cores of {processor}, Python {platform.python_version()}"


def table(header: dict[str, str], rows: list[list[str]]) -> str:
    """Lay out rows under a header that maps each title to its alignment, "<" or ">"."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    layout = list(zip(header.values(), widths, strict=True))
    rule = ["-" * (width - 1) + (":" if align == ">" else "-") for align, width in layout]
    lines = (
        " | ".join(
            f"{cell:{align}{width}}" for cell, (align, width) in zip(row, layout, strict=True)
        )
        for row in (list(header), rule, *rows)
    )
    return "\n".join(f"| {line} |" for line in lines)


def verdict(result: Comparison) -> str:
    if result.errors:
        return "FAILED"
    if result.ratio is None:
        return "no peer"
    met = result.ratio >= (result.bar or 0) and (result.share or 0) >= (result.share_bar or 0)
    word = "MISSED" if not met or result.oversized("unspool") else "met" if result.bar else "no bar"
    return f"{word}, PEERS ABSENT" if result.absent else word


def rate_cells(rates: list[float]) -> list[str]:
    spread = f"{min(rates):,.0f} to {max(rates):,.0f}" if len(rates) > 1 else ""
    return [f"{median(rates):,.0f}", spread, str(len(rates))]


def reader_rows(result: Comparison) -> list[list[str]]:
    rows = []
    for name in filter(result.samples.__contains__, ["unspool", *result.peers]):
        rates = rate_cells([sample.rate for sample in result.samples[name]])
        values = "" if name == "unspool" else "same" if name in result.agreed else "NOT CONFIRMED"
        rows.append([result.job, name, *rates, f"{result.peak_mb(name):,.0f}", values])
    if rates := result.limit_rates:
        rows.append([result.job, f"({result.limit})", *rate_cells(rates), "", ""])
    return rows + [[result.job, name, "ABSENT", "", "0", "", ""] for name in result.absent]


def summary_row(result: Comparison) -> list[str]:
    """A row of the table in the docs."""
    ours = "unspool" in result.samples
    peer = result.fastest
    return [
        f"`{result.job}`",
        f"{float(format(result.rate('unspool'), '.3g')):,.0f}" if ours else "",
        READERS[peer].title or peer if peer else "",
        f"{result.ratio:.1f}x" if result.ratio else "",
        f"{result.peak_mb('unspool'):,.0f}" if ours else "",
        f"{result.peak_mb(peer):,.0f}" if peer else "",
        result.limit or "",
        f"{result.share:.0%}" if result.share else "",
    ]


def bar_row(result: Comparison) -> list[str]:
    return [
        result.job,
        f"{result.ratio:.2f}x" if result.ratio else "",
        f"{result.bar:g}x" if result.bar else "",
        f"{result.share:.1%}" if result.share else "",
        f"{result.share_bar:.0%}" if result.share_bar else "",
        verdict(result),
    ]


def sizes(result: Comparison) -> str:
    header = {f"Files of {result.job}": "<", "MB": ">", "Against Pillow": ">", "Bar": "<"}
    rows = [
        [
            name,
            f"{samples[0].output_bytes / 1e6:,.1f}",
            f"{result.size(name):.3f}x",
            f"{'over' if result.oversized(name) else 'within'} {SIZE_BAR}x",
        ]
        for name, samples in result.samples.items()
    ]
    return table(header, rows)


def speed(results: list[Comparison]) -> str:
    readers = {"Job": "<", "Reader": "<", "Records/s": ">", "Range": ">", "Runs": ">"}
    readers |= {"Peak MB": ">", "Values": "<"}
    bars = {"Job": "<", "Ratio": ">", "Bar": ">", "Share": ">", "Its bar": ">", "Result": "<"}
    summary = {"Job": "<", "Records/s": ">", "Fastest peer": "<", "Ratio": ">"}
    summary |= {"Peak MB": ">", "Peer's MB": ">", "Limit": "<", "Share of it": ">"}
    parts = [
        machine(),
        table(readers, [row for result in results for row in reader_rows(result)]),
        table(bars, [bar_row(result) for result in results]),
        table(summary, [summary_row(result) for result in results]),
    ]
    parts += [sizes(result) for result in results if "pillow" in result.samples]
    if absent := sorted({name for result in results for name in result.absent}):
        parts.append(f"WARNING: could not install {', '.join(absent)}. Ratios may be too high.")
    parts += [f"ERROR in {result.job}: {error}" for result in results for error in result.errors]
    return "\n\n".join(parts)


def memory(peaks: list[Peaks], head: Head) -> str:
    header = {"Job": "<", "Peak MB": ">", "10x the data": ">", "Slow consumer": ">"}
    header |= {"Time for 10x": ">", "Bar": ">"}
    rows = []
    for peak in peaks:
        runs = (peak.once_mb, peak.tenfold_mb, peak.slow_mb)
        result = "met" if max(filter(None, runs)) < peak.bar_mb else "MISSED"
        sizes = [f"{mb:,.0f}" if mb else "" for mb in runs]
        rows.append([peak.job, *sizes, f"{peak.tenfold_time:.1f}x", str(peak.bar_mb), result])
    result = "met" if head.seconds <= head.bar_seconds else "MISSED"
    line = (
        f"unspool head on {head.data_bytes / 1e9:.1f} GB: {head.seconds:.3f} s"
        f" (bar {head.bar_seconds} s: {result})"
    )
    return "\n\n".join([machine(), table(header | {"Result": "<"}, rows), line])


def conversions(found: list[Conversion]) -> str:
    header = {"From": "<", "To": "<", "GB": ">", "Seconds": ">", "Peak MB": ">", "Bar": ">"}
    rows = [
        [
            *(it.source, it.target, f"{it.source_bytes / 1e9:.1f}", f"{it.seconds:.0f}"),
            *(f"{it.peak_mb:,.0f}", str(it.bar_mb), "met" if it.peak_mb < it.bar_mb else "MISSED"),
        ]
        for it in found
    ]
    return "\n\n".join([machine(), table(header | {"Result": "<"}, rows)])


def figures(found: list[Figure]) -> str:
    words = {None: "", True: "met", False: "MISSED"}
    rows = [[it.what, it.value, it.bar, words[it.met]] for it in found]
    return (
        f"{machine()}\n\n{table(dict.fromkeys(['What', 'Measured', 'Bar', 'Result'], '<'), rows)}"
    )


def write_json(path: Path, **results: Any) -> None:
    path.write_text(json.dumps({"machine": machine(), **results}, indent=2, default=asdict) + "\n")
