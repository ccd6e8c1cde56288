import pytest
from cutting import train_until
from flaky import FlakyRuntime
from runs import curves, events, rows, small, summary, toy, train
from user_methods import Recorder

import habitus
from habitus.orchestration.coordinator import training
from habitus.orchestration.telemetry import callbacks

CONFIG = small((toy("Aim", "a"), 300), (toy("Aim", "b"), 200), evaluation={"every": 100, "episodes": 2})


def train_with(callback, out, config=CONFIG):
    return habitus.train(config, out=out, in_process=True, quiet=True, callbacks=callback)


def test_a_callback_hears_what_the_logs_hold_and_changes_nothing(tmp_path):
    out = train_with([heard := Recorder()], tmp_path / "heard").path
    episodes = [(event.step, event.phase, event.task, event.episode_return) for event in heard.of("episode")]
    assert episodes == [
        (int(r["step"]), int(r["phase"]), r["task"], float(r["return"])) for r in rows(out, "episodes.csv")
    ]
    evaluated = [episode.episode_return for event in heard.of("evaluation") for episode in event.episodes]
    assert evaluated == [float(row["return"]) for row in rows(out, "evaluations.csv")]
    assert {event.task: event.mean_return for event in heard.of("evaluation")} == summary(out)["final_return"]
    for tag, points in curves(out).items():
        found = [(event.step, pytest.approx(event.values[tag])) for event in heard.of("metrics") if tag in event.values]
        assert found == points, tag
    assert [event.step for event in heard.of("checkpoint")] == [event["step"] for event in events(out, "checkpoint")]
    phases = [(hook, event.step, event.tasks) for hook, event in heard.heard if hook.startswith("phase")]
    assert phases == [
        ("phase_start", 0, ("a",)),
        ("phase_end", 300, ("a",)),
        ("phase_start", 300, ("b",)),
        ("phase_end", 500, ("b",)),
    ]
    assert heard.run_directory == out
    assert train(CONFIG, tmp_path / "alone").summary["final_return"] == summary(out)["final_return"]


@pytest.mark.parametrize(("hook", "count"), [("evaluation", 1), ("evaluation", 3), ("episode", 30), ("phase_start", 1)])
def test_a_phase_that_is_ended_early_is_whole_in_every_record(out, hook, count):
    run = train_with(heard := Recorder(hook, count), out)
    first, last = (event["step"] for event in events(out, "phase_ended"))
    assert heard.of(hook)[count - 1].step < first < 300
    assert (last, run.summary["steps"], run.summary["steps_not_taken"]) == (first + 200, last, {"0": 300 - first})
    assert {(row["task"], int(row["step"]) > first) for row in rows(out, "episodes.csv")} <= {("a", False), ("b", True)}
    evaluated = [(int(row["step"]), row["task"], row["episode"]) for row in rows(out, "evaluations.csv")]
    assert len(evaluated) == len(set(evaluated))
    at_first = habitus.load(out, phase=0).evaluate()
    assert {
        r["task"]: r["value"] for r in habitus.report(out) if (r["metric"], r["phase"]) == ("return", 0)
    } == pytest.approx(at_first)

    assert train(CONFIG, out).summary == run.summary
    train(CONFIG | {"phases": [*CONFIG["phases"], CONFIG["phases"][0]]}, out)
    assert summary(out)["steps"] == habitus.status(out)["total_steps"] == last + 300


def test_an_end_and_a_callbacks_state_survive_a_power_cut(tmp_path):
    config = CONFIG | {"callbacks": {"kind": "user_methods:Recorder", "hook": "episode", "count": 30}}
    whole = train(config, tmp_path / "whole").summary
    out = train_until(whole["steps"] - 50, config, tmp_path / "cut", checkpoint_at=whole["steps"] - 120)
    resumed = train_with(later := Recorder(), out, config | {"callbacks": []}).summary
    assert (resumed["steps"], resumed["steps_not_taken"]) == (whole["steps"], whole["steps_not_taken"])
    assert len(later.of("episode")) < later.episodes == len(rows(out, "episodes.csv"))


@pytest.mark.parametrize("seed", range(3))
def test_whatever_is_lost_a_phase_that_is_ended_early_counts_each_step_once(out, monkeypatch, seed):
    runtime = FlakyRuntime(seed, {"collect": 0.1, "insert": 0.01})
    monkeypatch.setattr(training, "LocalRuntime", lambda: runtime)
    monkeypatch.setattr("time.monotonic", lambda: runtime.now)
    monkeypatch.setattr("time.sleep", runtime.sleep)
    phases = ((toy("Counter", name, length=1), 700) for name in "ab")
    config = small(*phases, control="own_kinds:Puppet", actors={"count": 3, "envs": 2, "unroll": 8})
    left = train_with(Recorder("episode", 200), out, config).summary["steps_not_taken"]["0"]
    assert 0 < left < 500
    assert [row["task"] for row in rows(out, "episodes.csv")] == ["a"] * (700 - left) + ["b"] * 700


def test_a_run_that_is_ended_stops_after_its_phase_and_can_go_on(out):
    run = train_with(Recorder("episode", 30, "end_run"), out)
    (ended,) = events(out, "phase_ended")
    assert (habitus.status(out)["state"], run.summary["steps"]) == ("stopped", ended["step"])
    assert run.evaluate() == pytest.approx(ended["returns"])
    finished = train_with(Recorder("episode", 10, "end_run"), out).summary
    assert finished["finished"] and finished["steps_not_taken"].keys() == {"0", "1"}


def test_a_run_that_is_stopped_goes_on_within_its_phase(out):
    assert 0 < train_with(Recorder("episode", 30, "stop"), out).summary["steps"] < 300
    assert (habitus.status(out)["state"], train(CONFIG, out).summary["steps"]) == ("stopped", 500)


@pytest.mark.parametrize("hook", ["phase_start", "episode", "metrics", "evaluation", "checkpoint", "phase_end"])
def test_one_that_raises_ends_the_run_after_a_checkpoint(out, hook):
    with pytest.raises(habitus.RunError, match=f"(?s)Recorder.on_{hook} raised.*the callback is wrong") as raised:
        train_with(heard := Recorder(hook, 2, "fail"), out)
    assert isinstance(raised.value.__cause__, ZeroDivisionError)
    assert heard.heard[-1][0] == hook and habitus.status(out)["state"] == "failed"
    assert events(out, "checkpoint")[-1]["step"] >= heard.heard[-1][1].step
    assert train(CONFIG, out).summary["steps"] == 500


def test_the_run_says_that_it_waits_for_a_slow_one(out, monkeypatch):
    monkeypatch.setattr(callbacks, "_PATIENCE_SECONDS", 0.3)
    train_with(Recorder("episode", 2, "dawdle"), out)
    assert any("for the callback Recorder.on_episode" in event["message"] for event in events(out, "stall"))


def test_no_role_is_taken_for_hung_while_a_callback_keeps_the_run_waiting(out, monkeypatch):
    runtime = FlakyRuntime(0, {})
    monkeypatch.setattr(training, "LocalRuntime", lambda: runtime)
    monkeypatch.setattr("time.monotonic", lambda: runtime.now)
    monkeypatch.setattr("time.sleep", lambda seconds: runtime.sleep(1000 if seconds == 1 else seconds))
    train_with(Recorder("episode", 20, "dawdle"), out, CONFIG | {"actors": {"count": 3, "envs": 2, "unroll": 8}})
    assert runtime.now > 1000 and not [event for event in events(out) if event["event"].endswith("_lost")]


@pytest.mark.parametrize(
    ("named", "given", "message"),
    [
        ("user_methods:Recoder", (), "callbacks.0: user_methods:Recoder cannot be imported"),
        ("user_methods:Gated", (), "is not a subclass of Callback"),
        ({"kind": "user_methods:Recorder", "cuont": 2}, (), "unexpected keyword argument 'cuont'"),
        ({"count": 2}, (), "should have a kind"),
        ([], Recorder, "not an instance"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(out, named, given, message):
    with pytest.raises(habitus.InputError, match=message):
        train_with(given, out, CONFIG | {"callbacks": named})
    assert not out.exists()


def test_a_method_for_an_event_that_there_is_not_is_refused():
    with pytest.raises(habitus.InputError, match="Did you mean on_episode"):
        type("Wrong", (habitus.Callback,), {"on_episode_end": print})


def test_a_report_names_a_run_that_was_ended_early(tmp_path):
    train(CONFIG, tmp_path / "runs" / "whole")
    train_with(Recorder("episode", 10), tmp_path / "runs" / "short")
    habitus.report(tmp_path / "runs", out=tmp_path / "report")
    page = (tmp_path / "report" / "report.html").read_text()
    assert "short, a callback or until_return ended phase 0 after" in page and "are the same seed 0" in page
