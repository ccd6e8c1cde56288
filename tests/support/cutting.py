"""Ends a run in one thread at a chosen step."""

import pytest
from runs import train

from habitus.orchestration.coordinator.coordinator import Coordinator


class PowerCut(BaseException):
    pass


def train_until(step, config, out, *overrides, checkpoint_at=None):
    """The run gets no chance to save anything at `step`."""
    advance, marks = Coordinator._advance, [] if checkpoint_at is None else [checkpoint_at]

    def scripted(self):
        advance(self)
        if marks and self.epoch.ledger.steps >= marks[0]:
            marks.pop()
            self._checkpoint()
        if self.epoch.ledger.steps >= step:
            raise PowerCut

    with pytest.MonkeyPatch.context() as patch, pytest.raises(PowerCut):
        patch.setattr(Coordinator, "_advance", scripted)
        train(config, out, *overrides)
    return out


def contents(out):
    return {path: path.read_bytes() for path in out.rglob("*") if path.is_file() and path.suffix != ".lock"}
