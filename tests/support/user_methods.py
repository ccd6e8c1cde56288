"""Methods and callbacks that use only the public interface."""

import time
from typing import Any

import torch
from torch import nn

import habitus
from habitus import extend
from habitus.losses import generalized_advantage, policy_gradient_loss


class Gated(extend.NetworkKind):
    dropout: float = 0.0

    def build(self, inputs):
        return nn.Sequential(nn.Linear(inputs.width, 2 * self.widths[0]), nn.GLU(), nn.Dropout(self.dropout))


class Only(extend.NetworkKind):
    """Reads one part of the observation, which has to have that shape."""

    part: str
    shape: tuple[int, ...]

    def build(self, inputs):
        assert inputs.shapes[self.part] == self.shape, inputs.shapes
        return OnlyModule(self.part, inputs)


class OnlyModule(nn.Module):
    def __init__(self, part, inputs):
        super().__init__()
        self.part, self.inputs, self.layer = part, inputs, nn.LazyLinear(16)

    def forward(self, rows):
        return self.layer(self.inputs.split(rows)[self.part].flatten(1)).tanh()


class Shapeless(extend.NetworkKind):
    def build(self, inputs):
        return nn.Flatten(0)


class Odd(extend.NetworkKind):
    how: str

    def build(self, inputs):
        return OddModule(self.how, inputs)


class OddModule(nn.Module):
    def __init__(self, how, inputs):
        super().__init__()
        self.how, self.unsaved = how, torch.randn(8)
        self.first = nn.Linear(inputs.width, 8).requires_grad_(how != "frozen")
        self.second = {"batch norm": nn.BatchNorm1d(8), "tokens": nn.Linear(4, 4)}.get(how, nn.Identity())

    def forward(self, rows):
        hidden = self.first(rows.flip(-1) if self.how == "reordered" else rows).relu()
        if self.how == "tokens":
            return self.second(hidden.view(-1, 4)).view(-1, 8)
        return self.second(hidden) + (self.unsaved if self.how == "unsaved" else 0)


class Categorical(extend.OffPolicyKind):
    """The cross-entropy from each reward, of 0 or 1, to a distribution over those."""

    def provides(self):
        return super().provides() - {extend.Capability.ACTOR, extend.Capability.POLICY_NETWORK}

    def build(self, context):
        return CategoricalControl(self, context)


class CategoricalControl(extend.Control):
    def __init__(self, config, context):
        super().__init__()
        self.request, self.policy = config.transitions(context.run), context.new_greedy_policy(support=[0, 1])
        self.optimiser = context.new_optimiser((self.policy.parameters(), config.critic_rate))

    def needs(self, moment):
        return extend.Needs({"steps": self.request})

    def update(self, step):
        batch = step.batches["steps"]
        logits = self.policy.values(batch.inputs, batch["action"])[0]
        self.optimiser.minimise(nn.functional.cross_entropy(logits, batch["reward"].long()))


class Slip(extend.Kind):
    part: str

    def build(self, context):
        return globals()[self.part]()


class Freezing(extend.Part):
    def transform_gradients(self, step, network, gradients):
        step.log(f"{network.name}/norm", torch.cat([gradient.flatten() for gradient in gradients.values()]).norm())
        return {weight: 0 * gradient for weight, gradient in gradients.items() if network.role == "actor"}

    def end_phase(self, boundary):
        return {"slip/ended": 1.0}


class Misspelt(extend.Part):
    def policy_losses(self, step, batch, policy):
        return None


class Unasked(extend.Part):
    def update(self, step):
        pass


class Growing(extend.Part):
    def start_phase(self, phase):
        self.register_buffer("late", torch.zeros(1))


class NoGradient(extend.Part):
    def policy_loss(self, step, batch, policy):
        return policy.entropy().mean().item()


class NoMean(extend.Part):
    def policy_loss(self, step, batch, policy):
        return policy.entropy()


class Column(extend.Part):
    def reward_term(self, step, batch):
        return batch["reward"][:, None]


class Constant(extend.OffPolicyKind):
    """Its one weight has a gradient of 1. It asks for no other part's terms."""

    def build(self, context):
        return ConstantControl(self, context)


class ConstantControl(extend.Control):
    def __init__(self, config, context):
        super().__init__()
        self.policy, self.weight = context.new_policy(), nn.Parameter(torch.zeros(()))
        self.optimiser = context.new_optimiser(([self.weight], config.learning_rate))

    def needs(self, moment):
        return extend.Needs(every=1)

    def update(self, step):
        self.optimiser.minimise(self.weight * 1)


class A2c(extend.OnPolicyKind):
    def build(self, context):
        return A2cControl(self, context)


class A2cControl(extend.ActorCritic):
    def update(self, step):
        batch = self.unrolls(step)
        policy, value, states = self(batch)
        with torch.no_grad():
            next_value, reward = self.next_values(batch, value, states), self.rewards(step, batch)
            advantage = generalized_advantage(value, next_value, reward, batch["discount"], batch["last"], 1)
        loss = policy_gradient_loss(policy.log_prob(batch["action"]), advantage)
        loss = loss + (value - (value.detach() + advantage)).square().mean()
        self.optimiser.minimise(sum(step.policy_terms(batch, policy), loss))


class StillSpec(extend.Settings):
    action: float


class StillPolicy(extend.ActingPolicy):
    spec_type = StillSpec

    def forward(self, observation, task, state, generator=None):
        return extend.Decision(torch.full((len(task), 1), self.spec.action), {}, state)


class Scripted(extend.Kind):
    """Holds still for a span, and logs what that earned."""

    start: int
    stop: int
    policy: str = "still"

    def build(self, context):
        return ScriptedPart(self)


class ScriptedPart(extend.Part):
    def __init__(self, config):
        super().__init__()
        self.config, self.still = config, StillPolicy(StillSpec(action=0.5))

    def policies(self):
        return {"still": self.still}

    def acting_spans(self, phase):
        return [extend.ActingSpan(self.config.policy, self.config.start, self.config.stop, "held")]

    def observe(self, moment, block):
        return {f"earned/{task}": mean for task, mean in moment.earnings.get("held", {}).items()}


class Asking(extend.Kind):
    table: str

    def tables(self, run, control):
        return [extend.TableSpec(name="unfed", capacity=10, columns=run.observation.columns)]

    def build(self, context):
        return AskingPart(self.table)


class AskingPart(extend.Part):
    def __init__(self, table):
        super().__init__()
        self.table = table

    def needs(self, moment):
        return extend.Needs({"rows": extend.Request(self.table, extend.Rows(), 4)})


class Recorder(habitus.Callback):
    """Keeps every event. At the `count`th of one hook, it calls a method of its own."""

    def __init__(self, hook=None, count=1, does="end_phase"):
        self.hook, self.count, self.does = hook, count, does
        self.heard: list[tuple[str, Any]] = []
        self.episodes = 0

    def hear(self, hook, event):
        self.heard.append((hook, event))
        if hook == self.hook and len(self.of(hook)) == self.count:
            getattr(self, self.does)()

    def of(self, hook):
        return [event for name, event in self.heard if name == hook]

    def fail(self):
        raise ZeroDivisionError("the callback is wrong")

    def dawdle(self):
        time.sleep(1)

    def on_phase_start(self, event):
        self.hear("phase_start", event)

    def on_episode(self, event):
        self.episodes += 1
        self.hear("episode", event)

    def on_metrics(self, event):
        self.hear("metrics", event)

    def on_evaluation(self, event):
        self.hear("evaluation", event)

    def on_checkpoint(self, event):
        self.hear("checkpoint", event)

    def on_phase_end(self, event):
        self.hear("phase_end", event)

    def state_dict(self):
        return {"episodes": self.episodes}

    def load_state_dict(self, state):
        self.episodes = state["episodes"]
