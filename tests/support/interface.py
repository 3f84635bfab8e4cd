"""The public interface as the code has it. Run this file to write the lists in tests/interface."""

import ast
import re
import subprocess

from helpers import COMMAND, ROOT, TIMEOUT

LISTS = ROOT / "tests" / "interface"
ENGINE = ROOT / "crates" / "unspool" / "src"
# Only the package makes these, so their constructors are free to change.
NOT_CONSTRUCTED = {"Dataset", "Declaration", "Field", "Indexed", "Ragged", "Schema"}
IMPL = r"impl(?:<.*?>)? (?:(.*) for )?&?(\w+)"


def is_public(name):
    is_protocol = name.endswith("__") and name not in ("__reduce__", "__repr__")
    return is_protocol or not name.startswith("_")


def function_line(node):
    returns = f" -> {ast.unparse(node.returns)}"
    if any("property" in ast.unparse(decorator) for decorator in node.decorator_list):
        return node.name + returns
    return f"{node.name}({ast.unparse(node.args)}){returns}"


def class_lines(node):
    bases = ", ".join(map(ast.unparse, node.bases))
    attributes = {
        part.attr
        for part in ast.walk(node)
        if isinstance(part, ast.Attribute)
        and isinstance(part.ctx, ast.Store)
        and ast.unparse(part.value) == "self"
        and is_public(part.attr)
    }
    methods = {
        part.name: function_line(part)
        for part in node.body
        if isinstance(part, ast.FunctionDef) and is_public(part.name)
    }
    if node.name in NOT_CONSTRUCTED:
        del methods["__init__"]
    members = sorted([*attributes, *methods.values()])
    return [f"{node.name}({bases})" if bases else node.name, *(f"    {it}" for it in members)]


def python():
    import unspool.spark

    # `inspect` would look for a class in its `__module__`, which names the package.
    files = (ROOT / "python" / "unspool").glob("*.py")
    nodes = [node for file in files for node in ast.parse(file.read_text()).body]
    lines = []
    for module in (unspool, unspool.spark):
        for name in module.__all__:
            assert getattr(module, name).__name__ == name
            (node,) = (it for it in nodes if getattr(it, "name", None) == name)
            is_class = isinstance(node, ast.ClassDef)
            first, *rest = class_lines(node) if is_class else [function_line(node)]
            lines += [f"{module.__name__}.{first}", *rest]
    return lines


def help_of(*words):
    command = [COMMAND, *words, "-h"]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=TIMEOUT)
    return done.stdout


def flag_lines(text):
    """The usage, and each argument with its default and its choices."""
    lines = [re.search(r"^Usage: (.*)", text, re.M)[1]]
    for entry in re.findall(r"^ {2,6}([-<].*(?:\n {8,}.*)*)", text, re.M):
        notes = re.findall(r"\[(?:default|possible values): [^]]*\]", entry)
        lines.append("    " + " ".join([re.split(r"\s{2,}", entry)[0], *notes]))
    return [lines[0], *sorted(lines[1:])]


def command():
    commands = re.findall(r"^  ([a-z]+)  ", top := help_of(), re.M)
    helps = [top, *(help_of(name) for name in commands if name != "help")]
    return [line for text in helps for line in flag_lines(text)]


# Rust is read as rustfmt lays it out, since rustdoc prints no stable listing.
def items(text, indent=""):
    """The attributes, head and body of each item at this depth, unless it is hidden."""
    text = re.sub(r"^\s*//.*\n", "", text, flags=re.M)
    item = rf"^((?:{indent}#\[.*\n)*){indent}(\w.*\n(?:(?:{indent}(?: |[])}}{{>]|where).*)?\n)*)"
    for attributes, whole in re.findall(item, text, re.M):
        if "doc(hidden)" not in attributes:
            head, _, body = whole.partition("{")
            head = " ".join(head.split()).replace("( ", "(").replace(", )", ")")
            yield attributes, re.sub(r"(?<=[( ])mut (?=\w+[:,)])", "", head), body


def exported():
    names = set()
    for _, head, body in items((ENGINE / "lib.rs").read_text()):
        if head.startswith("pub use"):
            names.update(re.findall(r"\w+", body or head.rpartition("::")[2]))
    return names


def type_lines(attributes, head, body):
    kept = re.findall(r"#\[(?:derive.*|non_exhaustive)\]", attributes)
    is_enum = head.startswith("pub enum")
    members = [it for _, it, _ in items(body, "    ") if is_enum or it.startswith("pub ")]
    head = re.sub(r"\(.*\);", "", head) if "(pub " not in head else head
    return [head, *(f"    {it.rstrip(',')}" for it in kept + members)]


def rust():
    names = exported()
    declared, added = {}, {name: [] for name in names}
    code = "".join(file.read_text() for file in ENGINE.rglob("*.rs"))
    private = set(re.findall(r"^(?:pub\(.*\) )?trait (\w+)", code, re.M))
    for file in ENGINE.rglob("*.rs"):
        found = list(items(file.read_text()))
        own = {m[1] for _, it, _ in found if (m := re.match(r"(?:pub\(.*\) )?struct (\w+)", it))}
        for attributes, head, body in found:
            if (m := re.match(r"pub (?:struct|enum|trait|type) (\w+)", head)) and m[1] in names:
                declared[m[1]] = type_lines(attributes, head, body)
            elif (m := re.match(IMPL, head)) and m[2] in names - own and m[1] not in private:
                members = [it for _, it, _ in items(body, "    ")]
                types = " ".join(it for it in members if it.startswith("type "))
                public = [it for it in members if it.startswith("pub ")]
                added[m[2]] += [f"{head} {types}".strip()] if m[1] else public
    root = [it for _, it, _ in items((ENGINE / "lib.rs").read_text()) if it.startswith("pub ")]
    lines = [it for it in root if not it.startswith("pub use")]
    for name in sorted(names):
        lines += declared.get(name, [name]) + [f"    {it}" for it in sorted(added[name])]
    return lines


SURFACES = {"python": python, "command": command, "rust": rust}

if __name__ == "__main__":
    for name, surface in SURFACES.items():
        (LISTS / f"{name}.txt").write_text("\n".join(surface()) + "\n")
