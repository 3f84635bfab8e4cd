"""What can be wrong with data, or with where it lies."""

from __future__ import annotations


class Error(Exception):
    """An error in the data, with its place where that is known.

    Attributes:
        path: The file.
        record: The record, counted from 0 in that file.
        offset: Where the record starts; in a compressed file, after decompression.
        field: The field.
    """

    __module__ = "unspool"

    def __init__(
        self,
        message: str,
        path: str | None = None,
        record: int | None = None,
        offset: int | None = None,
        field: str | None = None,
    ) -> None:
        super().__init__(message)
        self.path = path
        self.record = record
        self.offset = offset
        self.field = field


class CorruptError(Error):
    """The data is damaged or truncated."""

    __module__ = "unspool"


class SchemaError(Error):
    """A record or a declaration disagrees with the schema."""

    __module__ = "unspool"


class FormatError(Error):
    """The file is not in this format, or in none that is supported."""

    __module__ = "unspool"


class LimitError(Error):
    """The data is past one of the `limits`."""

    __module__ = "unspool"


class StorageError(Error, OSError):
    """A server or a file failed in a way that has no `errno`. Callers catch either base."""
