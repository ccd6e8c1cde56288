"""Model-based change detection, after Alegre et al. (2021): a model of each context, and a CUSUM of their evidence."""

import math
from itertools import pairwise
from typing import Annotated, Any, cast

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from habitus.extend import (
    STEP,
    Batch,
    ControlKind,
    Count,
    Detector,
    DetectorKind,
    Group,
    InputError,
    Metrics,
    Optimiser,
    Positive,
    RunSpec,
    Widths,
)
from habitus.networks.heads import action_vector
from habitus.networks.layers import EnsembleLinear

_LEAST_DEVIATION = 0.03
"""Of a prediction, in deviations of what it predicts. Without it, an exact model would take any error for a change."""
_DOUBT = 4.0
"""The members' disagreement counts this many times, since a few of them understate how little they know."""
_FAMILIAR, _NEIGHBOURS, _PROBES = 0.8, 1024, 128
"""A state is known if it is as near to one of so many neighbours from the memory as this share of probes are."""
_MOST_UPDATES_AT_ONCE = 512
_STEPS_TO_ALARM = 50
"""No step adds more than the threshold divided by this, or takes more away. So a few outliers raise no alarm."""


class MbcdConfig(DetectorKind):
    """Hides the phases. The agent begins one of its own when a model of the dynamics and the reward stops fitting."""

    threshold: Positive = 100.0
    """The evidence, in nats, at which a change is declared. A higher one has fewer false alarms, and a longer delay."""
    surprise: Annotated[float, Field(gt=1)] = 2.0
    """A new context is taken to lie this many of the model's standard deviations from its prediction."""
    grace: Count = 5000
    """The number of transitions for which a new context's model only learns, and no change is declared."""
    memory: Count = 20_000
    """The number of transitions that are kept of each context, for its model to learn from."""
    members: Annotated[Count, Field(le=64)] = 3
    """The number of Gaussian networks in each model."""
    hidden: Widths = (64, 64)
    """The widths of their hidden layers."""
    batch_size: Count = 64
    """The number of transitions that each of them draws for an update."""
    updates_per_step: Positive = 0.125
    """The number of the model's updates for each transition."""
    learning_rate: Positive = 2e-3
    """The learning rate of the models."""

    def check(self, run: RunSpec, control: ControlKind) -> None:
        super().check(run, control)
        if run.observation.images:
            raise InputError("its models predict the next observation, and cannot predict images. Use periodic.")

    def detector(self, run: RunSpec) -> "Mbcd":
        return Mbcd(self, run)


class Model(nn.Module):
    """Of one context. A transition is a row of [observation, action | change of the observation, reward]."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, config: MbcdConfig, inputs: int, outputs: int) -> None:
        super().__init__()
        self._config, self._inputs, self._seen = config, inputs, outputs - 1
        widths = inputs, *config.hidden, 2 * outputs
        self.layers = nn.ModuleList(EnsembleLinear(config.members, *sizes) for sizes in pairwise(widths))
        self.optimiser = Optimiser(Group(), (self.layers.parameters(), config.learning_rate), max_norm=10)
        self.register_buffer("mean", torch.zeros(inputs + outputs))
        self.register_buffer("deviation", torch.ones(inputs + outputs))
        self.memory, self.seen = torch.zeros(0, inputs + outputs), 0

    def learn(self, rows: Tensor) -> None:
        """Once the memory is full, a row takes a random place in it, so the model follows a slow drift."""
        config, before = self._config, self.seen
        room = config.memory - len(self.memory)
        self.memory, self.seen = torch.cat([self.memory, rows[:room]]) if room else self.memory, before + len(rows)
        self.memory[torch.randint(len(self.memory), (len(rows[room:]),))] = rows[room:]
        if before < config.grace / 2:  # Later, new units would undo what it has learned.
            deviation = self.memory.std(0, correction=0)
            self.mean, self.deviation = self.memory.mean(0), deviation.where(deviation > 1e-6, 1)
        updates = int(self.seen * config.updates_per_step) - int(before * config.updates_per_step)
        for _ in range(min(updates, _MOST_UPDATES_AT_ONCE)):
            errors, deviations = self._errors(
                self.memory[torch.randint(len(self.memory), (config.members, config.batch_size))]
            )
            self.optimiser.minimise((deviations.log() + (errors / deviations).square() / 2).mean())

    @torch.no_grad()
    def judge(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The log-likelihood of each row, and the squares of its errors, in the deviations that are predicted.

        The members are taken together as one Gaussian, which is wider where they disagree.
        """
        errors, deviations = self._errors(rows.expand(self._config.members, -1, -1))
        variance = deviations.square().mean(0) + _DOUBT * errors.var(0, correction=0)
        squares = errors.mean(0).square() / variance
        scales = self.deviation[self._inputs :].log() + (2 * math.pi * variance).log() / 2
        return -(squares / 2 + scales).sum(-1), squares

    def knows(self, rows: Tensor) -> Tensor:
        """Whether it has learned from observations like each row's. Elsewhere, an error is no evidence."""
        known = self.memory[torch.randperm(len(self.memory))[: _PROBES + _NEIGHBOURS]]
        probes = min(_PROBES, len(known) // 2)
        asked, neighbours = (
            its[:, : self._seen] / self.deviation[: self._seen]
            for its in (torch.cat([known[:probes], rows]), known[probes:])
        )
        usual, distances = torch.cdist(asked, neighbours).amin(1).tensor_split([probes])
        return distances <= usual.quantile(_FAMILIAR) + 1e-2

    def _errors(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        hidden, targets = ((rows - self.mean) / self.deviation).tensor_split([self._inputs], -1)
        for layer in self.layers[:-1]:
            hidden = functional.silu(layer(hidden))
        means, widths = self.layers[-1](hidden).chunk(2, -1)
        return targets - means, _LEAST_DEVIATION + functional.softplus(widths)

    def get_extra_state(self) -> dict[str, Any]:
        return {"memory": self.memory, "seen": self.seen}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.memory, self.seen = state["memory"], state["seen"]


def cusum(start: np.ndarray, increments: np.ndarray) -> np.ndarray:
    """The statistics S ← max(0, S + increment) after each row of `increments` (Page, 1954)."""
    sums = start + increments.cumsum(0)
    statistics: np.ndarray = sums - np.minimum.accumulate(sums, axis=0).clip(max=0)
    return statistics


def _against(squares: Tensor, surprise: float) -> tuple[Tensor, Tensor]:
    """The log-ratios for new dynamics and for a new reward, which would be lost among many numbers."""
    each = (squares - surprise**2) / 2
    return each[:, :-1].sum(-1), each[:, -1]


class Mbcd(Detector):
    """A step is held back from the models while there is evidence of a change, so none learns another's context."""

    def __init__(self, config: MbcdConfig, run: RunSpec) -> None:
        super().__init__()
        self._config, self._action, self._width = config, run.action, run.observation.width
        self.models = nn.ModuleList([self._new_model()])
        self._recent = [0]
        """The contexts, from the one that was left longest ago to the present one."""
        self._evidence = np.zeros(3)
        """For new dynamics, for a new reward, and for each context."""
        self._held = self._present.memory
        self._since = 0
        """Steps before this one, which a slow actor may still deliver, are from before the last change."""

    def watch(self, steps: Batch) -> int:
        now, then = steps.inputs[:, : self._width], steps.next_inputs[:, : self._width]
        rows = torch.cat([now, action_vector(self._action, steps["action"]), then - now, steps["reward"][:, None]], -1)
        rows, times = rows[(late := steps[STEP] >= self._since)], steps[STEP][late]
        while len(rows):
            taken = self._take(rows)
            if self._evidence.max() > self._config.threshold:
                self._since = int(times[taken - 1])
                self._change()
            rows, times = rows[taken:], times[taken:]
        return self._recent[-1]

    def measure(self) -> Metrics:
        dynamics, reward, *contexts = self._evidence
        return {"evidence/new_dynamics": dynamics, "evidence/new_reward": reward, "evidence/known": max(contexts)}

    def _take(self, rows: Tensor) -> int:
        """Takes in the rows up to any that raises an alarm. Returns how many those are."""
        config, model = self._config, self._present
        if model.seen < config.grace:
            model.learn(rows := rows[: config.grace - model.seen])
            return len(rows)
        most = config.threshold / _STEPS_TO_ALARM
        evidence = cusum(self._evidence, self._log_ratios(rows).clamp(-most, most).double().numpy())
        highest = evidence.max(1)
        taken = int(min(np.flatnonzero(highest > config.threshold) + 1, default=len(rows)))
        self._evidence, held = evidence[taken - 1], torch.cat([self._held, rows[:taken]])
        # The last step without evidence is the best guess of when a change came.
        calm = np.flatnonzero(highest[:taken] == 0)
        cleared = max(len(self._held) + calm[-1] + 1 if len(calm) else 0, len(held) - config.grace // 2)
        self._held = held[cleared:]
        if cleared:
            model.learn(held[:cleared])
        return taken

    def _log_ratios(self, rows: Tensor) -> Tensor:
        """Of each row's likelihood under each hypothesis to that under the present context."""
        verdicts = [cast(Model, model).judge(rows) for model in self.models]
        present, squares = verdicts[self._recent[-1]]
        # Two models of one context differ too, so another gains only where this one errs more than it expects to.
        excess = torch.maximum(*_against(squares, surprise=1))
        known = ((likelihood - present).minimum(excess) for likelihood, _ in verdicts)
        ratios = torch.stack([*_against(squares, self._config.surprise), *known], -1)
        return ratios * self._present.knows(rows)[:, None]

    def _change(self) -> None:
        """Goes to the likeliest context whose own model is not clearly surprised by the steps, or else to a new one."""
        rows, most = self._held, self._config.threshold / _STEPS_TO_ALARM
        fitting = {}
        for context in self._recent[:-1]:
            likelihood, squares = (model := cast(Model, self.models[context])).judge(rows)
            if all(
                ratios[model.knows(rows)].clamp(-most, most).mean() < most / 4
                for ratios in _against(squares, self._config.surprise)
            ):
                fitting[context] = likelihood
        if fitting:
            likelihoods = torch.stack([*fitting.values()])
            context = [*fitting][(likelihoods - likelihoods.amax(0)).clamp(min=-most).sum(-1).argmax()]
        elif (context := len(self.models)) < self._config.contexts:
            self.models.append(self._new_model())
        else:
            self.models[context := self._recent[0]] = self._new_model()
        self._recent = [*(other for other in self._recent if other != context), context]
        self._evidence, self._held = np.zeros(2 + len(self.models)), rows[:0]
        self._present.learn(rows)

    @property
    def _present(self) -> Model:
        return cast(Model, self.models[self._recent[-1]])

    def _new_model(self) -> Model:
        return Model(self._config, self._width + self._action.width, self._width + 1)

    def get_extra_state(self) -> dict[str, Any]:
        return {"recent": self._recent, "evidence": self._evidence.tolist(), "held": self._held, "since": self._since}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self._recent, self._evidence = [*state["recent"]], np.array(state["evidence"])
        self._held, self._since = state["held"], state["since"]
        self.models.extend(self._new_model() for _ in self._recent[len(self.models) :])
