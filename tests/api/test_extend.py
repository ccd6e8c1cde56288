"""Kinds that use only what docs/extending.md names."""

from pathlib import Path

import numpy as np
import pytest
import torch
from runs import curves, small, toy, train

from habitus import extend


class Flat(extend.DistilledKind):
    def error(self, control, default):
        return -default.entropy()


class MeanReward(extend.Kind):
    def build(self, context):
        return MeanRewardPart(context)


class MeanRewardPart(extend.Part):
    def __init__(self, context):
        super().__init__()
        self.mean = torch.nn.Parameter(torch.zeros(()))
        self.optimiser = extend.Optimiser(context.group, (self.parameters(), 0.05))

    def needs(self, moment):
        return extend.Needs({"steps": extend.Request(extend.EXPERIENCE, extend.Rows(), 8)})

    def update(self, step):
        self.optimiser.minimise((step.batches["steps"]["reward"] - self.mean).square().mean())

    def end_phase(self, boundary):
        yield {"default_policy/mean": self.mean.item()}


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)


def test_a_part_learns_from_batches_of_its_own(out):
    train(small((toy("Counter"), 600), default_policy="test_extend:MeanReward"), out)
    assert curves(out)["default_policy/mean"][-1][1] == pytest.approx(1, abs=0.02)


def test_a_default_is_distilled_with_a_loss_of_its_own(out):
    default = {"kind": "test_extend:Flat", "final_states": 100, "final_updates": 200}
    reading = train(small((toy("Match"), 600), default_policy=default), out).probe().read(np.eye(3))
    assert reading.control.diagonal().min() > 0.6
    np.testing.assert_allclose(reading.default, 1 / 3, atol=0.01)
