"""Command lines for other sandboxes, as like hutch's as each can be made."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from harness import HUTCH, ROOT, TRUE


def _binds() -> list[str]:
    """The system directories and files that hutch mounts."""
    mounts = subprocess.check_output(
        [HUTCH, "run", "cut -d' ' -f2 /proc/mounts"], text=True, stdin=subprocess.DEVNULL
    )
    return [
        path
        for path in mounts.split()
        if path.startswith(("/usr", "/etc", "/lib", "/bin", "/sbin", "/var/cache"))
    ]


def _links() -> dict[str, str]:
    return {
        path: os.readlink(path)
        for path in ("/bin", "/sbin", "/lib", "/lib64")
        if os.path.islink(path)
    }


def bubblewrap(work: Path) -> list[str]:
    """As people run it, with no cgroups and no seccomp."""
    command = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--die-with-parent"]
    command += ["--new-session", "--clearenv"]
    for path in filter(os.path.exists, ("/usr", "/lib", "/lib64", "/bin", "/sbin")):
        command += ["--ro-bind", path, path]
    command += ["--bind", str(work), "/workspace", "--chdir", "/workspace"]
    return [
        *command,
        *["--tmpfs", "/tmp", "--proc", "/proc", "--dev", "/dev", "--remount-ro", "/"],
        *TRUE,
    ]


def _bundle(work: Path) -> str:
    bundle = work.parent / "bundle"
    if not bundle.exists():
        (bundle / "root").mkdir(parents=True)
        for path, target in _links().items():
            (bundle / "root" / path[1:]).symlink_to(target)
        mounts: list[object] = [
            {"destination": p, "source": p, "type": "bind", "options": ["rbind", "ro"]}
            for p in _binds()
        ]
        mounts += [
            {"destination": "/workspace", "source": str(work), "type": "bind", "options": ["rbind"]}
        ]
        mounts += [
            {"destination": p, "source": kind, "type": kind}
            for p, kind in [("/proc", "proc"), ("/dev", "tmpfs"), ("/tmp", "tmpfs")]
        ]
        namespaces = [{"type": kind} for kind in ("pid", "network", "ipc", "uts", "mount")]
        config = {
            "ociVersion": "1.0.2",
            "root": {"path": "root", "readonly": True},
            "process": {"args": TRUE, "cwd": "/workspace", "user": {"uid": 1000, "gid": 1000}},
            "mounts": mounts,
            "linux": {"namespaces": namespaces, "cgroupsPath": "bench"},
        }
        (bundle / "config.json").write_text(json.dumps(config))
    return str(bundle)


def installed(work: Path) -> dict[str, list[str]]:
    """Those that are installed, and that work here."""
    state = ["--root", str(work.parent / "state")]
    found = {}
    # A relative cgroupsPath keeps runc beneath this process's own cgroup.
    if runc := shutil.which("runc"):
        found["runc"] = [runc, *state, "run", "--bundle", _bundle(work), "bench"]
    if runsc := shutil.which("runsc"):
        found["gVisor"] = [
            runsc,
            *state,
            "--ignore-cgroups",
            "--network=none",
            "run",
            "--bundle",
            _bundle(work),
            "bench",
        ]
    if (runtime := ROOT / "build/peers/node_modules/.bin/srt").exists():
        found["sandbox-runtime"] = [str(runtime), "-c", "true"]
    for name, command in list(found.items()):
        tried = subprocess.run(
            command, capture_output=True, stdin=subprocess.DEVNULL, check=False, cwd=work
        )
        if tried.returncode != 0:
            print(f"  ({name} does not work here: {tried.stderr.decode().strip()[-200:]})")
            del found[name]
    return found
