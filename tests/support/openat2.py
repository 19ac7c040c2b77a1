"""Tries openat2 in the current directory, and prints what each call gave. It runs in a sandbox and,
for the kernel's own answers, outside."""

import ctypes
import errno
import os
import signal
import struct
import threading

NO_XDEV, NO_MAGICLINKS, NO_SYMLINKS, BENEATH, IN_ROOT = 1, 2, 4, 8, 16
libc = ctypes.CDLL(None, use_errno=True)


def openat2(directory, path, flags=0, mode=0, resolve=0, tail=b"", size=None):
    how = struct.pack("QQQ", flags, mode, resolve) + tail
    size = ctypes.c_size_t(len(how) if size is None else size)
    fd = libc.syscall(ctypes.c_long(437), ctypes.c_long(directory), path.encode(), how, size)
    if fd < 0:
        return errno.errorcode[ctypes.get_errno()]
    name = os.readlink(f"/proc/self/fd/{fd}").removeprefix(os.path.dirname(os.getcwd()))
    with open(f"/proc/self/fdinfo/{fd}") as info:
        opened_as = int(info.read().split()[3], 8) & ~os.O_NOFOLLOW
    mode = os.fstat(fd).st_mode
    os.close(fd)
    return name.replace(f"/proc/{os.getpid()}/", "/proc/self/"), oct(opened_as), oct(mode)


def main():
    os.umask(0o027)
    os.makedirs("top/sub")
    for name in "outer", "top/file", "top/sub/file":
        os.close(os.open(name, os.O_CREAT, 0o666))
    links = {"in": "sub/file", "out": "../outer", "abs": "/sub/file", "loop": "loop", "up": "../.."}
    for name, text in links.items():
        os.symlink(text, f"top/{name}")
    top = os.open("top", os.O_PATH)

    paths = [*links, "file", "sub", "sub/../file", "../outer", "/file", "up/file", "missing", ""]
    all_flags = [0, os.O_RDWR | os.O_CLOEXEC, os.O_PATH | os.O_NOFOLLOW, os.O_DIRECTORY]
    for resolve in 0, NO_XDEV, NO_SYMLINKS, BENEATH, IN_ROOT, BENEATH | NO_SYMLINKS:
        for path in paths:
            for flags in all_flags:
                print(resolve, path, flags, openat2(top, path, flags, 0, resolve))
        for path in f"new{resolve}", f"sub/../../new{resolve}", f"none/new{resolve}", "file":
            flags = os.O_CREAT | os.O_EXCL | os.O_WRONLY
            print(resolve, path, openat2(top, path, flags, 0o666, resolve))

    print(openat2(-100, "/proc/self/stat"), openat2(-100, "/proc/self/stat", resolve=NO_MAGICLINKS))
    print(openat2(-100, "/proc/self/cwd", resolve=NO_MAGICLINKS))
    print(openat2(os.open("/", os.O_PATH), "/proc/self/stat", resolve=IN_ROOT))
    print(openat2(os.open("/", os.O_PATH), "proc", resolve=NO_XDEV))
    print(openat2(999, "file", resolve=BENEATH), openat2(999, "file"))
    print(openat2(top, "file", size=8), openat2(top, "file", size=1 << 20))
    print(openat2(top, "file", tail=bytes(8)), openat2(top, "file", tail=b"\1" * 8))
    print(openat2(top, "file", mode=0o644), openat2(top, "file", resolve=BENEATH | IN_ROOT))
    print(openat2(top, "file", flags=1 << 50), openat2(top, "x" * 5000, resolve=BENEATH))

    # Opening a FIFO waits for its other end, and a signal interrupts that wait.
    os.mkfifo("top/fifo")
    threading.Timer(0.05, lambda: openat2(top, "fifo", os.O_WRONLY, 0, BENEATH)).start()
    print(openat2(top, "fifo", 0, 0, BENEATH))
    signal.signal(signal.SIGALRM, lambda *_: None)
    os.mkfifo("top/lonely")
    signal.setitimer(signal.ITIMER_REAL, 0.1, 0.1)
    print(openat2(top, "lonely", 0, 0, BENEATH))
    signal.setitimer(signal.ITIMER_REAL, 0)


if __name__ == "__main__":
    main()
