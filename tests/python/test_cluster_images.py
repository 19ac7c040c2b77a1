"""Images reach the nodes of a real Ray cluster. tests/images/slow_cluster.py has more nodes."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from images import template
from nodes import counting_transfers

import hutch

# More than one piece. Random bytes cannot be compressed, so their count shows each transfer.
LARGE = 5 << 20


def test_each_layer_goes_to_a_node_once(nodes, cli):
    def work(box, number):
        return box.run(f"echo {number} >>state; cat state; wc -c <large").stdout.split()

    def run_map(image):
        return nodes.cluster.map(work, range(3), policy=hutch.Policy(image=image), progress=False)

    template("base", f"head -c {LARGE} /dev/urandom >large")
    template("first", "echo first >state", "base")
    template("second", "echo second >state", "base")
    names = ["first", "second", "first"]
    with counting_transfers() as sent, ThreadPoolExecutor() as pool:
        results = list(pool.map(run_map, names))
        assert run_map("second") == results[1]
    assert results == [[[name, str(n), str(LARGE)] for n in range(3)] for name in names]
    assert len(sent) == 2 and sent[0] > LARGE and sent[1] < 1 << 20

    nodes.cluster.images.delete("base", "first", "second")
    assert nodes.cluster.images.list() == []
    assert not list(nodes.homes[1].glob("images/layers/*"))


def test_an_image_that_no_home_has_is_refused_before_any_job(nodes, cli):
    with pytest.raises(FileNotFoundError, match="neither the driver nor any node"):
        nodes.cluster.map(print, [1], policy=hutch.Policy(image="absent"), progress=False)
