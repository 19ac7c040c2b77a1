"""The session interface under asyncio."""

import asyncio
import contextlib
import functools
import ssl
import threading
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from ._backend import Cancellation, Command, Labels, OnOutput, OnStep, calling
from ._embedded import Embedded
from ._files import Files
from ._images import Images
from ._job import Job
from ._policy import Paths, PolicyLike
from ._pool import Pool, PoolStats
from ._remote import Client, connect
from ._results import Cell, ImageInfo, Result
from ._session import Session

P = ParamSpec("P")
S = TypeVar("S")
T = TypeVar("T")


async def _in_thread(work: Callable[[], T]) -> T:
    """Runs `work` on a new thread, because a few long waits would fill the loop's own pool.

    Cancelling the task stops the work.
    """
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()
    cancelled = Cancellation()

    def do_work() -> None:
        calling.cancelled = cancelled
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=do_work, daemon=True).start()
    try:
        return await asyncio.wrap_future(future)
    except asyncio.CancelledError:
        cancelled.set()
        with contextlib.suppress(Exception):
            await asyncio.wrap_future(future)
        raise


def _on_this_loop(callback: Callable[..., object] | None) -> Callable[..., object] | None:
    """A callback that another thread can call."""
    if callback is None:
        return None
    loop = asyncio.get_running_loop()
    return functools.partial(loop.call_soon_threadsafe, callback)


class _Wrapper(Generic[S]):
    _sync: S


def _awaitable(
    method: Callable[Concatenate[S, P], T],
) -> Callable[Concatenate[_Wrapper[S], P], Coroutine[Any, Any, T]]:
    @functools.wraps(method)
    async def wrapped(self: _Wrapper[S], /, *arguments: P.args, **options: P.kwargs) -> T:
        return await _in_thread(lambda: method(self._sync, *arguments, **options))

    return wrapped


class AsyncFiles(_Wrapper[Files]):
    """`Files`, with each method awaited."""

    def __init__(self, files: Files) -> None:
        self._sync = files

    read = _awaitable(Files.read)
    download = _awaitable(Files.download)
    write = _awaitable(Files.write)
    put = _awaitable(Files.put)
    edit = _awaitable(Files.edit)
    list = _awaitable(Files.list)
    stat = _awaitable(Files.stat)
    make_directory = _awaitable(Files.make_directory)
    rename = _awaitable(Files.rename)
    remove = _awaitable(Files.remove)


class AsyncJob(_Wrapper[Job]):
    """`Job`, with each method awaited."""

    def __init__(self, job: Job) -> None:
        self._sync = job
        self.id = job.id

    read = _awaitable(Job.read)
    wait = _awaitable(Job.wait)
    write = _awaitable(Job.write)
    resize = _awaitable(Job.resize)
    kill = _awaitable(Job.kill)


class AsyncImages(_Wrapper[Images]):
    """`Images`, with each method awaited. Cancelling a task ends its import or pull."""

    def __init__(self) -> None:
        self._sync = Images()

    @classmethod
    def wrap(cls, images: Images) -> "AsyncImages":
        """Gives the asyncio form of a server's or a cluster's images."""
        wrapper = cls.__new__(cls)
        wrapper._sync = images
        return wrapper

    async def import_from(
        self, name: str, source: Paths, *, on_step: OnStep | None = None
    ) -> ImageInfo:
        on_step = _on_this_loop(on_step)
        return await _in_thread(lambda: self._sync.import_from(name, source, on_step=on_step))

    async def pull(
        self, reference: str, name: str | None = None, *, on_step: OnStep | None = None
    ) -> ImageInfo:
        on_step = _on_this_loop(on_step)
        return await _in_thread(lambda: self._sync.pull(reference, name, on_step=on_step))

    list = _awaitable(Images.list)
    show = _awaitable(Images.show)
    delete = _awaitable(Images.delete)


class AsyncSession(_Wrapper[Session]):
    """`Session`, with each method awaited. Cancelling a task kills its command."""

    def __init__(
        self,
        id: str | None = None,
        policy: PolicyLike = None,
        *,
        workspace: Paths | None = None,
        labels: Labels | None = None,
    ) -> None:
        self._sync = Session(id, policy, workspace=workspace, labels=labels)

    @classmethod
    def wrap(cls, session: Session) -> "AsyncSession":
        """Gives the asyncio form of any session, such as a server's or a cluster's."""
        wrapper = cls.__new__(cls)
        wrapper._sync = session
        return wrapper

    @classmethod
    async def import_from(
        cls, id: str, archive: Paths, policy: PolicyLike = None
    ) -> "AsyncSession":
        return cls.wrap(await _in_thread(lambda: Session.import_from(id, archive, policy)))

    async def __aenter__(self) -> "AsyncSession":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def id(self) -> str | None:
        return self._sync.id

    @property
    def files(self) -> AsyncFiles:
        return AsyncFiles(self._sync.files)

    async def run(
        self,
        command: str | Sequence[str],
        *,
        timeout: float | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        stdin: str | bytes | None = None,
        on_output: OnOutput | None = None,
        changes: bool = False,
        shell: str | None = None,
        user: str | None = None,
    ) -> Result:
        backend = self._sync._backend
        request = Command(command, timeout, env, cwd, stdin, changes, shell, user)
        # Listing changes walks the workspace, which would hold up the loop.
        if isinstance(backend, Embedded) and not changes:
            return await backend.run_async(request, on_output)
        return await _in_thread(functools.partial(backend.run, request, _on_this_loop(on_output)))

    async def python(
        self,
        code: str,
        *,
        timeout: float | None = None,
        context: str | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        on_output: OnOutput | None = None,
        changes: bool = False,
    ) -> Cell:
        run = functools.partial(
            self._sync.python,
            timeout=timeout,
            context=context,
            env=env,
            cwd=cwd,
            on_output=_on_this_loop(on_output),
            changes=changes,
        )
        return await _in_thread(lambda: run(code))

    async def start(
        self,
        command: str | Sequence[str],
        *,
        timeout: float | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        terminal: bool = False,
        shell: str | None = None,
        user: str | None = None,
        note: str | None = None,
    ) -> AsyncJob:
        start = functools.partial(
            self._sync.start,
            timeout=timeout,
            env=env,
            cwd=cwd,
            terminal=terminal,
            shell=shell,
            user=user,
            note=note,
        )
        return AsyncJob(await _in_thread(lambda: start(command)))

    async def jobs(self) -> list[AsyncJob]:
        return list(map(AsyncJob, await _in_thread(self._sync.jobs)))

    async def fork(self, id: str | None = None, *, snapshot: str | None = None) -> "AsyncSession":
        return self.wrap(await _in_thread(lambda: self._sync.fork(id, snapshot=snapshot)))

    restart_python = _awaitable(Session.restart_python)
    upload = _awaitable(Session.upload)
    remove_upload = _awaitable(Session.remove_upload)
    snapshot = _awaitable(Session.snapshot)
    restore = _awaitable(Session.restore)
    delete_snapshot = _awaitable(Session.delete_snapshot)
    commit = _awaitable(Session.commit)
    export = _awaitable(Session.export)
    tighten = _awaitable(Session.tighten)
    set_policy = _awaitable(Session.set_policy)
    set_labels = _awaitable(Session.set_labels)
    stats = _awaitable(Session.stats)
    describe = _awaitable(Session.describe)
    audit = _awaitable(Session.audit)
    audit_report = _awaitable(Session.audit_report)
    record_denial = _awaitable(Session.record_denial)
    call = _awaitable(Session.call)
    forward = _awaitable(Session.forward)
    preview = _awaitable(Session.preview)
    close_preview = _awaitable(Session.close_preview)
    pause = _awaitable(Session.pause)
    resume = _awaitable(Session.resume)
    stop = _awaitable(Session.stop)
    delete = _awaitable(Session.delete)
    close = _awaitable(Session.close)


class AsyncPool(_Wrapper[Pool]):
    """`Pool`, with `session` and `close` awaited."""

    def __init__(self, policy: PolicyLike = None, size: int = 8) -> None:
        self._sync = Pool(policy, size)

    @classmethod
    async def create(cls, policy: PolicyLike = None, size: int = 8) -> "AsyncPool":
        """Makes a pool without holding up the event loop while its sandboxes start."""
        return await _in_thread(lambda: cls(policy, size))

    async def __aenter__(self) -> "AsyncPool":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def session(self) -> AsyncSession:
        # Starting a thread would take longer than taking a sandbox that is ready.
        if self.stats().ready:
            return AsyncSession.wrap(self._sync.session())
        return AsyncSession.wrap(await _in_thread(self._sync.session))

    def stats(self) -> PoolStats:
        return self._sync.stats()

    close = _awaitable(Pool.close)


class AsyncClient(_Wrapper[Client]):
    """`Client`, with each method awaited. It takes the same arguments as `connect`."""

    def __init__(
        self, url: str, *, token: str | None = None, tls: ssl.SSLContext | None = None
    ) -> None:
        self._sync = connect(url, token=token, tls=tls)

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def images(self) -> AsyncImages:
        return AsyncImages.wrap(self._sync.images)

    async def session(
        self, id: str | None = None, policy: PolicyLike = None, *, labels: Labels | None = None
    ) -> AsyncSession:
        opened = await _in_thread(lambda: self._sync.session(id, policy, labels=labels))
        return AsyncSession.wrap(opened)

    async def import_from(self, id: str, archive: Paths, policy: PolicyLike = None) -> AsyncSession:
        imported = await _in_thread(lambda: self._sync.import_from(id, archive, policy))
        return AsyncSession.wrap(imported)

    sessions = _awaitable(Client.sessions)
    delete_sessions = _awaitable(Client.delete_sessions)
    token_for = _awaitable(Client.token_for)
    issue_token = _awaitable(Client.issue_token)
    revoke_token = _awaitable(Client.revoke_token)
    health = _awaitable(Client.health)
    metrics = _awaitable(Client.metrics)
    close = _awaitable(Client.close)
