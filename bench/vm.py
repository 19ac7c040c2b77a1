"""What a kernel for each session costs. It uses KVM if that works, and else emulation."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from harness import HUTCH, ROOT, TRUE, compare, interleave, median, report, timed

import hutch

MIB = 1 << 20


def _kernel() -> str:
    code = "import machines; print(machines.kernel())"
    return subprocess.check_output(
        [sys.executable, "-c", code], cwd=ROOT / "tests/support", text=True
    ).strip()


def _choose_policy() -> hutch.Policy:
    policy = hutch.Policy(isolation="vm", kernel=_kernel(), memory="1G", cpus=1)
    try:
        with hutch.Session(policy=policy) as box:
            box.run(TRUE)
    except hutch.HutchError as error:
        report("accelerator", f"emulation, since {error.message}")
        return hutch.Policy(**{**vars(policy), "accelerator": "emulate"})
    report("accelerator", "KVM")
    return policy


def _monitor() -> Path:
    """The directory in /proc of the one monitor that has this benchmark's boot files."""
    home = os.environ["HUTCH_HOME"]
    found = subprocess.check_output(["pgrep", "-f", "^[^ ]*qemu-system.* microvm"], text=True)
    (own,) = (
        path
        for path in (Path("/proc", pid) for pid in found.split())
        if f"{home}/vm/" in (path / "mountinfo").read_text()
    )
    return own


def _initramfs_that_exits(work: Path) -> Path:
    source = "#include <sys/reboot.h>\nint main() { reboot(RB_AUTOBOOT); }"
    compiler = ["cc", "-static", "-x", "c", "-", "-o", str(work / "init")]
    subprocess.run(compiler, input=source, text=True, check=True)
    archive = subprocess.check_output(["cpio", "--quiet", "-oHnewc"], input=b"init", cwd=work)
    (work / "initramfs").write_bytes(archive)
    return work / "initramfs"


def _bare_boots(work: Path, policy: hutch.Policy) -> dict[str, list[str]]:
    """QEMU with no devices: once as it comes, and once with all of hutch's tuning."""
    with hutch.Session(policy=policy) as box:
        box.run(TRUE)
        words = (_monitor() / "cmdline").read_text().split("\0")
        shutil.copy(_monitor() / f"root{words[words.index('-kernel') + 1]}", work / "unpacked")

    def as_hutch_has(*options: str) -> list[str]:
        return [word for option in options for word in (option, words[words.index(option) + 1])]

    common = [words[0], "-nodefaults", "-no-reboot", "-initrd", str(_initramfs_that_exits(work))]
    common += as_hutch_has("-accel", "-smp", "-m", "-display")
    tuning = as_hutch_has("-machine", "-cpu", "-append")
    return {
        "a bare boot": [*common, "-kernel", str(policy.kernel), "-append", "quiet panic=-1"],
        "a bare boot with hutch's tuning": [*common, "-kernel", str(work / "unpacked"), *tuning],
    }


def vm_start(work: Path) -> None:
    """A first command in a new virtual machine, as a ratio to a bare boot of the same kernel."""
    policy = _choose_policy()
    (work / "policy.toml").write_text(policy.to_toml())
    peers = _bare_boots(work, policy)
    commands = [*peers.values(), [HUTCH, "run", "-p", str(work / "policy.toml"), "--", *TRUE]]
    *bare, own = interleave(
        7,
        *(
            lambda command=command: subprocess.run(command, check=True, stdin=subprocess.DEVNULL)
            for command in commands
        ),
    )
    for name, times in zip(peers, bare, strict=True):
        compare(f"hutch run, to {name} ({median(times):.2f} s)", own, times)


def vm_use(work: Path) -> None:
    """Commands, files and memory in a running virtual machine, beside the same with namespaces."""
    policy = _choose_policy()
    content = os.urandom(64 * MIB)
    with hutch.Session(policy=policy) as guest, hutch.Session() as plain:

        def beside_namespaces(name: str, rounds: int, line: str) -> None:
            own, peer = interleave(rounds, lambda: guest.run(line), lambda: plain.run(line))
            compare(name, own, peer)

        def report_memory(when: str) -> None:
            report(f"memory on the host, {when}", f"{_anonymous_memory() / MIB:.0f} MiB")

        guest.run(TRUE)
        report_memory("after a first command")
        beside_namespaces("a later command", 50, "true")
        beside_namespaces("writing 64 MiB", 3, "dd if=/dev/zero of=big bs=1M count=64")
        beside_namespaces("reading 64 MiB", 3, "dd if=big of=/dev/null bs=1M")
        beside_namespaces("making 200 empty files", 3, "rm -f [0-9]*; seq 200 | xargs touch")
        beside_namespaces("16 MiB of output", 3, "head -c 16M /dev/zero")
        own, peer = interleave(
            3, lambda: guest.files.write("put", content), lambda: plain.files.write("put", content)
        )
        compare("64 MiB through the file API", own, peer)
        guest.run("dd if=/dev/zero of=/dev/null bs=600M count=1")
        report_memory("as a 600 MiB command ends")
        guest.run("sleep 30")
        report_memory("30 seconds later")

    with hutch.Pool(policy, size=1) as pool:
        seconds = timed(lambda: pool.session().run(TRUE))
        report("a first command from a pool", f"{seconds * 1e3:9.3f} ms")


def _anonymous_memory() -> int:
    lines = (_monitor() / "status").read_text().splitlines()
    return next(int(line.split()[1]) << 10 for line in lines if line.startswith("RssAnon:"))
