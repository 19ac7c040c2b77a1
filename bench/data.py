"""Moving bytes and files."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import HUTCH, SCALE, Times, interleave, median, report, scaled, shell, timed

import hutch


def compare_speed(name: str, times: Times, peer: Times, size: int) -> None:
    report(name, f"{size / median(times) / 2**20:9.0f} MiB/s  {median(peer) / median(times):.2f}x")


def streams(work: Path) -> None:
    """1 GiB, as a fraction of the speed of a plain pipe or copy, with 64 MiB of address space."""
    size, small = int((1 << 30) * SCALE), f"prlimit --as={64 << 20}:unlimited {HUTCH}"
    produce, consume = f"dd if=/dev/zero bs=64K count={size >> 16} status=none", "cat >/dev/null"
    plain, boxed = interleave(
        5, shell(f"{produce} | {consume}"), shell(f"{small} run '{produce}' | {consume}")
    )
    compare_speed("a command's output", boxed, plain, size)
    shell(f"{produce} >{work}/big; {HUTCH} run -s big -u {work}/big true")()
    copy, put, get = interleave(
        3,
        shell(f"cp --reflink=never {work}/big {work}/copy; rm {work}/copy"),
        shell(f"{small} files put big {work}/big in; {HUTCH} files rm big in"),
        shell(f"{small} files get big uploads/big {work}/copy; rm {work}/copy"),
    )
    compare_speed("files put", put, copy, size)
    compare_speed("files get", get, copy, size)


def history(work: Path) -> None:
    """Snapshot, restore and fork of files of 1 KiB, to `cp -a` and a sync of the same tree."""
    for count in scaled(10_000), scaled(100_000):
        with hutch.Session(f"tree-{count}") as box:
            box.python(
                f"import os\nfor n in range({count}):\n os.makedirs(str(n // 500), exist_ok=True); open(f'{{n // 500}}/{{n}}', 'wb').write(bytes(1024))"
            )
            tree = Path(os.environ["HUTCH_HOME"], "sessions", f"tree-{count}", "data")
            os.sync()
            times = {}
            steps: dict[str, Callable[[], object]] = {
                "cp -a": shell(f"cp -a {tree} {work}/copy-{count}; sync -f {work}"),
                "snapshot": partial(box.snapshot, "one"),
                "fork": partial(box.fork, f"{box.id}-fork"),
                "restore": partial(box.restore, "one"),
            }
            for name, step in steps.items():
                times[name] = timed(step)
                report(
                    f"{name}, {count} files",
                    f"{times[name]:9.2f} s   {times[name] / times['cp -a']:.2f}x",
                )


def watchdog(work: Path) -> None:
    """How far past its cap a command that writes at full speed gets under the watchdog."""
    over = []
    for _ in range(scaled(10)):
        with hutch.Session(policy=hutch.Policy(disk="64M", disk_enforcement="watchdog")) as box:
            box.run("dd if=/dev/zero of=file bs=1M count=1000")
            over.append(box.files.stat("file").size / 2**20 - 64)
    report("overshoot, median and worst", f"{median(over):9.0f} MiB  {max(over):.0f} MiB")
