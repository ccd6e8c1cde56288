"""Old trajectories as HiPPO coefficients, as Katakam (2024) proposes."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field

from habitus.extend import (
    ArraySpec,
    Batch,
    Boundary,
    Capability,
    Context,
    ControlKind,
    Count,
    EpisodeFilter,
    Feed,
    InputError,
    PhaseSpec,
    Recalled,
    Request,
    RunSpec,
    Step,
    Stream,
)
from habitus.learners.retention.cloning import MEMORY, RECENT, Arrays, Cloner, CloningKind
from habitus.networks.heads import action_vector, nearest_action
from habitus.networks.policies import DISTRIBUTION


class HippoConfig(CloningKind):
    """Keeps old trajectories as a few coefficients each, and decodes steps from them."""

    use: Literal["cloning", "transitions"] = "cloning"
    """What old trajectories are for. cloning: it keeps states and the policy's outputs, and clones those. transitions:
    it keeps states, actions and rewards, which replace `batch_size` of the control's own, and at most half."""
    length: Count = 16
    """Episodes are cut into trajectories of at most this many actions."""
    coefficients: Annotated[Count, Field(ge=2, le=128)] = 8
    """The number of coefficients that stand for each signal of a trajectory."""
    basis: Literal["legendre", "samples"] = "legendre"
    """What the coefficients are. legendre: those of HiPPO-LegS. samples: evenly spaced steps, for comparison."""

    def provides(self) -> set[Capability]:
        return super().provides() | self._mixing

    def requires(self, control: ControlKind) -> set[Capability]:
        replaying = {Capability.OFF_POLICY, Capability.LASTING_CONTROL} if self._mixing else set()
        return super().requires(control) | replaying

    def excludes(self, control: ControlKind) -> set[Capability]:
        return super().excludes(control) | self._mixing

    @property
    def _mixing(self) -> set[Capability]:
        return {Capability.MIXED_BATCHES} if self.use == "transitions" else set()

    def check(self, run: RunSpec, control: ControlKind) -> None:
        if run.observation.symbols or run.observation.images or run.observation.mask_width:
            raise InputError(
                "hippo smooths observations over time, and discrete ones, images and action masks do not survive that. "
                "Use rehearsal."
            )
        if run.history_size:
            raise InputError("hippo keeps single observations, and not their history. Use rehearsal.")
        for phase in run.phases:
            if phase.steps < max(run.tasks[task].time_limit or 0 for task in phase.weights):
                raise InputError(f"hippo keeps whole episodes, and phase {phase.index} may be over before one is.")

    def inert(self, run: RunSpec, control: ControlKind) -> dict[str, bool]:
        return {"weight": self.use == "transitions"}

    def memory_columns(self, run: RunSpec) -> dict[str, ArraySpec]:
        signals = super().memory_columns(run)
        if self.use == "transitions":
            signals = {**run.observation.columns, "action": ArraySpec(shape=(run.action.width,)), "reward": ArraySpec()}
        return Recalled.columns(signals, self.coefficients)

    def feeds(self, run: RunSpec, control: ControlKind, phase: PhaseSpec) -> list[Feed]:
        return [Feed(table=self.tables(run, control)[0], episodes=EpisodeFilter())]

    def build(self, context: Context) -> "Hippo":
        return Hippo(self, context)


class Hippo(Cloner):
    def __init__(self, config: HippoConfig, context: Context) -> None:
        control, size, view = context.control, config.batch_size, Recalled(config.basis)
        if config.use == "transitions":
            size = min(size, -(-control.batch_size // 2))
            view = Recalled(config.basis, control.action_discount(context.run))
        super().__init__(config, context, Request(MEMORY, view, size, balanced=True, for_control=True))
        self._config = config

    def mix(self, step: Step, batch: Batch) -> Batch:
        if self._config.use == "cloning":
            return batch
        old = step.batches["old"]
        action = nearest_action(
            self._context.run.action, old["action"], self._context.preprocessor.available(old.inputs)
        )
        return batch.mixed(Batch({**old.columns, "action": action}), append=False)

    def _recollect(self, boundary: Boundary) -> Iterator[tuple[int, Arrays]]:
        if not (total := boundary.moment.rows[RECENT]):
            return
        batch, length = boundary.sample(Request(RECENT, Stream(1), total)), self._config.length
        ends = [0, *(batch["last"].nonzero()[:, 0] + 1).tolist()]
        for begin, end in pairwise(ends):
            # Equal parts, so that none is a stub.
            cuts = np.linspace(begin, end, -(-(end - begin) // length) + 1).round().astype(int)
            rows = [self._compressed(Batch({n: c[a:b] for n, c in batch.columns.items()})) for a, b in pairwise(cuts)]
            yield (
                int(batch.task[begin]),
                self._stored({name: np.stack([row[name] for row in rows]) for name in rows[0]}),
            )

    def _compressed(self, steps: Batch) -> Arrays:
        """Each signal has a point for the last observation too, where the action and the reward are repeated."""
        config = self._config
        signals = {
            name: torch.cat([steps[name], steps.following(name)[-1:]]) for name in self._context.run.observation.columns
        }
        if config.use == "cloning":
            signals[DISTRIBUTION] = self._labels(torch.cat([steps.inputs, steps.next_inputs[-1:]]))
        else:
            taken = {"action": action_vector(self._context.run.action, steps["action"]), "reward": steps["reward"]}
            signals |= {name: torch.cat([signal, signal[-1:]]) for name, signal in taken.items()}
        narrowed = self._narrowed(int(steps.task[0]), signals)
        return Recalled(config.basis).encode(narrowed, config.coefficients, terminated=not steps["discount"][-1])
