"""Write `sentences.ctf` and `sentences.cbf`: the same made-up requests to a kitchen assistant.

Each word is a one-hot `word` and a `timing` (start and length, in seconds), and each sentence has
one one-hot `intent`.

Usage: python samples/make_sentences.py [FOLDER]
"""

import struct
import sys
from pathlib import Path

INTENTS = ["timer", "recipe", "music"]
SENTENCES = {
    "set an egg timer": "timer",
    "play jazz": "music",
    "how long do i boil rice": "recipe",
    "stop the timer": "timer",
    "find an easy rice recipe": "recipe",
    "stop the music": "music",
}
VOCABULARY = sorted({word for sentence in SENTENCES for word in sentence.split()})
STREAMS = [("word", True, len(VOCABULARY)), ("timing", False, 2), ("intent", False, len(INTENTS))]
MAGIC = b"nib_ktnc"
SENTENCES_PER_CHUNK = 4


def streams(sentence: str) -> dict[str, list]:
    words = sentence.split()
    starts = [sum(len(word) + 1 for word in words[:n]) for n in range(len(words))]
    return {
        "word": [VOCABULARY.index(word) for word in words],
        "timing": [[start / 8, len(word) / 8] for start, word in zip(starts, words, strict=True)],
        "intent": [[int(intent == SENTENCES[sentence]) for intent in INTENTS]],
    }


def text() -> str:
    lines = []
    for number, sentence in enumerate(SENTENCES):
        item = streams(sentence)
        intent = " |intent {} {} {}".format(*item["intent"][0])
        for index, (start, length) in zip(item["word"], item["timing"], strict=True):
            word = f"|word {index}:1 |# {VOCABULARY[index]}"
            lines.append(f"{number} {word} |timing {start:g} {length:g}{intent}\n")
            intent = ""
    return "".join(lines)


def stored(steps: list, sparse: bool) -> bytes:
    n = len(steps)
    if sparse:
        return struct.pack(f"<Ii{n}f{2 * n}i", n, n, *[1] * n, *steps, *[1] * n)
    values = [value for step in steps for value in step]
    return struct.pack(f"<I{len(values)}f", n, *values)


def binary() -> bytes:
    items, data, table = list(map(streams, SENTENCES)), MAGIC + struct.pack("<I", 1), []
    for start in range(0, len(items), SENTENCES_PER_CHUNK):
        chunk = items[start : start + SENTENCES_PER_CHUNK]
        lengths = [len(item["word"]) for item in chunk]
        table.append(struct.pack("<qII", len(data), len(chunk), sum(lengths)))
        data += struct.pack(f"<{len(chunk)}I", *lengths)
        for name, sparse, _ in STREAMS:
            data += b"".join(stored(item[name], sparse) for item in chunk)
    header = MAGIC + struct.pack("<II", len(table), len(STREAMS))
    for name, sparse, dim in STREAMS:
        header += struct.pack(f"<BI{len(name)}sBI", sparse, len(name), name.encode(), 0, dim)
    return data + header + b"".join(table) + struct.pack("<q", len(data))


def write(folder: Path) -> None:
    (folder / "sentences.ctf").write_bytes(text().encode())
    (folder / "sentences.cbf").write_bytes(binary())


if __name__ == "__main__":
    write(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
