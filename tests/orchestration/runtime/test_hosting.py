"""How roles' processes are started and ended, and what is said when that fails. No Ray is started here."""

import json
import socket
import subprocess
import sys
import tempfile
from functools import partial

import pytest
import ray
from flaky import FlakyRuntime
from ray._private.runtime_env.constants import RAY_JOB_CONFIG_JSON_ENV_VAR
from ray.core.generated.common_pb2 import ActorDiedErrorContext
from runs import small, toy, train

import habitus
from habitus import RunError
from habitus.actors.actor import Actor
from habitus.core.errors import PeerLostError
from habitus.orchestration.runtime import fleet, ray_connection, ray_runtime
from habitus.orchestration.runtime.hosts import Resources

CONFIG = small((toy("Aim"), 50), control="own_kinds:Puppet")


class Role:
    closed = False

    def close(self):
        self.closed = True


def started(count):
    runtime = FlakyRuntime(0, {})
    workers = fleet.Fleet(runtime)
    for number in range(count):
        workers.start(f"role {number}", Resources(), 60, partial(Role), on_lost=lambda *_: None)
    while not all(worker.ready for worker in workers.workers):
        workers.poll()
    return runtime, workers, [worker.peer for worker in workers.workers]


def test_a_role_is_closed_before_its_process_ends_unless_it_is_lost():
    runtime, workers, (retired, lost, last) = started(3)
    workers.stop(workers.workers[0])
    workers.lose(workers.workers[0], "silent")
    while not retired.dead:
        workers.poll()
    workers.close()
    assert [peer.host.role.closed for peer in (retired, lost, last)] == [True, False, True]
    assert not runtime.peers


def test_a_hung_role_is_ended_without_being_closed(monkeypatch):
    monkeypatch.setattr(fleet, "_CLOSE_SECONDS", 0.05)
    runtime, workers, (hung,) = started(1)
    hung.work = lambda: None
    workers.close()
    assert not runtime.peers and not hung.host.role.closed


def test_an_os_error_of_a_role_is_not_taken_for_a_fault_of_the_runs_disk(out, monkeypatch):
    def collect(*_):
        raise ConnectionResetError("the simulator hung up")

    monkeypatch.setattr(Actor, "collect", collect)
    with pytest.raises(RunError, match=r"(?s)collect raised .*ConnectionResetError: the simulator hung up") as raised:
        train(CONFIG, out)
    assert "Put that right" not in str(raised.value)


def test_rays_reason_for_a_death_is_kept(monkeypatch):
    def get(_):
        cause = ActorDiedErrorContext(actor_id=bytes(16), pid=7, error_message="Its node has died.\nIt was preempted.")
        raise ray.exceptions.ActorDiedError(cause)

    monkeypatch.setattr(ray, "get", get)
    with pytest.raises(PeerLostError, match=r"^ActorDiedError: Its node has died. It was preempted.$"):
        ray_runtime._RayFuture(None).result()


@pytest.mark.parametrize(
    ("fault", "remedy"),
    [("No node info found matching attributes", "ray start --address="), ("Version mismatch: Ray", "Install the")],
)
def test_a_cluster_that_cannot_be_joined_is_explained(out, monkeypatch, fault, remedy):
    def init(**_):
        raise RuntimeError(fault)

    monkeypatch.setattr(ray, "init", init)
    with socket.create_server(("127.0.0.1", 0)) as head, pytest.raises(RunError) as raised:
        habitus.train(CONFIG, out=out, address=f"127.0.0.1:{head.getsockname()[1]}", quiet=True)
    assert f"cannot be joined: {fault}" in str(raised.value) and remedy in str(raised.value)


def test_a_ray_jobs_modules_and_variables_are_kept_beside_the_runs(monkeypatch):
    job = {"env_vars": {"OMP_NUM_THREADS": "4"}, "py_modules": ["gcs://theirs.zip"]}
    monkeypatch.setenv(RAY_JOB_CONFIG_JSON_ENV_VAR, json.dumps({"runtime_env": job}))
    merged = ray_connection._runtime_env(["toys"])
    assert (merged["env_vars"]["OMP_NUM_THREADS"], merged["env_vars"]["MKL_NUM_THREADS"]) == ("4", "1")
    assert merged["py_modules"] == ["gcs://theirs.zip", sys.modules["toys"].__file__]


@pytest.mark.parametrize(("failures", "ending"), [(3, None), (4, "Ray did not start in 4 tries")])
def test_a_node_that_is_slow_to_start_is_ended_and_started_again(monkeypatch, failures, ending):
    daemons = []

    def init(**_):
        if len(daemons) < failures:
            daemons.append(subprocess.Popen(["sleep", "600"]))
            raise Exception("The current node timed out during startup.")

    monkeypatch.setattr(ray, "init", init)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as users:
        try:
            with ray_connection.connect(None, ()):
                assert ending is None
        except RunError as error:
            assert ending in str(error)
        assert users.poll() is None
    assert [daemon.wait(60) for daemon in daemons] == [-9] * failures


def test_another_fault_in_starting_is_not_tried_again():
    with pytest.raises(StopIteration):
        ray_connection.start_patiently(iter(()).__next__)


@pytest.mark.parametrize("root", ["/tmp/" + "a" * 14, "/tmp/" + "a" * 15, "/tmp/" + "é" * 10])
def test_rays_sockets_have_short_paths_whatever_the_temporary_folder(monkeypatch, tmp_path, root):
    made = []
    monkeypatch.setattr(tempfile, "gettempdir", lambda: root)
    monkeypatch.setattr(tempfile, "mkdtemp", lambda prefix, dir: made.append(f"{dir}/{prefix}12345678") or tmp_path)
    with ray_connection.private_head():
        assert len(f"{made[0]}/ray".encode()) + 68 <= 103
