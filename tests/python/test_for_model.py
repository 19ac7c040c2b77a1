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
    assert advice in local.run(line).for_model()


@pytest.mark.parametrize(
    "line", ["false", "echo sudo apt-get", "touch /var/tmp/a && /var/tmp/a", "curl -sS localhost:1"]
)
def test_other_failures_get_no_hint(local, line):
    assert local.run(line).hints == []


def test_cells_and_jobs_get_hints_too(local):
    assert "read-only" in local.python("open('/usr/new', 'w')").hints[0]
    assert "no root" in local.start("sudo id").wait().hints[0]
