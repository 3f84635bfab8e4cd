"""Read machine-learning data containers in place, as typed tensors."""

import importlib
from typing import TYPE_CHECKING

from unspool._dataset import Dataset, open
from unspool._declarations import (
    Declaration,
    audio,
    boxes,
    duration,
    geometry,
    image,
    keypoints,
    raw,
    sparse,
    steps,
    tensor,
)
from unspool._errors import CorruptError, Error, FormatError, LimitError, SchemaError
from unspool._indexed import Indexed
from unspool._loader import Loader
from unspool._native import VERSION
from unspool._pack import Pack, open_pack
from unspool._recipes import mix
from unspool._schema import Field, Schema
from unspool._writer import Writer, write

if TYPE_CHECKING:
    from unspool._ragged import Ragged
    from unspool._sparse import Sparse
else:

    def __getattr__(name: str) -> object:
        # NumPy takes longer to import than most commands take to run, so it waits until needed.
        if name in ("Ragged", "Sparse"):
            return getattr(importlib.import_module(f"unspool._{name.lower()}"), name)
        raise AttributeError(f"module 'unspool' has no attribute {name!r}")


__version__: str = VERSION
del VERSION

__all__ = [
    "CorruptError",
    "Dataset",
    "Declaration",
    "Error",
    "Field",
    "FormatError",
    "Indexed",
    "LimitError",
    "Loader",
    "Pack",
    "Ragged",
    "Schema",
    "SchemaError",
    "Sparse",
    "Writer",
    "audio",
    "boxes",
    "duration",
    "geometry",
    "image",
    "keypoints",
    "mix",
    "open",
    "open_pack",
    "raw",
    "sparse",
    "steps",
    "tensor",
    "write",
]
