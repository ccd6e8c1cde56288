"""What memories under a byte budget share: at the end of a phase, its last steps are labelled and kept."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor

from habitus.core.errors import InputError
from habitus.core.seeds import derive_seed
from habitus.core.settings import Count, Positive
from habitus.core.spaces import VECTOR, Arrays, ArraySpec
from habitus.core.specs import RunSpec, TableSpec
from habitus.learners.batches import Batch, Request
from habitus.learners.kinds import ControlKind
from habitus.learners.parts import Boundary, Context, Figures, Moment, Needs, Step
from habitus.learners.retention.base import Retainer, RetentionKind
from habitus.networks.distributions import Distribution, distribution_over
from habitus.networks.policies import DISTRIBUTION

RECENT, MEMORY = "recent", "memory"


class CloningKind(RetentionKind):
    bytes: Count = 1_000_000
    """The size of the memory, over all shards. Each task has an equal share."""
    half_precision: bool = False
    """Whether numbers are kept in float16, so that twice as many fit."""
    recent: Count = 10_000
    """How many of the last transitions of a phase the memory is chosen from."""
    weight: Positive = 1.0
    """Of the KL from what the policy did in a remembered state at the end of that state's phase."""
    batch_size: Count = 128
    """Remembered states in each of the control's updates, over all learners."""

    def check(self, run: RunSpec, control: ControlKind) -> None:
        super().check(run, control)
        if (policy := control.policy_spec(run)) and policy.memory:
            raise InputError(f"{self.kind} recalls single states. Set control.memory to 0, or use clear or ewc.")

    def tables(self, run: RunSpec, control: ControlKind) -> list[TableSpec]:
        steps = {**run.observation.columns, "action": run.action.column, "reward": ArraySpec()}
        return [
            TableSpec(name=RECENT, capacity=self.recent, columns=steps),
            TableSpec(
                name=MEMORY,
                capacity=self.bytes,
                columns=self.memory_columns(run),
                removal="budget",
                successors=False,
                persistent=True,
            ),
        ]

    def memory_columns(self, run: RunSpec) -> dict[str, ArraySpec]:
        """At their widest. A distribution has its means and deviations on one axis, and the motors on the last."""
        return {
            **run.observation.columns,
            DISTRIBUTION: ArraySpec(shape=(2 - bool(run.action.choices), run.action.width)),
        }


class Cloner(Retainer):
    """A subclass turns recent steps into rows of the memory."""

    row_bytes: Tensor

    def __init__(self, config: CloningKind, context: Context, request: Request) -> None:
        super().__init__(context)
        self._weight, self._budget, self._request = config.weight, config.bytes, request
        self._floats = np.float16 if config.half_precision else np.float32
        self.register_buffer("row_bytes", torch.zeros(len(context.run.tasks), dtype=torch.int64))

    def needs(self, moment: Moment) -> Needs:
        return Needs({"old": self._request}) if moment.rows[MEMORY] else Needs()

    def policy_loss(self, step: Step, batch: Batch, policy: Distribution) -> Tensor | None:
        if (old := step.batches.get("old")) is None or DISTRIBUTION not in old.columns:
            return None
        then = distribution_over(self._context.run.action, old[DISTRIBUTION].flatten(1))
        then = then.within(self._context.encoder.available(old.inputs)).normalised()
        kl = then.kl(self._context.policy().distribution(old.inputs)).mean()
        step.log("cloning_loss", kl)
        return self._weight * kl

    def consolidate(self, boundary: Boundary) -> Iterator[Figures]:
        run, phase, group = self._context.run, boundary.moment.phase, self._context.group
        rng = np.random.default_rng(derive_seed(run.seed, "memory", phase.index, group.rank))
        share = self._budget // len({task for own in run.phases[: phase.index + 1] for task in own.weights})
        chosen: dict[int, list[Arrays]] = {task: [] for task in phase.weights}
        for task, rows in self._recollect(boundary):
            chosen[task].append(rows)
            yield {}
        for task, parts in chosen.items():
            columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]} if parts else {}
            size = sum(column[:1].nbytes for column in columns.values())
            count = len(next(iter(columns.values()), ()))
            kept = rng.permutation(count)[: -(-share // ((size or 1) * group.size))]
            boundary.write(
                MEMORY, torch.full((len(kept),), task), {n: torch.from_numpy(c[kept]) for n, c in columns.items()}
            )
            self.row_bytes[task] = max(size, int(self.row_bytes[task]))
        self.row_bytes.copy_(group.of_first(self.row_bytes.double()).round())
        self.memory_bytes = sum(rows * int(self.row_bytes[task]) for task, rows in boundary.counts(MEMORY).items())

    def _recollect(self, boundary: Boundary) -> Iterator[tuple[int, Arrays]]:
        """Rows that the memory may keep, each time of one task."""
        raise NotImplementedError

    @torch.no_grad()
    def _labels(self, inputs: Tensor) -> Tensor:
        parameters = self._context.policy().distribution(inputs).parameters
        return parameters.unflatten(-1, (-1, self._context.run.action.width))

    def _narrowed(self, task: int, columns: Mapping[str, Tensor]) -> Arrays:
        """Without the padding that other tasks' spaces call for."""
        spec = self._context.run.tasks[task]
        widths = {VECTOR: spec.observation.vector_width, DISTRIBUTION: spec.action.width, "action": spec.action.width}
        return {name: column.numpy(force=True)[..., : widths.get(name)] for name, column in columns.items()}

    def _stored(self, rows: Arrays) -> Arrays:
        most = np.finfo(self._floats).max
        return {n: c.clip(-most, most).astype(self._floats) if c.dtype.kind == "f" else c for n, c in rows.items()}
