"""Models often ask for more time than a policy allows. That should not end their run."""

from collections.abc import Sequence
from typing import Any

from hutch import AsyncSession, HutchError, Result


async def run_within_policy(
    session: AsyncSession, command: str | Sequence[str], timeout: float | None, **options: Any
) -> Result:
    """If `timeout` is refused, the command has not run, and it is run with the policy's."""
    # No policy allows more, and a server refuses it as malformed.
    year = 365 * 86400
    try:
        return await session.run(command, timeout=timeout and min(timeout, year), **options)
    except HutchError as error:
        if error.code != "policy_conflict" or timeout is None:
            raise
    return await session.run(command, **options)
