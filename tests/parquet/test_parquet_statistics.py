"""Filters pass over row groups by their statistics, and keep the same records as without them."""

import math
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import unspool
from helpers import flipped, ids, unbatch

LONG = "z" * 5000
VALUES = {
    "int8": [-128, -1, 0, 1, 127],
    "int64": [-(2**63), -100, 0, 7, 8, 1000, 2**63 - 1],
    "uint32": [0, 1, 2**31 - 1, 2**31, 2**32 - 1],
    "uint64": [0, 5, 2**63 - 1, 2**63, 2**64 - 1],
    "float": [-math.inf, -1.5, -0.0, 0.0, 0.1, math.inf, math.nan],
    "double": [-math.inf, -1.5, -0.0, 0.0, 0.1, math.inf, math.nan],
    "string": ["", "a", "ab", "z", LONG, LONG + "a", "é", "語"],
    "bool": [False, True],
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", VALUES)
def test_the_same_records_pass(kind, tmp_path):
    chance, pool = random.Random(kind), [*VALUES[kind], None]
    groups = [chance.choices(chance.sample(pool, chance.randint(1, 2)), k=3) for _ in range(60)]
    values = pa.array([value for group in groups for value in group], kind)
    table = pa.table({"id": range(len(values)), "x": values})
    for name, has_statistics in [("with", True), ("without", False)]:
        pq.write_table(table, tmp_path / name, row_group_size=3, write_statistics=has_statistics)
    # unspool's own writer cuts long strings short in its statistics.
    unspool.write(tmp_path / "own.parquet", unspool.open(tmp_path / "with"))
    orders = [(way, it) for way in ["==", "!=", "<", "<=", ">", ">="] for it in VALUES[kind]]
    sets = [(way, chance.sample(pool, 2)) for way in ["in", "not in"] for _ in range(12)]
    comparisons = [[("x", *it)] for it in [*orders, *sets, ("==", None), ("!=", None)]]
    comparisons += [chance.sample(comparisons, 2) for _ in range(10)]
    for fields in [None, {"id": unspool.tensor(), "x": unspool.tensor(default=pool[1])}]:
        datasets = [
            unspool.open(tmp_path / it, fields) for it in ["without", "with", "own.parquet"]
        ]
        for comparison in comparisons:
            expected, *found = (passing(dataset, comparison) for dataset in datasets)
            assert found == [expected] * 2, comparison


def passing(dataset, comparison):
    try:
        return ids(unbatch(dataset.filter(comparison).batches(1000)))
    except (unspool.Error, ValueError) as error:
        return type(error)


@pytest.mark.parametrize(
    "comparison",
    [
        ("id", ">=", 200),
        ("id", "in", list(range(200, 300))),
        ("score", ">", 199.5),
        ("name", "==", "c"),
        ("name", ">", "b"),
        ("last", "!=", 0),
        ("late", "!=", None),
    ],
    ids=lambda it: f"{it[0]} {it[1]}",
)
def test_row_groups_that_cannot_pass_are_not_read(comparison, tmp_path):
    columns = {
        "id": range(300),
        "score": list(map(float, range(300))),
        "name": sorted("abc" * 100),
        "last": [0] * 200 + [1] * 100,
        "late": [None] * 200 + [1] * 100,
    }
    pq.write_table(pa.table(columns), path := tmp_path / "a", 100, write_page_checksum=True)
    chunk = pq.read_metadata(path).row_group(1).column(0)
    path.write_bytes(flipped(path.read_bytes(), chunk.data_page_offset - 1))
    with pytest.raises(unspool.CorruptError):
        list(unspool.open(path))
    dataset = unspool.open(path).filter([comparison])
    assert ids(dataset) == list(range(200, 300))
    assert dataset.indexed()[7]["id"] == 207
