"""Sessions that stand in for the containers that a harness would start."""

import threading

from hutch import Images, Policy, Session
from hutch._embedded import Embedded, layer_policy
from hutch._policy import PolicyLike, toml_of

# Tasks are written for Docker, which has none of these limits, and whose filter fails a call
# instead of killing its process. A harness has timeouts of its own.
LIKE_DOCKER = Policy(
    profile="coding",
    shell_state="fresh",
    timeout="24h",
    pids=4096,
    file_size="1T",
    tmp="64G",
    output="64M",
    disk_enforcement="watchdog",
)

_pulls: dict[str, threading.Lock] = {}


def _is_stored(name: str) -> bool:
    try:
        Images().show(name)
    except FileNotFoundError:
        return False
    return True


def find_or_pull(reference: str) -> None:
    """Makes sure that the home has an image of this name. Tasks that start together share a pull."""
    with _pulls.setdefault(reference, threading.Lock()):
        if not _is_stored(reference):
            Images().pull(reference, reference)


def open_session(defaults: Policy, operators: PolicyLike, task: Policy) -> Session:
    """Opens a throwaway. The keys of each policy replace those of the one before it."""
    policy = layer_policy(defaults.to_toml(), toml_of(operators) or "")
    policy = layer_policy(policy, task.to_toml())
    if task.image is not None:
        find_or_pull(task.image)
    return Session._on(Embedded.open(None, policy))


def assignments(variables: dict[str, str]) -> list[str]:
    """Arguments for `env`. Tasks set variables such as PYTHONPATH, which a call itself cannot."""
    for name in variables:
        if not name or name.startswith("-") or "=" in name:
            raise ValueError(f"{name!r} is not a variable's name")
    return [f"{name}={value}" for name, value in variables.items()]
