"""Makes the API references from the clients' source. Run it to rewrite both pages."""

import ast
import subprocess
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[2]
COMMAND = "python3 tests/support/api_reference.py"
NOTICE = f"<!-- Generated from the source by `{COMMAND}`. Do not edit. -->"

PYTHON_INTRODUCTION = """\
# Python reference

This page lists what `import hutch` gives. [Python](python.md) shows how to use it, and
[Agents](agents.md#frameworks) covers `hutch.integrations`. The fields of results are explained under
[commands](cli.md#results) and [cells](notebook.md#what-a-cell-gives).

| In a signature | Means |
|---|---|
| `Paths` | A `str` or an `os.PathLike` |
| `PolicyLike` | A `Policy`, the path of a policy file, or `None` |
| `Content` | A `str`, `bytes` or a binary file object |
| `Labels` | A mapping from `str` to `str` |
| `OnOutput` | A function that takes a stream's name and its bytes |
| `OnStep` | A function that takes a line of text |
| `Size` | A number of bytes, or text such as `"512M"` |
"""

TYPESCRIPT_INTRODUCTION = """\
# TypeScript reference

This page lists what the `hutch` package exports. [Clients](server.md#clients) shows how to install and
use it. Results are the server's JSON, so their members are in snake case. A `Command` is a
shell line or an array of arguments. The members of results are explained under
[commands](cli.md#results) and [cells](notebook.md#what-a-cell-gives).
"""

# The rest of the public names follow these, in alphabetical order.
FIRST = ["Session", "Files", "Job", "Policy", "Result", "Cell", "HutchError", "connect", "Client"]
# Users get these from other calls, so their constructors are not public.
NOT_CONSTRUCTED = {"Files", "Job", "Forward", "Client", "AsyncFiles", "AsyncJob"}

Function = ast.FunctionDef | ast.AsyncFunctionDef


def summary(node: Function | ast.ClassDef) -> str:
    text = ast.get_docstring(node)
    if not text:
        raise ValueError(f"{node.name} is public, so it needs a docstring")
    return " ".join(text.split())


def parameters(function: Function) -> str:
    text = ast.unparse(function.args).replace("=", " = ")
    return text.removeprefix("self").removeprefix("cls").removeprefix(", ")


def signature(function: Function) -> str:
    decorators = [ast.unparse(decorator) for decorator in function.decorator_list]
    returns = ast.unparse(function.returns).strip("'") if function.returns else "None"
    if "property" in decorators:
        return f"{function.name}: {returns}"
    prefix = "classmethod " if "classmethod" in decorators else ""
    return f"{prefix}{function.name}({parameters(function)}) -> {returns}".replace("builtins.", "")


def methods(owner: ast.ClassDef) -> dict[str, Function]:
    return {node.name: node for node in owner.body if isinstance(node, Function)}


def fields(owner: ast.ClassDef) -> Iterator[str]:
    """Those that are declared in the class, and those that its constructor sets."""
    for node in owner.body:
        if isinstance(node, ast.AnnAssign):
            yield f"{ast.unparse(node.target)}: {ast.unparse(node.annotation)}"
    if constructor := methods(owner).get("__init__"):
        for part in ast.walk(constructor):
            if isinstance(part, ast.Attribute) and isinstance(part.ctx, ast.Store):
                yield part.attr


def listed(label: str, names: list[str]) -> Iterator[str]:
    if public := [f"`{name}`" for name in names if not name.startswith("_")]:
        yield f"{label}: {', '.join(public)}."


def describe_class(owner: ast.ClassDef, plain: ast.ClassDef | None) -> Iterator[str]:
    """`plain` is the class that an asyncio class mirrors. What they share is only named."""
    own, mirrored = methods(owner), methods(plain) if plain else {}
    if "__init__" in own and owner.name not in NOT_CONSTRUCTED:
        yield f"`{owner.name}({parameters(own['__init__'])})`"
    yield summary(owner) + (
        " It is a context manager." if {"__enter__", "__aenter__"} & own.keys() else ""
    )
    yield from listed("Fields", list(fields(owner)))

    same = [n for n in own if n in mirrored and parameters(own[n]) == parameters(mirrored[n])]
    wrapped = [ast.unparse(node.targets[0]) for node in owner.body if isinstance(node, ast.Assign)]
    yield from listed(f"As in `{plain.name}`" if plain else "Also", same + wrapped)
    entries = [
        f"- `{signature(method)}`\\\n  {summary(method)}"
        for name, method in own.items()
        if not name.startswith("_") and name not in same
    ]
    if entries:
        yield "\n".join(entries)


def python_page(package: Path = ROOT / "python/hutch") -> str:
    definitions: dict[str, Function | ast.ClassDef] = {}
    public: list[str] = []
    for module in sorted(package.glob("*.py")):
        for node in ast.parse(module.read_text()).body:
            if isinstance(node, Function | ast.ClassDef):
                definitions[node.name] = node
            elif isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
                prefix = "" if module.stem == "__init__" else f"{module.stem}."
                public += [prefix + name for name in ast.literal_eval(node.value)]

    parts = [NOTICE, PYTHON_INTRODUCTION.strip()]
    for name in FIRST + sorted(set(public) - set(FIRST)):
        definition = definitions[name.rpartition(".")[2]]
        parts.append(f"## {name}")
        if isinstance(definition, ast.ClassDef):
            plain = definitions.get(name.removeprefix("Async")) if "Async" in name else None
            parts += describe_class(definition, plain if isinstance(plain, ast.ClassDef) else None)
        else:
            parts += [f"`{signature(definition)}`", summary(definition)]
    return "\n\n".join(parts) + "\n"


def typescript_page(package: Path = ROOT / "typescript") -> str:
    script = Path(__file__).with_name("typescript_reference.mjs")
    body = subprocess.check_output(["node", script, package], text=True)
    return f"{NOTICE}\n\n{TYPESCRIPT_INTRODUCTION}\n{body}"


if __name__ == "__main__":
    (ROOT / "docs/python-reference.md").write_text(python_page())
    (ROOT / "docs/typescript-reference.md").write_text(typescript_page())
