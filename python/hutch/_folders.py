"""Folders of this host, to and from the tars in which they travel."""

import contextlib
import os
import secrets
import shutil
import stat
import tarfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import IO, BinaryIO

from ._backend import CHUNK, Reader, Writer
from ._policy import Paths
from .errors import make


def _draft_in(directory: Path) -> Path:
    return directory / f".hutch-draft-{secrets.token_hex(6)}"


@contextlib.contextmanager
def replacing(destination: Paths, drafts: Path | None = None) -> Iterator[BinaryIO]:
    """A file that takes the place of `destination` only once it is whole."""
    draft = _draft_in(drafts or Path(destination).parent)
    try:
        with draft.open("xb") as file:
            yield file
        draft.replace(destination)
    finally:
        draft.unlink(missing_ok=True)


def _file_pieces(member: tarfile.TarInfo, path: str) -> Iterator[bytes]:
    # Something else may have taken the file's place since it was listed.
    flags = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
    with open(path, "rb", opener=lambda name, mode: os.open(name, mode | flags)) as file:
        left = member.size = os.fstat(file.fileno()).st_size
        yield member.tobuf()
        while left:
            if not (piece := file.read(min(left, CHUNK))):
                raise make("session_busy", f"{path} shrank while it was being copied")
            left -= len(piece)
            yield piece
    yield bytes(-member.size % tarfile.BLOCKSIZE)


def _tar_pieces(folder: str) -> Iterator[bytes]:
    waiting = [""]
    while waiting:
        prefix = waiting.pop()
        for entry in list(os.scandir(os.path.join(folder, prefix))):
            status = entry.stat(follow_symlinks=False)
            member = tarfile.TarInfo(prefix + entry.name)
            member.mode, member.mtime = stat.S_IMODE(status.st_mode), int(status.st_mtime)
            if stat.S_ISREG(status.st_mode):
                yield from _file_pieces(member, entry.path)
            elif stat.S_ISLNK(status.st_mode):
                member.type, member.linkname = tarfile.SYMTYPE, os.readlink(entry.path)
                yield member.tobuf()
            elif stat.S_ISDIR(status.st_mode):
                member.type = tarfile.DIRTYPE
                yield member.tobuf()
                waiting.append(f"{member.name}/")
    yield bytes(2 * tarfile.BLOCKSIZE)


def pack(folder: Paths) -> Reader:
    """Reads a folder as a tar. Symlinks in it are not followed, and special files are left out."""
    pieces, pending = _tar_pieces(os.fspath(folder)), bytearray()

    def read(size: int) -> bytes:
        while len(pending) < size and (piece := next(pieces, None)) is not None:
            pending.extend(piece)
        taken = bytes(pending[:size])
        del pending[:size]
        return taken

    return read


def _stays_inside(member: tarfile.TarInfo) -> bool:
    """After a name, ".." could climb out through another symlink. At the start it cannot."""
    parts = [part for part in member.linkname.split("/") if part not in ("", ".")]
    climbs = next((n for n, part in enumerate(parts) if part != ".."), len(parts))
    is_relative = bool(member.linkname) and not member.linkname.startswith("/")
    return is_relative and climbs <= member.name.count("/") and ".." not in parts[climbs:]


def _save(content: IO[bytes], member: tarfile.TarInfo, path: Path) -> None:
    """A file that is replaced keeps who can read it, and a new one obeys the umask."""
    with replacing(path) as file:
        is_replaced = path.is_file() and not path.is_symlink()
        access = os.stat(path if is_replaced else file.name).st_mode & 0o666
        os.chmod(file.name, access | (access >> 2 & 0o111 if member.mode & stat.S_IXUSR else 0))
        shutil.copyfileobj(content, file, CHUNK)
    os.utime(path, (member.mtime, member.mtime))


def _extract(stream: IO[bytes], root: Path) -> list[str]:
    """It writes only into directories that the tar itself has named, and that are not symlinks."""
    skipped, directories = [], {""}
    with tarfile.open(fileobj=stream, mode="r|", bufsize=CHUNK) as tar:
        for member in tar:
            parent, _, name = member.name.rpartition("/")
            if parent not in directories or name in ("", ".", "..") or member.name[0] == "/":
                raise make("invalid_archive", f"{member.name!r} is not inside the folder")
            path = root / member.name
            is_directory = not path.is_symlink() and path.is_dir()
            if member.issym() and not _stays_inside(member):
                skipped.append(member.name)
            elif os.path.lexists(path) and is_directory != member.isdir():
                kind = "a directory" if member.isdir() else "a file"
                hint = "Remove it, or copy the folder to a new place."
                raise make("invalid_argument", f"{path} is in the way of {kind}. {hint}")
            elif member.isdir():
                path.mkdir(exist_ok=True)
                directories.add(member.name)
            elif member.isfile() and (content := tar.extractfile(member)):
                _save(content, member, path)
            elif member.issym():
                path.unlink(missing_ok=True)
                path.symlink_to(member.linkname)
            else:
                skipped.append(member.name)
    return skipped


def _receive(fetch: Callable[[Writer], None], root: Path) -> list[str]:
    """`fetch` pushes and `tarfile` pulls, so a pipe and a thread go between them."""
    reading, writing = os.pipe()
    extracted: Future[list[str]] = Future()

    def extract() -> None:
        with open(reading, "rb") as stream:
            try:
                extracted.set_result(_extract(stream, root))
                while stream.read(CHUNK):
                    pass
            except BaseException as error:
                extracted.set_exception(error)

    thread = threading.Thread(target=extract)
    thread.start()
    try:
        with open(writing, "wb") as pipe:
            fetch(pipe.write)
    except OSError:
        # A failure to extract closes the pipe, and is the real cause.
        thread.join()
        if not isinstance(extracted.exception(), tarfile.TarError):
            extracted.result()
        raise
    finally:
        thread.join()
    return extracted.result()


def unpack(fetch: Callable[[Writer], None], folder: Paths) -> list[str]:
    """Adds to `folder`. A new one appears whole. Gives the symlinks that were left out."""
    destination = Path(folder)
    if destination.exists():
        return _receive(fetch, destination)
    (draft := _draft_in(destination.parent)).mkdir()
    try:
        skipped = _receive(fetch, draft)
        draft.rename(destination)
        return skipped
    finally:
        shutil.rmtree(draft, ignore_errors=True)
