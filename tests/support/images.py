"""Root filesystems for tests to make images from."""

import fcntl
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

PASSWD = "root:x:0:0:root:/root:/bin/sh\napp:x:1234:1234::/home/app:/bin/sh\n"
GROUP = "root:x:0:\napp:x:1234:\nstaff:x:50:app\n"


def busybox_root(path, files=None):
    """Makes a root with only busybox and the users root and app, plus `files` by relative path."""
    busybox = shutil.which("busybox")
    (path / "bin").mkdir(parents=True)
    shutil.copy(busybox, path / "bin/busybox")
    for name in set(subprocess.check_output([busybox, "--list"], text=True).split()) - {"busybox"}:
        (path / "bin" / name).symlink_to("busybox")
    (path / "root").mkdir(mode=0o700)
    for name, text in {"etc/passwd": PASSWD, "etc/group": GROUP, **(files or {})}.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text(text)
    return path


def debian_tar(*packages):
    """A tar of a minimal Debian from this machine's own apt sources. It takes root, and is kept."""
    cache = Path(tempfile.gettempdir()) / f"hutch-test-roots-{os.geteuid()}"
    cache.mkdir(exist_ok=True)
    tar = cache / ("-".join(["debian", *packages]) + ".tar")
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not tar.exists():
            draft = cache / "draft.tar"
            sources = [
                *Path("/etc/apt").glob("sources.list"),
                *Path("/etc/apt").glob("sources.list.d/debian.*"),
            ]
            options = [f"--include={package}" for package in packages]
            options += [f"--aptopt={path}" for path in Path("/etc/apt/apt.conf.d").glob("*prox*")]
            options += [
                "--variant=apt",
                '--customize-hook=cd "$1/etc/apt" && rm -f sources.list sources.list.d/* apt.conf.d/99mmdebstrap',
            ]
            subprocess.run(
                ["mmdebstrap", "--quiet", *options, "bookworm", draft, *sources], check=True
            )
            draft.rename(tar)
    return tar


def template(name, line, base=None):
    """Commits what a shell line does, on the image `base` or on none."""
    import hutch

    with hutch.Session(policy=hutch.Policy(image=base)) as box:
        assert box.run(line).exit_code == 0
        return box.commit(name)
