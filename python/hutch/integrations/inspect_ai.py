"""A sandbox for Inspect AI: `Task(..., sandbox="hutch")`, or `sandbox=("hutch", "policy.toml")`."""

import errno
import io
from typing import Any, Literal, overload

from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxUserUnsupportedError,
    sandboxenv,
)

from hutch import AsyncSession, Policy, Session
from hutch._embedded import Embedded, layer_policy
from hutch._policy import toml_of
from hutch._results import hints_of
from hutch.integrations._timeouts import run_within_policy

# Inspect runs its own tools from /tmp, and has timeouts of its own. A policy file of the user's
# replaces only the keys that it states.
POLICY = Policy(leftovers="keep", tmp_exec=True, output="10M", timeout="24h")


def _check_user(user: str | None) -> None:
    if user not in (None, "agent", "1000"):
        raise SandboxUserUnsupportedError(
            f"a hutch sandbox has only the user 'agent', not {user!r}"
        )


class HutchEnvironment(SandboxEnvironment):
    """A throwaway session for each sample."""

    def __init__(self, session: AsyncSession) -> None:
        super().__init__()
        self.session = session

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, Any]
    ) -> dict[str, SandboxEnvironment]:
        if config is not None and not isinstance(config, str):
            raise TypeError("hutch's configuration is the path of a policy file")
        policy = layer_policy(POLICY.to_toml(), toml_of(config or None) or "")
        return {"default": cls(AsyncSession.wrap(Session._on(Embedded.open(None, policy))))}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            await environment.as_type(cls).session.close()

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        _check_user(user)
        result = await run_within_policy(self.session, cmd, timeout, stdin=input, cwd=cwd, env=env)
        if result.outcome == "timeout":
            raise TimeoutError(
                f"the command timed out after {result.duration_ms / 1000:.0f} seconds"
            )
        if result.exit_code == 126 and f"{cmd[0]}: Permission denied" in result.stderr:
            raise PermissionError(errno.EACCES, "Permission denied", cmd[0])
        if result.truncated:
            raise OutputLimitExceededError(
                SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR, result.for_model()
            )
        return ExecResult(
            result.exit_code == 0, result.exit_code, result.stdout, result.stderr + hints_of(result)
        )

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        _check_user(user)
        await self.session.files.write(file, contents)

    @overload
    async def read_file(
        self, file: str, text: Literal[True] = True, *, user: str | None = None
    ) -> str: ...
    @overload
    async def read_file(
        self, file: str, text: Literal[False], *, user: str | None = None
    ) -> bytes: ...
    async def read_file(
        self, file: str, text: bool = True, *, user: str | None = None
    ) -> str | bytes:
        _check_user(user)
        content = _Capped()
        await self.session.files.download(file, content)
        return content.getvalue().decode() if text else content.getvalue()


class _Capped(io.BytesIO):
    def __init__(self) -> None:
        self.limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        self.error = OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)

    def write(self, piece: Any, /) -> int:
        if self.tell() + len(piece) > self.limit:
            raise self.error
        return super().write(piece)


@sandboxenv(name="hutch")
def hutch() -> type[SandboxEnvironment]:
    return HutchEnvironment
