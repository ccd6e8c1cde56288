"""A representation of your own: features that tell actions apart, with a bonus where they are hard to predict.

That is the curiosity of Pathak et al. (2017). Here it learns from a replay buffer of its own, which has all the phases.
Usage: habitus train curiosity.yaml
"""

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import nn

from habitus.extend import Feed, InputError, Kind, Needs, Optimiser, Part, Request, TableSpec, Transitions


class Curiosity(Kind):
    features: PositiveInt = 16
    bonus: NonNegativeFloat = 0.01

    def check(self, run, control):
        if run.action.choices:
            raise InputError("this example needs continuous actions.")

    def tables(self, run, control):
        columns = control.columns(run)
        return [TableSpec(name="lifetime", capacity=100_000, columns=columns, removal="reservoir", persistent=True)]

    def feeds(self, run, control, phase):
        return [Feed(table=table) for table in self.tables(run, control)]

    def build(self, context):
        return CuriosityPart(self, context)


class CuriosityPart(Part):
    repeatable = True

    def __init__(self, config, context):
        super().__init__()
        self.bonus, width, actions = config.bonus, config.features, context.run.action.width
        self.encoder = nn.Sequential(nn.Linear(context.input_width, 64), nn.ReLU(), nn.Linear(64, width), nn.Tanh())
        self.inverse_model, self.forward_model = nn.Linear(2 * width, actions), nn.Linear(width + actions, width)
        self.optimiser = Optimiser(context.group, (self.parameters(), 1e-3))

    def needs(self, moment):
        return Needs({"steps": Request("lifetime", Transitions(1, 1.0), 64)})

    def update(self, step):
        batch = step.batches["steps"]
        both = torch.cat([self.encoder(batch.inputs), self.encoder(batch.next_inputs)], dim=-1)
        inverse_loss = (self.inverse_model(both) - batch["action"]).square().mean()
        self.optimiser.minimise(inverse_loss + self.surprise(batch).mean())
        step.log("inverse_loss", inverse_loss)

    def reward_term(self, step, batch):
        return self.bonus * self.surprise(batch)

    def surprise(self, batch):
        here, there = (self.encoder(inputs).detach() for inputs in (batch.inputs, batch.next_inputs))
        return (self.forward_model(torch.cat([here, batch["action"]], dim=-1)) - there).square().sum(-1)
