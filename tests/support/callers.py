"""The kinds of caller that run images differently. It takes root to play them."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

from harness import BIN, Hutch, eventually, remove_tree
from images import busybox_root
from user_namespaces import OUTSIDE, as_user, delegated_cgroups

NOBODY = 65534
# The first of nobody's subordinate IDs. No account has it, and no other test uses it.
SUBORDINATE = OUTSIDE + 0x100000
# The name that leads a caller's proxy to this machine's loopback.
SERVER = "packages.test"

ROOT, ONE_ID, RANGE = KINDS = "root", "user-with-one-id", "user-with-a-range"


class Caller(Hutch):
    """A hutch that has its own copies of the programs, and its own view of a few files in /etc."""

    def __init__(self, directory, kind, join):
        super().__init__(directory / "home", directory)
        self.kind = kind
        self.uid = 0 if kind == ROOT else NOBODY
        self.programs = directory / "bin"
        self.program = str(self.programs / "hutch")
        self.programs.mkdir()
        for program in BIN.glob("hutch*"):
            shutil.copy(program, self.programs)
        (directory / "hosts").write_text(f"127.0.0.1 localhost {SERVER}\n")
        self.give_range(kind == RANGE)
        binds = [("hosts", "hosts"), ("ranges", "subuid"), ("ranges", "subgid")]
        script = "".join(f"mount --bind {directory}/{own} /etc/{name}; " for own, name in binds)
        self.wrapper = [*join, "unshare", "--mount", "sh", "-ec", script + 'exec "$@"', "sh"]
        self.wrapper += as_user(self.uid)
        self.wrapper += ["env", "-i", "-C", directory, "PATH=/usr/bin:/bin"]
        self.wrapper += [f"HUTCH_HOME={self.home}"]
        os.chown(directory, self.uid, self.uid)

    def give_range(self, given):
        (self.scratch / "ranges").write_text(f"nobody:{SUBORDINATE}:65536\n" if given else "")

    def import_busybox(self):
        (root := busybox_root(self.scratch / "busybox")).joinpath("root").chmod(0o755)
        self.ok("image", "import", "busybox", root)

    def delete_sessions(self):
        for session in self.json("session", "list")["sessions"]:
            self.ok("session", "delete", session["id"])


@contextlib.contextmanager
def calling_as(kind):
    """Gives a `Caller`, and checks afterwards that it can delete all that it stored."""
    with contextlib.ExitStack() as stack:
        directory = Path(tempfile.mkdtemp(prefix="hutch-caller-", dir="/var/tmp"))
        stack.callback(remove_tree, directory)
        directory.chmod(0o755)
        join = stack.enter_context(delegated_cgroups(0 if kind == ROOT else NOBODY))
        caller = Caller(directory, kind, join)
        stack.callback(caller.delete_sessions)
        yield caller
        caller.delete_sessions()
        for image in caller.json("image", "list")["images"]:
            caller.ok("image", "delete", image["name"])
        parts = ["sessions", "run", "images/layers", "images/drafts"]
        eventually(
            lambda: (
                caller.ok("session", "gc") is not None
                and not [left for part in parts for left in caller.home.glob(f"{part}/*")]
            )
        )
