"""A search for settings, on Optuna (Akiba et al., 2019). Each trial is an ordinary run."""

import contextlib
import json
import math
import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from statistics import fmean
from typing import Any

from habitus.core.errors import DamagedDataError, InputError, RunError, optional_module
from habitus.core.numbers import readable
from habitus.core.paths import Location
from habitus.orchestration.config.files import Source, labelled, read_written
from habitus.orchestration.config.plan import Plan
from habitus.orchestration.config.schema import Config
from habitus.orchestration.config.search_settings import Range
from habitus.orchestration.storage.history import History
from habitus.orchestration.storage.resuming import check_startable, plan_after, plan_anew
from habitus.orchestration.storage.run_directory import RunDirectory
from habitus.orchestration.storage.sheets import rows_so_far
from habitus.orchestration.storage.stored_settings import MAY_CHANGE, differences
from habitus.orchestration.storage.writing import growing
from habitus.orchestration.sweeps.queue import Backlog, is_finished

_LOOK_SECONDS = 1.0
_TRIALS_BEFORE_PRUNING = 3
_SHARE_BEFORE_PRUNING = 0.25


class Trials(Backlog):
    """All that the search knows is in Optuna's journal, so the same command goes on after any end."""

    def __init__(self, source: Source, overrides: Sequence[str], out: Location, check: Callable[[Plan], None]) -> None:
        """`check` refuses a plan that the runtime could not train. Nothing is written until `open`."""
        super().__init__({}, out)
        self._optuna = optional_module("optuna", extra="search")
        self._source, self._overrides, self._check = source, overrides, check
        written = read_written(source, overrides)
        self.config = written.config()
        self._settings = self.config.search
        with labelled(written.label):
            if not self._settings.space:
                raise InputError("search.space is empty. Give it, as in {control.learning_rate: [1e-3, 3e-4]}.")
            if self._settings.prune and self.config.evaluation.every is None:
                raise InputError("search.prune needs evaluations on the way. Set evaluation.every, or prune to false.")
            self.plan = self._plan([], None)
            for key, values in self._settings.space.items():
                if key.partition(".")[0] in ("seed", "name", "search", "evaluation"):
                    raise InputError(f"search.space has {key}, which is no setting of how a run learns.")
                for value in (values.low, values.high) if isinstance(values, Range) else values:
                    with labelled(f"search.space: {key}={json.dumps(value)}"):
                        read_written(source, [*overrides, f"{key}={json.dumps(value)}"]).config()
        self._running: dict[Location, tuple[Any, Plan]] = {}
        self._pruned: set[Location] = set()
        self._looked_at = 0.0

    def open(self, say: Callable[[str], None]) -> None:
        optuna, self._say = self._optuna, say
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        journal = optuna.storages.journal.JournalFileBackend(str(growing(self.out / "journal.log")))
        warm_up = int(_SHARE_BEFORE_PRUNING * self.plan.run.steps)
        self._study = study = optuna.create_study(
            storage=optuna.storages.JournalStorage(journal),
            study_name="habitus",
            direction="maximize",
            pruner=optuna.pruners.MedianPruner(_TRIALS_BEFORE_PRUNING, n_warmup_steps=warm_up),
            load_if_exists=True,
        )
        free = {key: its for key, its in MAY_CHANGE.items() if key != "evaluation"}
        asked = self.config.model_dump(mode="json", exclude=free | {"search": {"trials", "final_seeds", "prune"}})
        for key, was, now in differences(study.user_attrs.get("config", asked), asked):
            raise InputError(f"{self.out} holds a search whose {key} is {was}, not {now}. Choose another --out.")
        study.set_user_attr("config", asked)
        study.sampler = optuna.samplers.TPESampler(
            seed=(self.config.seed + len(study.trials)) % 2**32, constant_liar=True
        )
        stopped = study.get_trials(states=[optuna.trial.TrialState.RUNNING])
        self._stopped = deque(optuna.Trial(study, trial._trial_id) for trial in stopped)

    def close(self) -> None:
        self._ended = self._study.trials

    @property
    def size(self) -> int:
        return self._settings.trials

    @property
    def left(self) -> int:
        return len(self._stopped) + max(0, self._settings.trials - len(self._study.get_trials(deepcopy=False)))

    def take(self) -> tuple[Location, Plan] | None:
        while self.left:
            trial = self._stopped.popleft() if self._stopped else self._study.ask()
            path = self.out / f"trial-{trial.number}"
            trial.set_user_attr("overrides", overrides := [*self._suggested(trial)])
            try:
                self._running[path] = trial, self._plan([*overrides, f"name=trial-{trial.number}"], path)
            except InputError as error:  # Settings that are each valid may not go together.
                self._fail(trial, f"cannot run: {error}")
            else:
                return path, self._running[path][1]
        return None

    def watch(self, running: Collection[Location]) -> None:
        if not self._settings.prune or time.monotonic() - self._looked_at < _LOOK_SECONDS:
            return
        self._looked_at = time.monotonic()
        for path in set(running) - self._pruned:
            if self._report(path) and self._running[path][0].should_prune():
                self._pruned.add(path)
        for path in self._pruned:  # A run that is starting takes a request for an old one.
            RunDirectory(path).stop_request.touch()

    def ended(self, path: Location, cause: str, to_go: int) -> None:
        self._report(path)
        trial, plan = self._running.pop(path)
        if is_finished(path, plan) and math.isfinite(value := self.objective(path, plan)):
            self._study.tell(trial, value)
            self._say(f"Trial {trial.number} earned {readable(value)}: {' '.join(trial.user_attrs['overrides'])}")
        elif path in self._pruned:
            self._study.tell(trial, state=self._optuna.trial.TrialState.PRUNED)
            self._say(f"Trial {trial.number} was pruned.")
        else:
            self._fail(trial, "has a failed evaluation." if is_finished(path, plan) else f"ended unfinished, {cause}")
        self._pruned.discard(path)

    def objective(self, path: Location, plan: Plan) -> float:
        """Of a finished run."""
        if self._settings.objective == "learning":
            return _learning_curve(path, plan, finished=True)[plan.run.steps]
        *_, (_, last) = _evaluations(path, plan).values()
        return fmean(last.get(task.name, math.nan) for task in plan.run.tasks)

    def rows(self) -> list[dict[str, Any]]:
        return [
            {
                "trial": trial.number,
                "state": trial.state.name.lower(),
                "objective": trial.value if trial.state.name == "COMPLETE" else None,
                "overrides": trial.user_attrs.get("overrides", []),
            }
            for trial in self._ended
        ]

    def winner(self) -> dict[str, Any]:
        if not (finished := [row for row in self.rows() if row["objective"] is not None]):
            raise RunError(f"no trial in {self.out} finished. Each has a train.log.")
        return max(finished, key=lambda row: row["objective"])

    def _suggested(self, trial: Any) -> Iterator[str]:
        for key, values in self._settings.space.items():
            if isinstance(values, Range):
                whole = isinstance(values.low, int) and isinstance(values.high, int)
                suggest = trial.suggest_int if whole else trial.suggest_float
                yield f"{key}={suggest(key, values.low, values.high, log=values.log)!r}"
            else:
                yield f"{key}={trial.suggest_categorical(key, [json.dumps(v, separators=(',', ':')) for v in values])}"

    def _plan(self, overrides: list[str], path: Location | None) -> Plan:
        history = path and History.of(RunDirectory(path))
        config: Config = read_written(self._source, [*self._overrides, *overrides, "search={}"]).config()
        plan = plan_after(history, config) if history else plan_anew(config)
        self._check(plan)
        if path:
            check_startable(plan, RunDirectory(path))
        return plan

    def _report(self, path: Location) -> bool:
        """Whether there was anything new."""
        trial, plan = self._running[path]
        known = self._study.get_trials(deepcopy=False)[trial.number].intermediate_values
        new = {}
        with contextlib.suppress(OSError, DamagedDataError):
            new = {step: mean for step, mean in _learning_curve(path, plan).items() if step not in known}
        for step, mean in new.items():
            trial.report(mean, step)
        return bool(new)

    def _fail(self, trial: Any, why: str) -> None:
        self._study.tell(trial, state=self._optuna.trial.TrialState.FAIL)
        self._say(f"Trial {trial.number} {why}")


def _evaluations(path: Location, plan: Plan) -> dict[int, tuple[int, dict[str, float]]]:
    """By step, the phase and the control's mean return on each task, as a share of its range where that is known."""
    ranges = {
        config.name: config.score_range or (0, best if (best := task.best_return or 0) > 0 else 1)
        for config, task in zip(plan.task_configs, plan.run.tasks, strict=True)
    }
    returns = defaultdict(list)
    for step, phase, task, policy, _, total, *_ in rows_so_far(RunDirectory(path).evaluations):
        if policy == "control" and task in ranges:
            low, high = ranges[task]
            returns[int(step), int(phase), task].append((float(total or "nan") - low) / (high - low))
    found: dict[int, tuple[int, dict[str, float]]] = {}
    for (at, in_phase, task), episodes in sorted(returns.items()):
        if len(episodes) >= plan.config.evaluation.episodes:
            found.setdefault(at, (in_phase, {}))[1][task] = fmean(episodes)
    return found


def _learning_curve(path: Location, plan: Plan, finished: bool = False) -> dict[int, float]:
    """By planned step, the mean so far on the tasks being trained.

    An evaluation stands for the steps since the last. The last of a phase also stands for any that it left out.
    """
    curve, total, before, at, mean = {}, 0.0, 0, 0, 0.0
    for step, (index, returns) in _evaluations(path, plan).items():
        phase = plan.run.phases[index]
        names = [plan.run.tasks[task].name for task in phase.weights]
        if step and returns.keys() >= set(names):
            total, at = total + max(0, phase.start - at) * mean, max(at, phase.start)
            mean = fmean(returns[name] for name in names)
            total, at, before = total + (step - before) * mean, at + step - before, step
            curve[at] = total / at
    if finished:
        curve[plan.run.steps] = (total + (plan.run.steps - at) * mean) / plan.run.steps
    return curve
