"""Datasets and schemas as HTML in a notebook."""

import re

import numpy as np
import pytest

import unspool
from helpers import frames, numbered, offset_of, run_python
from viewing import SAMPLES, SCRIPT, lines_of


def cells(browser, shown):
    with browser.new_page() as page:
        page.set_content(shown._repr_html_())
        assert page.locator("script, img").count() == 0
        script = "all => all.map(row => [...row.children].map(it => it.textContent))"
        return page.locator("tr").evaluate_all(script)


def test_the_schema_and_the_first_records_are_text(browser, write):
    records = [{SCRIPT: SCRIPT, "id": 2**60 + n, "x": [0.5, n], "y": None} for n in range(9)]
    dataset = unspool.open(write(lines_of(records), "<img src=x>.jsonl"))
    head, *rows = cells(browser, dataset)
    assert head == ["field", "dtype", "shape", "encoding", *"01234"]
    assert [it[:3] for it in rows] == [
        [it.name, it.dtype, str(it.shape)] for it in dataset.schema.values()
    ]
    assert {it[0]: it[-1] for it in rows} == {
        SCRIPT: SCRIPT,
        "id": str(2**60 + 4),
        "x": "[0.5, 4.0]",
        "y": "missing",
    }
    assert cells(browser, dataset.schema) == [it[:4] for it in [head, *rows]]
    assert {it[0]: it[4:] for it in cells(browser, dataset.take([7]))}["id"] == [str(2**60 + 7)]


def test_large_values_are_short():
    shown = unspool.open(SAMPLES / "detection.tfrecord")._repr_html_()
    first = next(iter(unspool.open(SAMPLES / "detection.tfrecord")))["image/encoded"]
    assert f"{first.shape} [{first[0, 0, 0]}, " in shown and len(shown) < 50_000
    assert re.search(r"&lt;[\d,]+ bytes&gt;", unspool.open(SAMPLES / "speech.tar")._repr_html_())


def test_damage_is_named_after_the_records_before_it(write):
    payloads = numbered(700, 705)
    data = bytearray(frames(payloads))
    data[offset_of(payloads, 2) + 14] ^= 1
    shown = unspool.open(write(bytes(data)))._repr_html_()
    assert ">701<" in shown and "CorruptError" in shown


@pytest.mark.parametrize("form", [lambda it: it, lambda it: it.take(4)], ids=["dataset", "recipe"])
def test_showing_changes_no_random_crop(form):
    fields = {"x": unspool.image("image/encoded", size=(8, 8), fit="random_crop")}
    shown, other = (form(unspool.open(SAMPLES / "detection.tfrecord", fields)) for _ in range(2))
    shown._repr_html_()
    assert np.array_equal(*(next(it.batches(4))["x"] for it in (shown, other)))


def test_showing_does_not_use_up_a_pipe():
    code = "import unspool; ds = unspool.open('-'); ds._repr_html_(); print(len(list(ds)))"
    assert run_python(code, stdin=frames(numbered(0, 9))) == ["9"]


def test_a_list_of_classes_has_their_names(write):
    path = write(lines_of([{"tags": [1, 0]}]), "a.jsonl")
    shown = unspool.open(
        path, {"tags": unspool.Declaration({"class_names": ["<cat>", "dog"]})}
    )._repr_html_()
    assert "[dog (1), &lt;cat&gt; (0)]" in shown
