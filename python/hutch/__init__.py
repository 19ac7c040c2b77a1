"""A Linux sandbox for the shell commands that AI agents write.

with hutch.Session() as box:
    box.upload("sales.csv")
    print(box.run("wc -l uploads/sales.csv").stdout)
"""

import importlib
from types import ModuleType

from ._aio import AsyncClient, AsyncFiles, AsyncImages, AsyncJob, AsyncPool, AsyncSession
from ._embedded import delete_sessions, doctor, sessions
from ._files import Files
from ._images import Images
from ._job import Job
from ._policy import Policy
from ._pool import Pool, PoolStats
from ._remote import Client, connect
from ._results import (
    AuditReport,
    Blocked,
    Cell,
    Change,
    Check,
    Display,
    FileDetails,
    FileInfo,
    ImageInfo,
    JobOutput,
    LayerInfo,
    Preview,
    Result,
    SessionStats,
    Table,
    Token,
    Usage,
)
from ._session import Forward, Session
from .errors import HutchError

__all__ = [
    "AsyncClient",
    "AsyncFiles",
    "AsyncImages",
    "AsyncJob",
    "AsyncPool",
    "AsyncSession",
    "AuditReport",
    "Blocked",
    "Cell",
    "Change",
    "Check",
    "Client",
    "Display",
    "FileDetails",
    "FileInfo",
    "Files",
    "Forward",
    "HutchError",
    "ImageInfo",
    "Images",
    "Job",
    "JobOutput",
    "LayerInfo",
    "Policy",
    "Pool",
    "PoolStats",
    "Preview",
    "Result",
    "Session",
    "SessionStats",
    "Table",
    "Token",
    "Usage",
    "connect",
    "delete_sessions",
    "doctor",
    "sessions",
]


def __getattr__(name: str) -> ModuleType:
    # Ray is an optional extra, and slow to import.
    if name == "ray":
        return importlib.import_module("hutch.ray")
    raise AttributeError(f"module 'hutch' has no attribute {name!r}")
