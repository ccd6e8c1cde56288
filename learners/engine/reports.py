"""What a learner tells the coordinator of its agent: figures, skipped steps and snapshots."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import get_args

import numpy as np

from habitus.core.specs import Stage
from habitus.learners.engine.agent import Agent
from habitus.learners.engine.parts import Metrics, Scalars
from habitus.learners.engine.transfers import Download
from habitus.networks.snapshots import Portable, serialise


@dataclass(frozen=True)
class Broadcast:
    """Snapshots of the agent at one instant."""

    policies: dict[str, bytes]
    estimators: dict[str, bytes]
    acting: Mapping[Stage, str] = field(default_factory=dict)
    """The policy that acts in a stage, where that is not the control."""


@dataclass(frozen=True)
class Report:
    metrics: Scalars = field(default_factory=dict)
    skipped: dict[str, int] = field(default_factory=dict)
    """By role, updates whose gradient was not finite."""
    broadcast: Broadcast | None = None
    problems: Sequence[str] = ()
    """Why updates are slower than they could be."""
    scores: np.ndarray | None = None
    """As `Control.take_scores` gives them."""
    warnings: Sequence[str] = ()


class PendingReport:
    """The agent as it is once the updates that are queued so far are made. A GPU may go on with later ones."""

    def __init__(self, agent: Agent, metrics: Metrics, updates: int, snapshots: bool) -> None:
        """`metrics` are those of the last `updates` updates."""
        self.updates, self._problems = updates, agent.programs.take_problems()
        parts = agent.parts.values()
        self._acting = {s: name for s in get_args(Stage) for part in parts if (name := part.acting_policy(s))}
        self._networks: list[Mapping[str, Portable]] = []
        if snapshots:
            self._networks.append({name: net for part in parts for name, net in part.policies().items()})
            self._networks.append({name: net for part in parts for name, net in part.estimators().items()})
        weights = [{name: net.state_dict() for name, net in networks.items()} for networks in self._networks]
        self._download = Download(
            (dict(metrics), agent.take_skipped(), weights, agent.control.take_scores()), agent.device
        )

    def result(self) -> Report:
        metrics, skipped, weights, scores = self._download.result()
        snapshots = [
            {name: serialise(net, copies[name]) for name, net in networks.items()}
            for networks, copies in zip(self._networks, weights, strict=True)
        ]
        return Report(
            {name: float(value) for name, value in metrics.items()},
            {role: int(count) for role, count in skipped.items() if count},
            Broadcast(snapshots[0], snapshots[1], self._acting) if snapshots else None,
            self._problems,
            None if scores is None else scores.numpy(),
        )
