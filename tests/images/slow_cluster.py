"""Images on a Ray cluster with two nodes that can run sessions."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import PATIENCE
from images import busybox_root, template
from nodes import Nodes, counting_transfers

import hutch

# Random bytes cannot be compressed, so their count shows each transfer.
LARGE = 6 << 20


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    with Nodes(tmp_path_factory.mktemp("ray")) as started:
        started.add()
        yield started


@pytest.fixture
def cluster(nodes, cli, tmp_path):
    """The driver has the image "base", with one large layer. The nodes have none."""
    root = busybox_root(tmp_path / "root")
    (root / "large").write_bytes(os.urandom(LARGE))
    hutch.Images().import_from("base", root)
    yield nodes.cluster
    nodes.cluster.delete_sessions(*nodes.cluster.sessions())
    nodes.cluster.images.delete(*(image.name for image in nodes.cluster.images.list()))


def states(cluster, image):
    policy = hutch.Policy(image=image)
    return cluster.map(lambda box, _: box.files.read("/state"), "ab", policy=policy, progress=False)


def holders(nodes, name):
    return len(list(nodes.root.glob(f"home-*/images/names/{name}")))


def test_each_node_gets_each_layer_once_and_a_new_version_replaces_the_old(cluster):
    template("first", "printf first >/state", "base")
    template("second", "printf second >/state", "base")
    names = ["first", "second", "first"]
    with counting_transfers() as sent, ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda name: states(cluster, name), names))
        assert results == [[name.encode()] * 2 for name in names]
        assert sorted(size > LARGE for size in sent) == [False, False, True, True]

        template("second", "printf newer >/state", "base")
        assert states(cluster, "second") == [b"newer"] * 2
        assert len(sent) == 6 and max(sent[4:]) < 1 << 20


DRIVER = """
import sys
sys.path.append(sys.argv[2])
from nodes import counting_transfers
import hutch

cluster = hutch.ray.Cluster(sys.argv[1])
cluster.nodes()
print("ready", flush=True)
sys.stdin.readline()
with counting_transfers() as sent:
    policy = hutch.Policy(image="base")
    assert cluster.map(lambda box, _: box.run("true").exit_code, [1], policy=policy) == [0]
print("sent", len(sent))
"""


def test_drivers_that_ask_at_once_send_a_layer_once_between_them(nodes, cluster):
    support = os.path.dirname(sys.modules["nodes"].__file__)
    command = [sys.executable, "-c", DRIVER, nodes.ray_cluster.address, support]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as one, subprocess.Popen(command, **pipes) as other:
        assert one.stdout.readline() == other.stdout.readline() == "ready\n"
        for driver in one, other:
            print(file=driver.stdin, flush=True)
        said = [driver.communicate(timeout=5 * PATIENCE)[0] for driver in (one, other)]
    assert sum(int(text.partition("sent ")[2].split()[0]) for text in said) == 2


def test_a_template_goes_from_the_node_that_made_it_to_the_other(nodes, cluster):
    box = cluster.session("prepared", hutch.Policy(image="base"))
    assert holders(nodes, "base") == 1
    box.run("printf early >/state")
    box.snapshot("early")
    box.run("printf made >/state")
    box.commit("made")
    with counting_transfers() as sent:
        assert states(cluster, "made") == [b"made"] * 2
    assert (sent, holders(nodes, "made")) == ([], 2)
    assert [image.name for image in hutch.Images().list()] == ["base"]

    with box.fork(snapshot="early") as child:
        assert child.files.read("/state") == b"early"
    assert list(cluster.sessions()) == ["prepared"]
    with pytest.raises(hutch.HutchError) as caught:
        cluster.images.delete("base")
    assert caught.value.code == "session_busy" and hutch.Images().show("base")


def test_a_version_that_is_in_use_on_a_node_is_not_replaced(cluster):
    template("task", "printf old >/state", "base")
    box = cluster.session("user", hutch.Policy(image="task"))
    template("task", "printf new >/state", "base")
    with pytest.raises(hutch.HutchError, match="user") as caught:
        states(cluster, "task")
    assert caught.value.code == "session_busy" and box.files.read("/state") == b"old"


def test_a_transfer_that_is_cut_short_leaves_nothing(nodes, cluster, monkeypatch):
    from hutch import _node_images

    def first_piece(name, known):
        yield next(whole(name, known))

    whole = _node_images.pieces_of
    with monkeypatch.context() as patch:
        patch.setattr(_node_images, "pieces_of", first_piece)
        with pytest.raises(ValueError, match="archive"):
            cluster.session("cut", hutch.Policy(image="base"))
    assert not list(nodes.root.glob("home-*/images/*/*")) and cluster.sessions() == {}
    assert cluster.session("cut", hutch.Policy(image="base")).run("true").exit_code == 0


def test_a_layer_larger_than_the_object_store_gets_through(cluster):
    # Each node's object store holds 100 MiB.
    box = cluster.session("large", hutch.Policy(image="base"))
    digest = box.run("head -c 300000000 /dev/urandom | tee /state | sha256sum").stdout
    box.commit("large")
    policy = hutch.Policy(image="large")
    results = cluster.map(lambda box, _: box.run("sha256sum </state").stdout, "ab", policy=policy)
    assert results == [digest] * 2


def test_a_drained_session_takes_its_own_version_of_the_image(nodes, cluster):
    template("task", "printf old >/state", "base")
    box = cluster.session("moved", hutch.Policy(image="task"))
    box.run("printf , >>/state")
    template("task", "printf new >/state", "base")
    place = cluster.sessions()["moved"]
    # This is the last test, since a node stays drained.
    assert cluster.drain(place) == ["moved"] and cluster.sessions()["moved"] != place
    assert box.files.read("/state") == b"old,"
