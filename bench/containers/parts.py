"""The parts of the benchmark. Each module has the data, readers and parts of one subject."""

from __future__ import annotations

from argparse import Namespace

from bench.containers import arrayrecord, audio, folders, jsonl, messages, tokens
from bench.report import Figure
from bench.turns import Part, figures

PARTS: dict[str, Part] = {
    **jsonl.PARTS,
    **arrayrecord.PARTS,
    **messages.PARTS,
    **folders.PARTS,
    **audio.PARTS,
    **tokens.PARTS,
}


def measure(args: Namespace) -> list[Figure]:
    return figures(PARTS, args)
