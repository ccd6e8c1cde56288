"""What most default policies share: they are distilled from the controls, and each control is drawn towards them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, Literal

import torch
from torch import Tensor

from habitus.core.errors import InputError
from habitus.core.settings import Auto, Count, Natural, Positive, Share
from habitus.core.specs import EXPERIENCE, ActingSpan, EpisodeFilter, Feed, PhaseSpec, RunSpec, TableSpec
from habitus.learners.bases.inheritance import check_fits, inherit
from habitus.learners.bases.kl_penalty import KlPenalty, KlSettings
from habitus.learners.engine.batches import Batch, Request
from habitus.learners.engine.capabilities import Capability
from habitus.learners.engine.kinds import Context, ControlKind, Kind
from habitus.learners.engine.optimiser import Optimiser
from habitus.learners.engine.parts import Boundary, Metrics, Moment, Needs, Part, Step
from habitus.networks.distributions import Distribution
from habitus.networks.heads import distribution_over, parameters_column
from habitus.networks.policies import DISTRIBUTION, ActingPolicy, Policy, PolicySpec
from habitus.networks.snapshots import deserialise
from habitus.networks.wrappers import Gates
from habitus.replay.views import Rows, Sequences

TABLE = "distillation"

_SOLVED = 0.7
"""The share of the best possible return at which a task counts as solved."""
_UPDATES_BEFORE_USE = 500
_LABELS_AT_ONCE = 1024


class DistilledKind(Kind):
    kl: KlSettings = KlSettings()
    trial: bool = True
    """Whether the default acts in the second half of each warm-up, which shows how far it is to be trusted."""
    starts_control: bool = False
    """Whether the control's policy starts each phase as a copy of the default."""
    start_from: str | None = None
    """The directory of another run, with whose latest default policy this one starts."""
    return_threshold: Auto | float | None = "auto"
    """In a phase of several tasks, only episodes with at least this return are distilled. auto: 70% of the
    best possible return where that is known and positive (700 in DeepMind Control), and otherwise none."""
    distill_after: Auto | Share = "auto"
    """The share of a phase after which its episodes are distilled as they come. auto: 0 with a threshold; without,
    0.5 for several tasks or a control with an LSTM, and otherwise 1 (only at the end)."""
    guide_after: Auto | Natural | None = "auto"
    """The number of its own updates after which the default guides the control, even before a phase has been distilled.
    null: it waits for that. auto: 500 in a phase of several tasks, and otherwise null."""
    final_states: Natural = 20_000
    """The number of states that the control labels at the end of a phase with no threshold, unless it has an LSTM."""
    final_updates: Natural = 4000
    """The number of updates that the default makes at the end of each phase."""
    capacity: Count = 200_000
    """The number of rows in the replay buffer for distillation, which lasts for the whole run."""
    keep: Literal["uniform", "newest"] = "uniform"
    """Which rows that buffer keeps once it is full: a uniform sample of all, or the newest."""
    batch_size: Count = 128
    """The number of steps in each batch of distillation, over all learners."""
    learning_rate: Positive = 1e-3
    """The learning rate of the default policy, and of a learned KL weight."""
    gate_learning_rate: Auto | Positive = "auto"
    """The learning rate of the default's input gates. Much above 0.001, they shut or open for good by chance.
    auto: `learning_rate`."""

    def provides(self) -> set[Capability]:
        return {Capability.RESTARTED_POLICY} if self.starts_control else set()

    def requires(self, control: ControlKind) -> set[Capability]:
        needed = {
            Capability.POLICY_NETWORK: True,
            Capability.STORED_DISTRIBUTIONS: self.kl.in_return and Capability.OFF_POLICY not in control.provides(),
            Capability.REPLACEABLE_ENTROPY: self.kl.replaces_entropy,
        }
        return {capability for capability in needed if needed[capability]}

    def check(self, run: RunSpec, control: ControlKind) -> None:
        if self.kl.replaces_entropy and self.kl.rule == "fading":
            raise InputError("a KL that fades cannot replace the entropy. Set kl.rule to fixed or learned.")
        if self.distill_after == 1 and sequence_length(control):
            raise InputError("a control with an LSTM is distilled from its episodes, so distill_after must be below 1.")
        if (self.starts_control or self.start_from) and not control.network.layered:
            raise InputError(
                f"{'starts_control' if self.starts_control else 'start_from'} works on the first layer of the policy, "
                f"and that of {control.network.kind} is not known. Use an mlp or a residual network."
            )
        if self.starts_control and control.policy_spec(run).std == "learned" and run.action.numbers:
            raise InputError(
                "the default's standard deviation depends on the state, and this control's does not, so it cannot "
                "be copied. Set starts_control to false."
            )
        if self.starts_control and (run.convolutions or run.history_size):
            raise InputError(
                "the default's gates on pixels, or on a history, cannot be copied into convolutions or a GRU. "
                "Set starts_control to false."
            )

    def inert(self, run: RunSpec, control: ControlKind) -> dict[str, bool]:
        tried = self.trial and any(control.pacing(run, phase).warmup_steps for phase in run.phases)
        return {
            "kl.fade": self.kl.rule != "fading",
            "kl.zero_reward_weight": self.kl.rule != "fading" or not tried,
            "kl.trusted_gain": self.kl.rule != "fading" or not tried,
            "kl.target": self.kl.rule != "learned",
            "trial": self.trial and not tried,
            "return_threshold": self.return_threshold is not None and all(len(p.weights) == 1 for p in run.phases),
            "final_states": bool(self.final_states and sequence_length(control)),
        }

    def tables(self, run: RunSpec, control: ControlKind) -> list[TableSpec]:
        length = sequence_length(control)
        return [
            TableSpec(
                name=TABLE,
                capacity=self.capacity,
                columns={**run.observation.columns, DISTRIBUTION: parameters_column(run.action)},
                removal="reservoir" if self.keep == "uniform" else "fifo",
                piece=length or 1,
                successors=bool(length),
                persistent=True,
            )
        ]

    def feeds(self, run: RunSpec, control: ControlKind, phase: PhaseSpec) -> list[Feed]:
        start = self.start(run, control, phase)
        episodes = EpisodeFilter(
            from_step=phase.start + int(start * phase.steps), min_return=self.thresholds(run, phase)
        )
        return [Feed(table=self.tables(run, control)[0], episodes=episodes)] if start < 1 else []

    def thresholds(self, run: RunSpec, phase: PhaseSpec) -> dict[int, float]:
        if len(phase.weights) == 1 or self.return_threshold is None:
            return {}
        if self.return_threshold != "auto":
            return dict.fromkeys(phase.weights, self.return_threshold)
        # A share of a best that is not positive says nothing of how near a return is to it.
        return {task: _SOLVED * best for task in phase.weights if (best := run.tasks[task].best_return or 0) > 0}

    def start(self, run: RunSpec, control: ControlKind, phase: PhaseSpec) -> float:
        if self.distill_after != "auto":
            return self.distill_after
        if len(self.thresholds(run, phase)) == len(phase.weights):
            return 0.0
        return 0.5 if len(phase.weights) > 1 or sequence_length(control) else 1.0

    def shape(self, control: PolicySpec) -> PolicySpec:
        """The default's network, given the control's."""
        shared = {key: getattr(control, key) for key in ("inputs", "action", "network", "lstm_size", "log_std")}
        return PolicySpec(**shared, wrappers=(Gates(),))

    def inheritance(
        self, run: RunSpec, control: ControlKind, policies_of: Callable[[str], Mapping[str, bytes]]
    ) -> bytes | None:
        if not self.start_from:
            return None
        if (snapshot := policies_of(self.start_from).get("default")) is None:
            raise InputError(f"{self.start_from} has learned no default policy.")
        check_fits(deserialise(snapshot, Policy).spec, self.shape(control.policy_spec(run)))
        return snapshot

    def error(self, control: Distribution, default: Distribution) -> Tensor:
        """What distillation minimises in each state."""
        return control.kl(default)

    def build(self, context: Context) -> "Distilled":
        return Distilled(self, context)


def sequence_length(control: ControlKind) -> int:
    """The steps in each sequence that a default with an LSTM learns from; 0 if it has none."""
    return control.sample_length if Capability.RECURRENCE in control.provides() else 0


class Distilled(Part):
    repeatable = True

    def __init__(self, config: DistilledKind, context: Context) -> None:
        super().__init__()
        assert context.policy_spec
        self._config, self._context = config, context
        self._length = sequence_length(context.control)
        self.default = Policy(config.shape(context.policy_spec))
        """With its own preprocessor, so that a task which it has not learned is shown to it in the units it knows."""
        by_rate = defaultdict(list)
        for name, weight in self.default.acting_parameters().items():
            by_rate[self.rate_of(name)].append(weight)
        self.optimiser = Optimiser(context.group, *((weights, rate) for rate, weights in by_rate.items()))
        self.penalty = self._new_penalty()
        self.updates = 0
        self.phases = 0
        """How many phases have been distilled."""
        self._tasks: set[int] = set()
        """Those that it has been trained on."""

    @property
    def adds_rewards(self) -> bool:
        return self._config.kl.in_return

    def start_phase(self, phase: PhaseSpec) -> None:
        self.penalty = self._new_penalty()
        self._start_control()

    def inherit(self, snapshot: bytes) -> None:
        """Another run's default counts as one distilled phase."""
        inherit(deserialise(snapshot, Policy), self.default)
        self._context.preprocessor.load_state_dict(self.default.preprocessor.state_dict())
        self.updates = self.phases = 1
        self._start_control()

    def needs(self, moment: Moment) -> Needs:
        """Its mode is whether the default guides the control."""
        after = self._config.guide_after
        if after == "auto":
            after = _UPDATES_BEFORE_USE if len(moment.phase.weights) > 1 else None
        guiding = not moment.inherited and (bool(self.phases) or (after is not None and self.updates >= after))
        start = self._start(moment.phase)
        needs = self._distillation() if start < 1 and moment.progress >= start and moment.rows[TABLE] else Needs()
        return Needs(needs.batches, needs.noise, mode=guiding)

    def observe(self, moment: Moment, block: Mapping[str, Batch]) -> Metrics:
        self.penalty.weigh(moment.progress, self._trial(moment))
        if "labels" in block:
            self.updates += len(block["labels"].task)
            self._tasks = {
                task for phase in self._context.run.phases[: moment.phase.index + 1] for task in phase.weights
            }
        known = torch.tensor([task in self._tasks for task in range(len(self._context.run.tasks))])
        self.default.preprocessor.follow(
            self._context.preprocessor, known.to(self._context.group.device, non_blocking=True)
        )
        return {}

    def policy_loss(self, step: Step, batch: Batch, policy: Distribution) -> Tensor | None:
        return self.penalty(step, policy, self._advice(step, batch), batch["reward"]) if step.mode else None

    def replaces_entropy(self, mode: Hashable) -> bool:
        return bool(mode) and self._config.kl.replaces_entropy

    def reward_term(self, step: Step, batch: Batch) -> Tensor | None:
        if not (step.mode and self._config.kl.in_return):
            return None
        units = self._context.reward_units.of(batch.task)
        if Capability.OFF_POLICY in self._context.control.provides():
            # As with a soft value, the cost at a step's own state is in the policy's loss, and not in its action value.
            batch, units = Batch({**batch.columns, "inputs": batch.next_inputs}), units * batch["discount"]
            control = self._context.policy().distribution(batch.inputs)
        else:
            control = distribution_over(self._context.run.action, batch[DISTRIBUTION])
        return -units * self.penalty.cost(control, self._advice(step, batch), batch["reward"])

    def update(self, step: Step) -> None:
        self.optimiser.minimise(self.loss(step))

    def end_phase(self, boundary: Boundary) -> Iterator[Metrics]:
        config, run, phase = self._config, self._context.run, boundary.moment.phase
        # Labels from a control that has not passed a task's threshold would teach failure.
        tasks = tuple(task for task in phase.weights if task not in config.thresholds(run, phase))
        states = config.final_states if set(tasks) & set(boundary.counts(EXPERIENCE)) and not self._length else 0
        for done in range(0, states, _LABELS_AT_ONCE):
            batch = boundary.sample(Request(EXPERIENCE, Rows(), min(_LABELS_AT_ONCE, states - done), tasks=tasks))
            with torch.no_grad():
                labels = {DISTRIBUTION: self._context.policy().distribution(batch.inputs).parameters}
            boundary.write(TABLE, batch.task, {name: batch[name] for name in run.observation.columns} | labels)
            yield {}
        if boundary.moment.rows[TABLE]:
            yield from boundary.train(self, self._distillation(), config.final_updates)
        if unlearned := [run.tasks[task].name for task in phase.weights if task not in boundary.counts(TABLE)]:
            self._context.warn(
                f"the default policy learns nothing of {', '.join(unlearned)}, since none of its steps were kept to "
                "distil. See default_policy.return_threshold and final_states."
            )
        self.phases += self.updates > 0

    def measure(self) -> Metrics:
        gates, groups = self.default.openness().detach(), self.default.spec.inputs.groups()
        return {f"gates/{name}": gates[at].mean() for name, at in groups.items()} if self.updates else {}

    def policies(self) -> dict[str, ActingPolicy]:
        return {"default": self.default} if self.updates else {}

    def acting_spans(self, phase: PhaseSpec) -> list[ActingSpan]:
        """The halves of the warm-up are alike in all but who acts."""
        steps = self._context.control.pacing(self._context.run, phase).warmup_steps
        half = steps - steps // 2
        spans = [ActingSpan("control", 0, half, "warm-up"), ActingSpan("default", half, steps, "trial")]
        return spans if self._config.trial and self.phases and steps > 1 else []

    def get_extra_state(self) -> dict[str, Any]:
        return {"updates": self.updates, "phases": self.phases, "tasks": sorted(self._tasks)}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.updates, self.phases = state["updates"], state["phases"]
        self._tasks = set(state.get("tasks", ()))

    @torch.no_grad()
    def _advice(self, step: Step, batch: Batch) -> Distribution:
        if (noise := step.noise.get("penalty")) is not None:  # A control may split its batch, or be given more.
            noise = noise.reshape(-1, self.default.noise_width)
            samples = len(batch["reward"]) if self.default.holds_weights else batch["reward"].numel()
            noise = noise.index_select(0, torch.arange(samples, device=noise.device) % len(noise))
        inputs = self.default.preprocessor.translate(batch.inputs, batch.task, self._context.preprocessor)
        if self.default.spec.inputs.normalised_tasks:
            step.log("most_clipped", self.default.preprocessor.clipped(inputs, batch.task).max())
        return self.default.distribution(inputs, noise, batch.columns.get("first"))

    def _trial(self, moment: Moment) -> tuple[Tensor, Tensor] | None:
        """What a step earned an untrained policy and the default, in reward units, over the tasks that both played."""
        before, during = (moment.earnings.get(span, {}) for span in ("warm-up", "trial"))
        if not (self._config.trial and self.phases and before and during):
            return None
        tasks, units = before.keys() & during.keys(), self._context.reward_units.units
        untrained, default = (
            torch.stack([earned[task] / units[task] for task in sorted(tasks or earned)]).mean()
            for earned in (before, during)
        )
        return untrained, default

    def _start_control(self) -> None:
        if self._config.starts_control and self.phases:
            self._context.policy().imitate(self.default)

    def _new_penalty(self) -> KlPenalty:
        return KlPenalty(self._config.kl, self._context.group, self._config.learning_rate)

    def rate_of(self, parameter: str) -> float:
        rate = self._config.gate_learning_rate
        return rate if rate != "auto" and parameter.startswith("gates.") else self._config.learning_rate

    def loss(self, step: Step) -> Tensor:
        batch = step.batches["labels"]
        inputs = batch.inputs[:, :-1] if self._length else batch.inputs
        control = distribution_over(self._context.run.action, batch[DISTRIBUTION])
        errors = self._config.error(control, self.default.distribution(inputs, step.noise.get("weights")))
        error = (errors * batch["mask"]).sum() / batch["mask"].sum() if self._length else errors.mean()
        step.log("distillation_loss", error)
        return error

    def _start(self, phase: PhaseSpec) -> float:
        return self._config.start(self._context.run, self._context.control, phase)

    def _distillation(self) -> Needs:
        length = self._length or 1
        size = -(-self._config.batch_size // length)
        request = Request(TABLE, Sequences(length) if self._length else Rows(), size, balanced=True)
        return Needs({"labels": request}, self.default.weight_noise(size, length))
