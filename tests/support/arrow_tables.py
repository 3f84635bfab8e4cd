"""Random Arrow tables of nested types, with nulls at every level."""

import decimal
import random

import pyarrow as pa


def integers(bits, signed=True):
    least = -(2 ** (bits - 1)) if signed else 0
    return lambda rng: rng.choice([least, least + 2**bits - 1, rng.randrange(100)])


def decimals(digits, scale):
    def draw(rng):
        number = rng.choice([0, 10**digits - 1, rng.randrange(-999, 999)])
        return decimal.Decimal(f"{number}e{-scale}")

    return draw


def text(rng):
    return rng.choice(["", "é", "one", "a text of more than twelve bytes"])


def times(rng):
    return rng.randrange(80_000)


LEAVES = {
    pa.null(): lambda rng: None,
    pa.bool_(): lambda rng: rng.random() < 0.5,
    pa.int8(): integers(8),
    pa.uint16(): integers(16, False),
    pa.int32(): integers(32),
    pa.int64(): integers(64),
    pa.uint64(): integers(64, False),
    pa.float16(): lambda rng: rng.randrange(-99, 99) / 4,
    pa.float32(): lambda rng: rng.choice([rng.random(), float("inf")]),
    pa.float64(): lambda rng: rng.random(),
    pa.string(): text,
    pa.large_string(): text,
    pa.string_view(): text,
    pa.binary(): lambda rng: rng.randbytes(rng.randrange(4)),
    pa.large_binary(): lambda rng: rng.randbytes(rng.randrange(4)),
    pa.binary(3): lambda rng: rng.randbytes(3),
    pa.dictionary(pa.int32(), pa.string()): text,
    pa.decimal128(9, 3): decimals(9, 3),
    pa.decimal128(12, 0): decimals(12, 0),
    pa.decimal128(38, 0): decimals(38, 0),
    pa.decimal256(50, 20): decimals(50, 20),
    pa.date32(): times,
    pa.time32("ms"): times,
    pa.time64("us"): times,
    pa.timestamp("us"): times,
    pa.timestamp("ms", "UTC"): times,
    pa.duration("s"): times,
}


def random_field(rng, name, depth, is_top=False):
    nesting = rng.choice(["leaf", "struct", "struct", "list", "large", "view", "fixed", "map"])
    if depth == 0 or nesting == "leaf":
        # pyarrow writes string views only at the top.
        kind = rng.choice([it for it in LEAVES if is_top or it != pa.string_view()])
    elif nesting == "struct":
        names = rng.sample(["z", "a", "m n"], rng.randint(1, 3))
        kind = pa.struct([random_field(rng, it, depth - 1) for it in names])
    elif nesting == "map":
        kind = pa.map_(pa.string(), random_field(rng, "value", depth - 1))
    else:
        item = random_field(rng, "element", depth - 1)
        lists = {"list": pa.list_, "large": pa.large_list, "view": pa.list_view}
        kind = lists.get(nesting, lambda item: pa.list_(item, 2))(item)
    # Nor does it read a list of fixed size that is never null in a struct that is.
    is_nullable = kind == pa.null() or nesting == "fixed" or rng.random() < 0.8
    return pa.field(name, kind, nullable=is_nullable)


def random_value(rng, field, may_be_null=True):
    """In a list of fixed size nothing is null, since an array could not show it."""
    kind = field.type
    is_fixed = pa.types.is_fixed_size_list(kind)
    if field.nullable and may_be_null and rng.random() < 0.2:
        return None
    if pa.types.is_struct(kind):
        return {it.name: random_value(rng, it, may_be_null) for it in kind}
    if pa.types.is_map(kind):
        return [(key, random_value(rng, kind.item_field)) for key in "ba"[: rng.randrange(3)]]
    if pa.types.is_nested(kind):
        count = kind.list_size if is_fixed else rng.randrange(3)
        return [random_value(rng, kind.value_field, not is_fixed) for _ in range(count)]
    return LEAVES[kind](rng)


def random_table(seed, rows=24):
    """It has the row's number in `n`, and metadata on its schema and on a column."""
    rng = random.Random(seed)
    fields = [random_field(rng, name, rng.randrange(4), True) for name in ["y", "x", "b", "a"]]
    fields[0] = fields[0].with_metadata({"unit": "m"})
    columns = [pa.array([random_value(rng, it) for _ in range(rows)], it.type) for it in fields]
    schema = pa.schema([*fields, ("n", pa.int64())], {"made by": "chance"})
    return pa.table([*columns, pa.array(range(rows))], schema=schema)
