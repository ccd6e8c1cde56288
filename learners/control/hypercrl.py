"""HyperCRL (Huang et al., 2021): planning with a model whose weights a hypernetwork makes of a task's embedding."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional

from habitus.extend import (
    EXPERIENCE,
    ActingPolicy,
    Auto,
    Batch,
    Context,
    Control,
    ControlKind,
    Count,
    InputError,
    Metrics,
    Moment,
    Natural,
    Needs,
    NonNegative,
    Pacing,
    PhaseSpec,
    Positive,
    Request,
    RunSpec,
    Step,
    Transitions,
    Widths,
)
from habitus.networks.heads import action_vector
from habitus.networks.layers import mlp
from habitus.networks.planner import Planner, PlannerSpec, PlanSettings, predict


class HypercrlConfig(ControlKind):
    """HyperCRL: plans with a learned model of each task, and keeps the earlier tasks' models in a hypernetwork."""

    takes_task_input: ClassVar[bool] = False

    models: Literal["hypernetwork", "shared", "separate"] = "hypernetwork"
    """Where a task's model comes from. shared: all tasks fine-tune one. separate: each learns its own."""
    hidden: Widths = (32, 32)
    """The widths of the hidden layers of a model."""
    hypernetwork_hidden: Widths = (16, 16)
    """Those of the hypernetwork."""
    embedding: Annotated[Count, Field(le=1024)] = 10
    """The number of dimensions of a task's embedding."""
    weight: NonNegative = 10.0
    """The weight β of the squared change in the models that the hypernetwork makes for earlier tasks."""
    planner: PlanSettings = PlanSettings()
    warmup_steps: Natural = 400
    """The number of random steps with which each phase begins."""
    updates_per_step: Positive = 2.5
    """The number of the model's updates for each step."""
    batch_size: Count = 32
    max_gradient_norm: Positive | None = 5.0
    reset: bool | Auto = False

    def check(self, run: RunSpec, control: ControlKind) -> None:
        observation, usual = run.observation, type(self).model_fields
        refusals = {
            "its model predicts numbers, so tasks must have one space, with no symbols, images, masks or history.": (
                len(run.spaces) > 1 or len(observation.columns) > 1 or not observation.vectors
            ),
            "it has a model for each task, and no policy to tell. Set task_input to false.": run.task_input,
            "its networks are given by hidden and hypernetwork_hidden, and it has no critic.": any(
                getattr(self, key) != usual[key].default
                for key in ("network", "critic_network", "critic_learning_rate")
            ),
            "it keeps its own earlier models, so reset must be true or false.": self.reset == "auto",
            "planner.elites is above planner.candidates.": self.planner.elites > self.planner.candidates,
            "weight_decay would change the models of earlier tasks.": self.optimiser.weight_decay
            and self.models != "shared",
        }
        for reason in (reason for reason, holds in refusals.items() if holds):
            raise InputError(reason)

    def inert(self, run: RunSpec, control: ControlKind) -> dict[str, bool]:
        own = dict.fromkeys(["hypernetwork_hidden", "embedding", "weight"], self.models != "hypernetwork")
        return super().inert(run, control) | own

    def pacing(self, run: RunSpec, phase: PhaseSpec) -> Pacing:
        return Pacing(warmup_steps=self.warmup_steps, updates_per_step=self.updates_per_step)

    def build(self, context: Context) -> "Hypercrl":
        return Hypercrl(self, context)


class Hypercrl(Control):
    repeatable = True
    first_weights: Tensor
    scales: Tensor
    """Of each weight of a model as it is first drawn. What is learned is in these units, whatever the layer."""
    anchors: Tensor
    """By task, the model that it had when this phase began."""
    earlier: Tensor
    """By task, its share in the mean over those that are learned, and that this phase does not train."""

    def __init__(self, config: HypercrlConfig, context: Context) -> None:
        super().__init__()
        self._config, self._run, self._group, tasks = config, context.run, context.group, len(context.run.tasks)
        spec = PlannerSpec(
            inputs=context.preprocessor.spec,
            action=self._run.action,
            hidden=config.hidden,
            tasks=tasks,
            discount=config.action_discount(self._run),
            plans=config.planner,
        )
        self.planner = Planner(spec, context.preprocessor)
        self.register_buffer(
            "scales", torch.cat([torch.full((r * c,), r**-0.5) for r, c in spec.shapes]), persistent=False
        )
        self.register_buffer("first_weights", torch.empty_like(self.scales).uniform_(-1, 1) * self.scales)
        self.register_buffer("anchors", torch.zeros(tasks, len(self.scales)))
        self.register_buffer("earlier", torch.zeros(tasks))
        self.hypernetwork = None
        if config.models == "hypernetwork":
            self.hypernetwork = mlp(config.embedding, *config.hypernetwork_hidden, len(self.scales))
            self.codes = nn.Parameter(torch.randn(tasks, config.embedding))
        else:
            self.codes = nn.Parameter(torch.zeros(tasks if config.models == "separate" else 1, len(self.scales)))
        self.optimiser = context.new_optimiser((self.parameters(), config.learning_rate))
        self._learned: list[int] = []
        self._present: list[int] = []

    def models(self) -> Tensor:
        """[tasks, size] weights."""
        changes = self.hypernetwork(self.codes) * self.scales if self.hypernetwork else self.codes
        return (self.first_weights + changes).expand_as(self.anchors)

    @torch.no_grad()
    def start_phase(self, phase: PhaseSpec) -> None:
        self._learned = sorted({*self._learned, *self._present})
        earlier = [task for task in self._learned if task not in phase.weights]
        self.anchors.copy_(self.models())
        self.earlier.zero_()[earlier] = 1 / max(1, len(earlier))
        self.optimiser.moments()[self.codes][0].zero_()  # Or Adam would go on moving the last task's.
        self.planner.random.fill_(bool(self._config.warmup_steps))

    def needs(self, moment: Moment) -> Needs:
        holds = bool(self.hypernetwork and set(self._learned) - set(moment.phase.weights))
        return Needs({"steps": Request(EXPERIENCE, Transitions(1, 1), self._config.batch_size)}, mode=holds)

    def observe(self, moment: Moment, block: Mapping[str, Batch]) -> Metrics:
        self._present = [*moment.phase.weights]
        self.planner.random.fill_(False)
        return {}

    def update(self, step: Step) -> None:
        batch, spec = step.batches["steps"], self.planner.spec
        layers = spec.layers(self.models().index_select(0, batch.task))
        predicted = predict(layers, batch.inputs[:, None], action_vector(spec.action, batch["action"])[:, None])[:, 0]
        outcomes = torch.stack([step.reward(batch), 1 - batch["discount"]], -1)
        loss = functional.mse_loss(
            predicted, torch.cat([batch.next_inputs - batch.inputs, outcomes], -1), reduction="sum"
        )
        loss = loss / len(predicted)
        step.log("model_loss", loss)
        if step.mode:
            penalty = self.penalty(loss)
            loss = loss + self._config.weight * penalty
            step.log("penalty", penalty)
        self.optimiser.minimise(loss)

    def penalty(self, loss: Tensor) -> Tensor:
        """How far the earlier tasks' models would be from their anchors, if the optimiser took a step on `loss`."""
        assert self.hypernetwork
        named = dict(self.hypernetwork.named_parameters())
        gradients = self._group.mean([*torch.autograd.grad(loss, [*named.values()], retain_graph=True)])
        moved = {
            name: weight + self.optimiser.tentative_step(weight, gradient)
            for (name, weight), gradient in zip(named.items(), gradients, strict=True)
        }
        models = self.first_weights + functional_call(self.hypernetwork, moved, self.codes.detach()) * self.scales
        penalty: Tensor = ((models - self.anchors).square().sum(-1) * self.earlier).sum()
        return penalty

    def policies(self) -> dict[str, ActingPolicy]:
        self.planner.weights.copy_(self.models().detach())
        return {"control": self.planner}

    def get_extra_state(self) -> dict[str, Any]:
        return {"learned": self._learned, "present": self._present}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self._learned, self._present = [*state["learned"]], [*state["present"]]
