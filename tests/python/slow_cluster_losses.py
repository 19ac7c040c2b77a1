"""No restart, and no failure half-way through a move, loses a cluster's session."""

import contextlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest import mock

import pytest
from harness import PATIENCE, eventually
from images import template
from nodes import Nodes

import hutch


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    with Nodes(tmp_path_factory.mktemp("ray")) as started:
        yield started


@pytest.fixture
def node(nodes):
    """A node of the test's own. The cluster has one more that can take sessions.

    Name it after `cli`, so that its sandboxes have gone when that looks for leaked cgroups.
    """
    before = set(nodes.ray_cluster.worker_nodes)
    yield nodes.add()
    nodes.cluster.delete_sessions(*nodes.cluster.sessions())
    for added in nodes.ray_cluster.worker_nodes - before:
        nodes.kill(added)


def session_on(nodes, node, id, policy=None):
    with nodes.only(node):
        box = nodes.cluster.session(id, policy)
    box.files.write("mark", id)
    return box


def copies_of(nodes, id):
    return list(nodes.root.glob(f"home-*/sessions/{id}"))


def make_earlier(node, id):
    """Leaves a session as an earlier release did: with a short placement, and no mark."""
    from hutch import _records
    from hutch.ray import _kill_actor

    _kill_actor(record := _records.load(id))
    _records.store(id, replace(record, actor=f"{id}/0123abcd"))
    (node.home / "sessions" / id / "placement").unlink()


def test_a_stale_copy_never_replaces_an_earlier_releases_session(nodes, cli, node):
    there = {"HUTCH_HOME": str(nodes.homes[1])}
    session_on(nodes, node, "used")
    make_earlier(node, "used")
    cli.ok("run", "-s", "used", "printf stale >mark", env=there)
    assert nodes.cluster.session("used").files.read("mark") == b"used"
    nodes.kill(node)
    with pytest.raises(ConnectionError):
        nodes.cluster.session("used").files.read("mark")

    node = nodes.add(home=node.home)
    session_on(nodes, node, "drained")
    make_earlier(node, "drained")
    cli.ok("run", "-s", "drained", "printf stale >mark", env=there)
    assert nodes.cluster.drain(node.node_id) == ["drained", "used"]
    for id in "drained", "used":
        assert nodes.cluster.session(id).files.read("mark") == id.encode()
    assert len(copies_of(nodes, "drained.old-*") + copies_of(nodes, "used.old-*")) == 2


def test_a_local_session_on_a_node_is_not_deleted_as_the_clusters(nodes, cli, node):
    cli.ok("run", "-s", "local", "printf mine >mark", env={"HUTCH_HOME": str(node.home)})
    with pytest.raises(LookupError):
        nodes.cluster.delete_sessions("local")
    assert "local" not in nodes.cluster.sessions()
    assert nodes.cluster.session("local").files.read("mark") == b"mine"


def test_deleting_a_recovered_session_spares_the_copy_that_is_away(nodes, node):
    box = session_on(nodes, node, "spared")
    nodes.cluster.export("spared")
    box.files.write("mark", "newer")
    nodes.kill(node)
    nodes.cluster.recover("spared").delete()
    nodes.add(home=node.home)
    (aside,) = nodes.cluster.sessions()
    assert aside.startswith("spared.old-")
    assert nodes.cluster.session(aside).files.read("mark") == b"newer"


def test_sessions_are_found_after_a_restart_and_a_deleted_one_stays_deleted(nodes, node):
    box, deleted, earlier = (session_on(nodes, node, id) for id in ("found", "deleted", "earlier"))
    box.fork("unused-fork")
    make_earlier(node, "earlier")
    nodes.kill(node)
    deleted.delete()
    with pytest.raises(FileNotFoundError, match="no export"):
        nodes.cluster.recover("found")

    node = nodes.add(home=node.home)
    assert (box.files.read("mark"), earlier.files.read("mark")) == (b"found", b"earlier")
    assert nodes.cluster.sessions() == dict.fromkeys(
        ["earlier", "found", "unused-fork"], node.node_id
    )
    assert not copies_of(nodes, "deleted*")


def test_sessions_are_found_when_ray_has_forgotten_every_record(nodes, node):
    import ray

    from hutch import _records

    for id in "named", "listed":
        session_on(nodes, node, id, hutch.Policy(pids=77))
        ray.kill(ray.get_actor(_records.load(id).actor, namespace="hutch"))
        _records.remove(id)
    (other,) = nodes.ray_cluster.worker_nodes - {node}
    with nodes.only(other):
        assert nodes.cluster.session("named").files.read("mark") == b"named"
    assert nodes.cluster.sessions() == dict.fromkeys(["listed", "named"], node.node_id)
    assert "pids = 77" in _records.load("listed").policy


def test_a_move_that_fails_leaves_the_session_as_it_was_and_holds_up_no_other(nodes, node):
    box = session_on(nodes, node, "stays")
    session_on(nodes, node, "takes-off")
    restore = nodes.cluster._restore

    def damage_then_restore(*arguments):
        (nodes.root / "shared/stays.tar").write_bytes(b"damaged")
        restore(*arguments)

    with (
        mock.patch.object(nodes.cluster, "_restore", damage_then_restore),
        pytest.raises(ValueError, match="archive"),
    ):
        nodes.cluster.drain(node.node_id)
    assert box.files.read("mark") == b"stays"
    assert nodes.cluster.sessions()["takes-off"] != node.node_id
    assert copies_of(nodes, "stays*") == [node.home / "sessions/stays"]
    assert nodes.cluster.drain(node.node_id) == ["stays"] and box.files.read("mark") == b"stays"


DYING_DRIVER = """
import os, sys, hutch
cluster = hutch.ray.Cluster(sys.argv[1], storage=sys.argv[2])
cluster._restore = lambda *_: os._exit(7)
cluster.drain(sys.argv[3])
"""


def test_a_driver_that_dies_in_mid_move_loses_nothing(nodes, node):
    from hutch import _records

    def die_while_draining():
        arguments = nodes.ray_cluster.address, nodes.root / "shared", node.node_id
        driver = subprocess.run(
            [sys.executable, "-c", DYING_DRIVER, *arguments], check=False, timeout=5 * PATIENCE
        )
        assert driver.returncode == 7 and _records.load("left").moving

    def is_usable():
        try:
            return box.files.read("mark") == b"left"
        except hutch.HutchError as error:
            assert error.code == "session_busy"
            return False

    box = session_on(nodes, node, "left")
    die_while_draining()
    eventually(is_usable)

    box.snapshot("saved")
    die_while_draining()
    nodes.kill(node)
    assert nodes.cluster.recover("left").describe()["snapshots"] == ["saved"]
    assert box.audit_report().ok


def test_every_write_that_succeeds_during_a_drain_moves(nodes, node):
    box, written = session_on(nodes, node, "busy"), []
    with ThreadPoolExecutor() as pool:
        drain = pool.submit(nodes.cluster.drain, node.node_id)
        while not drain.done():
            try:
                box.files.write(name := f"file-{len(written)}", "x")
                written.append(name)
            except hutch.HutchError as error:
                assert error.code in ("session_busy", "node_lost")
    assert drain.result() == ["busy"] and written
    assert {file.name for file in box.files.list()} >= set(written)


def test_a_drain_to_a_node_with_the_same_home_keeps_the_one_copy(nodes, node):
    box = session_on(nodes, node, "shared-home")
    twin = nodes.add(home=node.home)
    with nodes.only(twin):
        nodes.cluster.drain(node.node_id)
    assert nodes.cluster.sessions() == {"shared-home": twin.node_id}
    assert box.files.read("mark") == b"shared-home"


def test_a_drain_sets_aside_another_session_of_that_name(nodes, cli, node):
    template("prepared", "echo prepared >base")
    box = session_on(nodes, node, "taken", hutch.Policy(image="prepared"))
    box.run("rm base")
    box.snapshot("without")
    box.run("touch base")
    there = {"HUTCH_HOME": str(nodes.homes[1])}
    cli.ok("run", "-s", "taken", "printf other >mark", env=there)
    nodes.cluster.drain(node.node_id)
    box.restore("without")
    assert box.run("ls").stdout.split() == ["mark", "uploads"]
    (aside,) = nodes.cluster.sessions().keys() - {"taken"}
    assert nodes.cluster.session(aside).files.read("mark") == b"other"


def test_drivers_that_recover_at_once_get_one_session(nodes, node):
    box = session_on(nodes, node, "wanted")
    box.set_policy(hutch.Policy(pids=77))
    nodes.cluster.export("wanted")
    nodes.kill(node)

    def recover(number):
        with contextlib.suppress(FileExistsError):
            nodes.cluster.recover("wanted")
        nodes.cluster.session("wanted").files.write(f"from-{number}", str(number))

    with ThreadPoolExecutor() as pool:
        list(pool.map(recover, range(3)))
    assert box.run("cat from-*").stdout == "012" and list(nodes.cluster.sessions()) == ["wanted"]
    assert box.describe()["policy"]["limits"]["pids"] == 77
