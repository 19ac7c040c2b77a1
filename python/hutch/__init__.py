"""A Linux sandbox for the shell commands that AI agents write.

with hutch.Session() as box:
    box.upload("sales.csv")
    print(box.run("wc -l uploads/sales.csv").stdout)
"""

import importlib
from types import ModuleType

from ._aio import AsyncClient, AsyncFiles, AsyncJob, AsyncSession
from ._embedded import doctor, sessions
from ._files import Files
from ._job import Job
from ._policy import Policy
from ._remote import Client, connect
from ._results import (
    AuditReport,
    Blocked,
    Cell,
    Change,
    Check,
    Display,
    FileInfo,
    JobOutput,
    Result,
    Table,
    Usage,
)
from ._session import Forward, Session
from .errors import HutchError

__all__ = [
    "AsyncClient",
    "AsyncFiles",
    "AsyncJob",
    "AsyncSession",
    "AuditReport",
    "Blocked",
    "Cell",
    "Change",
    "Check",
    "Client",
    "Display",
    "FileInfo",
    "Files",
    "Forward",
    "HutchError",
    "Job",
    "JobOutput",
    "Policy",
    "Result",
    "Session",
    "Table",
    "Usage",
    "connect",
    "doctor",
    "sessions",
]


def __getattr__(name: str) -> ModuleType:
    # Ray is an optional extra, and slow to import.
    if name == "ray":
        return importlib.import_module("hutch.ray")
    raise AttributeError(f"module 'hutch' has no attribute {name!r}")
