"""Spark's filters as ours, where both keep the same records."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from pyspark.sql import types

import unspool

# The dtypes of each Spark type, if no cast lies between them.
DTYPES = {
    types.BooleanType(): {"bool"},
    types.ByteType(): {"int8"},
    types.ShortType(): {"int16", "uint8"},
    types.IntegerType(): {"int32", "uint16"},
    types.LongType(): {"int64", "uint32"},
    types.FloatType(): {"float32"},
    types.DoubleType(): {"float64"},
    types.StringType(): {"str"},
}
# Each with its negation.
OPERATORS = {
    "EqualTo": ("==", "!="),
    "LessThan": ("<", ">="),
    "LessThanOrEqual": ("<=", ">"),
    "GreaterThan": (">", "<="),
    "GreaterThanOrEqual": (">=", "<"),
    "In": ("in", "not in"),
    "IsNull": ("==", "!="),
    "IsNotNull": ("!=", "=="),
}


def narrowed(
    dataset: unspool.Dataset, schema: types.StructType, filters: Iterable[Any]
) -> unspool.Dataset:
    """It has at least the records that pass all the filters."""
    comparisons = [_comparison(dataset, schema, each) for each in filters]
    known = [each for each in comparisons if each]
    return dataset.filter(known) if known else dataset


def _comparison(
    dataset: unspool.Dataset, schema: types.StructType, given: Any
) -> tuple[str, str, Any] | None:
    is_negated = type(given).__name__ == "Not"
    given = given.child if is_negated else given
    operators = OPERATORS.get(type(given).__name__)
    if not operators or len(given.attribute) != 1:
        return None
    name, operator = given.attribute[0], operators[is_negated]
    if name not in dataset.schema or name not in schema.names:
        return None
    field = dataset.schema[name]
    if field.encoding or field.dtype not in DTYPES.get(schema[name].dataType, ()):
        return None
    if not hasattr(given, "value"):
        return name, operator, None
    values = given.value if operator.endswith("in") else [given.value]
    if not all(isinstance(it, int | float | str) for it in values):
        return None
    # In Spark NaN equals itself, and is greater than any number.
    if field.dtype.startswith("float") and (
        operator not in ("==", "<", "<=", "in") or any(map(math.isnan, values))
    ):
        return None
    return name, operator, given.value
