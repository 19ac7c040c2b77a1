"""Many sessions, and hostile neighbours."""

import contextlib
import os
import subprocess
import time
from pathlib import Path

from harness import HUTCH, TRUE, compare, interleave, percentile, report, scaled

import hutch


def _used_memory() -> int:
    """All that is neither free nor page cache, so the kernel's own counts too."""
    sizes = {
        line.split()[0]: int(line.split()[1]) << 10
        for line in Path("/proc/meminfo").read_text().splitlines()
    }
    return (
        sizes["MemTotal:"]
        - sizes["MemFree:"]
        - sizes["Buffers:"]
        - sizes["Cached:"]
        + sizes["Shmem:"]
    )


def _helper_seconds() -> float:
    total = 0
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "comm").read_text().startswith("hutch-"):
                total += int((process / "schedstat").read_text().split()[0])
    return total / 1e9


def running(work: Path) -> None:
    """5,000 kept sessions, each with its sandbox and its keeper up."""
    count = scaled(5000)
    with contextlib.ExitStack() as stack:
        first = stack.enter_context(hutch.Session("first"))
        (alone,) = interleave(1000, lambda: first.run(TRUE))
        before = _used_memory()
        for number in range(count):
            with hutch.Session(name := f"many-{number}") as box:
                box.run(TRUE)
                subprocess.run([HUTCH, "session", "start", name], check=True)
            stack.callback(subprocess.run, [HUTCH, "session", "stop", name], check=True)
        report(
            f"memory for each of {count}", f"{(_used_memory() - before) / count / 2**20:9.2f} MiB"
        )
        busy = _helper_seconds()
        time.sleep(3)
        report(
            "their CPU time in three idle seconds", f"{(_helper_seconds() - busy) * 1e3:9.3f} ms"
        )
        compare(
            "a command, to its time with one sandbox",
            interleave(1000, lambda: first.run(TRUE))[0],
            alone,
        )


def stopped(work: Path) -> None:
    """Opening one of 10,000 stopped sessions, to one of 10."""
    counts = {"few": 10, "many": scaled(10_000)}

    def use(home: str, number: int = 0) -> hutch.Session:
        os.environ["HUTCH_HOME"] = str(work / home)
        return hutch.Session(f"session-{number}")

    for home, count in counts.items():
        for number in range(count):
            use(home, number).close()
    few, many = interleave(200, lambda: use("few").run(TRUE), lambda: use("many").run(TRUE))
    compare("open, start, run a command and stop", many, few)


def neighbours(work: Path) -> None:
    """A session beside fork, memory, CPU, disk and output hogs, each bounded by its limits."""
    hogs = [
        "while :; do for i in $(seq 40); do sleep 0.1 & done; wait; done",
        "while :; do dd if=/dev/zero of=/dev/null bs=256M count=1; done",
        "while :; do :; done & while :; do :; done",
        "while :; do head -c 48M /dev/zero >file; sync file; done",
        "yes",
    ]
    limits = hutch.Policy(memory="128M", pids=32, cpus=0.5, file_size="64M")
    with hutch.Session() as box, contextlib.ExitStack() as stack:
        failures = []
        (quiet,) = interleave(2000, lambda: box.run(TRUE))
        for number, line in enumerate(hogs):
            stack.enter_context(hutch.Session(f"hog-{number}", limits)).start(line, timeout=60)
        (noisy,) = interleave(2000, lambda: failures.append(box.run(TRUE).exit_code != 0))
    compare("a command, to its time on a quiet host", noisy, quiet)
    report(
        "its p99, and failed commands", f"{percentile(noisy, 99) * 1e3:9.3f} ms  {sum(failures)}"
    )
