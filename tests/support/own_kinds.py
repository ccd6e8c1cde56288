"""Kinds from outside the package, as a user would write them."""

import time
from pathlib import Path

import torch
from torch import nn

from habitus.core.settings import Settings
from habitus.core.spaces import ArraySpec
from habitus.core.specs import EXPERIENCE, Pacing
from habitus.learners.engine.batches import Request
from habitus.learners.engine.kinds import ControlKind
from habitus.learners.engine.optimiser import Optimiser
from habitus.learners.engine.parts import Control, Needs
from habitus.networks.distributions import Categorical
from habitus.networks.policies import ActingPolicy, Decision
from habitus.networks.preprocessor import InputSpec, Preprocessor
from habitus.replay.views import Rows, Sequences

MEMORY = 16


class RecurrentSpec(Settings):
    inputs: InputSpec
    choices: int


class RecurrentPolicy(ActingPolicy):
    spec_type = RecurrentSpec

    def __init__(self, spec):
        super().__init__(spec)
        self.preprocessor = Preprocessor(spec.inputs)
        self.cell = nn.GRUCell(spec.inputs.width, MEMORY)
        self.head = nn.Linear(MEMORY, spec.choices)

    def initial_state(self):
        return torch.zeros(MEMORY)

    def forward(self, observation, task, state, generator=None):
        following = self.cell(self.preprocessor(observation, task), state)
        policy = Categorical(self.head(following).log_softmax(-1))
        action = policy.act(generator)
        return Decision(
            action, {"memory": state, "log_prob": policy.parameters.gather(1, action[:, None])[:, 0]}, following
        )


class Recurrent(ControlKind):
    """Importance-weighted REINFORCE on sequences, from the memory that the actor stored."""

    def pacing(self, run, phase):
        return Pacing(warmup_steps=100, updates_per_step=0.1)

    def extras(self, run):
        return {"memory": ArraySpec(shape=(MEMORY,)), "log_prob": ArraySpec()}

    def build(self, context):
        return RecurrentControl(self, context)


class RecurrentControl(Control):
    def __init__(self, config, context):
        super().__init__()
        self.size = config.batch_size
        self.policy = RecurrentPolicy(
            RecurrentSpec(inputs=context.preprocessor.spec, choices=context.run.action.choices)
        )
        self.optimiser = Optimiser(context.group, (self.policy.parameters(), 0.01))

    def needs(self, moment):
        return Needs({"unrolls": Request(EXPERIENCE, Sequences(4), self.size)})

    def update(self, step):
        batch = step.batches["unrolls"]
        state, log_probs = batch["memory"][:, 0], []
        for t in range(4):
            state = self.policy.cell(batch.inputs[:, t], state)
            log_probs.append(self.policy.head(state).log_softmax(-1).gather(1, batch["action"][:, t, None])[:, 0])
        ratio = (torch.stack(log_probs, 1) - batch["log_prob"]).exp().clamp(max=5)
        self.optimiser.minimise(-(ratio * (batch["reward"] - 0.5) * batch["terminated"] * batch["mask"]).mean())


class FixedSpec(Settings):
    pass


class FixedPolicy(ActingPolicy):
    spec_type = FixedSpec

    def __init__(self, spec):
        super().__init__(spec)
        self.register_buffer("action", torch.zeros(1))

    def forward(self, observation, task, state, generator=None):
        return Decision(self.action.expand(len(task), 1), {}, state)


class Puppet(ControlKind):
    """Learns nothing, quickly. Its policy takes the action written in the file `strings`, or else 0."""

    strings: str = ""
    ratio: float | None = 0.05
    delay: float = 0.0

    def pacing(self, run, phase):
        return Pacing(warmup_steps=10, updates_per_step=self.ratio)

    def build(self, context):
        return PuppetControl(self)


class PuppetControl(Control):
    def __init__(self, config):
        super().__init__()
        self.config, self.policy = config, FixedPolicy(FixedSpec())
        self.register_buffer("updates", torch.zeros(()))

    def needs(self, moment):
        self.tasks = set(moment.phase.weights)
        return Needs({"rows": Request(EXPERIENCE, Rows(), 2)})

    def update(self, step):
        assert set(step.batches["rows"].task.tolist()) <= self.tasks, "a step leaked between phases"
        self.updates += 1
        time.sleep(self.config.delay)

    def measure(self):
        if self.config.strings and (text := Path(self.config.strings).read_text()):
            self.policy.action.fill_(float(text))
        return {"threads": torch.get_num_threads()}
