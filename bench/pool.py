"""What a new session costs, what a pool saves of that, and what happens when demand outruns it."""

import contextlib
import itertools
import random
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import HUTCH, QUIET_MS, TRUE, Times, compare, median, percentile, report, scaled, timed

import hutch

SIZE = 8

Open = Callable[[], hutch.Session]


def _use(open_session: Open) -> tuple[float, float]:
    """The time until a new session's first command has ended, and until the session has closed."""
    started = time.perf_counter()
    with open_session() as box:
        result = box.run(TRUE)
        ran = time.perf_counter()
    closed = time.perf_counter()
    assert result.exit_code == 0
    return ran - started, closed - started


def _compare_all(openers: dict[str, Open], settle: Callable[[], object]) -> None:
    """`settle` waits for the pool to fill, so that no call competes with an earlier one's refill."""
    plain: Times = []
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in openers}
    chance = random.Random(1)
    for _ in range(scaled(300)):
        for name in chance.sample(["", *openers], len(openers) + 1):
            settle()
            time.sleep(QUIET_MS / 1000)
            if name:
                times[name].append(_use(openers[name]))
            else:
                plain.append(timed(lambda: subprocess.run(TRUE, check=True)))
    compare("subprocess.run", plain, plain)
    for name, own in times.items():
        compare(f"{name} and its first command", [ran for ran, _ in own], plain)
        compare("  with its close", [closed for _, closed in own], plain)


def _burst(name: str, open_session: Open, misses: Callable[[], int] | None = None) -> None:
    """One caller uses sessions back to back, many more of them than the pool holds."""
    before = misses() if misses else 0
    times = [_use(open_session)[1] for _ in range(max(4 * SIZE, scaled(400)))]
    missed = f"  {misses() - before} of {len(times)} missed" if misses else ""
    report(
        f"{name}: back to back",
        f"{len(times) / sum(times):6.0f} a second  median {median(times) * 1e3:.1f} ms"
        f"  p95 {percentile(times, 95) * 1e3:.1f} ms{missed}",
    )


def _until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the pool or the server did not get ready")
        time.sleep(0.005)


@contextlib.contextmanager
def _serve(address: Path, *options: str) -> Iterator[hutch.Client]:
    command = [HUTCH, "serve", "--listen", str(address), *options]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            _until(address.exists)
            yield hutch.connect(str(address), token="")
        finally:
            process.terminate()


def _metric(client: hutch.Client, name: str) -> int:
    return int(client.metrics().split(f"\nhutch_pool_{name} ")[1].split()[0])


def pool(_: Path) -> None:
    """A new session and its first command from Python, as a ratio to subprocess.run."""
    ids = map(str, itertools.count())
    with hutch.Pool(size=SIZE) as ready:
        _compare_all(
            {
                "a throwaway": hutch.Session,
                "a session from a Pool": ready.session,
                "a kept session": lambda: hutch.Session(next(ids)),
            },
            lambda: _until(lambda: ready.stats().ready == SIZE),
        )
        _burst("Pool", ready.session, lambda: ready.stats().misses)
    _burst("no pool", hutch.Session)


def server_pool(work: Path) -> None:
    """A new session and its first command through a server, as a ratio to subprocess.run."""
    with _serve(work / "pooled", "--pool", str(SIZE)) as pooled, _serve(work / "plain") as plain:
        _compare_all(
            {"a session": plain.session, "a session from --pool": pooled.session},
            lambda: _until(lambda: _metric(pooled, "ready") == SIZE),
        )
        _burst("--pool", pooled.session, lambda: _metric(pooled, "misses_total"))
        _burst("no pool", plain.session)
