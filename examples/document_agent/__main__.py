"""Starts the service, or with --attack puts the model through the threat table."""

import argparse
import asyncio
import os
import sys
from pathlib import Path

import uvicorn
from pydantic_ai.exceptions import UserError
from pydantic_ai.models import infer_model

import hutch

from . import attack
from .recorded import RECORDED
from .web import Service

parser = argparse.ArgumentParser(prog="document_agent", description=__doc__)
parser.add_argument("--port", type=int, default=8000)
parser.add_argument(
    "--data",
    type=Path,
    default=Path(os.environ.get("HUTCH_HOME") or Path.home() / ".local/state") / "document-agent",
    help="where the conversations are stored (%(default)s)",
)
parser.add_argument("--attack", action="store_true", help="report which layer stops each threat")
options = parser.parse_args()

if failed := [check for check in hutch.doctor() if not check.ok]:
    sys.exit(
        f"There is no sandbox here, so the agent will not start: {failed[0].detail}. {failed[0].fix}"
    )
try:
    model = infer_model(name) if (name := os.environ.get("AGENT_MODEL")) else None
except (UserError, ValueError, ImportError) as error:
    sys.exit(f"AGENT_MODEL cannot be used: {error}")
if options.attack:
    sys.exit(asyncio.run(attack.report(model or attack.OBEDIENT)))
print(f"The document agent is at http://127.0.0.1:{options.port}", flush=True)
app = Service(model or RECORDED, options.data).app()
uvicorn.run(
    app, host="127.0.0.1", port=options.port, log_level="warning", timeout_graceful_shutdown=1
)
