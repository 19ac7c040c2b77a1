"""A session's files and folders."""

import base64
import builtins
import functools
import io
import os
import posixpath
import stat
from pathlib import Path
from typing import Any, BinaryIO

from ._backend import Backend, Reader
from ._folders import pack, replacing, unpack
from ._policy import Paths
from ._results import Data, FileInfo, file_info_of
from .errors import HutchError

Content = str | bytes | BinaryIO


def reader_of(content: Content) -> Reader:
    if isinstance(content, str):
        content = content.encode()
    return (
        io.BytesIO(content).read
        if isinstance(content, bytes | bytearray | memoryview)
        else content.read
    )


def is_executable(content: Any) -> bool:
    """Whether this is an open regular file that its owner may execute."""
    try:
        mode = os.fstat(content.fileno()).st_mode
    except (AttributeError, OSError):
        return False
    return stat.S_ISREG(mode) and bool(mode & stat.S_IXUSR)


def _path_argument(path: Paths) -> Data:
    return {"path": "", "path_base64": base64.b64encode(os.fsencode(path)).decode()}


class Files:
    """A session's files. Paths are as the sandbox sees them, and a relative one starts at
    /workspace, or at an image's working directory.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def read(self, path: Paths) -> bytes:
        """Returns a file's content."""
        content = io.BytesIO()
        self.download(path, content)
        return content.getvalue()

    def download(self, path: Paths, destination: Paths | BinaryIO) -> builtins.list[str]:
        """Streams a file or a folder to a path of yours, or a file to an object's `write` method.

        A folder's content goes into `destination`, which is made if need be. The result lists the
        symlinks that were left out because they could lead out of it.
        """
        inside = os.fsencode(path)
        if not isinstance(destination, str | os.PathLike):
            self._backend.read(inside, destination.write)
            return []
        try:
            self._download_file(inside, os.fspath(destination))
            return []
        except IsADirectoryError as error:
            if not isinstance(error, HutchError):
                raise
        return unpack(functools.partial(self._backend.read_folder, inside), destination)

    def _download_file(self, inside: bytes, destination: str) -> None:
        if not (destination.endswith("/") or os.path.isdir(destination)):
            with replacing(destination) as file:
                return self._backend.read(inside, file.write)
        # It is not yet known to be a file, so a missing directory must not be made for it.
        target = Path(destination)
        name = posixpath.basename(posixpath.normpath(os.fsdecode(inside)))
        with replacing(target / name, target if target.is_dir() else target.parent) as file:
            self._backend.read(inside, file.write)
            target.mkdir(exist_ok=True)

    def write(self, path: Paths, content: Content) -> None:
        """Creates or replaces a file, and any missing directories. A file object is streamed."""
        self._backend.write(os.fsencode(path), reader_of(content), False)

    def put(self, source: Paths, path: Paths) -> None:
        """Copies a file or a folder of yours in, writable. A folder's content goes into `path`."""
        if os.path.isdir(source):
            return self._backend.write_folder(os.fsencode(path), pack(source))
        if os.fspath(path).endswith("/") or os.fspath(path) in (".", "~"):
            path = posixpath.join(path, os.path.basename(source))
        with open(source, "rb") as file:
            self._backend.write(os.fsencode(path), file.read, is_executable(file))

    def edit(self, path: Paths, old_text: str, new_text: str) -> None:
        """Replaces `old_text`, which must be in the file exactly once."""
        arguments = {"path": os.fspath(path), "old_text": old_text, "new_text": new_text}
        self._backend.call("edit_file", arguments)

    def list(self, path: Paths = ".", *, recursive: bool = False) -> builtins.list[FileInfo]:
        """Lists a directory. With `recursive`, each name is a path relative to `path`."""
        arguments = _path_argument(path) | ({"recursive": True} if recursive else {})
        return list(map(file_info_of, self._backend.call("list_files", arguments)["files"]))

    def stat(self, path: Paths, *, details: bool = False) -> FileInfo:
        """Describes a file, without following a symlink. `details` fills in that member too."""
        arguments = _path_argument(path) | ({"details": True} if details else {})
        return file_info_of(self._backend.call("stat_file", arguments))

    def make_directory(self, path: Paths) -> None:
        """Makes a directory and any missing parents, unless it is there already."""
        self._backend.call("make_directory", {"path": os.fspath(path)})

    def rename(self, path: Paths, to: Paths) -> None:
        """Moves a file or a directory. It replaces a file at `to`, and makes missing parents."""
        self._backend.call("rename_file", {"path": os.fspath(path), "to": os.fspath(to)})

    def remove(self, path: Paths) -> None:
        """Removes a file, or a directory and everything in it."""
        self._backend.call("remove_file", _path_argument(path))
