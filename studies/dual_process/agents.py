"""The one agent of these studies, recurrent A2C with MDL-C, and its ablations."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from habitus.actors.probes import Probe
from habitus.analysis.experiments import Variant
from habitus.studies.bench import default_policy, probe

Key = TypeVar("Key")

MDLC, NO_DEFAULT, NO_DROPOUT = "MDL-C", "no default", "no dropout"
THESIS = "With Table 5.1's settings"
_GATE_RATE = 3e-4


@dataclass(frozen=True)
class Scale:
    updates: int
    batch: int
    """Unrolls in an update, each from an environment of its own."""
    memory: int
    learning_rate: float
    seeds: int = 8
    thesis_share: float = 1.0
    """The share of the thesis's updates that the runs with its settings make."""


@dataclass(frozen=True)
class Design:
    """How a study trains at a scale. If every episode is one unroll long, each update is on whole episodes."""

    scale: Scale
    unroll: int
    discount: float = 0.9
    replayed: int = 20
    """The default is distilled from the steps of this many of the latest updates."""

    @property
    def steps_an_update(self) -> int:
        return self.scale.batch * self.unroll

    def phase(self, env: str, name: str = "", length: float = 1, **kwargs: Any) -> dict[str, Any]:
        task = {"id": f"gym/habitus/{env}-v0", "name": name or env, "kwargs": kwargs}
        return {"tasks": task, "steps": round(length * self.scale.updates) * self.steps_an_update}

    def config(self, *phases: Mapping[str, Any]) -> dict[str, Any]:
        scale = self.scale
        network = {"hidden": [], "lstm_size": scale.memory, "learning_rate": scale.learning_rate, "reset": False}
        losses = {"discount": self.discount, "value_weight": 0.05, "entropy_weight": 0}
        rounds = {"synchronous": True, "batch_size": scale.batch, "unroll": self.unroll}
        return {
            "seed": 101,
            "phases": list(phases),
            "control": {"kind": "impala", **network, **losses, **rounds},
            "actors": {"envs": scale.batch, "unroll": self.unroll},
            "replay": {"shards": 1},
            "evaluation": {"every": None, "episodes": 1},
        }

    @classmethod
    def of_thesis(cls, scale: Scale, updates: int, unroll: int, memory: int = 48, discount: float = 0.9) -> "Design":
        """With the one configuration of Table 5.1, which has an update for each episode."""
        own = Scale(max(1, round(scale.thesis_share * updates)), 1, memory, 7e-4, scale.seeds)
        return cls(own, unroll, discount, replayed=100_000 // unroll)

    def thesis_default(self, weight: float = 0.1, beta: float | None = 1, *settings: str) -> Sequence[str]:
        """As in 5.A: an episode has one sample of the weights, and all learn at one rate, under the whole prior."""
        rate = self.scale.learning_rate
        sampled = ["sample_weights=true", "hold_weights=true", "beta_ramp=[0, 1e-6]", f"dropout_learning_rate={rate}"]
        own = ["kl.direction=reverse", f"gate_learning_rate={rate}", *sampled * (beta is not None)]
        return self.default(weight, beta, *own, *settings)

    def default(self, weight: float, beta: float | None, *settings: str) -> Sequence[str]:
        """A default that is distilled, and guides, from the first update. Without a `beta`, it has no dropout."""
        steps, rate = self.steps_an_update, self.scale.learning_rate
        always = ["distill_after=0", "guide_after=0", "final_updates=0", "trial=false", "keep=newest"]
        sizes = [f"capacity={self.replayed * steps}", f"batch_size={steps}", f"learning_rate={rate}"]
        sizes.append(f"gate_learning_rate={_GATE_RATE}")
        shared = [*always, *sizes, "kl.rule=fixed", f"kl.weight={weight}"]
        if beta is None:
            return default_policy("rpo", *shared, *settings)
        dropout = [f"beta={beta}", "beta_ramp=[0, 0.5]", f"dropout_learning_rate={5 * rate}"]
        return default_policy("mdlc", *shared, *dropout, *settings)


def by_seed(
    variant: Variant, measure: Callable[[Probe], Mapping[Key, Any]], phase: int | None = None
) -> dict[Key, np.ndarray]:
    """Each thing that `measure` names, with a leading axis of seeds."""
    return stacked([measure(probe(record, phase)) for record in variant.records])


def stacked(rows: Sequence[Mapping[Key, Any]]) -> dict[Key, np.ndarray]:
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def gates(probe: Probe) -> dict[str, float]:
    return {name: float(gate.mean()) for name, gate in probe.gates.items()}


def withheld(default: Sequence[str], *parts: str) -> Sequence[str]:
    """That default without dropout, but with these parts hidden from it by hand: a habit that is sure to be one."""
    return [*default, *default_policy("manual_ia", f"hide=[{', '.join(parts)}]")]
