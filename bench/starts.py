"""What it costs to start a sandbox, and a command in one."""

import itertools
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import peers
from harness import (
    HUTCH,
    QUIET_MS,
    RACE,
    ROOT,
    SCALE,
    TRUE,
    Times,
    compare,
    interleave,
    median,
    race,
    report,
)


def cold_run(work: Path, *options: str) -> list[str]:
    return [HUTCH, "run", "-w", str(work), *options, "--", *TRUE]


def level(work: Path, name: str) -> list[str]:
    (policy := work.parent / f"{name}.toml").write_text(f'audit.level = "{name}"')
    return ["-p", str(policy)]


def cold(work: Path) -> None:
    """A cold start, as a ratio to bubblewrap."""
    commands = {
        "bubblewrap": peers.bubblewrap(work),
        "hutch run -w DIR": cold_run(work),
        "hutch run, audit level full": cold_run(work, *level(work, "full")),
        "hutch run, a throwaway workspace": [HUTCH, "run", "--", *TRUE],
        "hutch run -s ID, stopped": [HUTCH, "run", "-s", "cold", "--", *TRUE],
        "no sandbox": TRUE,
    }
    times = race(300, *commands.values(), quiet_ms=QUIET_MS)
    for name, own in zip(commands, times, strict=True):
        compare(name, own, times[0])


def counts(work: Path) -> None:
    """The system calls and context switches of a cold start, on the whole machine."""
    rounds = 20

    def count(command: list[str], starts: int) -> list[int]:
        perf = ["perf", "stat", "-a", "-x,", "-e", "raw_syscalls:sys_enter,context-switches"]
        timer = [str(RACE), str(starts), str(QUIET_MS), "::", *command]
        done = subprocess.run([*perf, *timer], input=b"", capture_output=True, check=True)
        return [int(line.split(b",")[0]) for line in done.stderr.splitlines()]

    subprocess.run(cold_run(work), input=b"", check=True)
    for name, command in ("bubblewrap", peers.bubblewrap(work)), ("hutch", cold_run(work)):
        # The difference leaves out perf's own start, and the rounds that warm up.
        both = zip(count(command, 1), count(command, rounds + 1), strict=True)
        calls, switches = ((more - fewer) // rounds for fewer, more in both)
        report(name, f"{calls:6} system calls {switches:5} context switches")


def guest(work: Path) -> None:
    """`cold` and `counts` in an emulated guest with cgroup v2: as root, and from a login."""
    both = f"env HUTCH_BENCH_SCALE=0.1 /usr/bin/python3 {ROOT}/bench/run.py cold counts"
    line = f"""chmod -R a+rX /sys/kernel/tracing; echo -1 >/proc/sys/kernel/perf_event_paranoid
        {both}; useradd -m tester; runuser -l tester -c 'TMPDIR=/scratch {both}'"""
    subprocess.run([ROOT / "scripts/run-in-guest", "--systemd", "sh", "-ec", line], check=True)


def rivals(work: Path) -> None:
    """A cold start beside each peer that is installed. It also draws the chart."""
    commands = {
        "hutch": cold_run(work),
        "bubblewrap": peers.bubblewrap(work),
        **peers.installed(work),
    }
    times = dict(zip(commands, race(30, *commands.values(), quiet_ms=QUIET_MS), strict=True))
    for name, own in times.items():
        compare(name, own, times["bubblewrap"])
    scale = 420 / max(map(median, times.values()))
    rows = "".join(
        f'<g transform="translate(130 {12 + 30 * row})"><text x="-8" y="15" text-anchor="end">{name}</text>'
        f'<rect width="{max(2, median(own) * scale):.0f}" height="20" fill="{"#999" if row else "#2e8b57"}"/>'
        f'<text x="{median(own) * scale + 8:.0f}" y="15">{median(own) * 1e3:.1f} ms</text></g>\n'
        for row, (name, own) in enumerate(times.items())
    )
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{14 + 30 * len(times)}" font-family="sans-serif"'
    (ROOT / "build/cold-start.svg").write_text(
        f'{svg} font-size="14"><rect width="100%" height="100%" fill="#fff"/>\n{rows}</svg>\n'
    )


def steps(work: Path) -> None:
    """Where a cold start's time goes, by what each of these adds to the one before."""
    subprocess.run([HUTCH, "session", "create", "up"], check=True, stdout=subprocess.DEVNULL)
    subprocess.run([HUTCH, "session", "start", "up"], check=True)
    program, inside, joined, whole = map(
        median,
        race(
            300,
            [HUTCH, "policy", "check", "/dev/null"],
            ["@temporary", *TRUE],
            [HUTCH, "run", "-s", "up", "--", *TRUE],
            cold_run(work),
        ),
    )
    subprocess.run([HUTCH, "session", "delete", "up"], check=True)
    report("starting hutch, and reading flags and policy", f"{program * 1e3:9.3f} ms")
    report("the command itself, in a running sandbox", f"{inside * 1e3:9.3f} ms")
    report(
        "a command's own cgroups, and reaching init", f"{(joined - program - inside) * 1e3:9.3f} ms"
    )
    report("namespaces, root, filter, limits and teardown", f"{(whole - joined) * 1e3:9.3f} ms")
    homes = (f"HUTCH_HOME={work.parent}/new-{number}" for number in itertools.count())
    (first,) = interleave(
        5, lambda: subprocess.run(["env", next(homes), *cold_run(work)], check=True, input=b"")
    )
    report("a first start, which prepares the root", f"{median(first) * 1e3:9.3f} ms")


def warm(work: Path) -> None:
    """A command in a running sandbox."""
    import hutch

    bare, temporary, kept = race(3000, TRUE, ["@temporary", *TRUE], ["@kept", *TRUE])
    compare("C++, throwaway, to a bare posix_spawn", temporary, bare)
    compare("C++, kept, to a bare posix_spawn", kept, bare)
    with hutch.Session() as box:
        plain, boxed = interleave(
            2000, lambda: subprocess.run(TRUE, check=True), lambda: box.run(TRUE)
        )
        compare("Python, to subprocess.run", boxed, plain)
        new, named = interleave(500, lambda: box.run("true"), lambda: box.run("true", shell="a"))
        compare("a line in a named shell, to one in a new shell", named, new)
        box.python("import pandas")
        (cell,) = interleave(500, lambda: box.python("1 + 1"))
        (fresh,) = interleave(
            5, lambda: subprocess.run(["/usr/bin/python3", "-c", "import pandas"], check=True)
        )
        report(
            "a cell, to python3 -c 'import pandas'",
            f"{median(cell) * 1e3:9.3f} ms  {median(fresh) / median(cell):.0f}x faster",
        )


def sustained(work: Path) -> None:
    """Cold starts on both cores, for a minute each."""
    rates = {}
    for name, command in ("bubblewrap", peers.bubblewrap(work)), ("hutch", cold_run(work)):

        def lane(_: int, command: list[str] = command) -> Times:
            times: Times = []
            deadline = time.monotonic() + 60 * SCALE
            while time.monotonic() < deadline:
                times += race(200, command)[0]
            return times

        with ThreadPoolExecutor(2) as pool:
            lanes = list(pool.map(lane, range(2)))
        rates[name] = sum(len(times) / sum(times) for times in lanes)
        fifth = len(lanes[0]) // 5
        drift = median(lanes[0][-fifth:]) / median(lanes[0][:fifth])
        report(
            name,
            f"{rates[name]:6.0f} a second  {rates[name] / rates['bubblewrap']:.2f}x   last fifth to first {drift:.2f}x",
        )


def _timed_part(script: Path) -> str:
    """Runs a script in an empty home, and prints when its work began and ended."""
    setup, _, work = script.read_text().rpartition("# timed\n")
    return f"""exec 3>&1 >/dev/null 2>&1; cd "$(mktemp -dp "$PWD")"; export HOME=$PWD
        (\n{setup}\necho $EPOCHREALTIME >&3\n(\n{work}\n) 3>&-; echo $EPOCHREALTIME >&3)
        rm -rf "$HOME" """


def workloads(work: Path) -> None:
    """Ordinary work in a sandbox, start-up aside, to its time with none."""
    levels = ["minimal", "standard", "full"]
    totals = {"all": dict.fromkeys(["none", *levels], 0.0)}
    chance = random.Random(1)
    variables = subprocess.check_output(
        [HUTCH, "run", "--", "env"], text=True, stdin=subprocess.DEVNULL
    ).split()
    for script in sorted([*ROOT.glob("tests/workloads/*.sh"), *ROOT.glob("bench/workloads/*.sh")]):
        line = _timed_part(script)
        commands = {name: [HUTCH, "run", "-w", ".", *level(work, name), line] for name in levels}
        commands["none"] = ["env", "-i", *variables, "bash", "-c", line]
        times: dict[str, Times] = {name: [] for name in commands}
        for _ in range(max(1, round(5 * SCALE))):
            for name, command in chance.sample(list(commands.items()), len(commands)):
                output = subprocess.check_output(command, stdin=subprocess.DEVNULL, cwd=work)
                start, end = map(float, output.split())
                times[name].append(end - start)
        best = {name: min(own) for name, own in times.items()}
        if script.stem.startswith("large"):
            totals[script.stem] = best
        for name, time_taken in best.items():
            totals["all"][name] += time_taken
    for title, total in totals.items():
        ratios = "  ".join(f"{name} {total[name] / total['none']:.3f}x" for name in levels)
        report(f"{title}, {total['none']:.2f} s with no sandbox", ratios)
