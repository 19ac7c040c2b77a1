"""What sessions on images and templates cost."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import HUTCH, ROOT, TRUE, compare, interleave, median, race, report, scaled, timed

import hutch

# Makes $1 directories of 100 files, each of $2 bytes.
FILL = """python3 -c "
import os, sys
for folder in range(int(sys.argv[1])):
    os.makedirs(f'tree/{folder}')
    for name in range(100):
        open(f'tree/{folder}/{name}', 'wb').write(os.urandom(int(sys.argv[2])))
" """


def _call(*arguments: str) -> str:
    return subprocess.check_output([HUTCH, *arguments], stdin=subprocess.DEVNULL, text=True)


def _prepare(name: str, folders: int, size: int) -> None:
    _call("run", "-s", name, "--timeout", "10m", f"{FILL}{folders} {size}")
    _call("session", "commit", name, name)


def _disk(path: Path) -> int:
    return int(subprocess.check_output(["du", "-sB1", path]).split()[0])


def templates(work: Path) -> None:
    """A new session and its first command on 20,000 files and 200 MB, as a ratio to `cp -a`."""
    sessions = Path(os.environ["HUTCH_HOME"], "sessions")
    _prepare("small", 200, 10_000)
    _prepare("large", 2000, 1_000)
    names = (f"s{number}" for number in itertools.count())
    tree = sessions / "small/data/workspace/tree"
    copies = []
    for _ in range(5):
        os.sync()
        copies.append(
            timed(lambda: subprocess.run(["cp", "-a", tree, work / next(names)], check=True))
        )
    os.sync()
    works = {
        "a kept session": lambda: _call("run", "-s", next(names), "--image", "small", "--", *TRUE),
        "the same, 200,000 files": lambda: _call(
            "run", "-s", next(names), "--image", "large", "--", *TRUE
        ),
        "a throwaway": lambda: _call("run", "--image", "small", "--", *TRUE),
        "the same, 200,000 files ": lambda: _call("run", "--image", "large", "--", *TRUE),
    }
    report("cp -a", f"{median(copies) * 1e3:9.3f} ms")
    for name, times in zip(works, interleave(60, *works.values()), strict=True):
        report(
            name,
            f"{median(times) * 1e3:9.3f} ms  {median(copies) / median(times):6.1f} times faster",
        )
    _call("run", "-s", "fresh", "--image", "small", "--", *TRUE)
    report("disk for a kept session", f"{_disk(sessions / 'fresh') >> 10} KiB")

    def fork_and_restore(source: str, folders: int) -> None:
        _call("run", "-s", source, "--image", "small", f"mkdir x; cd x; {FILL}{folders} 10000")
        _call("session", "snapshot", source, "saved")
        fork, restore = interleave(
            10,
            lambda: _call("session", "fork", source, next(names)),
            lambda: _call("session", "restore", source, "saved"),
        )
        figures = f"{median(fork) * 1e3:9.3f} ms {median(restore) * 1e3:9.3f} ms"
        report(f"fork and restore, with {folders * 100} new files", figures)

    for folders in (0, 1, 10):
        fork_and_restore(next(names), folders)


def rollouts(work: Path) -> None:
    """500 sessions at once on one template. Each changes the same files, and must see only that."""
    _prepare("task", 200, 10_000)
    count = scaled(500)
    home = Path(os.environ["HUTCH_HOME"])
    before = _disk(home)
    boxes: dict[int, hutch.Session] = {}

    def start(number: int) -> None:
        boxes[number] = hutch.Session(f"r{number}", hutch.Policy(image="task"))
        boxes[number].run(
            f"echo {number} >tree/0/0; echo >mine-{number}; rm tree/{number % 200}/99"
        )

    def is_alone(number: int) -> bool:
        seen = boxes[number].run("cat tree/0/0; ls -d mine-*; ls tree/*/99 | wc -l").stdout
        return seen == f"{number}\nmine-{number}\n199\n"

    with ThreadPoolExecutor(4) as pool:
        seconds = timed(lambda: list(pool.map(start, range(count))))
        alone = sum(pool.map(is_alone, range(count)))
        added = _disk(home) - before
        list(pool.map(lambda box: box.close(), boxes.values()))
    report(f"starting {count}, four at a time", f"{seconds:.1f} s")
    report("disk that they added", f"{added / 1e6:.0f} MB")
    report("those that saw only their own writes", f"{alone} of {count}")
    if alone != count:
        sys.exit("A rollout saw another's writes.")


def _test_root(call: str) -> str:
    code = f"import images, pathlib; print(images.{call})"
    return subprocess.check_output(
        [sys.executable, "-c", code], cwd=ROOT / "tests/support", text=True
    ).strip()


def containers(work: Path) -> None:
    """A cold `hutch run --image`, as a ratio to `runc run` on the same Debian tree."""
    with_podman = "HUTCH_BENCH_PODMAN" in os.environ
    if with_podman:
        tree = _test_root(f"busybox_root(pathlib.Path({str(work / 'rootfs')!r}))")
        subprocess.run(["tar", "-C", tree, "-cf", tar := str(work / "root.tar"), "."], check=True)
    else:
        (work / "rootfs").mkdir()
        subprocess.run(
            ["tar", "-C", work / "rootfs", "-xf", tar := _test_root("debian_tar()")], check=True
        )
    _call("image", "import", "tree", tar)

    # runc's own default settings. A relative cgroupsPath keeps it beneath this process's cgroup.
    runc = [shutil.which("runc") or "runc", "--root", str(work / "state")]
    subprocess.run([*runc, "spec", "--bundle", work], check=True)
    config = json.loads((work / "config.json").read_text())
    config["process"].update(args=TRUE, terminal=False)
    config["linux"]["cgroupsPath"] = "bench"
    (work / "config.json").write_text(json.dumps(config))
    commands = {
        "runc run": [*runc, "run", "--bundle", str(work), "bench"],
        "hutch run --image": [HUTCH, "run", "--image", "tree", "--", *TRUE],
    }
    if with_podman:
        engine = [
            shutil.which("podman") or "podman",
            "--root=/scratch/podman",
            "--cgroup-manager=cgroupfs",
            "--events-backend=none",
        ]
        subprocess.run([*engine, "import", "--quiet", tar, "localhost/tree"], check=True)
        commands["podman run --rm --network=none"] = [
            *engine,
            "run",
            "--rm",
            "--pull=never",
            "--network=none",
            "--ulimit=host",
            "localhost/tree",
            *TRUE,
        ]
    os.sync()
    times = race(200, *commands.values())
    for name, own in zip(commands, times, strict=True):
        compare(name, own, times[0])


def podman(work: Path) -> None:
    """`containers` with Podman too, on busybox. Podman changes its host, so this is in a guest."""
    variables = ["HUTCH_BENCH_PODMAN=1", "HUTCH_BENCH_SCALE=0.04"]
    inside = ["env", *variables, sys.executable, str(ROOT / "bench/run.py"), "containers"]
    subprocess.run([ROOT / "scripts/run-in-guest", *inside], check=True)
