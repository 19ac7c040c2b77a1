"""The API references say what the clients' source says."""

import shutil

import pytest
from api_reference import COMMAND, python_page, typescript_page
from harness import ROOT


@pytest.mark.parametrize(
    ("name", "generate"), [("python", python_page), ("typescript", typescript_page)]
)
def test_the_reference_is_current(name, generate):
    assert (ROOT / f"docs/{name}-reference.md").read_text() == generate(), f"Run `{COMMAND}`."


def replace(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_a_change_to_python_reaches_the_reference(tmp_path):
    package = shutil.copytree(ROOT / "python/hutch", tmp_path / "hutch")
    replace(package / "_job.py", "def resize(self, ", "def reshape(self, depth: int, ")
    assert "reshape(depth: int, rows: int" in python_page(package)
    replace(package / "_job.py", "    def reshape", "    def bare(self): ...\n    def reshape")
    with pytest.raises(ValueError, match="bare is public"):
        python_page(package)


def test_a_change_to_typescript_reaches_the_reference(tmp_path):
    shutil.copytree(ROOT / "typescript/src", tmp_path / "src")
    for name in ("node_modules", "package.json", "tsconfig.json"):
        (tmp_path / name).symlink_to(ROOT / "typescript" / name)
    replace(tmp_path / "src/job.ts", "async resize(", "async reshape(depth: number, ")
    page = typescript_page(tmp_path)
    assert "reshape(depth: number, rows: number" in page
    assert "`state_lost: boolean`" in page  # Cell inherits it through `Omit`.
