"""Minimum description length control (Moskovitz et al., 2023).

The default policy is the shortest description of the controls that have solved their tasks: it is
distilled from them under a sparsity prior, and the next control is drawn towards it.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from pydantic import field_validator
from torch import Tensor

from habitus.core.errors import InputError
from habitus.core.settings import Auto, Count, Natural, NonNegative, Positive, Share
from habitus.core.specs import EXPERIENCE, EpisodeFilter, Feed, PhaseSpec, RunSpec, TableSpec
from habitus.learners.batches import Batch, Request
from habitus.learners.defaults.penalty import Penalty, PenaltyConfig
from habitus.learners.kinds import ControlKind, Kind
from habitus.learners.optimiser import Optimiser
from habitus.learners.parts import Boundary, Context, Figures, Moment, Needs, Part, Step
from habitus.networks.distributions import Distribution, distribution_over, parameters_column
from habitus.networks.dropout import VariationalLinear, dropout_kl
from habitus.networks.policies import DISTRIBUTION, ActingPolicy, FeedForwardPolicy
from habitus.replay.views import Rows

TABLE = "distillation"

_SOLVED = 0.7
"""The share of the best possible return at which a task counts as solved."""
_UPDATES_BEFORE_USE = 500
"""A default that is learned beside the control guides it only after this many updates."""
_LABELS_AT_ONCE = 1024


class MdlcConfig(Kind):
    """MDL-C: a sparse default policy, distilled from solved tasks, guides the control."""

    kl: PenaltyConfig = PenaltyConfig()
    sample_weights: bool = False
    """Whether the KL is taken to a sample of the default's weights, and not to their means."""
    warm_up: bool = True
    """Whether the default acts during each warm-up."""
    return_threshold: Auto | float | None = "auto"
    """In a phase of several tasks, only episodes with at least this return are distilled. auto: 70% of the
    best possible return where that is known (700 in DeepMind Control), and otherwise none."""
    distill_after: Auto | Share = "auto"
    """The share of a phase after which its episodes are distilled as they come. auto: 1 (only at the end)
    for one task; for several, 0 with a threshold and 0.5 without."""
    final_states: Natural = 20_000
    """States of a phase without a threshold that its final control labels."""
    final_updates: Natural = 2000
    """Updates of the default at the end of each phase."""
    beta: NonNegative = 1.0
    """The weight of the sparsity prior: of the mean KL of a weight, against the mean KL of a state."""
    beta_ramp: tuple[Share, Share] = (0.4, 0.6)
    """The part of a phase's distillation over which that weight rises from 0."""
    capacity: Count = 200_000
    """Rows of the distillation table, which is a reservoir over the whole run."""
    batch_size: Count = 128
    """Of distillation, over all learners."""
    learning_rate: Positive = 1e-3
    """Of the default, and of a learned KL weight."""
    dropout_learning_rate: Positive = 1e-2
    """For the weights' log deviations, which have far to go."""

    @field_validator("beta_ramp")
    @classmethod
    def _rises(cls, ramp: tuple[float, float]) -> tuple[float, float]:
        if ramp[0] >= ramp[1]:
            raise ValueError("should be [start, end], with the start before the end")
        return ramp

    def check(self, run: RunSpec, control: ControlKind) -> None:
        if control.policy_spec(run) is None:
            raise InputError(f"mdlc copies the control's policy, and {control.kind} gives no policy_spec.")

    def tables(self, run: RunSpec) -> list[TableSpec]:
        columns = {**run.observation.columns, DISTRIBUTION: parameters_column(run.action)}
        return [
            TableSpec(
                name=TABLE,
                capacity=self.capacity,
                columns=columns,
                removal="reservoir",
                successors=False,
                persistent=True,
            )
        ]

    def feeds(self, run: RunSpec, phase: PhaseSpec) -> list[Feed]:
        start = self.start(run, phase)
        episodes = EpisodeFilter(
            from_step=phase.start + int(start * phase.steps), min_return=self.thresholds(run, phase)
        )
        return [Feed(table=self.tables(run)[0], episodes=episodes)] if start < 1 else []

    def thresholds(self, run: RunSpec, phase: PhaseSpec) -> dict[int, float]:
        if len(phase.weights) == 1 or self.return_threshold is None:
            return {}
        if self.return_threshold != "auto":
            return dict.fromkeys(phase.weights, self.return_threshold)
        return {task: _SOLVED * best for task in phase.weights if (best := run.tasks[task].best_return)}

    def start(self, run: RunSpec, phase: PhaseSpec) -> float:
        if self.distill_after != "auto":
            return self.distill_after
        if len(phase.weights) == 1:
            return 1.0
        return 0.0 if len(self.thresholds(run, phase)) == len(phase.weights) else 0.5

    def build(self, context: Context) -> "Mdlc":
        return Mdlc(self, context)


class Mdlc(Part):
    repeatable = True
    beta: Tensor

    def __init__(self, config: MdlcConfig, context: Context) -> None:
        super().__init__()
        self._config, self._context = config, context
        spec = context.control.policy_spec(context.run)
        assert spec is not None
        self.default = FeedForwardPolicy(spec.model_copy(update={"variational": True, "gated": True}), context.encoder)
        self._layers = [layer for layer in self.default.layers if isinstance(layer, VariationalLinear)]
        deviations = [layer.log_std for layer in self._layers]
        rest = [weight for name, weight in self.default.named_parameters() if not name.endswith("log_std")]
        self.optimiser = Optimiser(
            context.group, (rest, config.learning_rate), (deviations, config.dropout_learning_rate)
        )
        self.penalty = Penalty(config.kl, context.group, config.learning_rate)
        self.register_buffer("beta", torch.zeros(()), persistent=False)
        self._guiding = False
        self._updates = 0
        self._phases = 0
        """How many phases have been distilled."""
        self._ramp = config.beta_ramp
        """Where β rises, in terms of the `progress` of the steps to come."""

    def start_phase(self, phase: PhaseSpec) -> None:
        self.penalty = Penalty(self._config.kl, self._context.group, self._config.learning_rate)

    def needs(self, moment: Moment) -> Needs:
        config = self._config
        parallel = len(moment.phase.weights) > 1
        self._guiding = bool(self._phases or (parallel and self._updates >= _UPDATES_BEFORE_USE))
        start = config.start(self._context.run, moment.phase)
        self._ramp = (start + (1 - start) * config.beta_ramp[0], start + (1 - start) * config.beta_ramp[1])
        needs = self._distillation() if start < 1 and moment.progress >= start and moment.rows[TABLE] else Needs()
        shape = (self._context.control.batch_size, sum(self.default.spec.hidden))
        sampled = {"penalty": shape} if config.sample_weights and self._guiding else {}
        return Needs(needs.batches, {**needs.noise, **sampled}, mode=self._guiding)

    def observe(self, moment: Moment, block: Mapping[str, Batch]) -> Figures:
        if "labels" not in block:
            return {}
        self._updates += len(block["labels"].task)
        begin, end = self._ramp
        # Follow-the-regularised-leader: against the mean loss of k tasks, the prior weighs 1 / √k.
        beta = (
            self._config.beta * (self._phases + 1) ** -0.5 * min(1, max(0, (moment.progress - begin) / (end - begin)))
        )
        self.beta.fill_(beta)
        return {"beta": beta}

    def policy_loss(self, step: Step, batch: Batch, policy: Distribution) -> Tensor | None:
        if not self._guiding:
            return None
        with torch.no_grad():
            default = self.default.distribution(batch.inputs, step.noise.get("penalty"))
        term: Tensor = self.penalty(step, policy, default)
        return term

    def update(self, step: Step) -> None:
        batch = step.batches["labels"]
        control = distribution_over(self._context.run.action, batch[DISTRIBUTION])
        error = control.kl(self.default.distribution(batch.inputs, step.noise["dropout"])).mean()
        complexity = torch.stack([dropout_kl(layer.log_alpha()).mean() for layer in self._layers]).mean()
        self.optimiser.minimise(error + self.beta * complexity)
        step.log("distillation_loss", error)
        step.log("dropout_kl", complexity)

    def end_phase(self, boundary: Boundary) -> Iterator[Figures]:
        config, run, phase = self._config, self._context.run, boundary.moment.phase
        # Labels from a control that has not passed a task's threshold would teach failure.
        tasks = tuple(task for task in phase.weights if task not in config.thresholds(run, phase))
        states = config.final_states if boundary.holds(EXPERIENCE, tasks) else 0
        for done in range(0, states, _LABELS_AT_ONCE):
            batch = boundary.sample(Request(EXPERIENCE, Rows(), min(_LABELS_AT_ONCE, states - done), tasks=tasks))
            with torch.no_grad():
                labels = {DISTRIBUTION: boundary.policy(batch.inputs).parameters}
            boundary.write(TABLE, batch.task, {name: batch[name] for name in run.observation.columns} | labels)
            yield {}
        if boundary.moment.rows[TABLE]:
            # After distillation beside the control, the prior is already at its full weight.
            self._ramp = config.beta_ramp if config.start(run, phase) == 1 else (-1.0, 0.0)
            yield from boundary.train(self, self._distillation(), config.final_updates)
        self._phases += self._updates > 0

    def measure(self) -> Figures:
        if not self._updates:
            return {}
        assert self.default.gates is not None
        gates = self.default.gates.openness().detach()
        pruned = torch.cat([~layer.kept().flatten() for layer in self._layers]).float().mean()
        groups = self.default.spec.inputs.groups()
        return {"sparsity": pruned, **{f"gates/{name}": gates[at].mean() for name, at in groups.items()}}

    def policies(self) -> dict[str, ActingPolicy]:
        return {"default": self.default} if self._updates else {}

    def warmup_policy(self) -> str | None:
        return "default" if self._config.warm_up and self._phases else None

    def get_extra_state(self) -> dict[str, Any]:
        return {"updates": self._updates, "phases": self._phases}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self._updates, self._phases = state["updates"], state["phases"]

    def _distillation(self) -> Needs:
        size = self._config.batch_size
        return Needs(
            {"labels": Request(TABLE, Rows(), size, balanced=True)},
            {"dropout": (size, sum(self.default.spec.hidden))},
        )
