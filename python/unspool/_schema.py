"""The fields of an open dataset."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

from unspool import _native
from unspool._declarations import Declaration


class Field(Declaration):
    """One field of a schema. As a declaration, it reads the same field of another dataset."""

    def __init__(self, name: str, members: Mapping[str, Any]) -> None:
        super().__init__({"source": name, **members})
        self._name = name

    @property
    def name(self) -> str:
        """The name in records and batches."""
        return self._name

    @property
    def source(self) -> str:
        """The name in the files."""
        return str(self._members["source"])

    @property
    def dtype(self) -> str:
        """NumPy's name for the elements, or "bytes" or "str"."""
        return str(self._members["dtype"]).replace("bfloat16", "float32")

    @property
    def shape(self) -> tuple[int | None, ...]:
        """The shape of one record's value, with None where a dimension varies."""
        return tuple(dim if isinstance(dim, int) else None for dim in self._members["shape"])

    @property
    def encoding(self) -> str | None:
        """How the value is decoded from stored bytes, if it is."""
        return self._members.get("encoding")

    @property
    def steps(self) -> bool:
        """Whether the first dimension counts the steps of a sequence."""
        return bool(self._members.get("steps"))

    @property
    def class_names(self) -> list[str] | None:
        """What each value of a label stands for, if metadata says."""
        return self._members.get("class_names")

    @property
    def rate(self) -> int | None:
        """The frames in a second of audio."""
        return self._members.get("rate")

    def __repr__(self) -> str:
        encoding = f", encoding={self.encoding!r}" if self.encoding else ""
        encoding += f", rate={self.rate}" if self.rate else ""
        return f"Field({self.name!r}, dtype={self.dtype!r}, shape={self.shape}{encoding})"


class Schema(Mapping[str, Field]):
    """The fields by name, in output order. It prints as a table, and can serve as `fields`."""

    def __init__(self, members: Mapping[str, Mapping[str, Any]], table: str) -> None:
        self._fields = {name: Field(name, field) for name, field in members.items()}
        self._table = table

    def __getitem__(self, name: str) -> Field:
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return self._table

    def _repr_html_(self) -> str:
        from unspool._notebook import table

        return table(self)


def schema_of(native: _native.Dataset | _native.Recipe) -> Schema:
    return Schema(json.loads(native.schema_json())["schema"], native.schema_table())
