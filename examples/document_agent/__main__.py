"""Starts the service, or with --attack puts the model through the threat table."""

import argparse
import asyncio
import sys

import uvicorn

import hutch

from . import attack
from .models import Recorded, configured
from .web import Service

parser = argparse.ArgumentParser(prog="document_agent", description=__doc__)
parser.add_argument("--port", type=int, default=8000)
parser.add_argument("--attack", action="store_true", help="report which layer stops each threat")
options = parser.parse_args()

if failed := [check for check in hutch.doctor() if not check.ok]:
    sys.exit(
        f"There is no sandbox here, so the agent will not start: {failed[0].detail}. {failed[0].fix}"
    )
if options.attack:
    sys.exit(asyncio.run(attack.report(configured() or attack.Obedient())))
uvicorn.run(Service(configured() or Recorded()).app(), host="127.0.0.1", port=options.port)
