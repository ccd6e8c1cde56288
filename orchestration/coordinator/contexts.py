"""Where phases are hidden: which of the agent's contexts has met which task. Only metrics may use this."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from habitus.core.messages import Receipt
from habitus.core.specs import PhaseSpec


class Contexts:
    def __init__(self, state: Mapping[str, Any]) -> None:
        """`state` is from `state_dict`, or empty for a fresh start."""
        self._steps = Counter({(task, context): steps for task, context, steps in state.get("steps", ())})
        """In each task's latest phase."""

    def start_phase(self, phase: PhaseSpec) -> None:
        self._steps = Counter({pair: steps for pair, steps in self._steps.items() if pair[0] not in phase.weights})

    def count(self, receipt: Receipt, context: int) -> None:
        self._steps.update({(task, context): steps for task, (steps, _) in receipt.earned.items()})

    def by_task(self, tasks: int, phase: PhaseSpec, present: int) -> list[int]:
        """That in which each is played: for an earlier task, the one that had most of its latest phase."""
        most = dict(pair for pair, _ in reversed(self._steps.most_common()))
        return [present if task in phase.weights else most.get(task, present) for task in range(tasks)]

    def state_dict(self) -> dict[str, Any]:
        return {"steps": [(*pair, steps) for pair, steps in self._steps.items()]}
