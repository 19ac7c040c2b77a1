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


def session_on(nodes, node):
    for number in range(20):
        box = nodes.cluster.session(f"on-{node.node_id[:6]}-{number}", hutch.Policy(memory="1G"))
        if nodes.cluster.sessions()[box.id] == node.node_id:
            return box
        box.delete()
    raise AssertionError("Ray placed nothing on the new node")


def test_draining_moves_sessions_with_their_policy(nodes):
    node = nodes.add()
    box = session_on(nodes, node)
    box.files.write("mark", "moved")
    box.tighten(hutch.Policy(memory="512M"))
    assert nodes.cluster.drain(node.node_id) == [box.id]
    assert nodes.cluster.sessions()[box.id] != node.node_id
    assert box.files.read("mark") == b"moved"
    assert box.describe()["policy"]["limits"]["memory"] == "512MiB"
    assert not list(nodes.homes[-1].glob("sessions/*"))
    box.delete()
    nodes.ray_cluster.remove_node(node)


def test_a_lost_node_fails_calls_and_the_last_export_comes_back(nodes):
    node, sleep = nodes.add(), unique_sleep()
    box = session_on(nodes, node)
    box.run("echo exported >log")
    nodes.cluster.export(box.id)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(box.run, f"echo later >>log; {sleep}")
        eventually(lambda: asleep(sleep))
        nodes.ray_cluster.remove_node(node, allow_graceful=False)
        assert call.exception(60).code == "node_lost"
    with pytest.raises(ConnectionError, match="recover"):
        nodes.cluster.session(box.id).run("true")
    eventually(lambda: not running(sleep), 30)
    assert nodes.cluster.recover(box.id).files.read("log") == box.files.read("log") == b"exported\n"
    box.delete()
