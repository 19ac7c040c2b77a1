import dataclasses

import pytest
from harness import Server
from machines import ALL_IN_VM, kernel
from nodes import Nodes

import hutch


@pytest.fixture(scope="session")
def nodes(tmp_path_factory):
    with Nodes(tmp_path_factory.mktemp("ray")) as started:
        yield started


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    home = tmp_path_factory.mktemp("server") / "home"
    with Server(home, "--listen", "127.0.0.1:0", token="t" * 20) as server:
        yield hutch.connect(server.url, token=server.token)


def open_in_vm(id=None, policy=None):
    keys = {"isolation": "vm", "accelerator": "emulate", "kernel": kernel()}
    if policy is None and id in hutch.sessions():
        return hutch.Session(id)
    return hutch.Session(id, dataclasses.replace(policy or hutch.Policy(), **keys))


@pytest.fixture(params=["embedded"] if ALL_IN_VM else ["embedded", "http", "ray"])
def open_session(request):
    """Gives sessions of one kind, and deletes them afterwards."""
    if request.param in ("embedded", "command line"):
        request.getfixturevalue("cli")
        opener = open_in_vm if ALL_IN_VM else hutch.Session
    elif request.param == "http":
        opener = request.getfixturevalue("client").session
    else:
        opener = request.getfixturevalue("nodes").cluster.session
    opened = []

    def open_one(*arguments, **options):
        opened.append(opener(*arguments, **options))
        return opened[-1]

    yield open_one
    for session in {session.id or id(session): session for session in opened}.values():
        session.delete()
    for session in opened:
        session.close()


@pytest.fixture
def box(open_session):
    return open_session()
