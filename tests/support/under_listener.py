"""Runs a command under a seccomp listener, as WSL2 does with mirrored networking.

The listener is shown every call to bind, unshare and openat2, and lets each go ahead.
"""

import ctypes
import fcntl
import os
import platform
import struct
import subprocess
import sys
import threading

SECCOMP, SHOWN = {"x86_64": (317, [49, 272, 437]), "aarch64": (277, [200, 97, 437])}[
    platform.machine()
]
RECEIVE, SEND, CONTINUE = 0xC0502100, 0xC0182101, 1


def listen():
    steps = [(0x20, 0, 0, 0)]
    steps += [(0x15, len(SHOWN) - index, 0, number) for index, number in enumerate(SHOWN)]
    steps += [(0x06, 0, 0, 0x7FFF0000), (0x06, 0, 0, 0x7FC00000)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    libc = ctypes.CDLL(None)
    assert libc.prctl(38, 1, 0, 0, 0) == 0
    listener = libc.syscall(SECCOMP, 1, 8, struct.pack("HP", len(steps), ctypes.addressof(code)))
    assert listener >= 0
    return listener


def let_through(listener):
    while True:
        try:
            notice = bytearray(80)
            fcntl.ioctl(listener, RECEIVE, notice)
            fcntl.ioctl(listener, SEND, notice[:8] + struct.pack("qiI", 0, 0, CONTINUE))
        except FileNotFoundError:
            pass


threading.Thread(target=let_through, args=[listen()], daemon=True).start()
os._exit(subprocess.call(sys.argv[1:]))
