"""An image to write, and the content of a written tar as other libraries read it."""

import io
import tarfile

import numpy as np
import webdataset
from PIL import Image

PIXELS = np.arange(4 * 6 * 3, dtype=np.uint8).reshape(4, 6, 3)


def image_file(kind):
    out = io.BytesIO()
    Image.fromarray(PIXELS).save(out, kind)
    return out.getvalue()


def members(path):
    with tarfile.open(path) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def samples(path, decode=True):
    stream = webdataset.WebDataset([str(path)], shardshuffle=False)
    ours = lambda name: name == "__key__" or not name.startswith("__")  # noqa: E731
    found = stream.decode("rgb8") if decode else stream
    return [{name: value for name, value in it.items() if ours(name)} for it in found]


ENDINGS = ["tfrecord", "tfrecord.gz", "tar", "cbf", "ctf", "parquet", "arrow", "arrows"]


def records(start, stop):
    return [{"id": n} for n in range(start, stop)]
