"""unspool and its peers, a module each, imported only in the environment that has the library.

A module has two functions:

- `read(task, sink)` builds the pipeline, hands every batch to `sink` and returns the number of
  records. It is timed, so the module imports at its top all that this needs.
- `columns(job, batch)` turns such a batch into what `digest.of_column` takes. It is not timed.

In a job by record, `sink` gets each record, and `columns` a list of them.

In a job that exports, `read` writes files into `task.out`, and those are checked instead.

In a job that writes, the module is `write_` and the reader's name. Its `prepare(task)` loads the
records in the form that the library prefers, and the timed `write(task, data)` writes them as
TFRecord files into `task.out` and returns their number. TensorFlow reads those for the check.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Reader:
    module: str
    environment: str | None = None
    """The name of a file in `requirements/`; None for the repository's own environment."""
    library: str | None = None
    """A system library that pip cannot install. Without it the reader counts as absent."""
    title: str | None = None
    """What the docs call it, if not by its name."""


READERS = {
    "unspool": Reader("unspool"),
    "tf.data": Reader("tf_data"),
    "tf.data-tensors": Reader("tf_data_tensors", title="tf.data"),
    "tf.data-records": Reader("tf_data_records", title="tf.data, cut into dicts"),
    "tf.data-stacked": Reader("tf_data_stacked", title="tf.data, by its bare op"),
    "tf.data-images": Reader("tf_data_images", title="tf.data"),
    "tfx-bsl": Reader("tfx_bsl", "tfx"),
    "dali": Reader("dali", "dali", title="DALI"),
    "rustfrecord": Reader("rustfrecord", "rustfrecord"),
    "tfrecord": Reader("tfrecord", "torch"),
    "torchvision": Reader("torchvision", "torch"),
    "pillow": Reader("pillow", "torch", title="Pillow"),
    "pillow-level1": Reader("pillow_level1", "torch", title="Pillow at level 1"),
    "tensorflow": Reader("tensorflow", title="TensorFlow"),
    "tf-loop": Reader("tf_loop"),
    "tarfile": Reader("tarfile"),
    "tarfile-direct": Reader("tarfile_direct", title="tarfile, NumPy reading in place"),
    "dali-tar": Reader("dali_tar", "dali", title="DALI, given an index"),
    "webdataset": Reader("webdataset", "torch"),
    "datasets": Reader("datasets", "torch"),
    "spdl": Reader("spdl", "spdl", title="SPDL"),
    "spdl-ffmpeg": Reader("spdl_ffmpeg", "spdl", library="avfilter", title="SPDL"),
    "spdl-tfrecord": Reader("spdl_tfrecord", "spdl", library="avfilter", title="SPDL"),
    "turboloader": Reader("turboloader", "turboloader", title="TurboLoader"),
    "opencv": Reader("opencv", "opencv", title="OpenCV"),
    "simplejpeg": Reader("simplejpeg", "opencv", title="simplejpeg at reduced scale"),
    "cntk": Reader("cntk", "cntk", title="CNTK 2.7"),
}
PEERS = [name for name in READERS if name != "unspool"]
