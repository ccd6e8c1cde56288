"""Clusters that lack what a run needs as it starts: workers, room, a GPU that works, or habitus itself."""

import json

import pytest
from clusters import autoscaling, nodes
from runs import SMALL_SAC, Training, command, environment, events, saved, small, summary, toy

pytestmark = pytest.mark.slow
BRIEF = small((toy("Counter"), 100), control="own_kinds:Puppet")


def test_a_run_starts_from_a_head_with_no_cpus_whose_workers_each_take_30_s(out):
    # As in deploy/: the learner waits for one type of node, and then the first actor for another.
    config = small(
        (toy("Aim"), 2000),
        control={**SMALL_SAC, "n_step": 1},
        actors={"envs": 4, "unroll": 8, "resources": {"spot": 1}},
        replay={"resources": {"steady": 1}},
        learners={"device": "auto", "resources": {"steady": 1}},
    )
    with (
        autoscaling(head_cpus=0, node_cpus=2, most=1, types=["steady", "spot"], delay=30) as address,
        Training(config, out, "--address", address) as training,
    ):
        assert training.wait(500) == 0
    assert summary(out)["steps"] == 2000
    assert summary(out)["final_return"]["aim"] > 4
    waits = {event["name"]: event["message"] for event in events(out, "waiting_for_room")}
    assert "Waiting up to 900 s" in waits["learner 0"]
    assert "it needs 1 CPU on one node, and the cluster has 0 free of 0" in waits["learner 0"]
    assert "it needs 1 spot on one node, and the cluster has 0 free of 0" in waits["actor 0"]
    assert "the cluster has no workers yet" in events(out, "note")[0]["message"]


def test_a_comparison_on_an_empty_cluster_trains_more_at_a_time_once_a_node_has_joined(out, tmp_path):
    with autoscaling(head_cpus=0, node_cpus=4, most=1) as address:
        result = command("compare", saved(BRIEF, tmp_path), "--seeds", 2, "--out", out, "--address", address)
    assert result.returncode == 0, result.stderr
    assert "The cluster has no workers yet" in result.stderr
    assert (out / "seed-1" / "config.yaml").stat().st_mtime < (out / "seed-0" / "summary.json").stat().st_mtime


def test_a_gpu_that_the_nodes_torch_cannot_use_is_passed_over_by_auto_and_ends_a_run_that_needs_it(tmp_path):
    with nodes(0) as cluster:
        cluster.add(2, gpus=1, variables={"CUDA_VISIBLE_DEVICES": "99"})
        with Training(BRIEF, tmp_path / "auto", "learners.device=auto", "--address", cluster.address) as auto:
            assert auto.wait() == 0
        with Training(BRIEF, tmp_path / "cuda", "learners.device=cuda", "--address", cluster.address) as cuda:
            assert cuda.wait() == 1
    assert events(auto.out, "started")[0]["device"] == "cpu"
    assert "the learners run on the CPU, because torch cannot use the GPU (" in auto.log.read_text()
    last = cuda.log.read_text().splitlines()[-1]
    assert last.startswith("error: learner 0: torch cannot use the GPU (") and "learners.device=cpu" in last


def test_a_ray_jobs_variables_reach_the_workers_and_a_node_without_habitus_says_what_is_missing(out, tmp_path):
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken" / "habitus.py").write_text("import os\nraise ImportError('with ' + os.environ['MUJOCO_GL'])")
    variables = {"MUJOCO_GL": "disable", "OMP_NUM_THREADS": "2", "PYTHONPATH": str(tmp_path / "broken")}
    job = json.dumps({"runtime_env": {"env_vars": variables}, "metadata": {}})
    with nodes(2) as cluster:
        env = environment(RAY_JOB_CONFIG_JSON_ENV_VAR=job, MUJOCO_GL="disable")
        with Training(BRIEF, out, "--address", cluster.address, env=env) as training:
            assert training.wait() == 1
    assert "learner 0: a worker cannot load the run's code. Install it on every node." in training.log.read_text()
    assert "ImportError: with disable" in training.log.read_text()
    assert not events(out, "learner_lost")
