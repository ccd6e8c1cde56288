"""What the controls that learn from whole episodes, with no critic, have in common."""

from abc import abstractmethod
from typing import ClassVar

from habitus.core.errors import InputError
from habitus.core.settings import Auto
from habitus.core.spaces import ArraySpec
from habitus.core.specs import EPISODE, STEP, EpisodeFilter, Feed, PhaseSpec, RunSpec, TableSpec
from habitus.learners.engine.batches import Request
from habitus.learners.engine.kinds import ControlKind
from habitus.learners.engine.parts import Moment, Needs
from habitus.networks.heads import parameters_column
from habitus.networks.policies import DISTRIBUTION, PolicySpec
from habitus.replay.views import Episodes

_TABLE = "episodes"
_SHARDS_AT_WORST = 8
"""One shard may get all the steps of a round, and has only its share of the table's room."""


class EpisodicKind(ControlKind):
    usual_capacity: ClassVar[int] = 10_000

    reset: bool | Auto = False
    state_dependent_std: bool = False
    """Whether the network gives the standard deviation of a continuous action. If not, it is a learned parameter."""

    @abstractmethod
    def remembered_steps(self, run: RunSpec) -> int:
        """The most steps, of the phase's newest episodes, that an update reads."""

    def check(self, run: RunSpec, control: ControlKind) -> None:
        if self.critic_network or self.critic_learning_rate != "auto":
            raise InputError(f"{self.kind} has no critic, so it takes no critic_network or critic_learning_rate.")

    def inert(self, run: RunSpec, control: ControlKind) -> dict[str, bool]:
        return super().inert(run, control) | {"state_dependent_std": not run.action.numbers}

    def tables(self, run: RunSpec, control: ControlKind) -> list[TableSpec]:
        columns = self.columns(run) | {DISTRIBUTION: parameters_column(run.action)}
        columns |= dict.fromkeys([STEP, EPISODE], ArraySpec(dtype="int64"))
        capacity = _SHARDS_AT_WORST * self.remembered_steps(run)
        return [TableSpec(name=_TABLE, capacity=capacity, columns=columns)]

    def feeds(self, run: RunSpec, control: ControlKind, phase: PhaseSpec) -> list[Feed]:
        return [Feed(table=self.tables(run, control)[0], episodes=EpisodeFilter())]

    def policy_spec(self, run: RunSpec) -> PolicySpec:
        return super().policy_spec(run).replace(std="state" if self.state_dependent_std else "learned")

    def episodes(self, run: RunSpec, moment: Moment) -> Needs:
        """Asks for the batch `episodes`, once one has ended. Its rows have the `distribution` that acted."""
        request = Request(_TABLE, Episodes(), self.remembered_steps(run))
        return Needs({"episodes": request}) if moment.rows[_TABLE] else Needs()
