"""Files with the rights of any user of an image. The file API has only those of the image's own."""

import contextlib
import errno
import os
import posixpath
from collections.abc import Callable

from hutch import AsyncSession, Result

Writer = Callable[[bytes], object]

# The image's PATH may have a directory in which a lesser user can put programs.
_SYSTEM = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LC_ALL": "C"}
_CAUSES = (
    errno.EACCES,
    errno.EPERM,
    errno.EISDIR,
    errno.ENOTDIR,
    errno.ENOENT,
    errno.EROFS,
    errno.ENOSPC,
)


def _failure(result: Result, path: str) -> OSError:
    """`OSError` picks the subclass that fits the number, such as `PermissionError`."""
    for line in result.stderr.splitlines():
        for number in _CAUSES:
            if line.endswith(f": {os.strerror(number)}"):
                return OSError(number, os.strerror(number), path)
    return OSError(f"cannot copy {path}: {result.for_model().strip()}")


class UserFiles:
    """Copies by running the image's `cat` and `tar` as `user`. Relative paths start at `directory`."""

    def __init__(self, session: AsyncSession, user: str, directory: str) -> None:
        self._session = session
        self._user = user
        self._directory = directory

    async def read(self, path: str, write: Writer) -> None:
        await self._run('cat "$1"', path, write=write)

    async def write(self, path: str, content: str | bytes) -> None:
        """Creates or replaces a file, and any missing directories."""
        await self._run('mkdir -p "${1%/*}/" && tee "$1" >/dev/null', path, stdin=content)

    async def pack(self, path: str, write: Writer) -> None:
        """Gives `write` a tar of a directory's content."""
        # GNU tar ends with 1 if a file grew while it was read, as a server's log does.
        await self._run('tar -cf - -C "$1" .', path, write=write, harmless=" as we read it")

    async def unpack(self, path: str, tar: bytes) -> None:
        """Adds a tar's content to a directory, which is made if need be. `user` owns the files."""
        await self._run('mkdir -p "$1" && tar -xof - -C "$1"', path, stdin=tar)

    async def _run(
        self,
        script: str,
        path: str,
        *,
        stdin: str | bytes | None = None,
        write: Writer | None = None,
        harmless: str | None = None,
    ) -> None:
        def on_output(stream: str, piece: bytes) -> None:
            if write and stream == "stdout":
                write(piece)

        result = await self._session.run(
            ["/bin/sh", "-c", script, "sh", posixpath.join(self._directory, path)],
            user=self._user,
            cwd="/",
            env=_SYSTEM,
            stdin=stdin,
            on_output=on_output,
        )
        # hutch saves long output in the sandbox, where another user could read it.
        if result.stdout_file:
            with contextlib.suppress(FileNotFoundError):
                await self._session.files.remove(result.stdout_file)
        lines = result.stderr.splitlines()
        only_warned = harmless and lines and all(line.endswith(harmless) for line in lines)
        if result.exit_code != 0 and not (result.exit_code == 1 and only_warned):
            raise _failure(result, path)
