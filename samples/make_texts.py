"""Write `stories.parquet` and `sums.tfrecord.gz`, made-up documents whose tokens are bytes.

Usage: python samples/make_texts.py FOLDER
"""

import random
import sys
from pathlib import Path

import unspool

ANIMALS = ["cat", "heron", "goat", "beetle"]
VERBS = ["sees", "follows", "wakes"]


def story(rng: random.Random) -> str:
    return f"The {rng.choice(ANIMALS)} {rng.choice(VERBS)} the {rng.choice(ANIMALS)}."


def addition(rng: random.Random) -> str:
    one, other = rng.randrange(5), rng.randrange(5)
    return f"{one} + {other} = {one + other};"


def main() -> None:
    rng = random.Random(0)
    for name, sentence, count in [
        ("stories.parquet", story, 600),
        ("sums.tfrecord.gz", addition, 200),
    ]:
        texts = (" ".join(sentence(rng) for _ in range(rng.randint(1, 5))) for _ in range(count))
        records = ({"tokens": list(text.encode())} for text in texts)
        unspool.write(Path(sys.argv[1], name), records, overwrite=True)


if __name__ == "__main__":
    main()
