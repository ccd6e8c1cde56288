"""Model-agnostic meta-learning for RL (Finn et al., 2017)."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.utils import parameters_to_vector

from habitus.extend import (
    EPISODE,
    ActingPolicy,
    ActingSpan,
    Batch,
    Capability,
    Context,
    Control,
    ControlKind,
    Count,
    Distribution,
    EpisodicKind,
    InputError,
    Metrics,
    Moment,
    Needs,
    NetworkKind,
    Pacing,
    PhaseSpec,
    Policy,
    Positive,
    RunSpec,
    Step,
    Widths,
)
from habitus.learners.control.adaptation import MetaObjective, Samples, adapted, advantages, trust_region_step
from habitus.networks.by_task import ByTask
from habitus.networks.heads import distribution_over
from habitus.networks.policies import DISTRIBUTION

_INITIAL = "initial"


class MamlConfig(EpisodicKind):
    """MAML: learns a policy from which one step of the policy gradient does well on each of a phase's tasks."""

    takes_task_input: ClassVar[bool] = False

    meta_learn: bool = True
    """Whether the initial policy is learned. If not, as in a phase of new tasks, it only starts the first round, and
    each round adapts each task's policy by one more step."""
    batch_size: Count = 20
    """The number of episodes of full length that each task has in a round, on average."""
    learning_rate: Positive = 0.1
    """The size of the gradient step that adapts the policy to a task."""
    later_steps: Positive = 0.5
    """Without `meta_learn`, the size of each step after the first, as a share of it."""
    max_kl: Positive = 0.01
    """The trust region: the most that a step of the initial policy may change the adapted ones, as a mean KL."""
    hidden: Widths = (100, 100)
    """The widths of the hidden layers of the policy, unless its network gives its own."""

    @property
    def needs_shared_statistics(self) -> bool:
        return True

    def provides(self) -> set[Capability]:
        return super().provides() | {Capability.COMPOUND_ACTIONS}

    def networks(self) -> dict[str, NetworkKind]:
        return {"network": self.actor_kind}

    def check(self, run: RunSpec, control: ControlKind) -> None:
        super().check(run, control)
        usual = type(self).model_fields
        refusals = {
            "maml sizes its rounds by whole episodes. Give each task a time_limit.": not all(
                task.time_limit for task in run.tasks
            ),
            "maml adapts by gradients, and is not told the task. Set task_input to false.": run.task_input,
            "maml keeps its initial policy for all phases. Set reset to false.": self.reset is not False,
            "maml takes plain and trust-region steps, and has no optimiser or max_gradient_norm.": any(
                getattr(self, key) != usual[key].default for key in ("optimiser", "max_gradient_norm")
            ),
        }
        for reason in (reason for reason, holds in refusals.items() if holds):
            raise InputError(reason)

    def pacing(self, run: RunSpec, phase: PhaseSpec) -> Pacing:
        each = sum(run.tasks[task].time_limit or 0 for task in phase.weights)
        steps = self.batch_size * each
        return Pacing(updates_per_step=1 / steps, max_lag=0, round_steps=steps, round_unroll=each)

    def remembered_steps(self, run: RunSpec) -> int:
        return 2 * max(self.pacing(run, phase).round_steps or 0 for phase in run.phases)

    def build(self, context: Context) -> "Maml":
        return Maml(self, context)


class _Decider(nn.Module):
    """A policy's `distribution`, as the method that `functional_call` runs."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, inputs: Tensor) -> Tensor:
        return self.policy.distribution(inputs).parameters


class Maml(Control):
    """Rounds take turns: the initial policy plays every task, and then each task's adapted policy does."""

    weights: Tensor
    """By task, those of its adapted policy."""
    has_adapted: Tensor

    def __init__(self, config: MamlConfig, context: Context) -> None:
        super().__init__()
        self._config, self._context, self._run = config, context, context.run
        self.initial = config.policy_spec(self._run).build(context.preprocessor).requires_grad_(False)
        self.register_buffer("weights", torch.zeros(len(self._run.tasks), len(self._initial_weights)))
        self.register_buffer("has_adapted", torch.zeros(len(self._run.tasks), dtype=torch.bool))
        self._policies: dict[int, Policy] = {}
        self._rounds = 0
        """How many of the phase's are over."""
        self._last_round, self._tasks = range(0), list[int]()

    def start_phase(self, phase: PhaseSpec) -> None:
        self._rounds = 0

    def needs(self, moment: Moment) -> Needs:
        return self._config.episodes(self._run, moment)

    def observe(self, moment: Moment, block: Mapping[str, Batch]) -> Metrics:
        length = self._config.pacing(self._run, moment.phase).round_steps or 1
        # Progress stops at 1 in a phase that a detector lets run on. The position starts again if replay is lost.
        stored = moment.phase.start + max(round(moment.progress * moment.phase.steps), moment.position)
        self._rounds, self._last_round = moment.position // length, range(stored - length, stored)
        self._tasks = [*moment.phase.weights]
        return {}

    def update(self, step: Step) -> None:
        config, batch, steps = self._config, step.batches["episodes"], self._last_round
        rewards = step.reward(batch)
        latest = self._samples(batch, rewards, steps)
        if config.meta_learn and self._rounds % 2 == 0:
            before = self._samples(batch, rewards, range(steps.start - len(steps), steps.start))
            if tasks := [(before[task], after) for task, after in latest.items() if task in before]:
                objective = MetaObjective(self._act, config.learning_rate, tasks)
                weights, kl = trust_region_step(objective, self._initial_weights, config.max_kl)
                _load(self.initial, self._context.group.of_first(weights))
                step.log("kl", kl)
            return
        if first := config.meta_learn or self._rounds == 1:
            self.weights[self._tasks], self.has_adapted[self._tasks] = self._initial_weights, True
        rate = config.learning_rate * (1 if first else config.later_steps)
        for task, samples in latest.items():
            self.weights[task] = adapted(self._act, self.weights[task], samples, rate)
        self.weights.copy_(self._context.group.of_first(self.weights))

    def policies(self) -> dict[str, ActingPolicy]:
        tasks = self.has_adapted.nonzero().flatten().tolist()
        for task in tasks:
            if task not in self._policies:
                with torch.random.fork_rng(devices=[]):
                    self._policies[task] = self.initial.untrained().to(self.weights.device)
            _load(self._policies[task], self.weights[task])
        return {
            "control": ByTask.of(self.initial, {task: self._policies[task] for task in tasks}),
            _INITIAL: self.initial,
        }

    def acting_spans(self, phase: PhaseSpec) -> list[ActingSpan]:
        """A round has another name than the last, so that it starts from new episodes."""
        adapts = self._rounds % 2 if self._config.meta_learn else self._rounds
        name = f"{'even' if self._rounds % 2 == 0 else 'odd'} round"
        return [ActingSpan("control" if adapts else _INITIAL, name=name, envs=self._config.batch_size)]

    def get_extra_state(self) -> dict[str, Any]:
        return {"rounds": self._rounds}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self._rounds = state["rounds"]

    @property
    def _initial_weights(self) -> Tensor:
        return parameters_to_vector(self.initial.parameters())

    def _act(self, weights: Tensor, inputs: Tensor) -> Distribution:
        decider = _Decider(self.initial)
        shapes = {name: weight.shape for name, weight in decider.named_parameters()}
        parts = weights.split([shape.numel() for shape in shapes.values()])
        given = {name: part.view(shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}
        return distribution_over(self._run.action, functional_call(decider, given, inputs))

    def _samples(self, batch: Batch, rewards: Tensor, steps: range) -> dict[int, Samples]:
        """By task, of the episodes that began in those steps."""
        run, samples = self._run, {}
        during = (batch[EPISODE] >= steps.start) & (batch[EPISODE] < steps.stop)
        for task in batch.task[during].unique().tolist():
            rows = (during & (batch.task == task)).nonzero().flatten()
            inputs, spec = batch.inputs[rows], self._context.preprocessor.spec
            seen = inputs[:, : spec.numbers + sum(run.observation.symbol_sizes)]
            gains = advantages(seen, rewards[rows], batch["age"][rows], self._config.action_discount(run))
            behaviour = distribution_over(run.action, batch[DISTRIBUTION][rows])
            samples[task] = Samples(inputs, batch["action"][rows], gains, behaviour)
        return samples


@torch.no_grad()
def _load(policy: Policy, weights: Tensor) -> None:
    parameters = [*policy.parameters()]
    for parameter, part in zip(parameters, weights.split([one.numel() for one in parameters]), strict=True):
        parameter.copy_(part.view_as(parameter))
