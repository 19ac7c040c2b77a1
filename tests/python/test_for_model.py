"""What a model reads: no redraws or colours, and a way forward from each failure of hutch's making."""

import pytest

import hutch


@pytest.fixture
def local(cli):
    with hutch.Session() as box:
        yield box


@pytest.mark.parametrize(
    ("output", "shown"),
    [
        ("\r\x1b[2K1/3\r\x1b[2K2/3\nthe total\n\r3/3", "2/3\nthe total\n3/3\n"),
        ("\x1b[1;31mFAILED\x1b[0m \x1b]8;;file:///a\x1b\\test\x1b]8;;\x07\x1b(B", "FAILED test\n"),
        ("a 1\nb 1\n\x1b[2Aa 2\nb 2\ndone", "a 2\nb 2\ndone\n"),
        ("working |\b/\b-\bok é\b!", "working ok !\n"),
        ("saved on\r\nWindows\r\n", "saved on\r\nWindows\r\n"),
        ("bar\r\x1b[K", "[no output]\n"),
        ("at é1\x1b[2Dé2\x1b[2Dé3\x1b[99D\n", "at é3\n"),
        ("at \x1b71\x1b82\x1b8\x1b[s3\x1b[u4", "at 4\n"),
        ("first\n\x1b[H\x1b[2Ja\nb\n\x1b[H\x1b[2Jc\n", "first\nc\n"),
    ],
)
def test_output_reads_as_it_would_on_a_screen(local, output, shown):
    assert local.run("cat", stdin=output).for_model() == shown
    assert local.run("cat", stdin=output).stdout == output
    assert local.python(f"print({output!r}, end='')").for_model() == shown


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("sleep 300 &", "background job"),
        ("cp /bin/true /tmp/run && /tmp/run", "noexec"),
        ("cp /bin/true /tmp/run && cd /tmp && ./run", "noexec"),
        ("apt-get install -y cowsay", "System packages cannot be installed"),
        ("apt-get update 2>&1 | tail -n 3", "System packages cannot be installed"),
        ("sudo apt-get install -y cowsay", "System packages cannot be installed"),
        ("sudo id", "no root"),
        ("touch /usr/new", "Write in the workspace"),
        ("touch uploads/new", "Uploads are read-only"),
    ],
)
def test_a_failure_names_the_way_forward(local, line, advice):
    assert local.run(line).for_model().count(advice) == 1


@pytest.mark.parametrize(
    "line", ["false", "echo sudo apt-get", "touch /var/tmp/a && /var/tmp/a", "curl -sS localhost:1"]
)
def test_other_failures_get_no_hint(local, line):
    assert local.run(line).hints == []


def test_cells_and_jobs_get_hints_too(local):
    assert "read-only" in local.python("open('/usr/new', 'w')").hints[0]
    assert "no root" in local.start("sudo id").wait().hints[0]


def test_lines_between_long_progress_bars_are_kept(local):
    code = """for epoch in range(3):
    for step in range(8000):
        print(f"\\r{step} " + "#" * 100, end="")
    print(f"\\nloss {epoch}")"""
    for result in (local.run(["python3", "-c", code]), local.python(code)):
        assert result.truncated and all(f"loss {n}\n" in result.for_model() for n in range(3))


def test_the_file_api_gives_hints_too(cli, workspace):
    (workspace / ".env").write_text("secret")
    policy = hutch.Policy(hide=[".env"], protect=[".github/workflows"])
    with hutch.Session(policy=policy, workspace=workspace) as box:
        with pytest.raises(hutch.HutchError, match=r"hides \.env"):
            box.files.read(".env")
        with pytest.raises(hutch.HutchError, match=r"protects \.github/workflows"):
            box.files.write(".github/CODEOWNERS", "me")
