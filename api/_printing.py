"""What the commands print for people."""

import shlex
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TextIO

from rich.console import Console
from rich.table import Column, Table

from habitus.analysis.escapes import visible
from habitus.core.errors import DamagedDataError
from habitus.core.numbers import readable
from habitus.core.paths import Location, location
from habitus.orchestration.telemetry.time_use import shares

if TYPE_CHECKING:
    from habitus.analysis.report import Report
    from habitus.analysis.settings import Differences, Resolved
    from habitus.orchestration.config.plan import Plan

_UNFOLDED = 10_000
_MOST_COLUMNS = 6
_REMEDIES = {
    "learners": "More actors would not help; a GPU or a lower control.updates_per_step would.",
    "actors": "Add actors with `habitus scale`, if there are CPUs for them.",
    "replay": "Raise replay.shards.",
}


def table(columns: Sequence[str], rows: Sequence[Sequence[Any]], file: TextIO | None = None) -> None:
    grid = Table(*(Column(visible(name), overflow="fold") for name in columns), box=None, pad_edge=False)
    for row in rows:
        grid.add_row(*(visible(str(cell)) for cell in row))
    width = None if (file or sys.stdout).isatty() else _UNFOLDED
    Console(file=file, markup=False, highlight=False, emoji=False, width=width).print(grid)


def matrix(run: Location) -> None:
    from habitus.analysis.records import Record

    try:
        if not (record := Record(run)).finished:
            return
        rows = [[task, *(readable(curve.at(p.stop)) for p in record.phases)] for task, curve in record.returns.items()]
    except DamagedDataError as error:  # The training has succeeded, whatever has become of its logs.
        _lines([f"Warning: there is no table of returns, because {error}"], sys.stderr)
        return
    table(["return after", *(f"phase {index}" for index in range(len(record.phases)))], rows)
    _lines(record.gaps(), sys.stderr)


def comparison(plans: Iterable["Plan"]) -> None:
    """What sets the variants apart, and the notes that their runs would show only in their own logs."""
    from habitus.analysis.settings import Differences, resolve

    variants: dict[str, list[Resolved]] = {}
    notes: dict[str, None] = {}
    for plan in plans:
        if (name := plan.config.name or "") not in variants:
            variants[name] = [resolve(plan.config.model_dump(mode="json"), plan.run.tasks)]
        notes |= dict.fromkeys(f"Note: {note}" for note in plan.notes)
    _differences(Differences.of(variants), sys.stderr)
    _lines(notes, sys.stderr)


def report(made: "Report", out: Location) -> None:
    for section in made.sections:
        _lines([section.experiment.title])
        table(section.measures[0], section.measures[1:])
        print()
        _differences(section.differences, sys.stdout)
        _lines([*section.notes, ""] if section.notes else ())
    _lines(made.notes)
    print(f"Intervals are 95%. Figures and definitions: {out / 'report.html'}")


def caveats(made: "Report") -> None:
    """What the rows of a report do not say."""
    for section in made.sections:
        if section.differences.values or section.notes:
            _lines([section.experiment.title], sys.stderr)
        _differences(section.differences, sys.stderr)
        _lines(section.notes, sys.stderr)
    _lines(made.notes, sys.stderr)


def claims(result: Mapping[str, Any], out: Location) -> None:
    for claim in result["claims"]:
        hours = (
            f"; about {readable(needed)} core-hours would decide"
            if (needed := claim.get("core_hours_to_decide"))
            else ""
        )
        print(f"{claim['verdict']}: {claim['claim']} ({claim['published']})\n    {claim['ours']}{hours}")
    for control in result["controls"]:
        passed = "passed" if control["verdict"] == "held" else "not passed"
        print(f"positive control, {passed}: {control['claim']}\n    {control['ours']}")
    print(f"Intervals are 95%. See result.json and figure.svg in {out}.")
    unclear = sum(claim["verdict"] == "unclear" for claim in result["claims"])
    larger = "" if result["full"] or result["decisive"] else " Try --decisive."
    if any(control["verdict"] != "held" for control in result["controls"]):
        print(f"At this scale the study cannot show an effect that is known to be there, so trust no verdict.{larger}")
    elif unclear:
        print(f"This scale is too small to decide {unclear} of the {len(result['claims'])} claims.{larger}")


def search(result: Mapping[str, Any]) -> None:
    from habitus.analysis.intervals import student_mean
    from habitus.analysis.report import describe

    print(f"Trial {result['winner']} of {len(result['trials'])} won: {shlex.join(result['overrides'])}")
    if fresh := result["fresh_seeds"]:
        table(["on fresh seeds", "objective"], [[name, describe(student_mean(v), len(v))] for name, v in fresh.items()])
        print(
            f"Next: habitus report {shlex.quote(str(location(result['folder']) / ('final-' + str(result['winner']))))}"
        )


def plan(plan: "Plan", directory: Location) -> None:
    """A config that runs as it is, with what follows from it in comments."""
    from habitus.networks.preprocessor import InputSpec
    from habitus.orchestration.config.files import write_yaml

    run = plan.run
    print(
        f"# Would train in {str(directory)!r}: {run.steps:,} steps, {len(run.tasks)} tasks, {len(run.phases)} phases."
    )
    inputs = InputSpec.of(plan.agent_run).width
    print(f"# {inputs} inputs, {run.action.width} actions, {plan.replay_bytes / 1e6:,.0f} MB of replay.")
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
    roles = "learners", "shards", "actors", "evaluators", "watchers"
    processes = [entry for role in roles for entry in found.get(role, ())]
    if processes:
        table(
            ["process", "pid", "node", "rows"],
            [[p["name"], p["pid"], p["node"][:12], p.get("size", "")] for p in processes],
        )
    if found.get("returns"):
        table(["task", "return"], [[name, readable(value)] for name, value in found["returns"].items()])


def choices() -> None:
    import gymnasium

    from habitus._reproduce import STUDIES, find_study
    from habitus.networks.torsos import TORSOS, NetworkKind
    from habitus.orchestration.config import catalogue
    from habitus.orchestration.config.files import presets
    from habitus.orchestration.config.schema import ROLES, kind_class
    from habitus.tasks.dmc import task_names

    summaries = {name: path.read_text(encoding="utf-8").splitlines()[0] for name, path in presets().items()}
    table(["preset", ""], [[name, line.removeprefix("# ")] for name, line in summaries.items()])
    print()
    kinds = [(role, name) for role in (*ROLES, "addons") for name in catalogue.names(role)]
    networks = [["control.network", name, TORSOS.find(name, NetworkKind).__doc__] for name in TORSOS.paths]
    table(
        ["section", "kind", ""],
        [[role, name, kind_class(role, {"kind": name}).__doc__] for role, name in kinds] + networks,
    )
    print()
    table(["study", ""], [[name, find_study(name).__doc__] for name in STUDIES])
    print("\ntasks\ngym/ID for any registered Gymnasium environment, gym/MODULE:ID for your own,")
    print("atari/GAME, procgen/GAME and metaworld/TASK if EnvPool is installed, and")
    print(" ".join(f"gym/{name}" for name in gymnasium.registry if name.startswith("habitus/")))
    print(textwrap.fill(" ".join(f"dmc/{name}" for name in sorted(task_names())), 100, break_on_hyphens=False))


def _differences(found: "Differences", file: TextIO) -> None:
    if not found.values:
        return
    rows: list[Sequence[str]] = [["settings that differ", *found.variants], *found.rows()]
    if len(found.variants) > max(_MOST_COLUMNS, len(rows)):
        rows = list(zip(*rows, strict=True))
    table(rows[0], rows[1:], file)
    _lines([*found.sentences(), ""], file)


def _lines(lines: Iterable[str], file: TextIO | None = None) -> None:
    for line in lines:
        print(visible(line), file=file)
