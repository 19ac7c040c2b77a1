"""A shell for the OpenAI Agents SDK.

async with HutchShell() as shell:
    agent = Agent(name="analyst", tools=[ShellTool(executor=shell)])
"""

from agents import ShellCallOutcome, ShellCommandOutput, ShellCommandRequest, ShellResult

from hutch import AsyncSession, Policy
from hutch._results import hints_of
from hutch.integrations._timeouts import run_within_policy

POLICY = Policy(leftovers="keep")


class HutchShell:
    """Works in `session`, or in a throwaway one that keeps what commands leave running."""

    def __init__(self, session: AsyncSession | None = None) -> None:
        self.session = session or AsyncSession(policy=POLICY)

    async def __aenter__(self) -> "HutchShell":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.session.close()

    async def __call__(self, request: ShellCommandRequest) -> ShellResult:
        action = request.data.action
        timeout = action.timeout_ms / 1000 if action.timeout_ms else None
        outputs = []
        for command in action.commands:
            result = await run_within_policy(self.session, command, timeout)
            timed_out = result.outcome == "timeout"
            outcome = (
                ShellCallOutcome("timeout")
                if timed_out
                else ShellCallOutcome("exit", result.exit_code)
            )
            outputs.append(
                ShellCommandOutput(
                    result.stdout, result.stderr + hints_of(result), outcome, command
                )
            )
            if timed_out:
                break
        return ShellResult(outputs, action.max_output_length)
