"""Inspect AI's own conformance suite, and an eval that uses its tools."""

import pytest
import pytest_asyncio
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash, bash_session, python, text_editor
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

from hutch.integrations.inspect_ai import HutchEnvironment

NEED_ANOTHER_USER = {"test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"}


@pytest_asyncio.fixture
async def sandbox_env(request, cli):
    if request.node.originalname in NEED_ANOTHER_USER:
        request.applymarker(pytest.mark.xfail(reason="a sandbox has one user", strict=True))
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
