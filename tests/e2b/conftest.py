"""A `hutch serve --e2b` for E2B's own SDKs.

The SDKs contact E2B's public hosts unless they are told otherwise. So every test here runs, with
its server and its child processes, in a network namespace that has only loopback.
"""

import contextlib
import ctypes
import fcntl
import os
import socket
import struct
from unittest import mock

import pytest
from harness import Hutch, Server, remove_tree
from serving import TCP, TOKEN

CLONE_NEWNET, SIOCSIFFLAGS, IFF_UP = 0x40000000, 0x8914, 1
OWN_NETWORK = "/proc/thread-self/ns/net"
libc = ctypes.CDLL(None, use_errno=True)


def pytest_itemcollected(item):
    # Only root can come back from a network namespace.
    item.add_marker(pytest.mark.root)
    item.add_marker(pytest.mark.xdist_group(f"e2b-{item.path.stem}"))


def check(returned):
    if returned != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextlib.contextmanager
def coming_back():
    with open(OWN_NETWORK) as outside:
        try:
            yield
        finally:
            check(libc.setns(outside.fileno(), CLONE_NEWNET))


@pytest.fixture(scope="session")
def private_network():
    """There is one for all tests, because the SDK's threads stay where they were started."""
    with contextlib.ExitStack() as stack:
        with coming_back():
            check(libc.unshare(CLONE_NEWNET))
            with socket.socket() as handle:
                fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
            namespace = stack.enter_context(open(OWN_NETWORK))
        yield namespace


@pytest.fixture(scope="module", autouse=True)
def offline(private_network):
    """Moves this thread, and so the threads and processes that it starts, into that namespace."""
    with coming_back(), mock.patch.dict(os.environ):
        check(libc.setns(private_network.fileno(), CLONE_NEWNET))
        for name in list(os.environ):
            if name.lower().endswith("_proxy") or name.startswith("E2B_"):
                del os.environ[name]
        # Until a test has a server, the SDKs are pointed at a closed port.
        os.environ.update(variables_for("http://127.0.0.1:1"), HF_HUB_OFFLINE="1")
        yield


def variables_for(url):
    return {"E2B_API_URL": url, "E2B_SANDBOX_URL": url, "E2B_API_KEY": TOKEN}


@pytest.fixture(scope="module")
def serving(offline, tmp_path_factory):
    """`with serving(*flags) as server` starts a server, and points the SDKs at it meanwhile.

    `server.cli` runs `hutch` in the server's home. The servers of one module can share a `home`.
    """
    homes = []

    @contextlib.contextmanager
    def serve(*flags, home=None):
        if home is None:
            homes.append(home := tmp_path_factory.mktemp("e2b") / "home")
            home.mkdir(mode=0o700)
        with (
            Server(home, *TCP, "--e2b", *flags, token=TOKEN) as server,
            mock.patch.dict(os.environ, variables_for(server.url), HUTCH_HOME=str(home)),
        ):
            server.cli = Hutch(home, home.parent)
            yield server

    yield serve
    for home in homes:
        cli, env = Hutch(home, home.parent), {"HUTCH_HOME": str(home)}
        for session in cli.json("session", "list", env=env)["sessions"]:
            cli.ok("session", "delete", session["id"], env=env)
        remove_tree(home)


@pytest.fixture(scope="module")
def server(serving):
    """A plain `hutch serve --e2b`, which the tests of a module share."""
    with serving() as started:
        yield started


@pytest.fixture
def sandbox(server):
    from e2b import Sandbox

    with Sandbox.create(timeout=3600) as made:
        yield made


@pytest.fixture
async def async_sandbox(server):
    from e2b import AsyncSandbox

    made = await AsyncSandbox.create(timeout=3600)
    yield made
    await made.kill()
