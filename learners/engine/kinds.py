"""The config side of a kind: what it asks of the run, and how its part of the learner is built."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, ClassVar

from pydantic import Field
from torch import Tensor

from habitus.core.settings import Count, Settings, Share
from habitus.core.spaces import ArraySpec
from habitus.core.specs import LEVEL, Feed, Pacing, PhaseSpec, RunSpec, TableSpec
from habitus.networks.policies import PolicySpec

if TYPE_CHECKING:
    from habitus.learners.engine.parts import Context, Control, Part


class Kind(Settings):
    """The settings of one method. A subclass adds its own as fields."""

    wants_task_input: ClassVar[bool] = False
    """Whether `task_input: auto` means true."""
    keeps_policy: ClassVar[bool] = False
    """Whether it carries the control's policy over a reset."""

    kind: str
    """A name from `habitus list`, or `module:Class`."""

    @property
    def needs_shared_statistics(self) -> bool:
        """Whether an observation has to give the same inputs in every task."""
        return False

    def check(self, run: RunSpec, control: "ControlKind") -> None:
        """Raises `InputError`, with the reason, if this kind makes no sense in this run."""

    def check_beside(self, kinds: Mapping[str, "Kind"]) -> None:
        """Likewise, if it makes none with the run's other kinds, which are by role."""

    def inert(self, run: RunSpec, control: "ControlKind") -> dict[str, bool]:
        """By key, whether a setting has no effect in this run. The user is told of any such that they have changed."""
        return {}

    def tables(self, run: RunSpec, control: "ControlKind") -> list[TableSpec]:
        """The replay tables that it needs beside the control's."""
        return []

    def feeds(self, run: RunSpec, control: "ControlKind", phase: PhaseSpec) -> list[Feed]:
        """What actors write to those tables in a phase."""
        return []

    def reshape(self, run: RunSpec, policy: PolicySpec) -> PolicySpec:
        """The shape that the control's policy is to have, in place of `policy`."""
        return policy

    @abstractmethod
    def build(self, context: "Context") -> "Part | None": ...


class Nothing(Kind):
    """Leaves the role empty."""

    def build(self, context: "Context") -> None:
        return None


class ControlKind(Kind):
    """A way to learn the current task from the `experience` table."""

    usual_capacity: ClassVar[int] = 1_000_000
    """What `replay.capacity: auto` means."""

    scores_levels: ClassVar[bool] = False
    """Whether its part has `take_scores`."""

    discount: Annotated[Share, Field(lt=1)] = 0.99
    """For each step, so that `action_repeat` does not change how far ahead the agent looks."""
    batch_size: Count = 128
    """Over all learners."""
    reset: bool = True
    """Whether each phase starts with a new control."""

    @abstractmethod
    def pacing(self, run: RunSpec, phase: PhaseSpec) -> Pacing: ...

    @abstractmethod
    def build(self, context: "Context") -> "Control": ...

    @property
    def sample_length(self) -> int:
        """The steps in each of the `batch_size` samples on which its policy is trained."""
        return 1

    def action_discount(self, run: RunSpec) -> float:
        """The discount from one stored transition to the next."""
        return self.discount**run.action_repeat

    def clip_reward(self, reward: Tensor) -> Tensor:
        """The rewards that it learns from."""
        return reward

    def extras(self, run: RunSpec) -> dict[str, ArraySpec]:
        """The extras of its acting policy that are stored with each step."""
        return {}

    def columns(self, run: RunSpec) -> dict[str, ArraySpec]:
        """Those of the `experience` table."""
        level = {LEVEL: ArraySpec(dtype="int32")} if run.scores_levels else {}
        return {
            **run.observation.columns,
            "action": run.action.column,
            "reward": ArraySpec(),
            **level,
            **self.extras(run),
        }

    def can_retain(self, run: RunSpec) -> bool:
        """Whether its part's `policy` gives distributions, and takes other parts' terms."""
        return self.policy_spec(run) is not None

    def policy_spec(self, run: RunSpec) -> PolicySpec | None:
        """The shape of its policy, if that is a `Policy`, which kinds in other roles can copy and query."""
        return None
