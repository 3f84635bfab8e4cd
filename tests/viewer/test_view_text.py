"""Documents and conversations in the viewer."""

import json

import pytest

from viewing import (
    SCRIPT,
    expect,
    lines_of,
    row,
    sample,
)

STORY = "".join(f"Paragraph {n} of a story about Zürich.\n\n" for n in range(1000))
TURNS = [("system", "Be brief."), ("user", f'Is "{SCRIPT}" safe?\nSay so.'), ("assistant", "No.")]


def turns(place):
    roles, texts = (place.locator(f".message {it}").all_text_contents() for it in ["h3", "p"])
    return list(zip(roles, texts, strict=True))


def test_a_long_document_reads_as_text(look, write):
    page = look(write(lines_of([{"id": 1, "text": STORY}, {"id": 2, "text": "Short."}]), "a.jsonl"))
    expect(page.locator(".long dd")).to_have_text([f"{STORY[:480]}…", "Short."])
    page.get_by_role("link", name="Record 0").click()
    expect(row(page, "text").locator(".value")).to_have_text(f"{len(STORY):,} characters")
    page.get_by_role("button", name="More").click()
    expect(page.locator(".prose pre")).to_have_js_property("textContent", STORY)


def messages(role="role", content="content", form=str):
    return [{role: who, content: form(text)} for who, text in TURNS]


def parts(text):
    return [{"type": "text", "text": line} for line in text.split("\n")]


@pytest.mark.parametrize(
    "record",
    [
        {"messages": messages()},
        {"conversations": messages("from", "value")},
        {"messages": messages(form=parts)},
        {"messages": messages()[:1] + messages(form=parts)[1:]},
    ],
    ids=["usual", "sharegpt", "parts", "mixed"],
)
@pytest.mark.parametrize("container", ["jsonl", "tar"])
def test_messages_read_as_a_conversation(look, write, tmp_path, record, container):
    text = lines_of([record | {"id": 7}])
    page = look(write(text, "a.jsonl") if container == "jsonl" else sample(tmp_path, json=text))
    expect(page.locator(".tile .message")).to_have_count(3)
    assert turns(page.locator(".tile")) == TURNS
    page.get_by_role("link", name="Record 0").click()
    expect(page.locator(".field .message")).to_have_count(3)
    assert turns(page.locator(".fields")) == TURNS


def test_a_message_without_text_keeps_its_place(look, write):
    call = {"role": "assistant", "content": None, "tool_calls": [{"name": "add"}]}
    chat = [{"role": "user", "content": "1+1"}, call, {"role": "tool", "content": "2"}]
    page = look(write(lines_of([{"messages": chat}]), "a.jsonl"), address="?record=0")
    expect(page.locator(".message p")).to_have_text(["1+1", 'tool_calls/name: ["add"]', "2"])


@pytest.mark.parametrize("container", ["jsonl", "tar"])
def test_a_message_shows_its_text_and_the_call_of_a_tool(look, write, tmp_path, container):
    chat = [{"role": "assistant", "content": "One moment.", "tool_calls": [{"x": 2.5}]}]
    text = lines_of([{"messages": chat}])
    page = look(write(text, "a.jsonl") if container == "jsonl" else sample(tmp_path, json=text))
    call = "tool_calls/x: [2.5]" if container == "jsonl" else 'tool_calls: [{"x":2.5}]'
    expect(page.locator(".tile .message p")).to_have_text(f"One moment. {call}")


@pytest.mark.parametrize(
    "document",
    [[{"from": "A", "to": "B", "value": 3}], [{"role": "tool", "content": "", "id": 2**70 + 1}]],
    ids=["edges of a graph", "a number that parsing rounds"],
)
def test_what_a_conversation_would_falsify_stays_json(serve, tmp_path, document):
    [tile] = serve(sample(tmp_path, json=lines_of([document]))).tiles([0])
    assert json.loads(dict(tile["lines"])["json"]) == document
