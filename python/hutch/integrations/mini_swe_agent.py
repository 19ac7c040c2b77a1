"""An environment for mini-swe-agent.

mini --environment-class hutch.integrations.mini_swe_agent.HutchEnvironment

Run as a module, this is `mini-extra` with hutch in place of Docker:

python -m hutch.integrations.mini_swe_agent swebench --subset verified
"""

import os
import platform
import weakref
from pathlib import Path
from typing import Any

from minisweagent.exceptions import Submitted
from minisweagent.utils.serialize import recursive_merge
from pydantic import BaseModel, ConfigDict, PositiveFloat

from hutch import HutchError, Policy, Result
from hutch._results import hints_of
from hutch.integrations._containers import LIKE_DOCKER, assignments, open_session

_CLASS_PATH = "hutch.integrations.mini_swe_agent.HutchEnvironment"
_SUBMIT = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


class HutchEnvironmentConfig(BaseModel):
    """The `environment` section. A key that the Docker environment has means the same here."""

    model_config = ConfigDict(extra="forbid")

    image: str | None = None
    policy: Path | None = None
    user: str | int | None = None
    cwd: str = ""
    env: dict[str, str] = {}
    forward_env: list[str] = []
    timeout: PositiveFloat = 30
    interpreter: list[str] = ["bash", "-lc"]


class HutchEnvironment:
    """A throwaway session, which is deleted by `cleanup` or when this object goes."""

    def __init__(self, **settings: Any) -> None:
        self.config = HutchEnvironmentConfig(**settings)
        self.session = open_session(
            LIKE_DOCKER, self.config.policy, Policy(image=self.config.image)
        )
        self.cleanup = weakref.finalize(self, self.session.close)

    def execute(
        self, action: dict[str, Any], cwd: str = "", *, timeout: float | None = None
    ) -> dict[str, Any]:
        result = self._run(action.get("command", ""), cwd, timeout or self.config.timeout)
        first, _, submission = result.stdout.lstrip().partition("\n")
        if first.strip() == _SUBMIT and result.exit_code == 0 and not result.truncated:
            extra = {"exit_status": "Submitted", "submission": submission}
            raise Submitted({"role": "exit", "content": submission, "extra": extra})
        output = result.stdout + result.stderr + hints_of(result)
        if result.outcome == "timeout":
            problem = f"The command timed out after {result.duration_ms / 1000:.0f} seconds."
            return {"output": output, "returncode": -1, "exception_info": problem}
        problem = "The output passed limits.output, and was cut." if result.truncated else ""
        return {"output": output, "returncode": result.exit_code, "exception_info": problem}

    def _run(self, command: str, cwd: str, timeout: float) -> Result:
        config = self.config
        forwarded = {name: os.environ[name] for name in config.forward_env if name in os.environ}
        # The model reads both streams as one, in the order in which they were written.
        words = ["/bin/sh", "-c", 'exec env "$@" 2>&1', "sh", *assignments(forwarded | config.env)]
        words += [*config.interpreter, command]
        user = None if config.user is None else str(config.user)
        try:
            return self.session.run(words, cwd=cwd or config.cwd, user=user, timeout=timeout)
        except HutchError as error:
            if error.code != "policy_conflict":
                raise
        # That was more time than the policy allows, so the command gets the policy's.
        return self.session.run(words, cwd=cwd or config.cwd, user=user)

    def get_template_vars(self, **variables: Any) -> dict[str, Any]:
        merged: dict[str, Any] = recursive_merge(
            self.config.model_dump(), platform.uname()._asdict(), variables
        )
        return merged

    def serialize(self) -> dict[str, Any]:
        settings = self.config.model_dump(mode="json")
        return {"info": {"config": {"environment": settings, "environment_type": _CLASS_PATH}}}


def main() -> None:
    from minisweagent import environments
    from minisweagent.run.utilities import mini_extra

    # The benchmark runners give each task's image only to the classes that they know by name.
    environments._ENVIRONMENT_MAPPING["docker"] = _CLASS_PATH
    mini_extra.main()


if __name__ == "__main__":
    main()
