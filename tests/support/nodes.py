"""A real Ray cluster on this machine's loopback, with a HUTCH_HOME for each node."""

import contextlib
import os
import subprocess
from unittest import mock

from harness import Hutch, eventually

os.environ |= {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_raylet_start_wait_time_s": "180",
}


@contextlib.contextmanager
def counting_transfers():
    """Gives a list, which gets the size of each archive of layers that this driver sends."""
    from hutch import _node_images

    sizes, original = [], _node_images.pieces_of

    def counted(name, known):
        size = 0
        for piece in original(name, known):
            size += len(piece)
            yield piece
        sizes.append(size)

    with mock.patch.object(_node_images, "pieces_of", counted):
        yield sizes


class Nodes:
    def __init__(self, root):
        import ray
        from ray.cluster_utils import Cluster

        import hutch

        self.root = root
        self.homes = []
        (root / "shared").mkdir()
        self.ray_cluster = Cluster()
        quick = {"health_check_period_ms": 500, "health_check_initial_delay_ms": 0}
        # The head has no cgroup to use, so its preflight fails.
        # Even with usage reporting and the dashboard off, Ray starts a process that asks cloud
        # metadata addresses where it is running. These tests stay on loopback, so it is left out.
        with mock.patch("ray._private.node.Node.start_api_server"):
            self.unfit = self.add(
                {"HUTCH_CGROUP": "/absent"}, include_dashboard=False, _system_config=quick
            )
        assert "dashboard" not in self.unfit.all_processes
        self.add()
        ray.init(self.ray_cluster.address, _node_ip_address="127.0.0.1", log_to_driver=False)
        self.cluster = hutch.ray.Cluster(storage=root / "shared")

    def add(self, variables=None, home=None, **options):
        """With the `home` of a node that was killed, it is that machine started again."""
        if home is None:
            self.homes.append(home := self.root / f"home-{len(self.homes)}")
        node = self.ray_cluster.add_node(
            num_cpus=1,
            memory=64 << 30,
            object_store_memory=100 << 20,
            node_ip_address="127.0.0.1",
            env_vars={"HUTCH_HOME": str(home), **(variables or {})},
            **options,
        )
        node.home = home
        return node

    def kill(self, node):
        from hutch._locating import live_nodes

        self.ray_cluster.remove_node(node, allow_graceful=False)
        eventually(lambda: node.node_id not in live_nodes())

    def only(self, node):
        """A context in which every new copy of a session goes to this node."""
        return mock.patch.object(self.cluster, "_fit_nodes", lambda: {node.node_id})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        import ray

        ray.shutdown()
        self.ray_cluster.shutdown()
        for home in self.homes:
            subprocess.run(
                [Hutch.program, "session", "gc"],
                env={**os.environ, "HUTCH_HOME": str(home)},
                check=True,
            )
