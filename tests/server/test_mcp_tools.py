"""MCP's tools, as real clients and models use them."""

import base64
import json
import random
import struct

import httpx
import jsonschema
import pytest
from harness import Server
from mcp_lines import Tools

import hutch


@pytest.fixture
def tools(cli):
    with Tools(cli, "-s", "s", "--timeout", "60s") as started:
        yield started


PLOT = "import matplotlib.pyplot as plt; plt.plot([1, 2])"


def test_a_chart_reaches_the_model_either_way(cli, tools):
    (path,) = tools.call("run_python", code=PLOT)["structuredContent"]["figures"]
    viewed = tools.call("view_image", path=path)
    assert [block["type"] for block in viewed["content"]] == ["image"]
    assert "structuredContent" not in viewed and "outputSchema" not in tools.listed()["view_image"]
    with Tools(cli, "--content-only") as plain:
        assert not any("outputSchema" in tool for tool in plain.listed().values())
        result = plain.call("run_python", code=PLOT)
        assert "structuredContent" not in result and result["content"][1]["type"] == "image"
        assert json.loads(plain.text("start_job", command="true")) == {"job": 1}


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("run_python", {"code": "print('\\x01é' * 400_000); raise ValueError('x' * 900_000)"}),
        (
            "run_python",
            {"code": "import pandas; pandas.DataFrame([['a few words ' * 6] * 50] * 100)"},
        ),
        (
            "run_python",
            {
                "code": "from IPython.display import HTML\nfor _ in range(60): display(HTML('x' * 99_999))"
            },
        ),
        ("run_command", {"command": "mkdir d; cd d; seq 5000 | xargs touch", "changes": True}),
        ("list_files", {"path": "/usr/include", "recursive": True}),
    ],
)
def test_every_field_is_bounded(tools, tool, arguments):
    result = tools.call(tool, **arguments)
    data = result["structuredContent"]
    assert len(json.dumps(data, ensure_ascii=False).encode()) < 40_000 and data["truncated"]
    assert len(result["content"][0]["text"]) < 40_000
    jsonschema.validate(data, tools.listed()[tool]["outputSchema"])


def image_in(result):
    assert not result["isError"], result
    assert len(result["content"][-1]["data"]) <= 5 << 20
    return result["content"][-1]["mimeType"], base64.b64decode(result["content"][-1]["data"])


MAKE_IMAGES = """import os
from PIL import Image
for kind in "png", "jpeg", "gif", "webp", "bmp":
    Image.effect_noise((60, 40), 50).convert("RGB").save(f"small.{kind}")
    Image.new("RGB", (9000, 9)).save(f"wide.{kind}")
    open(f"cut.{kind}", "wb").write(open(f"small.{kind}", "rb").read()[:-400])
Image.frombytes("RGB", (1300, 1300), os.urandom(3 * 1300 * 1300)).save("heavy.png")"""


def test_only_images_that_providers_accept_are_sent(cli, tools):
    tools.text("run_python", code=MAKE_IMAGES)
    for kind in "png", "jpeg", "gif", "webp":
        original = cli("files", "get", "s", f"small.{kind}", "-").stdout
        assert image_in(tools.call("view_image", path=f"small.{kind}")) == (
            f"image/{kind}",
            original,
        )
        assert "cut short" in tools.text("view_image", path=f"cut.{kind}", fails=True)
    for name in "wide.png", "wide.gif", "wide.webp", "wide.bmp", "heavy.png":
        kind, image = image_in(tools.call("view_image", path=name))
        assert kind == "image/png" and 800 < struct.unpack(">I", image[16:20])[0] <= 8000
    assert image_in(tools.call("read_file", path="wide.jpeg"))[0] == "image/jpeg"
    assert image_in(tools.call("run_python", code="Image.open('heavy.png')"))
    code = "from IPython.display import Image as Raw; Raw('cut.png')"
    assert "left out, because it is cut short" in tools.text("run_python", code=code)


def test_slips_in_arguments_are_forgiven(tools):
    nulls = {"timeout": None, "cwd": None, "stdin": None, "changes": None}
    assert tools.text("run_command", command="echo hi", **nulls) == "hi\n"
    assert (
        tools.text("run_command", command="touch 7", timeout="30", changes="true")
        == "[changes: created 7]\n"
    )
    long = tools.call("run_python", code="1", timeout=600_000_000)
    assert "lowered to 60" in long["content"][0]["text"] and long["structuredContent"]["hints"]
    assert "must be" in tools.text("run_command", command="true", timeout="soon", fails=True)
    assert "required" in tools.text("run_command", command=None, fails=True)
    assert tools.listed()["run_command"]["inputSchema"]["properties"]["timeout"]["maximum"] == 60


def test_the_descriptions_say_what_this_policy_does(cli, tools, workspace):
    plain = tools.listed()["run_command"]["description"]
    assert "fresh shell" in plain and "no network" in plain and "/workspace/uploads" in plain
    policy = cli.policy('profile = "coding"\n[[network.allow]]\nhost = "packages.test"')
    with Tools(cli, "-p", policy, "-w", workspace) as coding:
        described = coding.listed()["run_command"]["description"]
        assert all(part in described for part in ("remembers", "packages.test", str(workspace)))
        assert str(workspace) in coding.instructions


def test_reading_by_lines(tools):
    tools.text("run_command", command="seq 100000 >numbers; printf 'a\\r\\nb' >short")
    assert (
        tools.text("read_file", path="numbers", start_line=70_000, end_line=70_001)
        == "70000\n70001\n"
    )
    assert tools.text("read_file", path="short", end_line=1) == "a\r\n"
    assert tools.text("read_file", path="short", start_line=2, end_line=9) == "b"
    page = tools.call("read_file", path="numbers", start_line=5)["structuredContent"]
    assert page["text"].split() == list(map(str, range(5, page["next_line"])))
    assert "past the end" in tools.text("read_file", path="short", start_line=3, fails=True)


def test_a_job_can_have_a_terminal(tools):
    job = tools.call("start_job", command="tty", terminal=True)["structuredContent"]["job"]
    assert "/dev/pts/" in tools.text("read_job", job=job, wait=30, until_end=True)


def test_the_operators_variables_and_directory_are_defaults(cli):
    with Tools(cli, "--profile", "coding", "-e", "A=given", "--cwd", "/usr") as tools:
        report = "import os; print(os.getcwd(), os.environ['A']); os.chdir('/etc')"
        assert [tools.text("run_python", code=report) for _ in "12"] == [
            "/usr given\n",
            "/etc given\n",
        ]
        assert tools.text("run_command", command="echo $PWD $A; cd /etc; A=own") == "/usr given\n"
        assert tools.text("run_command", command="echo $PWD $A") == "/etc own\n"


def test_python_and_the_core_collapse_redraws_alike(cli, tools):
    pieces = [
        "a",
        "é",
        "\r",
        "\n",
        "\b",
        "\x1b",
        "[",
        "]",
        "\x07",
        "2",
        "K",
        "A",
        "B",
        "G",
        ";",
        "m",
        "\x1b[",
        "\\",
    ]
    chance = random.Random(1)
    with hutch.Session("s") as box:
        for _ in range(300):
            output = "".join(chance.choices(pieces, k=30))
            expected = box.run("cat", stdin=output).for_model()
            assert tools.text("run_command", command="cat", stdin=output) == expected, repr(output)


def test_over_http_a_name_may_be_in_base64(cli):
    meta = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    message = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": "list_files", "_meta": meta},
    }
    cli.ok("session", "create", "s")
    with (
        Server(cli.home) as server,
        httpx.Client(transport=httpx.HTTPTransport(uds=server.url)) as client,
    ):

        def call(name):
            encoded = f"=?base64?{base64.b64encode(name).decode()}?="
            headers = {
                "MCP-Protocol-Version": "2026-07-28",
                "Mcp-Method": "tools/call",
                "Mcp-Name": encoded,
            }
            url = "http://localhost/v1/sessions/s/mcp?content_only=true"
            return client.post(url, json=message, headers=headers).json()

        assert call(b"list_files")["result"].keys() & {"content", "structuredContent"} == {
            "content"
        }
        assert call(b"read_file")["error"]["code"] == -32020
