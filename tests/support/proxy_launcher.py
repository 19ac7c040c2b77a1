"""Starts hutch's proxy with a hosts file of a test's own, and keeps what the proxy prints.

Only the proxy looks up names, so only it gets a mount namespace. The rest of hutch runs as it does
for any user. HUTCH_TEST_PROXY names another build of the proxy, such as one with sanitizers.
"""

import os
import shlex
import shutil

from harness import BIN, running, write_files

PROXY = os.environ.get("HUTCH_TEST_PROXY", BIN / "hutch-proxy")


class ProxyLauncher:
    """Makes `directory` into a value for HUTCH_HELPERS. The `names` lead to 127.0.0.1."""

    def __init__(self, directory, names):
        self.directory = directory
        self.log = directory / "proxy.log"
        settings = {
            "hosts": f"127.0.0.1 localhost {' '.join(names)}\n",
            "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
        }
        steps = [["mount", "--bind", directory / name, f"/etc/{name}"] for name in settings]
        # The proxy ignores its argument, which is how `pids` tells it from other tests' proxies.
        steps.append(["exec", PROXY, self.log])
        script = "; ".join(shlex.join(map(str, step)) for step in steps)
        as_user = ["--map-current-user", "--keep-caps"] if os.geteuid() != 0 else []
        command = shlex.join(["unshare", *as_user, "--mount", "sh", "-ec", script])
        launcher = f"#!/bin/sh\nexec {command} 2>>{shlex.quote(str(self.log))}\n"
        others = {program.name: program for program in BIN.glob("hutch*")}
        del others["hutch-keeper"]
        write_files(directory, {**settings, **others, "hutch-proxy": launcher, "proxy.log": ""})
        (directory / "hutch-proxy").chmod(0o755)
        # A keeper looks for the proxy beside its own file, so a symlink would miss the launcher.
        shutil.copy(BIN / "hutch-keeper", directory)

    def pids(self):
        return running(f"hutch-proxy {self.log}")
