"""Placement, draining and loss, on a real Ray cluster."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import asleep, eventually, running, unique_sleep

import hutch


def test_a_map_runs_many_jobs_on_fit_nodes_only(nodes):
    def work(box, number):
        import ray

        assert number != 7, "a job's own failure"
        return int(box.run(f"echo {number}").stdout), ray.get_runtime_context().get_node_id()

    results = nodes.cluster.map(work, range(1000), concurrency=8, progress=False)
    assert isinstance(results.pop(7), AssertionError)
    assert [number for number, _ in results] == [n for n in range(1000) if n != 7]
    assert nodes.unfit.node_id not in {node for _, node in results}
    assert not all(check.ok for check in nodes.cluster.nodes()[nodes.unfit.node_id])


def test_another_driver_finds_a_session(nodes):
    box = nodes.cluster.session("found")
    box.files.write("mark", "same")
    address = nodes.ray_cluster.address
    script = (
        f"import hutch; print(hutch.ray.Cluster('{address}').session('found').files.read('mark'))"
    )
    assert "b'same'" in subprocess.check_output([sys.executable, "-c", script], text=True)
    box.delete()


def session_on(nodes, node, id, **options):
    with nodes.only(node):
        return nodes.cluster.session(id, hutch.Policy(memory="1G"), **options)


def test_draining_moves_a_session_with_its_policy_snapshots_log_and_labels(nodes):
    node = nodes.add()
    box = session_on(nodes, node, "drained", labels={"user": "ann"})
    box.files.write("mark", "early")
    box.snapshot("early")
    box.files.write("mark", "moved")
    box.tighten(hutch.Policy(memory="512M"))
    before, log = box.describe(), box.audit()

    assert nodes.cluster.drain(node.node_id) == [box.id]
    assert nodes.cluster.sessions(labels={"user": "ann"})[box.id] != node.node_id
    assert box.files.read("mark") == b"moved"
    kept = "policy", "snapshots", "labels", "created"
    assert [box.describe()[key] for key in kept] == [before[key] for key in kept]
    box.restore("early")
    assert box.files.read("mark") == b"early"
    assert box.audit()[: len(log)] == log and box.audit_report().ok
    assert not list(node.home.glob("sessions/*")) and not list(nodes.root.glob("shared/*.history"))
    box.delete()
    nodes.ray_cluster.remove_node(node)


def test_a_lost_node_fails_calls_and_nothing_on_it_is_lost_when_it_comes_back(nodes):
    cluster, node, sleep = nodes.cluster, nodes.add(), unique_sleep()
    box = session_on(nodes, node, "lost", labels={"user": "bob"})
    waiting = session_on(nodes, node, "waiting")
    for session in box, waiting:
        session.run("echo exported >log")
        cluster.export(session.id)
    waiting.run("echo later >>log")
    with ThreadPoolExecutor() as pool:
        call = pool.submit(box.run, f"echo later >>log; {sleep}")
        eventually(lambda: asleep(sleep))
        nodes.kill(node)
        assert call.exception(60).code == "node_lost"
    with pytest.raises(ConnectionError, match="recover"):
        cluster.session(box.id).run("true")
    eventually(lambda: not running(sleep), 30)
    assert cluster.recover(box.id).files.read("log") == box.files.read("log") == b"exported\n"
    assert box.describe()["labels"] == {"user": "bob"}

    node = nodes.add(home=node.home)
    with nodes.only(node):
        assert cluster.recover(waiting.id).files.read("log") == b"exported\nlater\n"
    (aside,) = [id for id in cluster.sessions() if id.startswith("lost.old-")]
    assert cluster.session(aside).files.read("log") == b"exported\nlater\n"
    assert box.files.read("log") == b"exported\n"
    cluster.delete_sessions(box.id, waiting.id, aside)
    assert not list(node.home.glob("sessions/*"))
    nodes.kill(node)
