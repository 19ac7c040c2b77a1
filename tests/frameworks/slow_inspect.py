"""Inspect AI's own conformance suite on an image, and its tools there.

As in Inspect's test of Docker, the image's user is not root, because three checks expect a file's
mode to stop that user.
"""

import pytest
import pytest_asyncio
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash, bash_session, text_editor
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

from hutch.integrations.inspect_ai import HutchConfig, HutchEnvironment

pytestmark = pytest.mark.root


@pytest_asyncio.fixture
async def sandbox_env(debian):
    config = HutchConfig(image="debian-app")
    environments = await HutchEnvironment.sample_init("check", config, {})
    yield environments["default"]
    await HutchEnvironment.sample_cleanup("check", config, environments, False)


@pytest.mark.parametrize(("image", "user"), [("debian", "root"), ("debian-app", "app")])
def test_an_eval_with_its_own_tools(debian, tmp_path, image, user):
    edit = {"command": "str_replace", "path": "/tmp/note", "old_str": "given", "new_str": "edited"}
    calls = [
        ("bash", {"command": "touch /etc/made && whoami"}),
        ("text_editor", edit),
        ("bash_session", {"action": "type_submit", "input": "echo $(cat /tmp/note)-$(whoami)"}),
    ]
    outputs = [ModelOutput.for_tool_call("mockllm", *call) for call in calls]
    outputs.append(ModelOutput.from_content("mockllm", "done"))
    for output in outputs:
        output.usage = ModelUsage()
    tools = [bash(user="root"), text_editor(), bash_session(wait_for_output=2)]
    task = Task(
        dataset=[Sample("edit the note", files={"/tmp/note": "given"})],
        solver=[use_tools(*tools), generate()],
        sandbox=("hutch", HutchConfig(image=image)),
    )
    model = get_model("mockllm/model", custom_outputs=outputs)
    (log,) = eval(task, model=model, log_dir=str(tmp_path), display="none")
    assert log.status == "success", log.error
    replies = [message.text for message in log.samples[0].messages if message.role == "tool"]
    assert replies[0].strip() == "root"
    assert f"edited-{user}" in replies[-1]
    assert read_eval_log(log.location).eval.sandbox.config == HutchConfig(image=image)
