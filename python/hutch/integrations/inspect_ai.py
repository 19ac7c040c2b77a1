"""A sandbox for Inspect AI.

Task(..., sandbox="hutch")
Task(..., sandbox=("hutch", "policy.toml"))
Task(..., sandbox=("hutch", HutchConfig(image="python:3.13")))
"""

import dataclasses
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
from pydantic import BaseModel

from hutch import AsyncSession, HutchError, Policy
from hutch._aio import _in_thread
from hutch._results import hints_of
from hutch.integrations._containers import LIKE_DOCKER, open_session
from hutch.integrations._timeouts import run_within_policy
from hutch.integrations._user_files import UserFiles

# Inspect runs its own tools from /tmp, and has timeouts of its own. A policy file of the user's
# replaces only the keys that it states.
POLICY = Policy(leftovers="keep", tmp_exec=True, output="10M", timeout="24h")
_POLICY_FOR_IMAGES = dataclasses.replace(LIKE_DOCKER, output=POLICY.output)


class HutchConfig(BaseModel, frozen=True, extra="forbid"):
    """`image` is pulled if the home does not have it. `policy` is the path of a policy file."""

    image: str | None = None
    policy: str | None = None


class HutchEnvironment(SandboxEnvironment):
    """A throwaway session for each sample."""

    def __init__(self, session: AsyncSession) -> None:
        super().__init__()
        self.session = session
        # Where commands start, for each user who is known to exist.
        self._directories: dict[str, str] = {}

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> BaseModel:
        return HutchConfig(**config)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, Any]
    ) -> dict[str, SandboxEnvironment]:
        settings = HutchConfig(policy=config or None) if isinstance(config, str | None) else config
        if not isinstance(settings, HutchConfig):
            raise TypeError("hutch's configuration is the path of a policy file, or a HutchConfig")
        defaults = POLICY if settings.image is None else _POLICY_FOR_IMAGES
        session = await _in_thread(
            lambda: open_session(defaults, settings.policy, Policy(image=settings.image))
        )
        return {"default": cls(AsyncSession.wrap(session))}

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

    async def _resolve(self, user: str | None) -> str | None:
        """The user to switch to, or None to stay the session's own. Each new name is tried once."""
        if user is None or user in self._directories:
            return user
        if not user:
            raise SandboxUserUnsupportedError("a user's name cannot be empty")
        try:
            tried = await self.session.run(["/bin/sh", "-c", "pwd"], user=user)
        except HutchError as error:
            # With no image there is no user to choose, and these two name the only one.
            if error.code == "invalid_argument" and user in ("agent", "1000"):
                return None
            if error.code in ("invalid_argument", "host_not_ready"):
                raise SandboxUserUnsupportedError(f"cannot be {user!r}: {error}") from error
            raise
        if tried.exit_code == 126:
            raise SandboxUserUnsupportedError(tried.stderr.strip())
        if tried.exit_code != 0:
            raise RuntimeError(f"cannot run /bin/sh as {user!r}: {tried.for_model()}")
        self._directories[user] = tried.stdout.removesuffix("\n")
        return user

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
        result = await run_within_policy(
            self.session,
            cmd,
            timeout,
            stdin=input,
            cwd=cwd,
            env=env,
            user=await self._resolve(user),
        )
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
        if files := await self._files_of(user):
            await files.write(file, contents)
        else:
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
        content = _Capped()
        if files := await self._files_of(user):
            await files.read(file, content.write)
        else:
            await self.session.files.download(file, content)
        return content.getvalue().decode() if text else content.getvalue()

    async def _files_of(self, user: str | None) -> UserFiles | None:
        if (user := await self._resolve(user)) is None:
            return None
        return UserFiles(self.session, user, self._directories[user])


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
