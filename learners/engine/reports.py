"""What a learner tells the coordinator of its agent: metrics, skipped steps and snapshots."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor

from habitus.core.errors import RunError
from habitus.core.spaces import Arrays
from habitus.core.specs import ActingSpan, PhaseSpec
from habitus.learners.engine.agent import Agent
from habitus.learners.engine.parts import Metrics, Scalars
from habitus.learners.engine.race import Choice
from habitus.learners.engine.td_errors import as_priorities
from habitus.learners.engine.transfers import Download
from habitus.networks.policies import ActingPolicy
from habitus.networks.snapshots import Portable, serialise


@dataclass(frozen=True)
class Broadcast:
    """Snapshots of the agent at one instant."""

    policies: dict[str, bytes]
    estimators: dict[str, bytes]
    spans: Sequence[ActingSpan] = ()
    """When other policies act than the control. Where two overlap, the later one counts."""
    players: Mapping[str, bytes] = field(default_factory=dict)
    """What actors run, by name."""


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
    choices: Sequence[Choice] = ()
    priorities: Arrays | None = None
    """They go no further than the learner."""


class PendingReport:
    """The agent as it is once the updates that are queued so far are made. A GPU may go on with later ones."""

    def __init__(self, agent: Agent, phase: PhaseSpec, metrics: Metrics, updates: int, snapshots: bool) -> None:
        """`metrics` are those of the last `updates` updates."""
        self.updates, self._problems = updates, agent.programs.take_problems()
        self._spans = [span for part in agent.parts.values() for span in part.acting_spans(phase)]
        if agent.auto_reset:
            self._spans = agent.auto_reset.acting_spans(self._spans)
        self._networks: list[Mapping[str, Portable]] = []
        if snapshots:
            policies = _policies(agent)
            estimators = {role: net for role, part in agent.parts.items() if (net := part.value_estimator())}
            self._networks = [policies, estimators, _players(agent, policies, self._spans)]
        weights = [{name: net.state_dict() for name, net in networks.items()} for networks in self._networks]
        errors = agent.td_errors.take() if agent.td_errors else []
        tensors = dict(metrics), agent.take_skipped(), weights, agent.control.take_scores(), errors
        self._pending = self._report(*tensors) if agent.device.type == "cpu" else Download(tensors, agent.device)

    def result(self) -> Report:
        return self._pending if isinstance(self._pending, Report) else self._report(*self._pending.result())

    def _report(
        self,
        metrics: Metrics,
        skipped: dict[str, Tensor],
        weights: list[dict[str, Any]],
        scores: Tensor | None,
        errors: list[Tensor],
    ) -> Report:
        snapshots = [
            {name: serialise(net, copies[name]) for name, net in networks.items()}
            for networks, copies in zip(self._networks, weights, strict=True)
        ]
        return Report(
            {name: float(value) for name, value in metrics.items()},
            {role: int(count) for role, count in skipped.items() if count},
            Broadcast(snapshots[0], snapshots[1], self._spans, snapshots[0] | snapshots[2]) if snapshots else None,
            self._problems,
            None if scores is None else scores.numpy(),
            priorities=as_priorities(errors) if errors else None,
        )


def _policies(agent: Agent) -> dict[str, ActingPolicy]:
    """A part may give `control` in place of the control's own."""
    policies: dict[str, ActingPolicy] = {}
    for role, part in agent.parts.items():
        offered = part.policies()
        for name in sorted(offered.keys() & policies.keys() - {"control"}):
            agent.warnings.add(
                f"two parts have a policy called {name}, and only that of {role} is evaluated and saved."
            )
        policies |= offered
    return policies


def _players(
    agent: Agent, policies: Mapping[str, ActingPolicy], spans: Sequence[ActingSpan]
) -> dict[str, ActingPolicy]:
    """Those that are to act, and are not among `policies`."""
    players = {name: player for part in agent.parts.values() for name, player in part.players().items()}
    players |= agent.auto_reset.players() if agent.auto_reset else {}
    wanted = {"control", *(span.policy for span in spans)}
    for name in sorted(wanted - policies.keys() - players.keys()):
        raise RunError(f"a part asks for {name} to act, and no part has a policy of that name in its policies().")
    return {name: player for name, player in players.items() if name in wanted}
