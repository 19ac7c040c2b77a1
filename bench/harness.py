"""What the benchmarks share."""

import os
import random
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

ROOT = Path(__file__).parents[1]
HUTCH = str(ROOT / "build/installed/bin/hutch")
RACE = ROOT / "build/release/tests/race"
TRUE = ["/bin/sh", "-c", "true"]

# Scales every count: 0.1 for a quick look, or for an emulated machine.
SCALE = float(os.environ.get("HUTCH_BENCH_SCALE", "1"))

# The rest before each cold start. Real calls do not come back to back.
QUIET_MS = 20

Times = list[float]


def scaled(count: int) -> int:
    return max(3, int(count * SCALE))


def race(rounds: int, *commands: Sequence[str], quiet_ms: int = 0) -> list[Times]:
    """Seconds for each command, interleaved, with no Python in the timing."""
    words = [word for command in commands for word in ("::", *command)]
    output = subprocess.check_output(
        [RACE, str(scaled(rounds)), str(quiet_ms), *words], stdin=subprocess.DEVNULL
    )
    return [
        [int(time) / 1e6 for time in line.split()] for line in output.splitlines()[-len(commands) :]
    ]


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def interleave(rounds: int, *works: Callable[[], object]) -> list[Times]:
    times: list[Times] = [[] for _ in works]
    chance = random.Random(1)
    for _ in range(scaled(rounds) + 1):
        for index in chance.sample(range(len(works)), len(works)):
            times[index].append(timed(works[index]))
    return [own[1:] for own in times]


def shell(line: str) -> Callable[[], object]:
    return lambda: subprocess.run(line, shell=True, check=True, stdin=subprocess.DEVNULL)


def median(times: Times) -> float:
    return statistics.median(times)


def percentile(times: Times, percent: int) -> float:
    return sorted(times)[len(times) * percent // 100]


def report(name: str, figure: str) -> None:
    print(f"  {name:52} {figure}", flush=True)


def compare(name: str, times: Times, peer: Times) -> None:
    """As a ratio to a peer that was measured in the same run."""
    medians = f"{median(times) * 1e3:9.3f} ms  {median(times) / median(peer):6.2f}x"
    report(name, f"{medians}   p95 {percentile(times, 95) / percentile(peer, 95):.2f}x")
