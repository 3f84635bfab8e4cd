"""The code has the public interface that is listed, and the layers that are described."""

import re

import pytest

from helpers import ROOT
from interface import ENGINE, LISTS, SURFACES


@pytest.mark.parametrize(
    "name", [pytest.param("python", marks=pytest.mark.needs_library), "command", "rust"]
)
def test_public_interface_is_as_listed(name):
    """If you meant to add to it, run `python tests/support/interface.py`. No line may go."""
    assert SURFACES[name]() == (LISTS / f"{name}.txt").read_text().splitlines()


def test_each_layer_uses_only_earlier_ones():
    table = (ROOT / "ARCHITECTURE.md").read_text().partition("| Module |")[2].partition("\n\n")[0]
    layers = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (.*?) \|", table, re.M)))
    root = (ENGINE / "lib.rs").read_text()
    assert sorted(layers) == sorted(re.findall(r"^mod (\w+);", root, re.M))
    homes = {layer: layer for layer in layers}
    for layer, names in re.findall(r"^pub use (\w+)::([^;]*);", root, re.M):
        homes |= dict.fromkeys(re.findall(r"\w+", names), layer)
    for position, layer in enumerate(layers):
        for file in [*ENGINE.glob(f"{layer}.rs"), *ENGINE.glob(f"{layer}/**/*.rs")]:
            code = re.sub(r"//.*", "", file.read_text())
            used = {homes.get(name, name) for name in re.findall(r"\bcrate::(\w+|\{)", code)}
            assert used <= set(layers[: position + 1]), file


def code_of(file):
    """Without comments, and without the tests at its end."""
    code = re.split(r"^#\[cfg\(test\)\]\nmod \w+ \{", file.read_text(), flags=re.M)[0]
    return re.sub(r"(^|\s)(//|# ).*", "", code)


def formats():
    """The type and the name of the format in each folder."""
    pattern = r'impl Format for (\w+) \{\s*fn name\(&self\) -> &\'static str \{\s*"(\w+)"'
    files = ENGINE.glob("format/*/mod.rs")
    found = {file.parent: re.search(pattern, file.read_text()).groups() for file in files}
    assert len(found) >= 5
    return found


def test_formats_use_neither_each_other_nor_their_registry():
    for folder in formats():
        for file in folder.rglob("*.rs"):
            assert set(re.findall(r"\bcrate::format::(\w+|\{|\*)", code_of(file))) <= {
                folder.name
            }, file


def test_no_relative_path_leaves_a_layer_or_a_format():
    """It would get past the other checks, and could close a cycle."""
    for folder in [*formats(), *(path for path in ENGINE.iterdir() if path.is_dir())]:
        for file in folder.rglob("*.rs"):
            depth = len(file.relative_to(folder).parts) - (file.name == "mod.rs")
            assert "super::" * (depth + 1) not in code_of(file), file


def test_nothing_outside_its_folder_goes_by_the_name_of_a_format():
    """Ask the `Format` what it can do. A manifest that is about one names it by its type."""
    patterns = ["crates/*/src/**/*.rs", "crates/*/**/page/*.js", "python/unspool/*.py"]
    files = [file for pattern in patterns for file in ROOT.glob(pattern)]
    known = formats()
    for file in files:
        # These choose a format as a user does.
        if "fuzzing" in file.parts or file.stem.endswith("tests"):
            continue
        code = code_of(file).replace('setdefault("format", "parquet")', "")
        # A feature of the crate.
        code = code.replace('feature = "parquet"', "")
        # A key of a report, or a noun after a number.
        code = re.sub(r'"files":|field\("files"', "", code)
        # The field that two formats share.
        code = code.replace('FIELD: &str = "tokens"', "")
        for folder, (kind, name) in known.items():
            # That one is also the ending of sidecars.
            if folder not in file.parents and name != "jsonl":
                assert not re.search(f"[\"']{name}[\"']", code), (file, name)
            if ENGINE / "format" not in file.parents and ENGINE / "catalog" not in file.parents:
                assert not re.search(rf"\bformat::(\{{[^}}]*)?\b{kind}\b", code), (file, kind)
