"""Real Ray nodes on this machine, on loopback alone, ended by pid."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import ray
from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID
from ray.cluster_utils import Cluster
from runs import eventually

from habitus.core.environ import variables
from habitus.orchestration.runtime.ray_connection import private_head, start_patiently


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

    def add(self, cpus, gpus=0, variables=None, **resources):
        options = {"num_cpus": cpus, "num_gpus": gpus, "resources": resources, "env_vars": variables}
        return start_patiently(lambda: self.cluster.add_node(object_store_memory=200 * 10**6, **options))

    def remove(self, name):
        """Kills the node that `status` calls `name`, and all on it, without warning."""
        (node,) = [node for node in self.cluster.worker_nodes if node.node_id == name]
        family = psutil.Process(node.all_processes["raylet"][0].process.pid).children(recursive=True)
        self.cluster.remove_node(node, allow_graceful=False)
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()

    def processes(self):
        """The workers of all its nodes."""
        raylets = [node.all_processes["raylet"][0].process.pid for node in self.cluster.list_all_nodes()]
        return [process for raylet in raylets for process in psutil.Process(raylet).children(recursive=True)]

    @property
    def head(self):
        return self.cluster.head_node.node_id


@contextlib.contextmanager
def nodes(head_cpus, *cpus):
    with _private() as home:
        head = {
            "num_cpus": head_cpus,
            "num_gpus": 0,
            "include_dashboard": False,
            "object_store_memory": 200 * 10**6,
        }
        cluster = start_patiently(lambda: Cluster(initialize_head=True, head_node_args=head, shutdown_at_exit=False))
        started = Nodes(cluster, home)
        for count in cpus:
            started.add(count)
        yield started


@contextlib.contextmanager
def autoscaling(head_cpus, node_cpus, most, types=("worker",), delay=0):
    """The address of a cluster that adds up to `most` nodes of each type, and removes those that idle for 6 s.

    A node has a custom resource of its type's name, and the first of each type comes `delay` seconds late.
    """
    workers = {
        name: {
            "resources": {"CPU": node_cpus, name: 100, "object_store_memory": 10**8},
            "node_config": {"delay": delay},
            "min_workers": 0,
            "max_workers": most,
        }
        for name in types
    }
    with _private() as home:
        yield start_patiently(lambda: _start_head(home, head_cpus, workers))


def _start_head(home, head_cpus, workers):
    port = free_port()
    # `cluster_utils.AutoscalingCluster` is this, but it starts and ends by killing every Ray process on the machine.
    config = {
        "cluster_name": "test",
        "max_workers": sum(worker["max_workers"] for worker in workers.values()),
        "idle_timeout_minutes": 0.1,
        "upscaling_speed": 10,
        "provider": {
            "type": "external",
            "module": "slow_cloud.SlowCloud",
            "gcs_address": f"127.0.0.1:{port}",
            "head_node_id": FAKE_HEAD_NODE_ID,
            **dict.fromkeys(["use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check"], True),
            "launch_multiple": True,
        },
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": head_cpus}, "node_config": {}, "max_workers": 0},
            **workers,
        },
        "head_node_type": "ray.head.default",
        "auth": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        **{f"{name}_commands": [] for name in ("initialization", "setup", "head_setup", "worker_setup")},
        **{f"{name}_start_ray_commands": [] for name in ("head", "worker")},
    }
    (home / "cluster.json").write_text(json.dumps(config))
    (home / "cloud").mkdir(exist_ok=True)
    shutil.copy(Path(__file__).with_name("slow_cloud.py"), home / "cloud")
    environment = {
        **{"RAY_FAKE_CLUSTER": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1", "RAY_enable_autoscaler_v2": "1"},
        **{"RAY_CLOUD_INSTANCE_ID": FAKE_HEAD_NODE_ID, "RAY_OVERRIDE_NODE_ID_FOR_TESTING": FAKE_HEAD_NODE_ID},
        "PYTHONPATH": str(home / "cloud"),
    }
    options = [f"--autoscaling-config={home / 'cluster.json'}", f"--num-cpus={head_cpus}", f"--port={port}"]
    with (home / "head.log").open("w") as log:
        start = [Path(sys.executable).with_name("ray"), "start", "--head", "--block", "--include-dashboard=false"]
        process = subprocess.Popen(
            [*start, *options, "--num-gpus=0"], env=os.environ | environment, stdout=log, stderr=log
        )
    address = home / "ray" / "ray_current_cluster"
    eventually(lambda: process.poll() is not None or (address.exists() and address.read_text()), seconds=240)
    assert process.poll() is None, (home / "head.log").read_text()
    return address.read_text().strip()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def live_nodes():
    return [node["NodeID"] for node in ray.nodes() if node["Alive"]]
