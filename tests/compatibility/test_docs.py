"""The manual's examples run as written, and its links hold."""

import re
import shlex

import pytest

from command import run
from helpers import ROOT, run_python
from quick import imports_library

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = {
    page.name: blocks
    for page in PAGES
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
}
COMMANDS = [
    found
    for page in PAGES
    for found in re.findall(r"```console\n\$ unspool (.*?)\n(.*?)```", page.read_text(), re.DOTALL)
]


def marked(page):
    needs_library = imports_library("".join(EXAMPLES[page]))
    return pytest.param(page, marks=[pytest.mark.needs_library] * needs_library)


@pytest.mark.parametrize("page", list(map(marked, EXAMPLES)))
def test_examples_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    (tmp_path / "samples").symlink_to(ROOT / "samples")
    monkeypatch.chdir(tmp_path)
    if page in ("frameworks.md", "tutorial.md"):
        # PyTorch can clash with TensorFlow in one process.
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        assert run_python("\n".join([*EXAMPLES[page], "print('done')"]))[-1] == "done"
        return
    names = {}
    for block in EXAMPLES[page]:
        exec(compile(block, page, "exec"), names)
    assert "unspool" in names


@pytest.mark.parametrize(("command", "printed"), COMMANDS)
def test_command_prints_what_is_shown(command, printed, tmp_path, monkeypatch):
    (tmp_path / "samples").symlink_to(ROOT / "samples")
    monkeypatch.chdir(tmp_path)
    assert "".join(run(*shlex.split(command))) == printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", it).replace(" ", "-") for it in headings]
