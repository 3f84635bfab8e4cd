"""Schemas and records as HTML for a notebook. The data is always text, never markup."""

from __future__ import annotations

import html
import itertools
import reprlib
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from unspool._errors import Error

if TYPE_CHECKING:
    from unspool._schema import Field, Schema

RECORDS = 5
_FIELDS = 200
_ROOM = 200
_ELEMENTS = 8
_CELL = "text-align: left; vertical-align: top; white-space: pre-wrap; padding-right: 1em"


def _array(array: np.ndarray[Any, Any]) -> str:
    start = ", ".join(map(str, array.flat[:_ELEMENTS]))
    if array.ndim == 1 and len(array) <= _ELEMENTS:
        return f"[{start}]"
    return f"{array.shape} [{start}{', …' if array.size > _ELEMENTS else ''}]"


class _Short(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        # It drops the middle of a text, which then lies beyond what is shown.
        self.maxstring, self.maxother, self.maxdict = 3 * _ROOM, _ROOM, _ELEMENTS

    def repr_instance(self, x: Any, level: int) -> str:
        if isinstance(x, np.ndarray) and x.ndim:
            return _array(x)
        if isinstance(x, bytes):
            try:
                return self.repr_str(x.decode(), level)
            except UnicodeDecodeError:
                return f"<{len(x):,} bytes>"
        return str(x) if isinstance(x, np.generic | np.ndarray) else super().repr_instance(x, level)


def _text(field: Field, value: Any) -> str:
    if value is None:
        return "missing"
    text = value if isinstance(value, str) else _Short().repr(value)
    names = field.class_names or ()

    def named(number: Any) -> str:
        return f"{names[number]} ({number})" if 0 <= number < len(names) else str(number)

    if names and isinstance(value, int | np.integer):
        text = named(value)
    elif names and isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "iu":
        text = f"[{', '.join(map(named, value[:_ROOM]))}]"
    return text if len(text) <= _ROOM else f"{text[:_ROOM]}…"


def _row(tag: str, cells: Iterable[object]) -> str:
    def cell(text: str) -> str:
        # In a narrow window the table scrolls, and no text becomes a word to a line.
        style = f"{_CELL}; min-width: {min(len(text), 20)}ch"
        return f'<{tag} style="{style}">{html.escape(text)}</{tag}>'

    return f"<tr>{''.join(cell(str(it)) for it in cells)}</tr>"


def table(schema: Schema, title: str = "", records: Iterator[dict[str, Any]] | None = None) -> str:
    """A row for each field, and a column for each of the first records."""
    shown: list[dict[str, Any]] = []
    notes = [f"and {len(schema) - _FIELDS:,} more fields"] if len(schema) > _FIELDS else []
    try:
        # One by one, so that those before an error stay.
        for record in itertools.islice(records or (), RECORDS):
            shown.append(record)
    except (Error, OSError) as error:
        notes.append(f"{type(error).__name__}: {error}")

    def cells(field: Field) -> list[object]:
        values = (_text(field, record.get(field.name)) for record in shown)
        return [field.name, field.dtype, field.shape, field.encoding or "", *values]

    head = _row("th", ["field", "dtype", "shape", "encoding", *range(len(shown))])
    body = "".join(_row("td", cells(it)) for it in itertools.islice(schema.values(), _FIELDS))
    before, after = (
        "".join(f"<p>{html.escape(line)}</p>" for line in lines if line)
        for lines in ([title], notes)
    )
    # Without these classes, Jupyter would typeset what stands between two dollar signs.
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="overflow-x: auto">'
        f"{before}<table><thead>{head}</thead><tbody>{body}</tbody></table>{after}</div>"
    )
