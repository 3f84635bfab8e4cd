"""Speech from tar shards to 16 kHz. `python -m bench.containers.audio DIR NAME` writes a corpus.

Each reader gives a number for each clip, made of its key and its frames.
"""

from __future__ import annotations

import io
import tarfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from bench import environments
from bench.report import Figure
from bench.turns import Part, against, described, fresh, in_turns
from bench.worker import warm

MODULE = "bench.containers.audio"
RATE, BATCH, CLIPS = 16_000, 16, 48
CORPORA: dict[str, tuple[str, int, dict[str, Any]]] = {
    # As LibriSpeech, VCTK, Common Voice (64 kbit/s) and corpora from the web (32 kbit/s) are.
    "flac": ("flac", 16_000, {}),
    "flac48": ("flac", 48_000, {}),
    "mp3": ("mp3", 48_000, {"bitrate_mode": "CONSTANT", "compression_level": 0.88}),
    "opus": ("opus", 48_000, {"compression_level": 0.895}),
}


def write(name: str, folder: Path) -> None:
    """One shard, which is then read under as many names as are needed."""
    from webdataset import TarWriter

    from samples.make_speech import encoded, voice

    (ending, rate, options), rng = CORPORA[name], np.random.default_rng(0)
    with (folder / "speech.tar").open("wb") as file, TarWriter(file) as writer:
        for key in range(CLIPS):
            samples = voice(rng, rng.uniform(2, 16), rate, rng.uniform(90, 260))
            writer.write({"__key__": str(key), ending: encoded(samples, rate, ending, **options)})


def numbers(keys: Any, lengths: Any) -> np.ndarray:
    return np.array(list(map(int, keys))) << 32 | np.asarray(lengths)


def ours(shards: list[str], ending: str) -> np.ndarray:
    import unspool

    dataset = unspool.open(shards, {"key": "__key__", "audio": unspool.audio(ending, rate=RATE)})
    return np.concatenate(
        [numbers(it["key"], it["audio"].lengths) for it in dataset.batches(BATCH)]
    )


def decode(file: bytes) -> np.ndarray:
    import soundfile
    import soxr

    samples, rate = soundfile.read(io.BytesIO(file), dtype="float32")
    return samples if rate == RATE else soxr.resample(samples, rate, RATE)


def decode_shard(shard: str) -> np.ndarray:
    with tarfile.open(shard, "r:") as archive:
        files = ((it.name, archive.extractfile(it).read()) for it in archive)
        return numbers(
            *zip(*((name.split(".")[0], len(decode(it))) for name, it in files), strict=True)
        )


@cache
def pool(kind: Callable[[int], Executor]) -> Executor:
    return kind(environments.CORES)


def soundfile_pool(shards: list[str], has_processes: bool) -> np.ndarray:
    """It makes no batches, and its samples never leave the worker."""
    workers = pool(ProcessPoolExecutor if has_processes else ThreadPoolExecutor)
    return np.concatenate(list(workers.map(decode_shard, shards)))


@cache
def pipeline(ending: str, *shards: str) -> Any:
    """Its workers stay from pass to pass, and a batch is one tensor with no padding."""
    import torch
    import webdataset

    def collate(rows: list[dict[str, Any]]) -> tuple[Any, ...]:
        clips = [decode(row[ending]) for row in rows]
        samples = torch.from_numpy(np.concatenate(clips))
        return samples, [row["__key__"] for row in rows], list(map(len, clips))

    dataset = webdataset.WebDataset(list(shards), shardshuffle=False)
    return torch.utils.data.DataLoader(
        dataset, BATCH, collate_fn=collate, num_workers=environments.CORES, persistent_workers=True
    )


def webdataset_workers(shards: list[str], ending: str) -> np.ndarray:
    return np.concatenate(
        [numbers(keys, lengths) for _, keys, lengths in pipeline(ending, *shards)]
    )


def speech(name: str, args: Namespace) -> Iterator[Figure]:
    environments.extend("audio", "scipy", "soundfile", "soxr", "torch", "webdataset")
    shard = str(environments.written(args.data / "audio" / name, MODULE) / "speech.tar")
    warm([shard])
    (ending, rate, _), shards = CORPORA[name], [shard] * 2 * environments.CORES
    run = partial(partial, fresh, shards=shards)
    pools = {
        "threads": run(soundfile_pool, has_processes=False),
        "processes": run(soundfile_pool, has_processes=True),
    }
    workers = {"with workers": run(webdataset_workers, ending=ending)}
    what = f"{ending.upper()} of {rate // 1000} kHz to 16 kHz"
    for peer, peers, bar in [("soundfile and soxr", pools, 1), ("`webdataset`", workers, 2)]:
        found = in_turns({"ours": run(ours, ending=ending)}, dict(peers), args.runs)
        yield from against(f"{what} against {peer}", found.pop("ours"), found, bar)
    larger = fresh(ours, shards=shards * 10, ending=ending)
    yield Figure(f"{what}, ten times the data", described(larger))


PARTS: dict[str, Part] = {f"audio-{name}": partial(speech, name) for name in CORPORA}

if __name__ == "__main__":
    environments.write_folder({name: partial(write, name) for name in CORPORA})
