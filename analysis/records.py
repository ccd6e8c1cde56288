"""What a run's directory holds, read without the run's code."""

import contextlib
import itertools
import json
import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np
from ruamel.yaml import YAML, YAMLError

from habitus.analysis.curves import EMPTY, Curve, Phase
from habitus.analysis.settings import Resolved, resolve
from habitus.analysis.sheets import Episode, damaged, read_episodes
from habitus.configs.upgrades import upgraded
from habitus.core import codec
from habitus.core.errors import DamagedDataError, InputError
from habitus.core.manifests import MANIFEST, TRUNKS, planned_steps, read_json, read_manifest
from habitus.core.paths import Location, on_disk, relative
from habitus.core.task_spec import TaskSpec


class Record:
    def __init__(self, path: Location) -> None:
        self.path = path
        manifest = read_manifest(path)
        self._withdrawn = list(manifest.get("former_tasks", ()))
        self.best_returns: dict[str, float | None] = {task["name"]: task["best_return"] for task in manifest["tasks"]}
        """By task, in the run's order."""
        self._summary = read_json(path / "summary.json")
        self.finished = bool(self._summary.get("finished"))
        self.steps_not_taken = {int(at): steps for at, steps in self._summary.get("steps_not_taken", {}).items()}
        """By the index of each phase that was ended early."""
        self._lost: Mapping[str, int] = self._summary.get("rows_lost_until", {})
        """For each CSV file that a resume found deleted, the step up to which its rows are gone."""

    @cached_property
    def config(self) -> dict[str, Any]:
        file = self.path / "config.yaml"
        try:
            config = upgraded(YAML(typ="safe", pure=True).load(file.read_bytes()))
            steps = sum(phase["steps"] for phase in config["phases"])
            if (self.finished and "steps" in self._summary and planned_steps(self._summary) != steps) or not {
                "name",
                "seed",
                "control",
            } <= config.keys():
                raise ValueError("it is not all of the config with which the run finished")
        except (OSError, YAMLError, KeyError, TypeError, ValueError) as error:
            raise damaged(file, str(error)) from None
        return config

    @cached_property
    def reached(self) -> int:
        """The step up to which it has been trained. Of an unfinished run, that of its last checkpoint."""
        return self.phases[-1].stop if self.finished else int(self._summary.get("steps", 0))

    @cached_property
    def settings(self) -> Resolved:
        return resolve(self.config, self._task_specs(), self.tasks_with_success)

    @cached_property
    def phases(self) -> list[Phase]:
        phases = self.config["phases"]
        steps = [phase["steps"] - self.steps_not_taken.get(index, 0) for index, phase in enumerate(phases)]
        return [
            Phase(stop - taken, stop, tuple(dict.fromkeys(task["name"] for task in phase["tasks"])))
            for phase, taken, stop in zip(phases, steps, itertools.accumulate(steps), strict=True)
        ]

    @cached_property
    def returns(self) -> Mapping[str, Curve]:
        """By task, the control's mean return in each evaluation. It is NaN where an episode is missing."""
        return self._curves(lambda episode: episode.total)

    @cached_property
    def successes(self) -> Mapping[str, Curve]:
        """Likewise its rate of success. An episode that reported none has not succeeded."""
        return self._curves(lambda episode: episode.success or 0)

    @cached_property
    def tasks_with_success(self) -> set[str]:
        return {episode.task for episode in [*self._evaluated, *self._trained] if episode.success is not None}

    @cached_property
    def episodes(self) -> Mapping[str, list[tuple[int, float]]]:
        """By task, the step and return of each training episode. A NaN stands for a phase's lost or future ones."""
        points = defaultdict(list)
        for phase in (phase for phase in self.phases if phase.start < self._lost.get("episodes", 0)):
            points[phase.tasks[0]].append((phase.start + 1, math.nan))
        for episode in self._trained:
            points[episode.task].append((episode.step, episode.total))
        for phase in (phase for phase in self.phases if phase.stop > self.reached):
            points[phase.tasks[0]].append((max(phase.start, self.reached) + 1, math.nan))
        return points

    @cached_property
    def scalars(self) -> Mapping[str, Curve]:
        """By tag, the curves that TensorBoard shows."""
        from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

        if not (self.path / "tensorboard").is_dir():
            return {}
        logging.getLogger("tensorboard").setLevel(logging.ERROR)  # It warns of each resume.
        with on_disk(self.path / "tensorboard") as folder:
            events = EventAccumulator(str(folder), tensor_size_guidance={"scalars": 0}).Reload()
        points = {tag: events.Tensors(tag) for tag in events.Tags()["tensors"]}
        return {
            tag: Curve.of([p.step for p in events_of_tag], [p.tensor_proto.float_val[0] for p in events_of_tag])
            for tag, events_of_tag in points.items()
        }

    @property
    def failed_training_episodes(self) -> int:
        return self._dropped("Dropped an episode")

    def gaps(self) -> list[str]:
        """A sentence for each cause of an evaluation that has no value."""
        failed, late = defaultdict(list), defaultdict(list)
        for task, curve in self.returns.items():
            if steps := curve.steps[np.isnan(curve.values) & (curve.steps < self.reached + self.finished)].tolist():
                listed = ", ".join(map(str, steps[:5])) + f" and {len(steps) - 5} more" * (len(steps) > 5)
                failed[f"step{'s' * (len(steps) > 1)} {listed}"].append(task)
            if len(curve.steps) and curve.steps[0]:
                late[curve.steps[0]].append(task)
        return [
            *(
                f"In {self.path}, the evaluation of {', '.join(tasks)} at {steps} is missing, because episodes "
                "failed or their rows are gone."
                for steps, tasks in failed.items()
            ),
            *(
                f"In {self.path}, the first evaluation of {', '.join(tasks)} is at step {step}, so earlier ones are "
                "missing."
                for step, tasks in late.items()
            ),
        ]

    @cached_property
    def _evaluated(self) -> list[Episode]:
        return self._read("evaluations", "evaluation/control/")

    @cached_property
    def _trained(self) -> list[Episode]:
        return self._read("episodes", "training/")

    def _read(self, name: str, tags: str) -> list[Episode]:
        """Where the summary has no count of rows, the TensorBoard curves that begin with `tags` show a cut."""
        file, written = self.path / f"{name}.csv", self._summary.get("rows", {}).get(name)
        episodes = read_episodes(file, self.best_returns, written, self._withdrawn, growing=not self.finished)
        if written is not None or not self.finished:
            return episodes
        by_task: dict[str, list[int]] = {task: [] for task in self.best_returns}
        for episode in (episode for episode in episodes if episode.policy == "control"):
            by_task[episode.task].append(episode.step)
        for task, steps in by_task.items():
            logged = self.scalars.get(tags + task, EMPTY).steps
            # A point of training is the mean of the episodes since the last point.
            since = np.append(0, logged)[:-1] if name == "episodes" else logged
            for step in logged[np.searchsorted(steps, since) == np.searchsorted(steps, logged, side="right")]:
                raise damaged(file, f"it lacks the rows of {task} that the run logged by step {step}")
        return episodes

    @cached_property
    def _evaluations(self) -> Mapping[str, Mapping[int, Sequence[Episode]]]:
        """By task and step, the episodes of each evaluation that was due. One that is not whole has none."""
        found: dict[str, dict[int, list[Episode]]] = {task: defaultdict(list) for task in self.best_returns}
        for episode in (episode for episode in self._evaluated if episode.policy == "control"):
            found[episode.task][episode.step].append(episode)
        config, end = self.config.get("evaluation", {}), self.phases[-1].stop
        due = {
            0,
            *(phase.stop for phase in self.phases),
            *(step for evaluations in found.values() for step in evaluations),
        }
        due.add(self._lost.get("evaluations", 0))
        # The first release wrote no row for an episode that failed.
        if unwritten := self._dropped("Dropped an evaluation episode"):
            skipped = {event["due"] for event in self._events("evaluation_skipped")}
            due |= set(range(0, end, config.get("every") or end)) - skipped
        # A resume may have added tasks, and may have raised the number of episodes.
        resumed = max((event["step"] for event in self._events("resumed")), default=-1)

        def first(task: str) -> int:
            return min([resumed + 1, *found[task], *(phase.start + 1 for phase in self.phases if task in phase.tasks)])

        def whole(step: int, episodes: list[Episode]) -> list[Episode]:
            enough = len(episodes) >= config.get("episodes", 1) or (step <= resumed and not unwritten)
            return episodes if enough and not any(math.isnan(episode.total) for episode in episodes) else []

        def steps(task: str) -> list[int]:
            start, sparing = first(task), config.get("other_tasks") == "phase_end"
            idle = [p for p in self.phases if sparing and not any(f"{task}/".startswith(f"{t}/") for t in p.tasks)]
            return [step for step in due if step >= start and not any(p.start < step < p.stop for p in idle)]

        return {task: {step: whole(step, found[task][step]) for step in steps(task)} for task in found}

    def _curves(self, value: Callable[[Episode], float]) -> Mapping[str, Curve]:
        return {
            task: Curve.of(
                list(evaluations),
                [fmean(map(value, played)) if played else math.nan for played in evaluations.values()],
            )
            for task, evaluations in self._evaluations.items()
        }

    def _dropped(self, beginning: str) -> int:
        return sum(
            event["episodes"] for event in self._events("episode_dropped") if event["message"].startswith(beginning)
        )

    def _events(self, name: str) -> list[dict[str, Any]]:
        return self._event_log.get(name, [])

    @cached_property
    def _event_log(self) -> dict[str, list[dict[str, Any]]]:
        events = defaultdict(list)
        with contextlib.suppress(OSError), (self.path / "events.jsonl").open("rb") as file:
            for line in file:
                with contextlib.suppress(ValueError):  # A kill can tear a line.
                    event = json.loads(line)
                    events[event["event"]].append(event)
        return events

    def _task_specs(self) -> list[TaskSpec]:
        """They are stored with the policies, without which a run can still be reported."""
        try:
            saved = codec.unseal((self.path / "policies" / "latest.msgpack").read_bytes())
            return [*map(TaskSpec.model_validate, saved["tasks"])]
        except (OSError, DamagedDataError):
            return []


def find_records(folders: Iterable[Location], unfinished: bool = False) -> tuple[list[Record], list[str]]:
    """The runs in or below these folders, each once, and a sentence on each other run."""
    paths: dict[Location, None] = {}
    for folder in folders:
        found = [path.parent for path in folder.rglob(MANIFEST) if _is_run(path.parent)]
        found.sort(key=lambda path: (*path.parts, MANIFEST))
        found = [path for path in found if TRUNKS not in relative(path, folder).parts] or found
        if not found:
            raise InputError(f"{folder} holds no run." if folder.exists() else f"{folder} does not exist.")
        paths |= dict.fromkeys(path.resolve() for path in found)
    records, left_out = [], []
    for path in paths:
        try:
            record = Record(path)
        except (DamagedDataError, OSError) as error:
            left_out.append(f"Left out {path}: {str(error).removesuffix('.')}.")
            continue
        if record.finished or (unfinished and record.reached):
            records.append(record)
        else:
            left_out.append(f"Left out {path}, which is not finished{' and has no checkpoint' * unfinished}.")
    return records, left_out


def _is_run(folder: Location) -> bool:
    """Other programs have files called manifest.json too."""
    return (folder / "config.yaml").exists() or (folder / "evaluations.csv").exists()
