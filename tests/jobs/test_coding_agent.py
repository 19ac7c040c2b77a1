"""A coding agent's whole job, over MCP: it fixes a real bug in a real project.

The project is inflection 0.3.1 (MIT licence, by Janne Vanhala). Its `titleize` leaves a word in lower
case if the first letter is not ASCII, which version 0.4.0 corrected.
"""

import asyncio
import os
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters

GIT = "git -c user.name=agent -c user.email=agent@example.test"
NEW_TEST = """from inflection import titleize

def test_a_first_letter_that_is_not_ascii():
    assert titleize("ana índia") == "Ana Índia"
"""


@pytest.fixture
def project(tmp_path):
    download = ["download", "-q", "--no-deps", "--no-binary", "inflection", "inflection==0.3.1"]
    subprocess.run([sys.executable, "-m", "pip", *download], cwd=tmp_path, check=True)
    set_up = f"""tar xf inflection-0.3.1.tar.gz --no-same-owner && cd inflection-0.3.1
        printf '.env\\n.venv\\n__pycache__\\n' >.gitignore && echo TOKEN=canary >.env
        /usr/bin/python3 -m venv --without-pip --system-site-packages .venv
        git init -q && git add . && {GIT} commit -qm 'Release 0.3.1'"""
    subprocess.run(["sh", "-ec", set_up], cwd=tmp_path, check=True)
    return tmp_path / "inflection-0.3.1"


async def fix_the_bug(client, project):
    async def call(tool, /, **arguments):
        result = await client.call_tool(tool, arguments)
        assert not result.is_error and result.structured_content is None, result
        return result.content[0].text

    async def run(command):
        return await call("run_command", command=command)

    await run("source .venv/bin/activate && alias check='python -m pytest -q --color=yes'")
    assert await run("command -v python") == f"{project}/.venv/bin/python\n"
    await call("write_file", path=f"{project}/test_titles.py", content=NEW_TEST)
    failed = await run("check test_titles.py")
    assert "1 failed" in failed and "\x1b" not in failed
    assert "canary" not in await run("grep -r TOKEN . --exclude-dir=.venv")

    start = int((await run("grep -n 'def titleize' inflection.py")).split(":")[0])
    source = await call("read_file", path="inflection.py", start_line=start, end_line=start + 30)
    assert "[a-z])" in source
    debugger = "python -m pdb -c 'b inflection.titleize' -c c -m pytest -s test_titles.py"
    assert "inflection.py" in await call("run_command", command=debugger, stdin="")
    await call(
        "edit_file", path=f"{project}/inflection.py", old_text="('?[a-z])", new_text="('?\\w)"
    )
    checked = await run("check test_titles.py test_inflection.py")
    assert " passed" in checked and "failed" not in checked
    await run(f"git add -A && {GIT} commit -qm 'Capitalise letters that are not ASCII'")


@pytest.mark.downloads
def test_it_fixes_a_bug_and_commits(cli, project):
    policy = cli.policy('filesystem.hide = [".env"]')
    flags = [
        "--profile",
        "coding",
        "--content-only",
        "-p",
        policy,
        "-s",
        "editor",
        "-w",
        str(project),
    ]

    async def main():
        server = StdioServerParameters(
            command=cli.program, args=["mcp", *flags], env=dict(os.environ)
        )
        async with Client(server) as client:
            await fix_the_bug(client, project)

    asyncio.run(main())
    check = "git status --short && git show --format=%s --name-only && .venv/bin/python -m pytest -q test_titles.py"
    lines = subprocess.check_output(check, shell=True, cwd=project, text=True).splitlines()
    assert lines[:4] == [
        "Capitalise letters that are not ASCII",
        "",
        "inflection.py",
        "test_titles.py",
    ]
