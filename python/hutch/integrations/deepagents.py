"""A sandbox backend for LangChain's deepagents.

with HutchSandbox() as backend:
    agent = create_deep_agent(model=model, backend=backend)
"""

import secrets

from deepagents.backends.protocol import (
    ExecuteResponse,
    FileDownloadResponse,
    FileOperationError,
    FileUploadResponse,
)
from deepagents.backends.sandbox import BaseSandbox

from hutch import HutchError, Policy, Session
from hutch._results import hints_of

# Its own file tools pass whole files through a command's output.
POLICY = Policy(leftovers="keep", output="16M")


def _fault(error: HutchError) -> FileOperationError | str:
    faults: dict[type, FileOperationError] = {
        FileNotFoundError: "file_not_found",
        PermissionError: "permission_denied",
        IsADirectoryError: "is_directory",
        ValueError: "invalid_path",
    }
    return next((fault for kind, fault in faults.items() if isinstance(error, kind)), str(error))


class HutchSandbox(BaseSandbox):
    """Works in `session`, or in a throwaway one that keeps what commands leave running."""

    def __init__(self, session: Session | None = None) -> None:
        self.session = session or Session(policy=POLICY)
        self._id = self.session.id or f"hutch-{secrets.token_hex(6)}"

    def __enter__(self) -> "HutchSandbox":
        return self

    def __exit__(self, *_: object) -> None:
        self.session.close()

    @property
    def id(self) -> str:
        return self._id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        try:
            result = self.session.run(command, timeout=timeout or None)
        except HutchError as error:
            if error.code != "policy_conflict":
                raise
            # The model asked for more time than the policy allows, so it gets the policy's.
            result = self.session.run(command)
        return ExecuteResponse(
            result.stdout + result.stderr + hints_of(result), result.exit_code, result.truncated
        )

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        responses = [
            FileUploadResponse(path, None if path.startswith("/") else "invalid_path")
            for path, _ in files
        ]
        for response, (path, content) in zip(responses, files, strict=True):
            try:
                if not response.error:
                    self.session.files.write(path, content)
            except HutchError as error:
                response.error = _fault(error)
        return responses

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        responses = [
            FileDownloadResponse(path, None, None if path.startswith("/") else "invalid_path")
            for path in paths
        ]
        for response in responses:
            try:
                if not response.error:
                    response.content = self.session.files.read(response.path)
            except HutchError as error:
                response.error = _fault(error)
        return responses
