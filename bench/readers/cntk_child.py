"""The Python 3.6 side of `cntk.py`: a request in JSON comes in, and pickles go out.

When timed, minibatches stay in CNTK's own form, as they do in training: none becomes an array.
"""

import json
import os
import pickle
import sys

import cntk
import numpy as np


def send(message):
    pickle.dump(message, sys.stdout.buffer)
    sys.stdout.flush()


def checked_form(dim, sparse, weights):
    """A function from a stream's minibatch to its lengths and bytes, as the value check wants."""
    steps = cntk.sequence.input_variable(dim, is_sparse=sparse)
    form = cntk.times(steps, np.float32(weights)[:, None]) if sparse else cntk.alias(steps)

    def convert(data):
        sequences = form.eval({steps: data})
        return list(map(len, sequences)), np.concatenate(sequences).tobytes()

    return convert


def read(files, streams, steps, checking):
    definitions = {
        name: cntk.io.StreamDef(name, shape=stream["dim"], is_sparse=stream["sparse"])
        for name, stream in streams.items()
    }
    forms = {name: checked_form(**stream) for name, stream in streams.items() if checking}
    first, total = next(iter(streams)), 0
    for file in files:
        deserializer = cntk.io.CBFDeserializer(file, cntk.io.StreamDefs(**definitions))
        source = cntk.io.MinibatchSource(deserializer, randomize=False, max_sweeps=1)
        counted = source[first]
        while True:
            batch = source.next_minibatch(steps)
            if not batch:
                break
            total += batch[counted].num_sequences
            if checking:
                send({name: form(batch[source[name]]) for name, form in forms.items()})
    return total


if __name__ == "__main__":
    cntk.use_default_device()
    send("ready")
    send(read(**json.load(sys.stdin)))
    os._exit(0)  # The interpreter's shutdown would be on the clock.
