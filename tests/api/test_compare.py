import signal
import subprocess
import sys

import gymnasium
import pytest
import toys
from runs import command, environment, events, eventually, rows, saved, small, summary, toy, train

import habitus
from habitus import InputError, RunError
from habitus.orchestration.sweeps.comparison import combine, lay_out

CONFIG = small((toy("Aim", "a"), 200), (toy("Aim", "b", gain=-1), 200), evaluation={"every": 100, "episodes": 1})
MDLC = "sparse: default_policy.kind=mdlc default_policy.final_states=50 default_policy.final_updates=20"


@pytest.mark.slow
def test_variants_in_every_order_are_trained_once_and_reported(tmp_path, out):
    line = ["compare", saved(CONFIG, tmp_path), "seed=4", "--seeds", 1, "--orders", "--out", out]
    line += ["--variant", "plain", "--variant", MDLC]
    assert command(*line).returncode == 0
    alone = train({**CONFIG, "phases": CONFIG["phases"][::-1]}, tmp_path / "alone", "seed=4").path
    queued = out / "plain" / "order-1-0" / "seed-4"
    assert [row["return"] for row in rows(queued, "evaluations.csv")] == [
        row["return"] for row in rows(alone, "evaluations.csv")
    ]
    assert "0 of 4 runs are to train" in command(*line).stderr

    found = {(r["variant"], r["phase"], r["task"]) for r in habitus.report(out) if r["metric"] == "mean_return"}
    assert found == {(variant, phase, task) for variant in ("plain", "sparse") for phase in (0, 1) for task in "ab"}
    panels = (out / "report" / "curves.csv").read_text()
    assert all(name in panels for name in ("gate on observation", "weights pruned", "weight of the KL"))


def test_a_task_that_only_this_program_knows_can_be_compared(out):
    class Local(toys.Aim):
        def reward(self, action):
            return 7.0

    gymnasium.register("Local-v0", Local, max_episode_steps=5)
    habitus.compare(small(("gym/Local-v0", 50), control="own_kinds:Puppet"), seeds=1, out=out, quiet=True)
    assert summary(out / "seed-0")["final_return"] == {"gym/Local-v0": 35}


def test_a_run_that_fails_ends_no_other(out, capsys):
    config = small((toy("Faulty", fault="raise"), 100), control="own_kinds:Puppet")
    with pytest.raises(RunError, match="1 of 2 runs did not finish"):
        habitus.compare(config, vary={"phases.0.tasks.kwargs.period": [1, 1000]}, seeds=1, out=out)
    assert "the gearbox fell out" in capsys.readouterr().err
    assert summary(out / "phases.0.tasks.kwargs.period=1000" / "seed-0")["finished"]


@pytest.mark.slow
def test_a_comparison_that_is_stopped_goes_on_from_its_checkpoints(tmp_path, out):
    config = small((toy("Spy", folder=str(tmp_path), delay=0.005), 4000), control="own_kinds:Puppet")
    line = [sys.executable, "-m", "habitus", "compare", saved(config, tmp_path), "--seeds", "2", "--jobs", "1"]
    with subprocess.Popen([*line, "--out", out], env=environment()) as first:
        eventually(lambda: (out / "seed-0" / "status.json").exists() and habitus.status(out / "seed-0")["steps"])
        with pytest.raises(InputError, match="another process is training"):
            habitus.compare(config, seeds=2, out=out)
        first.send_signal(signal.SIGTERM)
        assert first.wait() == 143
    assert habitus.status(out / "seed-0")["state"] == "stopped"
    assert not (out / "seed-1").exists()
    (tmp_path / "hurry").touch()
    habitus.compare(config, seeds=2, out=out, quiet=True)
    assert [len(events(out / f"seed-{seed}", "resumed")) for seed in (0, 1)] == [1, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vary": {"control.learning_rate": [1e-3, -1]}}, "control.learning_rate=-1: .*greater than 0"),
        ({"vary": {"default_policy.kind": ["none", "None"]}}, "given twice"),
        ({"vary": {"seed": [1, 2]}}, "--seeds"),
        ({"vary": {"control.n_step": []}}, "list of values"),
        ({"variants": {"=cmd": []}}, "as a formula does"),
        ({"seeds": 0}, "at least 1"),
        ({"seeds": 10**9}, "limit of 10,000"),
    ],
)
def test_a_bad_variant_is_refused_before_any_run_starts(out, options, message):
    with pytest.raises(InputError, match=message):
        habitus.compare(CONFIG, out=out, **options)
    assert not out.exists()


def test_any_name_gets_a_folder_of_its_own_inside_the_comparison(out):
    names = ["..", "../up", "a/b", "a%2Fb", "x" * 300, "x" * 301]
    runs = lay_out(CONFIG, (), dict.fromkeys(names, ()), 1, None, out)
    assert [plan.config.name for plan in runs.values()] == names
    assert all(path.resolve().parent.parent == out and len(path.parent.name) < 200 for path in runs)


def test_varied_keys_make_a_grid_with_the_named_variants():
    grid = combine({"x": ["seed=1"]}, {"control.hidden": [[8], [8, 8]], "control.reset": [False]})
    assert grid["x,control.hidden=[8,8],control.reset=false"] == [
        "seed=1",
        "control.hidden=[8,8]",
        "control.reset=false",
    ]
    assert len(grid) == 2
