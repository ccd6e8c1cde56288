"""Real Ray nodes on this machine, on loopback alone, ended by pid."""

import contextlib
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import ray
from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID, FakeMultiNodeProvider
from ray.cluster_utils import Cluster
from runs import eventually

from habitus.core.environ import variables
from habitus.orchestration.ray_connection import private_head


@contextlib.contextmanager
def _private():
    # With no PYTHONPATH, the nodes must get the toys as a user's cluster would, from the run.
    lean = {"PYTHONPATH": "", "RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}
    with private_head() as home, variables({"HOME": str(home), "RAY_TMPDIR": str(home), **lean}):
        try:
            yield home
        finally:
            ray.shutdown()
            for process in psutil.Process().children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()


class Nodes:
    def __init__(self, cluster, folder):
        self.cluster, self.address, self.folder = cluster, cluster.address, folder

    def add(self, cpus, tries=4, **resources):
        """A raylet aborts if its agents take 15 s to start, as they can beside busy runs. Then another is started."""
        try:
            return self.cluster.add_node(num_cpus=cpus, resources=resources, object_store_memory=200 * 10**6)
        except Exception as error:
            if tries == 1 or "timed out during startup" not in str(error):
                raise
            return self.add(cpus, tries - 1, **resources)

    def remove(self, name):
        """Kills the node that `status` calls `name`, and all on it, without warning."""
        (node,) = [node for node in self.cluster.worker_nodes if node.node_id == name]
        family = psutil.Process(node.all_processes["raylet"][0].process.pid).children(recursive=True)
        self.cluster.remove_node(node, allow_graceful=False)
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()

    @property
    def head(self):
        return self.cluster.head_node.node_id


@contextlib.contextmanager
def nodes(head_cpus, *cpus):
    with _private() as home:
        head = {
            "num_cpus": head_cpus,
            "include_dashboard": False,
            "object_store_memory": 200 * 10**6,
        }
        cluster = Cluster(initialize_head=True, head_node_args=head, shutdown_at_exit=False)
        started = Nodes(cluster, home)
        for count in cpus:
            started.add(count)
        yield started


@contextlib.contextmanager
def autoscaling(head_cpus, node_cpus, most):
    """The address of a cluster that adds up to `most` nodes, and removes those that idle for 6 s."""
    worker = {
        "resources": {"CPU": node_cpus, "object_store_memory": 10**8},
        "node_config": {},
        "min_workers": 0,
        "max_workers": most,
    }
    port = free_port()
    # `cluster_utils.AutoscalingCluster` is this, but it starts and ends by killing every Ray process on the machine.
    config = {
        "cluster_name": "test",
        "max_workers": most,
        "idle_timeout_minutes": 0.1,
        "upscaling_speed": 10,
        "provider": {
            "type": "external",
            "module": f"{FakeMultiNodeProvider.__module__}.FakeMultiNodeProvider",
            "gcs_address": f"127.0.0.1:{port}",
            "head_node_id": FAKE_HEAD_NODE_ID,
            **dict.fromkeys(["use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check"], True),
            "launch_multiple": True,
        },
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": head_cpus}, "node_config": {}, "max_workers": 0},
            "worker": worker,
        },
        "head_node_type": "ray.head.default",
        "auth": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        **{f"{name}_commands": [] for name in ("initialization", "setup", "head_setup", "worker_setup")},
        **{f"{name}_start_ray_commands": [] for name in ("head", "worker")},
    }
    with _private() as home:
        (home / "cluster.json").write_text(json.dumps(config))
        environment = {
            **{"RAY_FAKE_CLUSTER": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1", "RAY_enable_autoscaler_v2": "1"},
            **{"RAY_CLOUD_INSTANCE_ID": FAKE_HEAD_NODE_ID, "RAY_OVERRIDE_NODE_ID_FOR_TESTING": FAKE_HEAD_NODE_ID},
        }
        options = [f"--autoscaling-config={home / 'cluster.json'}", f"--num-cpus={head_cpus}", f"--port={port}"]
        with (home / "head.log").open("w") as log:
            start = [Path(sys.executable).with_name("ray"), "start", "--head", "--block", "--include-dashboard=false"]
            process = subprocess.Popen([*start, *options], env=os.environ | environment, stdout=log, stderr=log)
        eventually(lambda: process.poll() is not None or (home / "ray" / "ray_current_cluster").exists())
        assert process.poll() is None, (home / "head.log").read_text()
        yield (home / "ray" / "ray_current_cluster").read_text().strip()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def live_nodes():
    return [node["NodeID"] for node in ray.nodes() if node["Alive"]]
