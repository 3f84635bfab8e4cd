"""Write made-up speech in FLAC, MP3 and Opus, each clip with who spoke it.

Usage: python samples/make_speech.py [FOLDER]

It writes a few short clips to `speech.tar`, or shards of longer ones to the folder.
"""

import io
import sys
from pathlib import Path

import numpy as np
import soundfile
from scipy import signal
from webdataset import TarWriter

PITCHES = [100, 140, 190, 260]
VOWELS = [(730, 1090, 2440), (270, 2290, 3010), (300, 870, 2240), (530, 1840, 2480)]
FORMATS = {"flac": ("FLAC", "PCM_16"), "mp3": ("MP3", "MPEG_LAYER_III"), "opus": ("OGG", "OPUS")}
RATES = {"flac": 16_000, "mp3": 22_050, "opus": 8000}


def voice(rng: np.random.Generator, seconds: float, rate: int, pitch: float) -> np.ndarray:
    """Syllables of a breathy buzz through the resonances of a vowel, in a quiet room."""
    size, syllables = rate // 5, []
    for _ in range(int(5 * seconds) + 1):
        phase = np.cumsum(pitch * np.linspace(*rng.uniform(0.95, 1.05, 2), size)) / rate
        sound = phase % 1 - 0.5 + rng.normal(0, 0.05, size)
        formants = VOWELS[rng.integers(len(VOWELS))]
        vowel = sum(signal.lfilter(*signal.iirpeak(it, 6, rate), sound) for it in formants)
        syllables.append((vowel + sound / 10) * np.hanning(size) * rng.uniform(0.2, 0.8))
    samples = np.concatenate(syllables)[: int(seconds * rate)]
    return samples + rng.normal(0, 0.001, len(samples))


def encoded(samples: np.ndarray, rate: int, ending: str, **options: object) -> bytes:
    container, subtype = FORMATS[ending]
    soundfile.write(file := io.BytesIO(), samples, rate, subtype, format=container, **options)
    return file.getvalue()


def write_shard(path: Path, keys: range, seconds: tuple[float, float], endings: list[str]) -> None:
    with path.open("wb") as file, TarWriter(file, mtime=0) as writer:
        for key in keys:
            rng, ending = np.random.default_rng(key), endings[key % len(endings)]
            speaker, rate = int(rng.integers(len(PITCHES))), RATES[ending]
            clip = encoded(voice(rng, rng.uniform(*seconds), rate, PITCHES[speaker]), rate, ending)
            writer.write({"__key__": f"{key:05}", ending: clip, "cls": speaker})


def main() -> None:
    if len(sys.argv) == 1:
        write_shard(Path(__file__).with_name("speech.tar"), range(9), (0.5, 2), list(FORMATS))
        return
    (folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    for shard, endings in enumerate([["flac"], ["flac"], list(FORMATS)]):
        keys = range(60 * shard, 60 * shard + 60)
        write_shard(folder / f"{shard:05}.tar", keys, (1, 15), endings)


if __name__ == "__main__":
    main()
