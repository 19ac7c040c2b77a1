"""An environment for Harbor, which needs Python 3.12.

harbor run -p TASK -a oracle -e hutch.integrations.harbor:HutchEnvironment
"""

import io
import posixpath
import re
import secrets
import tarfile
import tempfile
from pathlib import Path
from typing import Any

import tomllib
from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import (
    EnvironmentCapabilities,
    EnvironmentResourceCapabilities,
)
from harbor.environments.options import EnvironmentOptions
from harbor.environments.tar_transfer import extract_dir, pack_dir_to_bytes
from pydantic import Field

from hutch import AsyncSession, Policy
from hutch._aio import _in_thread
from hutch._folders import replacing
from hutch._policy import toml_of
from hutch._results import hints_of
from hutch.integrations._containers import LIKE_DOCKER, assignments, open_session
from hutch.integrations._timeouts import run_within_policy
from hutch.integrations._user_files import UserFiles


class HutchOptions(EnvironmentOptions):
    """What `--ek KEY=VALUE` can set."""

    image: str | None = Field(None, description="Replaces the task's docker_image.")
    policy: Path | None = Field(None, description="A policy file, for what the task leaves open.")
    public_hosts: list[str] | None = Field(
        None, description="The hosts that a task can reach if it asks for the whole internet."
    )


class HutchEnvironment(BaseEnvironment):
    """A throwaway session on the task's image."""

    options_model = HutchOptions
    options: HutchOptions

    _session: AsyncSession | None = None

    @staticmethod
    def type() -> str:
        return "hutch"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities(
            disable_internet=True,
            network_allowlist=True,
            network_allowlist_hostnames=True,
            network_allowlist_wildcard_hostnames=True,
            network_allowlist_ipv4_addresses=True,
            network_allowlist_ipv6_addresses=True,
        )

    @classmethod
    def resource_capabilities(cls) -> EnvironmentResourceCapabilities:
        return EnvironmentResourceCapabilities(
            cpu_limit=True, memory_limit=True, fractional_cpus=True
        )

    @property
    def session(self) -> AsyncSession:
        if self._session is None:
            raise RuntimeError("the hutch environment is not running")
        return self._session

    def _validate_definition(self) -> None:
        if (self.environment_dir / "docker-compose.yaml").exists():
            raise ValueError("hutch cannot run a task that has a docker-compose.yaml")
        if self._host_mounts:
            raise ValueError(
                "hutch does not take Harbor's mounts. "
                "List them under filesystem.mounts in a policy, and pass --ek policy=FILE."
            )
        self._task_policy()

    def _image(self) -> str:
        # Harbor turns the upload off for a verifier's own image, which holds the tests.
        chosen = self.options.image if self._enable_environment_dir_upload else None
        image: str | None = chosen or self.task_env_config.docker_image
        if not image:
            raise ValueError(
                f"the task names no docker_image for {self.environment_dir}, and hutch cannot "
                "build a Dockerfile. Build the image, add it with `hutch image import` or `hutch "
                "image pull`, and name it in task.toml or with --ek image=NAME."
            )
        return image

    def _network_rules(self) -> list[dict[str, Any]]:
        """The task chooses the hosts. The policy file can say how each may be used."""
        hosts: list[str] | None = self.network_policy.allowed_hosts
        if self._network_is_public:
            hosts = self.options.public_hosts
        if hosts is None:
            raise ValueError(
                "the task asks for the whole internet, and hutch allows only named hosts. Pass "
                """--ek 'public_hosts=["HOST"]', or --ek 'public_hosts=[]' for no network, or """
                "set network_mode in task.toml."
            )
        stated = tomllib.loads(toml_of(self.options.policy) or "").get("network", {})
        rules = []
        for host in hosts:
            own = [rule for rule in stated.get("allow", []) if rule["host"].lower() == host.lower()]
            rules += own or [{"host": host}]
        return rules

    def _task_policy(self) -> Policy:
        memory, storage = self._effective_memory_mb, self._effective_storage_mb
        return Policy(
            image=self._image(),
            cpus=self._effective_cpus,
            memory=memory and f"{memory}M",
            disk=storage and f"{storage}M",
            network=self._network_rules(),
        )

    async def start(self, force_build: bool) -> None:
        if force_build and (self.environment_dir / "Dockerfile").exists():
            raise ValueError("hutch cannot build a Dockerfile, so leave out --force-build")
        task = self._task_policy()
        self._session = AsyncSession.wrap(
            await _in_thread(lambda: open_session(LIKE_DOCKER, self.options.policy, task))
        )
        found = await self.session.run(["/bin/sh", "-c", "pwd; command -v bash || echo /bin/sh"])
        if found.exit_code != 0:
            raise RuntimeError(f"the image {task.image} cannot run /bin/sh: {found.for_model()}")
        directory, self._shell = found.stdout.splitlines()
        self._workdir = posixpath.join(directory, self.task_env_config.workdir or directory)
        self._files = UserFiles(self.session, "0", self._workdir)
        await self._make_directories()
        await self._upload_environment_dir_after_start()

    async def _make_directories(self) -> None:
        script = self._ensure_dirs_command([self._workdir], chmod=False)
        if logs := self._mount_targets(writable_only=True):
            script += " && " + self._ensure_dirs_command(logs)
        made = await self.exec(script, cwd="/", user=0)
        if made.return_code != 0:
            raise RuntimeError(f"cannot make the task's directories: {made.stderr}")

    async def stop(self, delete: bool) -> None:
        session, self._session = self._session, None
        if session is None:
            return
        async with session:
            if not delete:
                name = re.sub(r"[^a-zA-Z0-9]+", "-", self.session_id)[:40]
                async with await session.fork(f"harbor-{name}-{secrets.token_hex(4)}") as kept:
                    self.logger.info(f"The files are kept in the hutch session {kept.id}")

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        session, user = self.session, self._resolve_user(user)
        result = await run_within_policy(
            session,
            ["env", *assignments(self._merge_env(env) or {}), self._shell, "-c", command],
            timeout_sec or None,
            cwd=posixpath.join(self._workdir, cwd or self._workdir),
            user=None if user is None else str(user),
        )
        # Harbor's Docker environment raises the same.
        if result.outcome == "timeout":
            raise RuntimeError(f"Command timed out after {result.duration_ms / 1000:.0f} seconds")
        errors = result.stderr + hints_of(result)
        if callback := self._output_callback():
            if result.stdout:
                await callback(result.stdout, "stdout")
            if errors:
                await callback(errors, "stderr")
        return ExecResult(stdout=result.stdout, stderr=errors, return_code=result.exit_code)

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        if target_path.endswith("/") or await self.is_dir(target_path, user=0):
            target_path = posixpath.join(target_path, Path(source_path).name)
        directory, name = posixpath.split(target_path)
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w", dereference=True) as tar:
            await _in_thread(lambda: tar.add(source_path, name))
        await self._files.unpack(directory, packed.getvalue())

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        packed = await _in_thread(lambda: pack_dir_to_bytes(source_dir, include_root=False))
        await self._files.unpack(target_dir, packed.getvalue())

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        Path(target_path).parent.mkdir(parents=True, exist_ok=True)
        with replacing(target_path) as file:
            await self._files.read(source_path, file.write)

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        with tempfile.TemporaryFile() as tar:
            await self._files.pack(source_dir, tar.write)
            tar.seek(0)
            for reason in await _in_thread(lambda: extract_dir(tar, target_dir)):
                self.logger.warning(f"Left out of the copy of {source_dir}: {reason}")
