"""Sessions that have a kernel of their own, under emulation."""

import fcntl
import functools
import os
import re
import subprocess
import tempfile
from pathlib import Path

from harness import Hutch, running

# `./dev test vm` sets this, and then tests that were written for namespaces get a virtual machine.
ALL_IN_VM = os.environ.get("HUTCH_TEST_ISOLATION") == "vm"


@functools.cache
def kernel():
    """The path of the distribution's generic kernel. It is unpacked once, and not installed."""
    if chosen := os.environ.get("HUTCH_TEST_KERNEL"):
        return Path(chosen)
    cache = Path(tempfile.gettempdir()) / f"hutch-test-kernel-{os.geteuid()}"
    cache.mkdir(exist_ok=True)
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (cache / "tree").exists():
            needs = subprocess.check_output(
                ["apt-cache", "depends", "linux-image-amd64"], text=True
            )
            package = re.search(r"Depends: (linux-image-\S+)", needs)[1]
            subprocess.run(["apt-get", "download", "-qq", package], cwd=cache, check=True)
            (archive,) = cache.glob("*.deb")
            subprocess.run(["dpkg-deb", "-x", archive, cache / "draft"], check=True)
            archive.unlink()
            (cache / "draft").rename(cache / "tree")
    (image,) = cache.glob("tree/boot/vmlinuz-*")
    return image


def in_vm(toml="", accelerator="emulate"):
    """The text of a policy: `toml`, in a virtual machine."""
    return f'isolation = "vm"\n{toml}\n[vm]\naccelerator = "{accelerator}"\nkernel = "{kernel()}"\n'


class HutchInVm(Hutch):
    """Gives a virtual machine to each session that it creates."""

    def policy(self, toml):
        return super().policy(toml if "[vm]" in toml else in_vm(toml))

    def with_policy(self, arguments):
        verb = 2 if arguments[:2] == ("session", "create") else 1
        session = arguments[arguments.index("-s") + 1] if "-s" in arguments else None
        exists = session and (self.home / "sessions" / session).exists()
        if arguments[verb - 1] not in ("run", "python", "create") or "-p" in arguments or exists:
            return arguments
        return (*arguments[:verb], "-p", self.policy(""), *arguments[verb:])

    def __call__(self, *arguments, **options):
        return super().__call__(*self.with_policy(arguments), **options)

    def spawn(self, *arguments, **options):
        return super().spawn(*self.with_policy(arguments), **options)


def monitors():
    """The processes of QEMU that this worker's sessions have started."""
    return [
        pid
        for pid in running("-machine microvm")
        if Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")[0].endswith(b"x86_64")
    ]
