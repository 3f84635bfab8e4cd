"""What `filter` takes, as the engine's `Filter`."""

from __future__ import annotations

import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from unspool import _native

Conditions = Mapping[Any, Any] | Sequence[Sequence[Any]]
# Names, the operator, pieces of values, whether each must fit its field, and the values as bounds.
Comparison = tuple[list[str], str, Iterable[Any], bool, str | None]

_EXAMPLE = '[("score", ">", 0.3)]'
_WIDEST = {"b": "int64", "i": "int64", "u": "uint64", "f": "float64"}
# An array is converted in pieces of this many values, so that it is never all there twice.
_PIECE = 1 << 14


def make_filter(conditions: Conditions) -> _native.Filter:
    """It has its own copy of the values, and can be pickled."""
    if isinstance(conditions, Mapping):
        return _native.Filter([[_of_item(*item) for item in conditions.items()]])
    if _is_comparison(conditions):
        raise TypeError(f"filter takes a list of comparisons: write [{reprlib.repr(conditions)}]")
    if not isinstance(conditions, list | tuple):
        raise TypeError(f'filter takes a list such as {_EXAMPLE}, or a dict such as {{"label": 3}}')
    is_flat = not conditions or any(map(_is_comparison, conditions))
    alternatives: Sequence[Any] = [conditions] if is_flat else conditions
    for each in () if is_flat else alternatives:
        if not isinstance(each, list | tuple) or not each or isinstance(each[0], str):
            raise _malformed(each)
    return _native.Filter([[_of_tuple(item) for item in each] for each in alternatives])


def plain_scalar(value: Any, name: str) -> object:
    """The scalar of NumPy, PyTorch or Arrow as Python's own."""
    import numpy as np

    plain = value
    if isinstance(value, bytearray | memoryview):
        plain = bytes(value)
    elif hasattr(value, "as_py"):
        plain = value.as_py()
    elif hasattr(value, "tolist") and not isinstance(value, np.datetime64 | np.timedelta64):
        plain = value.tolist()
    if plain is None or isinstance(plain, int | float | str | bytes):
        return plain
    raise TypeError(
        f"{name!r} is compared with a number, text, bytes or None, not {reprlib.repr(value)}"
    )


def _is_comparison(item: object) -> bool:
    return isinstance(item, list | tuple) and len(item) == 3 and isinstance(item[1], str)


def _malformed(item: object) -> TypeError:
    return TypeError(
        f"a comparison is (name, operator, value), as in {_EXAMPLE}, not {reprlib.repr(item)}"
    )


def _is_several(value: object) -> bool:
    is_string = isinstance(value, str | bytes | bytearray | memoryview)
    return isinstance(value, Iterable) and not is_string and getattr(value, "ndim", 1) != 0


def _names(key: Any) -> list[str]:
    names = list(key) if isinstance(key, list | tuple) else [key]
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"a filter takes the name of a field, or a tuple of names, not {key!r}")
    return names


def _of_tuple(item: Any) -> Comparison:
    if not _is_comparison(item):
        raise _malformed(item)
    key, operator, value = item
    if operator in ("in", "not in"):
        if not _is_several(value):
            raise TypeError(f"{operator!r} takes a set, a list or an array, not {value!r}")
    elif isinstance(key, str) and _is_several(value) and operator in ("=", "==", "!="):
        raise TypeError(f'{operator!r} takes one value; for several, use "in" or "not in"')
    else:
        value = [value]
    return _names(key), operator, _pieces(key, value), False, None


def _of_item(key: Any, wanted: Any) -> Comparison:
    bounds = None
    if not isinstance(key, str):
        if isinstance(wanted, tuple) and not any(isinstance(value, tuple) for value in wanted):
            wanted = [wanted]
    elif isinstance(wanted, range):
        bounds = str([(key, ">=", wanted.start), (key, "<", wanted.stop)])
    elif isinstance(wanted, tuple):
        low, high = map(str, wanted) if len(wanted) == 2 else ("low", "high")
        bounds = f"[({key!r}, '>=', {low}), ({key!r}, '<=', {high})]"
    return (
        _names(key),
        "in",
        _pieces(key, wanted if _is_several(wanted) else [wanted]),
        True,
        bounds,
    )


def _pieces(key: Any, values: Any) -> Iterator[Any]:
    """Arrays of 64-bit numbers, which need no object for each, and iterables of anything else."""
    import numpy as np

    if not isinstance(key, str):
        yield (value for (value,) in values) if len(key) == 1 else values
        return
    if hasattr(values, "__array__") and not isinstance(values, np.ndarray):
        # With a missing value among them, pandas and Arrow would give integers as floats.
        array = np.asarray(values)
        values = array if array.dtype.kind in "biu" else values
    if not isinstance(values, np.ndarray) or values.ndim != 1 or values.dtype.kind in "mM":
        yield values
        return
    widest = None if np.ma.is_masked(values) else _WIDEST.get(values.dtype.kind)
    for start in range(0, len(values), _PIECE):
        piece = values[start : start + _PIECE]
        yield piece.tolist() if widest is None else np.array(piece, widest)
