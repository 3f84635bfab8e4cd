"""Named tensors with JSON documents and word lists, in one file."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping, MutableMapping
from typing import TYPE_CHECKING, Any

from unspool import _native
from unspool._dataset import Storage, _storage
from unspool._errors import SchemaError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

Path = str | bytes | os.PathLike[str]


class Pack:
    """Tensors, documents and word lists, all of which can be changed and saved.

    Attributes:
        format: The format that it was read from, or None.
        tensors: Arrays by name. Each is read when it is first asked for, and then kept.
        documents: JSON values by name.
        vocabs: Lists of words by name. A word's id is its position.
    """

    __module__ = "unspool"

    def __init__(
        self,
        tensors: Mapping[str, ArrayLike] | None = None,
        documents: Mapping[str, Any] | None = None,
        vocabs: Mapping[str, Iterable[str]] | None = None,
    ) -> None:
        # Imported here, since it brings NumPy, which the command does without.
        from unspool._tensors import Tensors

        self.format: str | None = None
        self.tensors: MutableMapping[str, NDArray[Any]] = Tensors(tensors or {})
        self.documents = dict(documents or {})
        self.vocabs = {name: _words(name, words) for name, words in (vocabs or {}).items()}
        self._others: list[_native.StoredTensor] = []
        self._ids: tuple[list[str], dict[str, int]] = ([], {})

    def save(
        self,
        path: Path,
        format: str | None = None,
        overwrite: bool = False,
        *,
        storage: Storage | None = None,
    ) -> None:
        """Write the pack. The file appears whole or not at all, and equal packs give equal bytes.

        Args:
            path: Its ending chooses the format: .safetensors, .npz, .npy, or .tar for slovnet and
                navec. With any other, the pack keeps its own. A further .gz compresses it.
            format: This format, whatever the ending.
            overwrite: Replace a file that exists, which may be the one that was opened.
            storage: How to reach a URL.

        Raises:
            FileExistsError: The file exists.
            unspool.SchemaError: The format cannot hold something, or the parts disagree.
        """
        from unspool._tensors import Tensors

        content = {
            "format": self.format,
            "tensors": Tensors(self.tensors)._for_saving(),
            "documents": [(name, _json(name, value)) for name, value in self.documents.items()],
            "vocabs": [(name, _words(name, words)) for name, words in self.vocabs.items()],
            "others": self._others,
        }
        _native.save_pack(
            content,
            os.path.expanduser(os.fsdecode(path)),
            format,
            bool(overwrite),
            _storage(storage),
        )

    def vectors(self, words: Iterable[str]) -> NDArray[Any]:
        """Unpack the navec vectors of these words, a row for each.

        Raises:
            KeyError: A word is not in `vocabs["word"]`.
        """
        import numpy as np

        if not ("word" in self.vocabs and "indexes" in self.tensors and "codes" in self.tensors):
            raise SchemaError('only a navec pack, with "word", "indexes" and "codes", has vectors')
        known, indexes, codes = self.vocabs["word"], self.tensors["indexes"], self.tensors["codes"]
        if len(known) != len(indexes):
            raise SchemaError(f"there are {len(known)} words and {len(indexes)} rows of indexes")
        if self._ids[0] != known:
            self._ids = list(known), {word: row for row, word in enumerate(known)}
        rows = [self._ids[1][word] for word in _words("words", words)]
        pieces, _, width = codes.shape
        parts: NDArray[Any] = codes[np.arange(pieces), indexes[rows]]
        return parts.reshape(len(rows), pieces * width)

    def __repr__(self) -> str:
        return (
            f"<unspool.Pack {self.format or 'in memory'}: {len(self.tensors)} tensors, "
            f"documents {list(self.documents)}, vocabs {list(self.vocabs)}>"
        )


def open_pack(source: Path, *, storage: Storage | None = None) -> Pack:
    """Open a slovnet, navec, npz, npy or safetensors file, which is told from content.

    No tensor is read yet. The file stays open for as long as one is unread. It may be at a URL,
    which `storage` says how to reach.

    Raises:
        FileNotFoundError: The file is missing.
        unspool.FormatError: It is a dataset, which `unspool.open` reads, or no pack at all.
        unspool.CorruptError: It is damaged or truncated.
    """
    format, tensors, documents, vocabs, others = _native.open_pack(
        os.fsdecode(source), _storage(storage)
    )
    stored: dict[str, Any] = dict(tensors)
    pack = Pack(stored, {name: json.loads(text) for name, text in documents})
    pack.format, pack.vocabs, pack._others = format, dict(vocabs), others
    return pack


def _words(name: str, words: Iterable[str]) -> list[str]:
    # A dict from word to id would lose its ids, and a set has no order to give any.
    if isinstance(words, str | bytes | Mapping | set | frozenset):
        raise TypeError(f"{name!r} is a list of words, not a {type(words).__name__}")
    listed = list(words)
    for word in listed:
        if not isinstance(word, str):
            raise TypeError(f"{name!r} is a list of words, but has {word!r}")
    return listed


def _json(name: str, document: Any) -> str:
    """The text that slovnet would write."""

    def plain(value: Any) -> Any:
        if hasattr(value, "tolist") and not isinstance(listed := value.tolist(), type(value)):
            return listed
        raise TypeError(f"the document {name!r} has a {type(value).__name__}, which is not JSON")

    text = json.dumps(document, ensure_ascii=False, indent=2, default=plain)
    _check_keys(document, f"the document {name!r}")
    return text


def _check_keys(value: object, what: str) -> None:
    if isinstance(value, dict):
        for key in value:
            if not isinstance(key, str):
                raise TypeError(f"the key {key!r} in {what} would become a str")
        value = list(value.values())
    for item in value if isinstance(value, list | tuple) else ():
        if isinstance(item, dict | list | tuple):
            _check_keys(item, what)
