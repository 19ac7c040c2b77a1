"""Inspect AI's own conformance suite, and an eval that uses its tools."""

import pytest
import pytest_asyncio
from images import busybox_root
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash, bash_session, python, text_editor
from inspect_ai.util import OutputLimitExceededError, SandboxUserUnsupportedError
from inspect_ai.util._sandbox.limits import override_max_read_file_size
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

from hutch.integrations.inspect_ai import HutchConfig, HutchEnvironment

NEED_ANOTHER_USER = {"test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"}


@pytest_asyncio.fixture
async def sandbox_env(request, cli):
    if request.node.originalname in NEED_ANOTHER_USER:
        request.applymarker(
            pytest.mark.xfail(reason="with no image there is one user", strict=True)
        )
    environments = await HutchEnvironment.sample_init("check", None, {})
    yield environments["default"]
    await HutchEnvironment.sample_cleanup("check", None, environments, False)


def test_an_eval_with_bash_and_python(cli, tmp_path):
    outputs = [
        ModelOutput.for_tool_call(
            "mockllm", "bash", {"command": "wc -l <given.txt >count; whoami"}
        ),
        ModelOutput.for_tool_call(
            "mockllm", "python", {"code": "print(int(open('count').read()) * 21)"}
        ),
        ModelOutput.from_content("mockllm", "done"),
    ]
    for output in outputs:
        output.usage = ModelUsage()
    task = Task(
        dataset=[Sample("count the lines", files={"given.txt": "a\nb\n"})],
        solver=[use_tools(bash(), python()), generate()],
        sandbox="hutch",
    )
    model = get_model("mockllm/model", custom_outputs=outputs)
    (log,) = eval(task, model=model, log_dir=str(tmp_path), display="none")
    assert log.status == "success", log.error
    assert [m.text.strip() for m in log.samples[0].messages if m.role == "tool"] == ["agent", "42"]


def test_its_own_tools_and_setup_scripts_work_under_a_policy_file(cli, tmp_path):
    calls = [
        (
            "text_editor",
            {
                "command": "str_replace",
                "path": "/workspace/note",
                "old_str": "set up",
                "new_str": "edited",
            },
        ),
        (
            "bash_session",
            {"action": "type_submit", "input": "cd /usr; export FROM=$(cat /workspace/note)"},
        ),
        ("bash_session", {"action": "type_submit", "input": "echo $FROM-$PWD-$GIVEN"}),
    ]
    outputs = [ModelOutput.for_tool_call("mockllm", *call) for call in calls]
    outputs.append(ModelOutput.from_content("mockllm", "done"))
    for output in outputs:
        output.usage = ModelUsage()
    task = Task(
        dataset=[Sample("edit the note", setup="#!/bin/sh\necho set up >note\n")],
        solver=[use_tools(text_editor(), bash_session(wait_for_output=2)), generate()],
        sandbox=("hutch", cli.policy('limits.memory = "1G"\nenvironment.GIVEN = "policy"')),
    )
    model = get_model("mockllm/model", custom_outputs=outputs)
    (log,) = eval(task, model=model, log_dir=str(tmp_path), display="none")
    assert log.status == "success", log.error
    assert "edited-/usr-policy" in [m.text for m in log.samples[0].messages if m.role == "tool"][-1]


async def test_with_no_image_the_only_user_is_agent(sandbox_env):
    await sandbox_env.write_file("note", "text", user="1000")
    assert (await sandbox_env.exec(["cat", "note"], user="agent")).stdout == "text"
    for user in "root", "":
        with pytest.raises(SandboxUserUnsupportedError):
            await sandbox_env.read_file("note", user=user)


@pytest.mark.root
@pytest.mark.parametrize("named_by", ["config", "policy"])
async def test_an_images_users_have_their_own_rights(cli, tmp_path, named_by):
    cli.ok("image", "import", "small", busybox_root(tmp_path / "root", {"root/secret": "secret"}))
    in_policy = cli.policy('filesystem.image = "small"')
    config = HutchConfig(image="small") if named_by == "config" else in_policy
    (box,) = (await HutchEnvironment.sample_init("users", config, {})).values()
    async with box.session:
        await box.exec(["chmod", "777", "."])
        await box.write_file("-new/note", b"\xff" * 2000, user="app")
        owner = await box.exec(["stat", "-c", "%U", "./-new/note"], user="root")
        assert owner.stdout == "app\n"
        assert await box.read_file("-new/note", text=False, user="app") == b"\xff" * 2000
        assert await box.read_file("/root/secret", user="root") == "secret"
        for error, attempt in [
            (PermissionError, box.read_file("/root/secret", user="app")),
            (PermissionError, box.write_file("/etc/new/file", "", user="app")),
            (FileNotFoundError, box.read_file("absent", user="app")),
            (IsADirectoryError, box.read_file("/etc", user="app")),
            (IsADirectoryError, box.write_file("-new", "", user="app")),
            (SandboxUserUnsupportedError, box.write_file("note", "", user="stranger")),
        ]:
            with pytest.raises(error):
                await attempt
        with override_max_read_file_size(1024), pytest.raises(OutputLimitExceededError):
            await box.read_file("-new/note", user="app")
