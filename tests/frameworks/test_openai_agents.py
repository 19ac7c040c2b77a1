"""The OpenAI Agents SDK's real runner, with a scripted model."""

from agents import Agent, Model, ModelResponse, RunConfig, Runner, ShellTool, Usage
from openai.types.responses import ResponseFunctionShellToolCall, ResponseOutputMessage

from hutch import AsyncSession, Policy
from hutch.integrations.openai_agents import HutchShell


class Scripted(Model):
    timeout_ms = 5000

    async def get_response(self, system_instructions, input, *_, **__):
        self.last_input = input[-1]
        if len(input) == 1:
            commands = ["echo 6 >n", "expr $(cat n) '*' 7; getent ahosts files.invalid", "sleep 60"]
            item = ResponseFunctionShellToolCall(
                id="1", call_id="1", type="shell_call", status="completed",
                action={"commands": commands, "timeout_ms": self.timeout_ms},
            )  # fmt: skip
        else:
            content = [{"type": "output_text", "text": "done", "annotations": []}]
            item = ResponseOutputMessage(
                id="2", type="message", role="assistant", status="completed", content=content
            )
        return ModelResponse([item], Usage(), None)

    def stream_response(self, *_, **__):
        raise NotImplementedError


async def test_a_shell_tool(cli):
    model = Scripted()
    async with HutchShell() as shell:
        agent = Agent(name="test", model=model, tools=[ShellTool(executor=shell)])
        result = await Runner.run(agent, "go", run_config=RunConfig(tracing_disabled=True))
    _, second, third = model.last_input["output"]
    assert (result.final_output, second["stdout"], third["outcome"]["type"]) == (
        "done",
        "42\n",
        "timeout",
    )
    assert "no network" in second["stderr"]


async def test_a_timeout_past_the_policys_is_lowered(cli):
    model = Scripted()
    model.timeout_ms = 3_600_000
    async with HutchShell(AsyncSession(policy=Policy(timeout=2))) as shell:
        agent = Agent(name="test", model=model, tools=[ShellTool(executor=shell)])
        await Runner.run(agent, "go", run_config=RunConfig(tracing_disabled=True))
    assert [each["outcome"]["type"] for each in model.last_input["output"]] == [
        "exit",
        "exit",
        "timeout",
    ]
