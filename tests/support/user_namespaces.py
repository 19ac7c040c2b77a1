"""Runs hutch as root of a user namespace that the test makes, as a rootless container does."""

import contextlib
import os
import secrets
import subprocess
from pathlib import Path

from harness import Hutch, eventually

CONTROLLERS = {"memory", "pids", "cpu"}

# The host's ID for root of the namespace. No account has it, nor any of the IDs after it.
OUTSIDE = 0x60000000


def parent_cgroups():
    """Where a cgroup with the three controllers can be made, in each hierarchy."""
    top = Path("/sys/fs/cgroup")
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, names, path = line.split(":", 2)
        if set(names.split(",")) & {*CONTROLLERS, "cpuacct"}:
            yield top / names / path.lstrip("/")
        elif not names and (top / "cgroup.controllers").exists():
            own = top / path.lstrip("/")
            yield next(
                cgroup
                for cgroup in (own, *own.parents)
                if set((cgroup / "cgroup.subtree_control").read_text().split()) >= CONTROLLERS
            )


def remove_cgroup(cgroup):
    return subprocess.call(["find", cgroup, "-depth", "-type", "d", "-delete"]) == 0


@contextlib.contextmanager
def delegated_cgroups(owner):
    """Gives a command prefix that starts its command in cgroups that belong to `owner`."""
    name = f"given-{secrets.token_hex(4)}"
    cgroups = [parent / name for parent in parent_cgroups()]
    unified = Path("/sys/fs/cgroup/cgroup.controllers").exists()
    for cgroup in cgroups:
        (cgroup / "caller" if unified else cgroup).mkdir(parents=True)
        subprocess.run(["chown", "-R", f"{owner}:{owner}", cgroup], check=True)
    procs = "caller/cgroup.procs" if unified else "cgroup.procs"
    join = "".join(f"echo $$ >{cgroup}/{procs}; " for cgroup in cgroups)
    try:
        yield ["sh", "-ec", join + 'exec "$@"', "sh"]
    finally:
        for cgroup in cgroups:
            eventually(lambda cgroup=cgroup: remove_cgroup(cgroup))


def as_user(uid, groups=()):
    listed = f"--groups={','.join(map(str, groups))}" if groups else "--clear-groups"
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", listed]


@contextlib.contextmanager
def user_namespace(uids, gids, setgroups, root, groups):
    """Gives a command prefix that enters a new namespace. A range is (inside, outside, count)."""
    command = [*as_user(root), "unshare", "--user", "sh", "-c", "echo; read -r _"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        process = Path(f"/proc/{holder.pid}")
        (process / "setgroups").write_text(setgroups)
        for name, ranges in ("uid_map", uids), ("gid_map", gids):
            (process / name).write_text("".join(f"{a} {b} {n}\n" for a, b, n in ranges))
        enter = ["nsenter", "--user", "--preserve-credentials", f"--target={holder.pid}"]
        yield [*as_user(root, groups), *enter]


class Namespaces:
    """Makes each `Hutch` in a namespace of its own. They share a directory and a home."""

    def __init__(self, directory, stack):
        self.directory = directory
        self.stack = stack

    def enter(self, uids, gids=None, setgroups="allow", root=OUTSIDE, groups=()):
        namespace = user_namespace(uids, gids or uids, setgroups, root, groups)
        return self.hutch(root, self.stack.enter_context(namespace))

    def outside(self):
        """The ordinary user who is root inside."""
        return self.hutch(OUTSIDE, as_user(OUTSIDE))

    def hutch(self, owner, prefix):
        hutch = Hutch(self.directory / "home", self.directory)
        hutch.program = str(self.directory / "bin/hutch")
        join = self.stack.enter_context(delegated_cgroups(owner))
        hutch.wrapper = [*join, *prefix, "env", "--unset=HUTCH_CGROUP", f"HUTCH_HOME={hutch.home}"]
        return hutch

    def make_directory(self, name, owner=OUTSIDE, mode=0o755):
        (path := self.directory / name).mkdir()
        path.chmod(mode)
        os.chown(path, owner, owner)
        return path
