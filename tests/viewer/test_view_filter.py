"""The viewer's filter."""

import itertools
import json
import unicodedata

import pytest

import tars
import unspool
from helpers import example, frames, numbered, offset_of
from viewing import expect, ids, lines_of, positions, row, starts_at


def add(page, field, operator, text):
    page.get_by_label("Field to filter by").select_option(field)
    page.get_by_label("Comparison").select_option(operator)
    page.get_by_label("Value to filter by").click()
    page.keyboard.insert_text(text)
    page.keyboard.press("Enter")


def found(server, field, operator, text):
    query = {"field": field, "op": operator, "is": text}
    server.json("search", **query)
    return [tile["position"] for tile in server.tiles(range(200), **query)]


def test_filter_by_a_value(look, numbers):
    page = look(numbers)
    page.get_by_label("Field to filter by").select_option("name")
    page.get_by_label("Value to filter by").press_sequentially("bee\n")
    expect(page.get_by_role("status")).to_have_text("333 matches")
    starts_at(page, 1)
    assert positions(page) == list(range(1, 72, 3))
    page.get_by_role("link", name="Record 70").click()
    page.get_by_role("button", name="Next record").click()
    expect(page.get_by_role("heading", name="Record 73")).to_be_visible()
    page.keyboard.press("Escape")
    starts_at(page, 73)
    page.get_by_role("button", name="Remove this filter").click()
    starts_at(page, 0)
    page.get_by_label("Field to filter by").select_option("id")
    page.get_by_label("Value to filter by").press_sequentially("seven\n")
    expect(page.locator(".tiles .error")).to_contain_text('"seven" is not int64')


def test_search_looks_into_lists_across_files_and_past_damage(serve, write, tmp_path):
    def payloads(start):
        return [
            example({"id": n, "tags": [n % 5, n % 7], "x": n % 2 / 10})
            for n in range(start, start + 100)
        ]

    damaged = bytearray(frames(payloads(0)))
    damaged[offset_of(payloads(0), 3) + 14] ^= 1
    write(bytes(damaged), "set/a.tfrecord"), write(payloads(100), "set/b.tfrecord")
    query = {"field": ["tags", "x", "tags"], "is": ["3", "0.1", "6"]}
    wanted = [n for n in range(200) if {3, 6} & {n % 5, n % 7} and n % 2 and n != 3]
    server = serve(tmp_path / "set")
    assert server.json("search", **query)["count"] == len(wanted)
    assert ids(server.tiles(range(200), **query)) == [(n, str(n)) for n in wanted]
    server = serve(tmp_path / "set", "--where", "id=13", "--where", "id=14", "--where", "id=153")
    assert server.json("search", **query)["count"] == 2
    assert ids(server.tiles(range(9), **query)) == [(0, "13"), (2, "153")]
    assert server.json("fields")["records"] == 3


def test_comparisons_are_those_of_the_engine(serve, write):
    records = [
        {"id": 2**60 + n, "x": [None, 0.3, n / 7][n % 3], "word": "abc"[n % 3], "ok": n < 9}
        for n in range(30)
    ]
    path = write(lines_of(records), "data.jsonl")
    server, dataset = serve(path), unspool.open(path)
    values = {"id": 2**60 + 11, "x": 0.3, "word": "b", "ok": True}
    for (field, value), sign in itertools.product(
        values.items(), ["=", "!=", "<", "<=", ">", ">="]
    ):
        wanted = [record["id"] - 2**60 for record in dataset.filter([(field, sign, value)])]
        assert found(server, field, sign, value) == wanted, (field, sign)


def test_a_list_passes_by_any_item_and_differs_by_all(serve, write):
    lists = [[1, 5], [], None, [5, 5], [2]]
    records = [
        {"n": it, "s": it and list(map(str, it)), "pair": [n, 9]} for n, it in enumerate(lists)
    ]
    server = serve(write(lines_of(records), "data.jsonl"))
    for field in ["n", "s"]:
        assert found(server, field, "=", 5) == [0, 3]
        assert found(server, field, "!=", 5) == [1, 4]
        assert found(server, field, "<", 3) == [0, 4]
    assert found(server, "pair", "<=", 1) == [0, 1]


def test_documents_are_found_by_what_the_page_shows(look, tmp_path):
    documents = [
        json.dumps({"city": "Zürich", "size": 4}),
        json.dumps({"city": "Oslo", "size": 7}, separators=(",", ":")),
        json.dumps({"city": 'The "Hague"\nNL', "id": 2**70}, indent=2),
    ]
    page = look(
        tars.shard(tmp_path, [(f"{n}.json", it.encode()) for n, it in enumerate(documents)])
    )
    add(page, "json", "contains", "Zürich")
    expect(page.locator(".tile dd").first).to_have_text('{"city": "Zürich", "size": 4}')
    expect(page.get_by_role("status")).to_have_text("1 match")
    page.get_by_role("link", name="Record 0").click()
    for number, document in enumerate(documents):
        expect(page.get_by_role("heading", name=f"Record {number}")).to_be_visible()
        row(page, "json").locator("summary").click()
        shown = json.dumps(json.loads(document), indent=2, ensure_ascii=False)
        expect(row(page, "json").locator("pre")).to_have_js_property("textContent", shown)
        for text in [shown, shown.splitlines()[1]]:
            assert found(page.server, "json", "contains", text) == [number]
        page.goto(f"{page.server.url}?record={number + 1}")
    for text, wanted in [('the "hague" nl', [2]), ("Z\\u00fc", [0]), ('"size": 4, "c', [])]:
        assert found(page.server, "json", "contains", text) == wanted


@pytest.mark.parametrize("container", ["tar", "tfrecord"])
def test_members_of_documents_are_offered_and_compared(look, write, tmp_path, container):
    documents = [{"size": {"w": n}, "city": "Zürich"} if n % 2 else {"other": 1} for n in range(12)]
    texts = [json.dumps(it).encode() for it in documents]
    shard = tars.shard(tmp_path, [(f"{n}.json", text) for n, text in enumerate(texts)])
    page = look(shard if container == "tar" else write([example({"json": it}) for it in texts]))
    add(page, "json/size/w", ">=", "7")
    expect(page.locator(".tile .open")).to_have_text(["7", "9", "11"])
    expect(page.locator(".tile dd").first).to_have_text("7")
    assert found(page.server, "json/city", "=", "Zürich") == [1, 3, 5, 7, 9, 11]
    assert found(page.server, "json", "contains", "zürich") == [1, 3, 5, 7, 9, 11]


def test_text_is_found_as_it_reads(look, tmp_path):
    texts = ["a cat\n", "a  cat", "A cat sat", "a dog", unicodedata.normalize("NFD", "café\r\n")]
    page = look(tars.shard(tmp_path, [(f"{n}.txt", it.encode()) for n, it in enumerate(texts)]))
    add(page, "txt", "=", "a cat")
    expect(page.locator(".tile .open")).to_have_text(["0", "1"])
    page.get_by_role("button", name="Remove this filter").click()
    add(page, "txt", "contains", "A CAT")
    expect(page.locator(".tile .open")).to_have_text(["0", "1", "2"])
    add(page, "txt", "contains", "dog")
    expect(page.get_by_text("No record matches")).to_be_visible()
    assert found(page.server, "txt", "=", "café") == [4]
    assert found(page.server, "txt", "!=", "a cat") == [2, 3, 4]
    assert found(page.server, "txt", "==", "a cat\n") == [0]


def test_the_chips_say_how_conditions_are_joined(look, numbers):
    page = look(numbers)
    for condition in [("name", "=", "ant"), ("id", "<", "7"), ("name", "=", "cat")]:
        add(page, *condition)
    expect(page.locator(".chips > :not(.status)")).to_have_text(
        ["name = antor cat", "and", "id < 7"]
    )
    expect(page.locator(".tile .open")).to_have_text(["0", "2", "3", "5", "6"])
    page.get_by_role("button", name="Remove this filter").first.click()
    expect(page.locator(".tile .open")).to_have_text(["2", "5"])


def test_damaged_records_are_counted_beside_the_matches(look, write):
    payloads = numbered(0, 9)
    data = bytearray(frames(payloads))
    data[offset_of(payloads, 4) + 14] ^= 1
    page = look(write(bytes(data)), address="?field=id&is=4")
    expect(page.get_by_role("status")).to_contain_text("1 damaged record not searched")


@pytest.mark.parametrize("container", ["jsonl", "tfrecord"])
def test_every_text_is_found_by_what_its_record_shows(serve, write, container):
    texts = ["", json.dumps({"city": "Zürich"}, separators=(",", ":")), "[1,\n 2]", "plain"]
    lists = [["a b", "ü"], ["ü", "a b"], ["a", "b", 'say "c"'], ["x"]]
    records = [{"text": text, "tags": tags} for text, tags in zip(texts, lists, strict=True)]
    stored = [
        example({"text": it["text"].encode(), "tags": [tag.encode() for tag in it["tags"]]})
        for it in records
    ]
    server = serve(write(lines_of(records), "a.jsonl") if container == "jsonl" else write(stored))
    for number in range(4):
        for field in server.json("record", at=number)["fields"]:
            name, shown = field["name"], field["summary"]
            assert found(server, name, "=", shown) == [number], shown
            assert number not in found(server, name, "!=", shown)
            assert shown == '""' or found(server, name, "contains", shown) == [number], shown
    assert found(server, "tags", "contains", ",") == []


def test_what_cannot_be_seen_need_not_be_typed(serve, write):
    texts = ["\ufeffred fox", "red\u200b fox", "soft\xadly", "Straße in İzmir"]
    server = serve(write(lines_of({"text": it} for it in texts), "a.jsonl"))
    assert found(server, "text", "=", "red fox") == [0, 1]
    assert found(server, "text", "contains", "softly") == [2]
    assert found(server, "text", "contains", "STRASSE in izmir") == [3]


def test_stray_white_space_can_be_found(look, write):
    page = look(write(lines_of({"label": it} for it in ["cat", "cat ", "cat"]), "a.jsonl"))
    add(page, "label", "!=", "cat")
    expect(page.get_by_text("No record matches")).to_be_visible()
    expect(page.get_by_text("ignoring white space")).to_be_visible()
    for operator, wanted in [("is not exactly", ["1"]), ("is exactly", ["0", "2"])]:
        page.get_by_role("button", name="Remove this filter").click()
        add(page, "label", operator, "cat")
        expect(page.locator(".tile .open")).to_have_text(wanted)
        expect(page.get_by_text("ignoring white space")).to_have_count(0)
