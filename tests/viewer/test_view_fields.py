"""The viewer's statistics of each field."""

import re

import numpy as np
import pytest

from helpers import example
from viewing import expect, lines_of, positions, row, starts_at


def bins(place):
    """The first and the last value of each bar, as text, and its count."""
    expect(place.locator(".bars i").first).to_be_attached()
    titles = place.locator(".bars i").evaluate_all("all => all.map(it => it.title)")
    parts = (re.fullmatch(r"(\S+)(?: to (\S+))?\D*: (\d+)", it.replace(",", "")) for it in titles)
    return [(it[1], it[2] or it[1], int(it[3])) for it in parts]


def test_fields_show_values_and_lead_to_their_records(look, write):
    records = [{"id": n} | ({"kind": b"odd"} if n % 4 == 1 else {}) for n in range(40)]
    page = look(write([example(record) for record in records]), address="?tab=fields")
    expect(page.locator("[data-name=kind] .missing")).to_have_text("75% missing30 of 40")
    expect(page.locator("[data-name=id] .ends span")).to_have_text(["0", "39"])
    page.get_by_role("link", name="odd").click()
    starts_at(page, 1)
    assert positions(page) == list(range(1, 40, 4))


@pytest.mark.slow
def test_fields_of_a_sample_and_of_all(serve, late_surprise):
    path, name, _ = late_surprise
    server = serve(path)
    server.tiles([1099])
    assert server.json("fields")["records"] < 1100
    whole = {field["name"]: field for field in server.json("fields", all="true")["fields"]}
    assert whole[name]["missing"] == (1099 if name == "new" else 0)
    numbers = whole["id"]["numbers"]
    edges = numbers["start"] + numbers["width"] * np.arange(len(numbers["counts"]) + 1)
    assert numbers["counts"] == np.histogram(np.arange(1100), edges)[0].tolist()


@pytest.mark.parametrize(
    ("start", "step"), [(1_700_000_000, 7), (1_700_000_000 * 10**9 + 1, 3), (-(2**63), 2**57)]
)
def test_a_histogram_of_integers_is_exact(look, write, start, step):
    values = [start + step * n for n in range(100)]
    page = look(write(lines_of({"time": it} for it in values), "a.jsonl"), address="?tab=fields")
    expect(page.locator(".ends span")).to_have_text([str(values[0]), str(values[-1])])
    found = bins(page)
    assert len(found) > 20 and sum(count for *_, count in found) == 100
    for first, last, count in found:
        assert count == sum(int(first) <= it <= int(last) for it in values)


@pytest.mark.parametrize(("start", "step"), [(1.7e9 + 0.25, 0.5), (0.99991, 1e-7), (3e-12, 1e-19)])
def test_the_labels_of_a_narrow_range_differ(look, write, start, step):
    values = [start + step * n for n in range(100)]
    page = look(write(lines_of({"x": it} for it in values), "a.jsonl"), address="?tab=fields")
    assert all(float(first) < float(last) for first, last, _ in bins(page))
    ends = map(float, page.locator(".ends span").all_text_contents())
    assert list(ends) == pytest.approx([values[0], values[-1]], abs=step, rel=0)


def test_lengths_of_texts_and_lists(look, write):
    records = [{"text": "ж" * (300 + 11 * n), "tokens": [7] * (n % 5)} for n in range(100)]
    page = look(write(lines_of(records), "a.jsonl"), address="?tab=fields")
    expect(row(page, "text").locator(".ends span")).to_have_text(["300", "1,389 characters"])
    for first, last, count in bins(row(page, "text")):
        assert count == sum(int(first) <= len(it["text"]) <= int(last) for it in records)
    assert bins(row(page, "tokens").locator(".lengths")) == [(str(n), str(n), 20) for n in range(5)]


def test_a_count_leads_to_just_so_many_records(look, write):
    page = look(
        write(lines_of({"x": it} for it in ["a", "a\n", "a"]), "a.jsonl"), address="?tab=fields"
    )
    page.locator(".frequent a", has_text="2").click()
    expect(page.locator(".tile .open")).to_have_text(["0", "2"])


def test_a_frequent_value_keeps_to_one_line(look, write):
    page = look(write([example({"text": b"one\r\ntwo\n"})] * 2), address="?tab=fields")
    expect(page.locator(".frequent span")).to_have_text(["one↵two↵", "2"])
