"""Runs the benchmarks that are named, or all of them."""

import importlib
import os
import sys
import tempfile
from pathlib import Path

BENCHMARKS = {
    "starts": ["cold", "counts", "guest", "steps", "rivals", "warm", "sustained", "workloads"],
    "pool": ["pool", "server_pool"],
    "density": ["running", "stopped", "neighbours"],
    "data": ["streams", "history", "watchdog"],
    "network": ["proxy", "server"],
    "images": ["templates", "rollouts", "containers", "podman"],
    "vm": ["vm_start", "vm_use"],
}

modules = {name: module for module, names in BENCHMARKS.items() for name in names}
if unknown := set(sys.argv[1:]) - modules.keys():
    sys.exit(f"There is no benchmark {unknown.pop()!r}. They are: {' '.join(modules)}")
for name in sys.argv[1:] or modules:
    benchmark = getattr(importlib.import_module(modules[name]), name)
    print(f"{name}: {benchmark.__doc__}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HUTCH_HOME"] = f"{scratch}/home"
        (work := Path(scratch, "work")).mkdir()
        benchmark(work)
