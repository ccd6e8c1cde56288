"""Keeps the control that was evaluated best in each phase."""

from typing import Any

from habitus.orchestration.coordinator.epoch import Epoch
from habitus.orchestration.storage.run_directory import RunDirectory, SavedPolicies
from habitus.orchestration.storage.writing import remove


class BestPolicy:
    def __init__(self, epoch: Epoch, directory: RunDirectory, state: dict[str, Any] | None) -> None:
        """A file that was written after the checkpoint is put back, since its evaluation is gone from the logs."""
        self._epoch, self._directory, self.state = epoch, directory, state
        for phase in range(epoch.phase.index, len(epoch.plan.run.phases)):
            if state and state["phase"] == phase:
                directory.save_policies(SavedPolicies.model_validate(state["saved"]), phase, best=True)
            else:
                remove([directory.policy_file(phase, best=True)])

    def offer(self, phase: int, step: int, mean_return: float, policy: bytes) -> None:
        """Of two that are level, the later is kept."""
        if not self.state or (phase, mean_return) >= (self.state["phase"], self.state["return"]):
            saved = self._epoch.saved(step, {"control": policy})
            self.state = {"phase": phase, "return": mean_return, "saved": saved.model_dump()}
            self._directory.save_policies(saved, phase, best=True)
