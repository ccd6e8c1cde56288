"""What the commands print for people."""

import sys
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Column, Table

from habitus.orchestration.time_use import shares

if TYPE_CHECKING:
    from habitus.analysis.report import Report
    from habitus.orchestration.plan import Plan

_UNFOLDED = 10_000
_REMEDIES = {
    "learners": "More actors would not help; a GPU or a lower control.updates_per_step would.",
    "actors": "Add actors with `habitus scale`, if there are CPUs for them.",
    "replay": "Raise replay.shards.",
}


def table(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    grid = Table(*(Column(name, overflow="fold") for name in columns), box=None, pad_edge=False)
    for row in rows:
        grid.add_row(*map(str, row))
    width = None if sys.stdout.isatty() else _UNFOLDED
    Console(markup=False, highlight=False, emoji=False, width=width).print(grid)


def matrix(run: Path) -> None:
    from habitus.analysis.records import Record

    if (record := Record(run)).finished:
        rows = [[task, *(f"{curve.at(p.stop):.1f}" for p in record.phases)] for task, curve in record.returns.items()]
        table(["return after", *(f"phase {index}" for index in range(len(record.phases)))], rows)


def report(made: "Report", out: Path) -> None:
    from habitus.analysis.report import describe, label

    for section in made.sections:
        variants = section.experiment.variants
        print(section.experiment.title)
        rows = [[label(line), *map(describe, line.estimates)] for line in section.summary]
        table(["", *(variant.name for variant in variants)], [["seeds", *(len(v.seeds) for v in variants)], *rows])
        print()
    for note in made.notes:
        print(note)
    print(f"Intervals are 95%. Figures and definitions: {out / 'report.html'}")


def claims(judged: Sequence[Mapping[str, str]], out: Path) -> None:
    for claim in judged:
        print(f"{claim['verdict']}: {claim['claim']} ({claim['published']})\n    {claim['ours']}")
    print(f"Intervals are 95%. See result.json and figure.svg in {out}.")


def plan(plan: "Plan", directory: Path) -> None:
    """A config that runs as it is, with what follows from it in comments."""
    from habitus.networks.encoder import InputSpec
    from habitus.orchestration.config_files import write_yaml

    run = plan.run
    print(
        f"# Would train in {str(directory)!r}: {run.steps:,} steps, {len(run.tasks)} tasks, {len(run.phases)} phases."
    )
    print(
        f"# {InputSpec.of(run).width} inputs, {run.action.width} actions, {plan.replay_bytes / 1e6:,.0f} MB of replay."
    )
    for note in plan.notes:
        print(f"# Note: {' '.join(note.split())}")
    print(write_yaml(plan.config.model_dump(mode="json")), end="")


def status(found: Mapping[str, Any]) -> None:
    print(f"{found['state']}: phase {found['phase']}, {found['steps']:,} steps, {found['updates']:,} updates")
    if found["state"] == "running":
        print(f"{found['steps_per_second']:,.0f} steps/s, {found['updates_per_second']:,.0f} updates/s")
    if found.get("waiting_for"):
        print(f"waiting for {found['waiting_for']}")
    if cause := found.get("bottleneck"):
        print(f"bottleneck: {cause}. {_REMEDIES[cause]}")
    for role, stages in shares(found.get("time", {})).items():
        print(f"{role}: {', '.join(f'{stages[s]:.0%} {s}' for s in sorted(stages, key=lambda s: -stages[s]))}")
    processes = [entry for role in ("learners", "shards", "actors", "evaluators") for entry in found[role]]
    if processes:
        table(
            ["process", "pid", "node", "rows"],
            [[p["name"], p["pid"], p["node"][:12], p.get("size", "")] for p in processes],
        )
    if found.get("returns"):
        table(["task", "return"], [[name, f"{value:.1f}"] for name, value in found["returns"].items()])


def choices() -> None:
    import gymnasium

    from habitus._reproduce import STUDIES, find_study
    from habitus.core import registry
    from habitus.orchestration.config import ROLES, kind_class
    from habitus.orchestration.config_files import presets
    from habitus.tasks.dmc import task_names

    summaries = {name: path.read_text(encoding="utf-8").splitlines()[0] for name, path in presets().items()}
    table(["preset", ""], [[name, line.removeprefix("# ")] for name, line in summaries.items()])
    print()
    kinds = [(role, name) for role in ROLES for name in registry.names(role)]
    table(
        ["section", "kind", ""],
        [[role, name, kind_class(role, {"kind": name}).__doc__] for role, name in kinds],
    )
    print()
    table(["study", ""], [[name, find_study(name).__doc__] for name in STUDIES])
    print("\ntasks\ngym/ID for any registered Gymnasium environment, gym/MODULE:ID for your own,")
    print("atari/GAME, procgen/GAME and metaworld/TASK if EnvPool is installed, and")
    print(" ".join(f"gym/{name}" for name in gymnasium.registry if name.startswith("habitus/")))
    print(textwrap.fill(" ".join(f"dmc/{name}" for name in sorted(task_names())), 100, break_on_hyphens=False))
