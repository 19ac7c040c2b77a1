"""The session interface."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

from ._backend import Backend, Command, Labels, OnOutput, Previews, given
from ._embedded import Embedded, Listener
from ._files import Files, is_executable, reader_of
from ._folders import pack, replacing
from ._job import Job
from ._policy import Paths, Policy, PolicyLike, toml_of
from ._results import (
    AuditReport,
    Cell,
    Data,
    ImageInfo,
    Preview,
    Result,
    SessionStats,
    build,
    cell_of,
    expiring,
    image_info_of,
)


class Forward:
    """A port on this host's loopback that leads to a server in the sandbox."""

    def __init__(self, listener: Listener) -> None:
        self._listener: Listener | None = listener
        self.port = listener.port

    def close(self) -> None:
        """Closes the port."""
        self._listener = None

    def __enter__(self) -> "Forward":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Session:
    """A set of files, and a sandbox that runs commands on them. Threads can share it.

    With no `id` it is a throwaway, which is deleted when it is closed. With an `id` it is kept: it
    is made on first use, and every process that opens it shares it. `workspace` is a directory of
    yours to use as /workspace. `labels` are given to a session that is new.
    """

    def __init__(
        self,
        id: str | None = None,
        policy: PolicyLike = None,
        *,
        workspace: Paths | None = None,
        labels: Labels | None = None,
    ) -> None:
        self._backend: Backend = Embedded.open(
            id, toml_of(policy), os.fsencode(workspace or ""), labels=labels
        )

    @classmethod
    def _on(cls, backend: Backend) -> "Session":
        session = cls.__new__(cls)
        session._backend = backend
        return session

    @classmethod
    def import_from(cls, id: str, archive: Paths, policy: PolicyLike = None) -> "Session":
        """Makes a session from an archive that `export` wrote. The archive brings no policy."""
        with open(archive, "rb") as file:
            return cls._on(Embedded.open(id, toml_of(policy), archive=file.fileno()))

    def __repr__(self) -> str:
        return f"<Session {self.id or '(throwaway)'}>"

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def id(self) -> str | None:
        """The session's ID, or None for a local throwaway."""
        return self._backend.id

    @property
    def files(self) -> Files:
        """Reads and writes the session's files."""
        return Files(self._backend)

    def run(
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
        """Runs a command and waits for it. A string is a shell line, and a list is an argv.

        `timeout` is in seconds. `on_output` gets a stream's name and its bytes as they arrive.
        `changes` asks for a list of the files that changed. Lines that name the same `shell` share
        a directory, variables, functions and aliases. On an image, `user` is who runs it, as USER
        or USER:GROUP.
        """
        request = Command(command, timeout, env, cwd, stdin, changes, shell, user)
        return self._backend.run(request, on_output)

    def python(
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
        """Runs code in an interpreter that keeps its state between calls.

        A named `context` lives in the sandbox, and every process that uses the session shares it.
        """
        options = {"context": context, "env": dict(env or {}), "cwd": cwd, "changes": changes}
        arguments: Data = {"code": code} | {name: value for name, value in options.items() if value}
        if timeout is not None:
            arguments["timeout"] = timeout
        if on_output is None:
            return cell_of(self._backend.call("run_python", arguments))
        return cell_of(self._backend.stream_cell(arguments, on_output))

    def restart_python(self, context: str | None = None) -> None:
        """Ends an interpreter, even in mid-cell. The next cell starts a new one."""
        self._backend.call("restart_python", {"context": context} if context else {})

    def start(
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
    ) -> Job:
        """Starts a background job. It has no timeout unless you give one.

        With `terminal`, it gets a terminal instead of pipes. `note` is your own text, of up to
        16 KiB, which each read of the job gives back.
        """
        request = Command(command, timeout, env, cwd, shell=shell, user=user)
        arguments = request.arguments() | given(terminal=terminal, note=note)
        return Job(self._backend, self._backend.call("start_job", arguments)["job"])

    def jobs(self) -> list[Job]:
        """Lists the running jobs, and those that ended lately."""
        return [
            Job(self._backend, job["job"]) for job in self._backend.call("list_jobs", {})["jobs"]
        ]

    def upload(
        self,
        source: Paths | bytes | BinaryIO,
        name: str | None = None,
        *,
        executable: bool | None = None,
    ) -> str:
        """Adds a read-only file or folder, and returns its path in the sandbox.

        `source` is a path, bytes or a file object. The last two need a `name`. A path or an open
        file keeps its execute bit, unless `executable` says otherwise.
        """
        if isinstance(source, str | os.PathLike) and os.path.isdir(source):
            name = name or os.path.basename(os.path.abspath(source))
            self._backend.upload_folder(os.fsencode(name), pack(source))
            return f"/workspace/uploads/{name}"
        if isinstance(source, str | os.PathLike):
            with open(source, "rb") as file:
                return self.upload(file, name or os.path.basename(source), executable=executable)
        if name is None:
            raise ValueError("an upload that is not a path needs a name")
        if executable is None:
            executable = is_executable(source)
        self._backend.upload(os.fsencode(name), reader_of(source), executable)
        return f"/workspace/uploads/{name}"

    def remove_upload(self, name: str) -> None:
        """Removes an upload, which no command can do."""
        self._backend.call("remove_upload", {"name": name})

    def snapshot(self, name: str) -> None:
        """Saves a copy of the session's files. It replaces any snapshot of that name."""
        self._backend.call("snapshot", {"name": name})

    def restore(self, name: str) -> None:
        """Puts back all of a snapshot's files, or else none. It ends jobs and interpreters."""
        self._backend.call("restore", {"name": name})

    def delete_snapshot(self, name: str) -> None:
        """Deletes a snapshot."""
        self._backend.call("delete_snapshot", {"name": name})

    def fork(self, id: str | None = None, *, snapshot: str | None = None) -> "Session":
        """Makes a new session with a copy of the files, the policy and the labels, but no processes.

        With no `id` it is a throwaway. With a `snapshot`, it gets that snapshot's files.
        """
        return self._on(self._backend.fork(id, snapshot))

    def commit(self, name: str) -> ImageInfo:
        """Makes a template from the files as they are now, for `Policy(image=name)`."""
        return image_info_of(self._backend.call("commit", {"name": name}))

    def export(self, archive: Paths) -> None:
        """Writes the session's files to a tar archive, for `import_from`."""
        with replacing(archive) as file:
            self._backend.export(file)

    def tighten(self, policy: Policy | Paths) -> None:
        """Narrows the policy. Each key that `policy` sets must be no wider than the session's."""
        self._backend.call("tighten", {"policy": toml_of(policy)})

    def set_policy(self, policy: Policy | Paths) -> None:
        """Replaces the policy, wider or narrower. It is for the operator, and never for a model.

        A key that `policy` leaves out gets its default, or the server's value. The image stays.
        """
        if (toml := toml_of(policy)) is None:
            raise TypeError("set_policy needs a policy")
        self._backend.set_policy(toml)

    def set_labels(self, labels: Labels) -> None:
        """Replaces all of the labels. `describe` gives them."""
        self._backend.call("set_labels", {"labels": dict(labels)})

    def stats(self) -> SessionStats:
        """Returns what it uses now. This neither starts the sandbox nor resumes it."""
        return build(SessionStats, self._backend.call("stats", {}))

    def describe(self) -> dict[str, Any]:
        """Returns its state, labels, disk, snapshots and policy, as `session show --json` does."""
        return self._backend.call("describe", {})

    def audit(self, *, blocked: bool = False) -> list[dict[str, Any]]:
        """Returns the audit log's records. With `blocked`, only those where something was stopped."""
        records: list[Data] = []
        while True:
            after = records[-1]["seq"] if records else 0
            if not (
                page := self._backend.call("read_audit", {"after": after, "blocked": blocked})[
                    "records"
                ]
            ):
                return records
            records += page

    def audit_report(self) -> AuditReport:
        """Checks the audit log's hash chain, and summarises the log as lines and as a page."""
        return build(AuditReport, self._backend.call("audit_report", {}))

    def record_denial(self, layer: str, action: str, target: str, hint: str = "") -> None:
        """Adds something that your own code refused to the audit log. `layer` names your check."""
        arguments = {"layer": layer, "action": action, "target": target, "hint": hint}
        self._backend.call("record_denial", arguments)

    def call(self, operation: str, /, **arguments: Any) -> dict[str, Any]:
        """Performs an operation by its OpenAPI name, and returns its JSON. It needs no server."""
        return self._backend.call(operation, arguments)

    def forward(self, port: int, local_port: int = 0) -> Forward:
        """Opens the sandbox's `port` on this host's loopback, to every user of the host.

        A `local_port` of 0 picks a free one. It works only for a local session.
        """
        if not isinstance(self._backend, Embedded):
            raise NotImplementedError("a port can be forwarded only on the session's own host")
        return Forward(self._backend.forward(port, local_port))

    def preview(self, port: int, *, expires_in: float | None = None) -> Preview:
        """Makes an unguessable address for the web server on the sandbox's `port`.

        `expires_in` is in seconds. It works only for a session on a server that offers previews.
        """
        return expiring(Preview, self._previews().open_preview(port, expires_in))

    def close_preview(self, id: str | None = None) -> None:
        """Closes the preview that has this `id`, or else all of the session's."""
        self._previews().close_preview(id)

    def _previews(self) -> Previews:
        if not isinstance(self._backend, Previews):
            raise NotImplementedError("only a server has previews; a local session has `forward`")
        return self._backend

    def pause(self) -> None:
        """Freezes the sandbox's processes, which keep their memory. Any use resumes them."""
        self._backend.call("pause", {})

    def resume(self) -> None:
        """Lets a paused sandbox's processes go on."""
        self._backend.call("resume", {})

    def stop(self) -> None:
        """Ends the sandbox's processes, for everyone. The next command starts it again."""
        self._backend.call("stop", {})

    def delete(self) -> None:
        """Stops it and deletes its files, snapshots and log."""
        self._backend.delete()

    def close(self) -> None:
        """Lets go of the session. A throwaway is deleted, and a kept session keeps its files."""
        self._backend.close()
