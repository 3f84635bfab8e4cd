"""TFDS folders, written and read by the feature classes of `tensorflow_datasets`.

Its builders and `DatasetInfo` can contact cloud storage, so they are never used here, and
`dataset_info.json` is written directly. Nothing here uses unspool.
"""

import json
import os

os.environ["NO_GCE_CHECK"] = "true"

import numpy as np
import tensorflow as tf
from tensorflow_datasets.core import features
from tensorflow_datasets.core.utils import gcs_utils

import oracle

gcs_utils._is_gcs_disabled = True

TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"


def write_shards(folder, splits, template=TEMPLATE, kind="tfrecord", save=oracle.write, **info):
    """Write `dataset_info.json`, and each split's shards from their lists of payloads."""
    folder.mkdir(parents=True, exist_ok=True)
    listed = []
    for split, shards in splits.items():
        for number, payloads in enumerate(shards):
            index, count = f"{number:05}", f"{len(shards):05}"
            name = (template or TEMPLATE).format(
                DATASET="toy",
                SPLIT=split,
                FILEFORMAT=kind,
                SHARD_X_OF_Y=f"{index}-of-{count}",
                SHARD_INDEX=index,
                NUM_SHARDS=count,
            )
            save(folder / name, payloads)
        entry = {"name": split, "shardLengths": [str(len(payloads)) for payloads in shards]}
        listed.append(entry | ({"filepathTemplate": template} if template else {}))
    members = {"name": "toy", "version": "1.0.0", "fileFormat": kind, "splits": listed} | info
    kept = {name: value for name, value in members.items() if value is not None}
    (folder / "dataset_info.json").write_text(json.dumps(kept))
    return folder


def write(folder, spec, examples, **container):
    """Write a folder with one shard, and return what TFDS reads from it, by flat name."""
    top = features.FeaturesDict(spec)
    payloads = [top.serialize_example(example) for example in examples]
    write_shards(folder, {"train": [payloads]}, **container)
    top.save_config(str(folder))
    return [flat(top.deserialize_example(payload)) for payload in payloads]


def flat(value, name=""):
    """Nested dicts of tensors as one dict of lists and scalars, with a list over any steps."""
    if isinstance(value, dict):
        parts = [flat(item, f"{name}/{key}" if name else key) for key, item in value.items()]
        return {key: item for part in parts for key, item in part.items()}
    if isinstance(value, tf.data.Dataset):
        steps = [flat(step, name) for step in value]
        return {key: [step[key] for step in steps] for key in flat(value.element_spec, name)}
    if isinstance(value, tf.TypeSpec):
        return {name: None}
    if isinstance(value, tf.RaggedTensor):
        return {name: value.to_list()}
    stored = value.numpy()
    return {name: stored.tolist() if isinstance(stored, np.ndarray | np.generic) else stored}
