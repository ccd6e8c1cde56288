"""What the actors are to play next: the sampler's probabilities, and how far each task has drifted."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from habitus.core.messages import Behaviour, Receipt
from habitus.core.specs import PhaseSpec
from habitus.orchestration.config.plan import Plan
from habitus.tasks.drift import drift_values
from habitus.tasks.samplers import Sampler


class Curriculum:
    def __init__(self, plan: Plan, phase: PhaseSpec, state: Mapping[str, Any]) -> None:
        """`state` is from `state_dict`, or empty for a fresh start."""
        self._plan = plan
        self.behaviour = {task: Behaviour(*totals) for task, *totals in state.get("behaviour", ())}
        """On each task that drifts, over the whole run."""
        self.start_phase(phase)
        self.sampler.state |= {name: np.array(values) for name, values in state.get("sampler", {}).items()}

    def start_phase(self, phase: PhaseSpec) -> None:
        self.sampler = Sampler(self._plan.config.sampler, self._plan.run.tasks, phase)

    def count(self, receipt: Receipt) -> None:
        for episode in receipt.episodes:
            self.sampler.played(episode)
        self.sampler.overlong |= receipt.overlong
        added = {task: totals.plus(self.behaviour.get(task, Behaviour())) for task, totals in receipt.behaviour.items()}
        self.behaviour = self.behaviour | added  # Orders that are under way keep the old one.

    def drift(self, step: int) -> list[dict[str, float]]:
        """By task."""
        tasks = enumerate(self._plan.tasks)
        return [drift_values(task.drift, step, self.behaviour.get(index, Behaviour())) for index, task in tasks]

    def gauges(self, step: int) -> dict[str, float]:
        names, draws = [task.name for task in self._plan.run.tasks], self.sampler.draws()
        gauges = {
            f"drift/{n}/{of}": v
            for n, drifting in zip(names, self.drift(step), strict=True)
            for of, v in drifting.items()
        }
        if self._plan.config.sampler.adapts:
            gauges |= {
                f"sampler/{names[task]}": draws.probabilities[draws.tasks == task].sum() for task in set(draws.tasks)
            }
            gauges["sampler/arms_in_use"] = 1 / np.square(draws.probabilities).sum()
        return gauges

    def state_dict(self) -> dict[str, Any]:
        return {
            "behaviour": [(task, *totals) for task, totals in self.behaviour.items()],
            "sampler": {name: values.copy() for name, values in self.sampler.state.items()},
        }
