"""What memories under a byte budget share: at the end of a phase, its last steps are labelled and kept."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor

from habitus.extend import (
    ActionSpec,
    ArraySpec,
    Batch,
    Boundary,
    Capability,
    Context,
    ControlKind,
    Count,
    Distribution,
    Feed,
    Metrics,
    Moment,
    Needs,
    PhaseSpec,
    Positive,
    Request,
    Retainer,
    RetentionKind,
    RunSpec,
    Step,
    Stream,
    TableSpec,
)
from habitus.networks.heads import distribution_over
from habitus.networks.policies import DISTRIBUTION
from habitus.networks.snapshots import tensors

RECENT, MEMORY = "recent", "memory"
_KEY = "key"
_AT_ONCE = 512

Arrays = dict[str, np.ndarray]


def _label_shape(action: ActionSpec) -> tuple[int, int]:
    return (1, action.width + action.numbers) if action.choices or action.sizes else (2, action.width)


class MemoryKind(RetentionKind):
    bytes: Count = 1_000_000
    """The size of the replay buffer of old states in bytes, over all shards. Each task has an equal share."""
    half_precision: bool = False
    """Whether numbers are kept in float16, so that twice as many fit."""
    recent: Count = 50_000
    """The number of a phase's last transitions from which its old states are chosen."""

    def excludes(self, control: ControlKind) -> set[Capability]:
        """It recalls single states."""
        return super().excludes(control) | {Capability.RECURRENCE}

    def tables(self, run: RunSpec, control: ControlKind) -> list[TableSpec]:
        steps = {**run.observation.columns, "action": run.action.column, "reward": ArraySpec()}
        return [
            TableSpec(name=RECENT, capacity=self.recent, columns=steps),
            TableSpec(
                name=MEMORY,
                capacity=self.bytes,
                columns={name: self._rounded(column) for name, column in self.memory_columns(run).items()},
                removal="budget",
                successors=False,
                persistent=True,
            ),
        ]

    def feeds(self, run: RunSpec, control: ControlKind, phase: PhaseSpec) -> list[Feed]:
        return [Feed(table=self.tables(run, control)[0])]

    def _rounded(self, column: ArraySpec) -> ArraySpec:
        return (
            column.model_copy(update={"dtype": "float16"})
            if self.half_precision and column.dtype == "float32"
            else column
        )

    def memory_columns(self, run: RunSpec) -> dict[str, ArraySpec]:
        """At their widest. A Gaussian has its means and deviations on one axis, and the dimensions on the last."""
        return {**run.observation.columns, DISTRIBUTION: ArraySpec(shape=_label_shape(run.action))}


class CloningKind(MemoryKind):
    weight: Positive = 0.5
    """The weight of the KL from what the policy did in an old state at the end of that state's phase."""
    batch_size: Count = 128
    """The number of old states in each of the control's updates, over all learners."""


class Rememberer(Retainer):
    """Turns recent steps into rows of the memory."""

    row_bytes: Tensor

    def __init__(self, config: MemoryKind, context: Context) -> None:
        super().__init__(context)
        self._budget, self._floats = config.bytes, np.float16 if config.half_precision else np.float32
        self.register_buffer("row_bytes", torch.zeros(len(context.run.tasks), dtype=torch.int64))

    def remembered(self, old: Batch) -> Distribution:
        """What the policy did in these rows of the memory."""
        then = distribution_over(self._context.run.action, old[DISTRIBUTION].flatten(1))
        return then.masked(self._context.preprocessor.available(old.inputs)).normalised()

    def consolidate(self, boundary: Boundary) -> Iterator[Metrics]:
        run, phase, group = self._context.run, boundary.moment.phase, self._context.group
        rng = np.random.default_rng(self._context.seed("memory", phase.index, group.rank))
        share = self._budget // len(
            {task for earlier_phase in run.phases[: phase.index + 1] for task in earlier_phase.weights}
        )
        chosen: dict[int, Arrays] = {task: {_KEY: np.zeros(0)} for task in phase.weights}
        source = self._recollect(boundary)
        while not group.all((found := next(source, None)) is None):  # Every learner must yield as often.
            yield {}
            if found is None:
                continue
            task, rows = found
            self.row_bytes[task] = size = sum(column[:1].nbytes for column in rows.values())
            # The rows with the lowest random keys so far are a uniform sample.
            rows[_KEY] = rng.random(len(rows[next(iter(rows))]))
            rows = {name: np.concatenate([chosen[task].get(name, new[:0]), new]) for name, new in rows.items()}
            kept = rows[_KEY].argsort()[: -(-share // (size * group.size))]
            chosen[task] = {name: column[kept] for name, column in rows.items()}
        for task, rows in chosen.items():
            boundary.write(MEMORY, torch.full((len(rows.pop(_KEY)),), task), tensors(rows))
        # A learner that had no row of a task does not know their size.
        sizes, known = group.mean([self.row_bytes.double(), (self.row_bytes > 0).double()])
        self.row_bytes.copy_((sizes / known).nan_to_num().round())
        self.memory_bytes = sum(rows * int(self.row_bytes[task]) for task, rows in boundary.counts(MEMORY).items())

    def _recollect(self, boundary: Boundary) -> Iterator[tuple[int, Arrays]]:
        """Rows that the memory may keep, each time of one task."""
        total = boundary.moment.rows[RECENT]
        for done in range(0, total, _AT_ONCE):
            batch = boundary.sample(Request(RECENT, Stream(1), min(_AT_ONCE, total - done)))
            columns = {name: batch[name] for name in self._context.run.observation.columns}
            columns[DISTRIBUTION] = self._labels(batch.inputs)
            for task in batch.task.unique().tolist():
                task_rows = {name: column[batch.task == task] for name, column in columns.items()}
                yield task, self._stored(self._narrowed(task, task_rows))

    @torch.no_grad()
    def _labels(self, inputs: Tensor) -> Tensor:
        parameters = self._context.policy().distribution(inputs).parameters
        return parameters.unflatten(-1, _label_shape(self._context.run.action))

    def _narrowed(self, task: int, columns: Mapping[str, Tensor]) -> Arrays:
        """Without the padding that other tasks' spaces call for."""
        spec = self._context.run.tasks[task]
        widths = {**spec.widths, DISTRIBUTION: _label_shape(spec.action)[1]}
        return {name: column.numpy(force=True)[..., : widths.get(name)] for name, column in columns.items()}

    def _stored(self, rows: Arrays) -> Arrays:
        most = np.finfo(self._floats).max
        return {n: c.clip(-most, most).astype(self._floats) if c.dtype.kind == "f" else c for n, c in rows.items()}


class Cloner(Rememberer):
    """Holds the control's policy to what the memory has."""

    def __init__(self, config: CloningKind, context: Context, request: Request) -> None:
        super().__init__(config, context)
        self._weight, self._request = config.weight, request

    def needs(self, moment: Moment) -> Needs:
        return Needs({"old": self._request}) if moment.rows[MEMORY] else Needs()

    def policy_loss(self, step: Step, batch: Batch, policy: Distribution) -> Tensor | None:
        if (old := step.batches.get("old")) is None or DISTRIBUTION not in old.columns:
            return None
        kl = self.remembered(old).kl(self._context.policy().distribution(old.inputs)).mean()
        step.log("cloning_loss", kl)
        return self._weight * kl
