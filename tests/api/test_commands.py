import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import toys
from runs import command, saved, small, toy, train

import habitus
from habitus import InputError
from habitus.orchestration.config.files import read_config

PARALLEL = small(([toy("Aim", "[red]one"), toy("Aim", "two", gain=-1)], 200))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(PARALLEL, tmp_path_factory.mktemp("commands")).path


@pytest.fixture
def without_ray(tmp_path):
    (tmp_path / "ray.py").write_text("raise ImportError('there is no Ray here')")
    return {"env": {**os.environ, "PYTHONPATH": str(tmp_path)}, "cwd": tmp_path}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            ["quickstart", "control.learing_rate=1"],
            "quickstart: control.learing_rate is not a setting. Did you mean learning_rate?",
        ),
        (
            ["quickstart", "phases.1.tasks=dmc/lqr-lqr_2_1"],
            "phases.1.tasks: dmc/lqr-lqr_2_1: its actions are unbounded",
        ),
        (["quikstart"], "Did you mean quickstart?"),
    ],
)
def test_bad_input_exits_2_before_ray_or_the_directory_is_touched(tmp_path, without_ray, arguments, message):
    result = command("train", *arguments, **without_ray)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert message in result.stderr
    assert not (tmp_path / "runs").exists()


def test_a_dry_run_prints_a_config_that_means_the_same(tmp_path, without_ray):
    result = command("train", "quickstart", "seed=7", "--dry-run", **without_ray)
    (tmp_path / "printed.yaml").write_text(result.stdout)
    decided = [
        "action_repeat=2",
        "task_input=false",
        "images={frames: 1, convolutions: []}",
        "normalise.observations=per_task",
    ]
    assert read_config(tmp_path / "printed.yaml") == read_config("quickstart", ["seed=7", *decided])
    assert not (tmp_path / "runs").exists()


def test_a_module_beside_the_config_is_found_for_training_and_later_for_eval(tmp_path, without_ray):
    (tmp_path / "project").mkdir()
    shutil.copy(toys.__file__, tmp_path / "project")
    trained = command("train", saved(PARALLEL, tmp_path / "project"), "--in-process", **without_ray)
    assert "[red]one" in trained.stdout
    evaluated = command("eval", "runs/experiment", "--task", "two", "--json", **without_ray)
    assert json.loads(evaluated.stdout) == {
        "two": habitus.load(tmp_path / "runs/experiment").summary["final_return"]["two"]
    }


def test_an_address_where_nothing_listens_fails_at_once(out):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(habitus.RunError, match="cannot be joined"):
            habitus.train(PARALLEL, out=out, address=f"127.0.0.1:{unused.getsockname()[1]}")
    with pytest.raises(InputError, match="should be HOST:PORT"):
        habitus.train(PARALLEL, out=out, address="ray://127.0.0.1:1")


def test_status_of_a_finished_run(run):
    status = json.loads(command("status", run, "--json").stdout)
    expected = {
        "state": "finished",
        "phase": 0,
        "steps": 200,
        "updates": 40,
        "actors": [],
        "shards": [],
        "learners": [],
    }
    assert {key: status[key] for key in expected} == expected
    assert "finished: phase 0, 200 steps, 40 updates" in command("status", run).stdout


@pytest.mark.parametrize("arguments", [["stop"], ["scale", "--actors", "2"]])
def test_a_run_that_is_not_training_takes_no_requests(run, arguments):
    result = command(*arguments, run)
    assert (result.returncode, "its state is finished" in result.stderr) == (2, True)


def test_list_names_presets_kinds_and_tasks():
    assert {"quickstart", "sac", "mdlc", "lambda_features", "dmc/walker-walk"} <= set(command("list").stdout.split())


def test_help_and_status_import_neither_torch_nor_ray():
    script = "import sys, habitus._cli, habitus._printing; habitus.status; print({'torch', 'ray'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda run: run.act([0, 0]), "must be told its task"),
        (lambda run: run.act([0, 0], "too"), "Did you mean two?"),
        (lambda run: run.act([0, 0, 0], "two"), "not an observation of two"),
        (lambda run: run.evaluate(policy="default"), "has no default policy"),
        (lambda run: run.evaluate(episodes=0), "at least 1"),
        (lambda run: run.act([0, 0], {"id": "gym/toys:Aim-v0"}), "should be the name of one"),
        (lambda run: run.export(run.path / "policy.tflite", "two"), "should end in .pt2"),
        (lambda run: habitus.load(run.path, phase=4), "phase-4.msgpack does not exist"),
        (lambda run: habitus.load(run.path / "policies"), "holds no run"),
    ],
)
def test_misuse_of_a_loaded_run_is_explained(run, use, message):
    with pytest.raises(InputError) as caught:
        use(habitus.load(run))
    assert message in str(caught.value)


@pytest.mark.parametrize("url", ["nowhere://bucket/run.pt2", Path("nowhere://bucket/run.pt2")])
@pytest.mark.parametrize(
    "use",
    [
        lambda run, url: train(PARALLEL, url),
        lambda run, url: train(url, None),
        lambda run, url: train(PARALLEL, None, f"default_policy={{kind: rpo, start_from: '{url}'}}"),
        lambda run, url: habitus.load(url),
        lambda run, url: habitus.status(url),
        lambda run, url: habitus.compare(PARALLEL, out=url),
        lambda run, url: habitus.report(url),
        lambda run, url: habitus.report(run, out=url),
        lambda run, url: habitus.reproduce("tvpo-tree", out=url),
        lambda run, url: habitus.load(run).export(url, "two"),
        lambda run, url: habitus.load(run).evaluate(video=url),
    ],
)
def test_a_url_never_becomes_a_local_folder(run, tmp_path, monkeypatch, use, url):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"nowhere://bucket(/run\.pt2 is a URL| cannot be opened)"):
        use(run, url)
    assert not list(tmp_path.iterdir())


def test_a_policy_without_a_task_input_can_be_tried_on_a_task_that_it_never_saw(out):
    assert train(small((toy("Aim"), 50)), out).evaluate("gym/toys:Counter-v0") == {"gym/toys:Counter-v0": 3}
