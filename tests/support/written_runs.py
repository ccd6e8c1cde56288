"""Run directories that are written by hand, with values from which a report can be worked out."""

import csv
import json

import pytest

from habitus.analysis.report import Report


def write_run(path, name, seed, order, returns, best=100, finished=True, kwargs=None, successes=None, **sections):
    """Phases of 10 steps, each with one training episode that earns what the evaluation half way does.

    `returns` has, by task, the evaluations at steps 0, 5, 10 and so on. Each is a list of its episodes, in which a
    failed one is None, or else the return of both of two. `successes` is laid out alike.
    """
    path.mkdir(parents=True)
    config = {
        **{"name": name, "seed": seed, "control": {"kind": "sac"}, "default_policy": {"kind": "none"}},
        **{"evaluation": {"episodes": 2}, **sections},
        "phases": [{"tasks": [{"name": task, "kwargs": kwargs or {}}], "steps": 10} for task in order],
    }
    manifest = {"format": 1, "tasks": [{"name": task, "best_return": best} for task in returns]}
    files = {"config.yaml": config, "manifest.json": manifest, "summary.json": {"finished": finished}}
    for file, content in files.items():
        (path / file).write_text(json.dumps(content))
    evaluations = [
        [5 * at, task, policy, value if policy == "control" else 7, successes[task][at][number] if successes else ""]
        for task, own in returns.items()
        for at, played in enumerate(own)
        for policy in ("control", "default")
        for number, value in enumerate(played if isinstance(played, list) else [played] * 2)
    ]
    halfway = [returns[task][2 * at + 1] for at, task in enumerate(order)]
    episodes = [[10 * at + 5, order[at], own] for at, own in enumerate(halfway) if not isinstance(own, list)]
    for file, rows in {
        "evaluations.csv": [["step", "task", "policy", "return", "success"], *evaluations],
        "episodes.csv": [["step", "task", "return"], *episodes],
    }.items():
        with (path / file).open("w", newline="") as opened:
            csv.writer(opened).writerows(rows)
    return path


def write_events(path, *events):
    (path / "events.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))


def values(rows, metric, **where):
    return [row["value"] for row in rows if row["metric"] == metric and where.items() <= row.items()]


class Measured:
    """The rows and notes of a report, without the time that its figures take."""

    def __init__(self, folder, reference=None, window=1):
        made = Report([folder], [reference] if reference else [], window)
        self.rows = made.rows()
        self.notes = "\n".join([*made.notes, *(note for section in made.sections for note in section.notes)])

    def __call__(self, metric, **where):
        return pytest.approx(values(self.rows, metric, **where))
