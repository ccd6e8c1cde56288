"""A student that learns the earlier tasks from each phase's control, as in Reset & Distill (Ahn et al., 2025)."""

from collections.abc import Iterator

from habitus.extend import (
    Boundary,
    Capability,
    Context,
    ControlKind,
    Count,
    Metrics,
    Needs,
    Optimiser,
    Policy,
    PolicySpec,
    Positive,
    Recalled,
    Request,
    Step,
    Widths,
    polyak_update,
)
from habitus.learners.retention.by_task import ByTaskKind, ByTaskRetainer
from habitus.learners.retention.cloning import MEMORY, MemoryKind, Rememberer
from habitus.networks.torsos import Mlp

_AVERAGING = 0.01


class DistillationConfig(ByTaskKind, MemoryKind):
    """A second network learns the earlier tasks from old states, and plays them. The control is left alone."""

    hidden: Widths = (128, 128)
    """The widths of the student's hidden layers."""
    final_updates: Count = 4000
    """The number of updates that the student makes at the end of each phase."""
    batch_size: Count = 128
    """The number of old states in each of those, over all learners."""
    learning_rate: Positive = 2e-3
    """The student's learning rate."""

    def provides(self) -> set[Capability]:
        return {Capability.POLICY_LIBRARY}

    def excludes(self, control: ControlKind) -> set[Capability]:
        return super().excludes(control) - {Capability.RESTARTED_POLICY}

    def build(self, context: Context) -> "Distillation":
        return Distillation(self, context)


class Distillation(ByTaskRetainer, Rememberer):
    def __init__(self, config: DistillationConfig, context: Context) -> None:
        super().__init__(config, context)
        assert context.policy_spec
        self._config, teacher = config, context.policy_spec
        self.student = Policy(
            PolicySpec(
                inputs=teacher.inputs.model_copy(update={"tasks": len(context.run.tasks)}),
                action=teacher.action,
                network=Mlp().decided(config.hidden, layer_norm=True),
                log_std=teacher.log_std,
            )
        )
        """It is told the task, whether the control is or not."""
        self.average = self.student.new_target()
        """Of the student's last weights, which plays without the noise of their updates."""
        self.optimiser = Optimiser(context.group, (self.student.parameters(), config.learning_rate))

    def policy_of(self, task: int) -> Policy:
        return self.average

    def consolidate(self, boundary: Boundary) -> Iterator[Metrics]:
        yield from super().consolidate(boundary)
        self.memory_bytes += sum(weight.nbytes for weight in self.parameters())
        for policy in self.student, self.average:
            policy.preprocessor.load_state_dict(self._context.preprocessor.state_dict())
        if boundary.moment.rows[MEMORY]:
            needs = Needs({"old": Request(MEMORY, Recalled(), self._config.batch_size, balanced=True)})
            yield from boundary.train(self, needs, self._config.final_updates)

    def update(self, step: Step) -> None:
        old = step.batches["old"]
        kl = self.remembered(old).kl(self.student.distribution(self.student.preprocessor(old.columns, old.task))).mean()
        self.optimiser.minimise(kl)
        polyak_update(self.average, self.student, max(_AVERAGING, 10 / (10 + self._config.final_updates)))
        step.log("cloning_loss", kl)
