"""The config side of a method: what it asks of the run, and how its part of the learner is built."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

from pydantic import Field
from torch import Tensor

from habitus.core.actions import ActionSpec
from habitus.core.errors import InputError
from habitus.core.seeds import derive_seed
from habitus.core.settings import Auto, Count, Positive, Settings, Share, Widths
from habitus.core.spaces import ArraySpec
from habitus.core.specs import LEVEL, STEP, Feed, Pacing, PhaseSpec, RunSpec, TableSpec
from habitus.learners.engine.capabilities import Capability
from habitus.learners.engine.group import Group
from habitus.learners.engine.optimiser import Optimiser, OptimiserSettings, Rate
from habitus.learners.engine.parts import Control, Part
from habitus.learners.engine.race import AutoResetSettings
from habitus.learners.engine.reward_units import RewardUnits
from habitus.learners.engine.trained_networks import TrainedNetwork
from habitus.networks.critics import Critic
from habitus.networks.greedy import GreedyPolicy, GreedySpec
from habitus.networks.policies import Policy, PolicySpec
from habitus.networks.preprocessor import InputSpec, Preprocessor
from habitus.networks.torsos import AnyNetwork, Mlp, NetworkKind


class Kind(Settings):
    """The settings of one method. A subclass adds its own as fields."""

    wants_task_input: ClassVar[bool] = False
    """Whether `task_input: auto` means true."""
    takes_task_input: ClassVar[bool] = True
    """If not, `task_input: auto` means false, even where a phase has several tasks."""

    kind: str
    """The method: a name from `habitus list`, or your own as `module:Class`."""

    @property
    def needs_shared_statistics(self) -> bool:
        """Whether an observation has to give the same inputs in every task."""
        return False

    def provides(self) -> set[Capability]:
        return set()

    def requires(self, control: "ControlKind") -> set[Capability]:
        """What another kind of the run must provide."""
        return set()

    def excludes(self, control: "ControlKind") -> set[Capability]:
        """What no other kind of the run may provide."""
        return set()

    def check(self, run: RunSpec, control: "ControlKind") -> None:
        """Raises `InputError`, with the reason, if this kind makes no sense in this run."""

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

    def inheritance(
        self, run: RunSpec, control: "ControlKind", policies_of: Callable[[str], Mapping[str, bytes]]
    ) -> bytes | None:
        """The snapshot that its part starts from, if any. `policies_of` gives the latest of another run's directory."""
        return None

    @abstractmethod
    def build(self, context: "Context") -> Part | None: ...


class Nothing(Kind):
    """Leaves the role empty."""

    def build(self, context: "Context") -> None:
        return None


class ControlKind(Kind):
    """A way to learn the current task from the `experience` table."""

    usual_capacity: ClassVar[int] = 1_000_000
    """What `replay.capacity: auto` means."""

    discount: Annotated[Share, Field(lt=1)] = 0.99
    """The discount γ for each simulator step, so that `action_repeat` does not change how far ahead the agent looks."""
    batch_size: Count = 128
    """The number of transitions in each batch, over all learners."""
    reset: bool | Auto = True
    """Whether each phase starts with a new control. auto: it [chooses](transfer.md#the-method) between a new one and
    those of earlier phases."""
    auto_reset: AutoResetSettings = AutoResetSettings()
    hidden: Widths = (128, 128)
    """The widths of the hidden layers of each network that does not give its own."""
    network: AnyNetwork = Mlp()
    """The [architecture](#a-network) of the policy, and of the critics unless they have their own."""
    critic_network: AnyNetwork | None = None
    """The [architecture](#a-network) of the critics. null: that of `network`."""
    learning_rate: Positive = 1e-3
    """The learning rate of the policy, and of the critics unless they have their own."""
    critic_learning_rate: Auto | Positive = "auto"
    """The learning rate of the critics. auto: `learning_rate`."""
    max_gradient_norm: Positive | None = None
    """The norm to which a longer gradient is clipped, in each optimiser. null: gradients are not clipped."""
    optimiser: OptimiserSettings = OptimiserSettings()

    @abstractmethod
    def pacing(self, run: RunSpec, phase: PhaseSpec) -> Pacing: ...

    @abstractmethod
    def build(self, context: "Context") -> Control: ...

    @property
    def sample_length(self) -> int:
        """The steps in each of the `batch_size` samples on which its policy is trained."""
        return 1

    @property
    def critic_rate(self) -> float:
        return self.learning_rate if self.critic_learning_rate == "auto" else self.critic_learning_rate

    @property
    def actor_kind(self) -> NetworkKind:
        return self.network.decided(self.hidden, layer_norm=False)

    @property
    def critic_kind(self) -> NetworkKind:
        return (self.critic_network or self.network).decided(self.hidden, layer_norm=False)

    def networks(self) -> dict[str, NetworkKind]:
        """Those that it has, by the key that gives each."""
        has, critic = self.provides(), {"critic_network" if self.critic_network else "network": self.critic_kind}
        return (critic if Capability.CRITIC in has else {}) | (
            {"network": self.actor_kind} if Capability.ACTOR in has else {}
        )

    def provides(self) -> set[Capability]:
        if self.reset == "auto":
            return {Capability.CHOSEN_CONTROL}
        return set() if self.reset else {Capability.LASTING_CONTROL}

    def inert(self, run: RunSpec, control: "ControlKind") -> dict[str, bool]:
        used = [getattr(self, key) for key in self.networks()]
        return {
            "hidden": bool(used) and all(network.hidden != "auto" for network in used),
            "network": bool(used) and "network" not in self.networks(),
            **{f"auto_reset.{key}": self.reset != "auto" for key in AutoResetSettings.model_fields},
            "optimiser.kind": not self.optimiser.weight_decay,
            **dict.fromkeys(
                ["optimiser.schedule_over", "optimiser.final_share"], self.optimiser.schedule == "constant"
            ),
        }

    def action_discount(self, run: RunSpec) -> float:
        """The discount from one stored transition to the next."""
        return self.discount**run.action_repeat

    def learns_rewards(self, phase: PhaseSpec) -> bool:
        """Whether the updates of that phase are on the task's rewards."""
        return True

    def clip_reward(self, reward: Tensor) -> Tensor:
        """The rewards that it learns from."""
        return reward

    def extras(self, run: RunSpec) -> dict[str, ArraySpec]:
        """The extras of its acting policy that are stored with each step."""
        return {}

    @property
    def prioritised(self) -> bool:
        """Whether it draws from the `experience` table by priority."""
        return False

    def columns(self, run: RunSpec) -> dict[str, ArraySpec]:
        """Those of the `experience` table."""
        level = {LEVEL: ArraySpec(dtype="int32")} if run.scores_levels else {}
        return {
            **run.observation.columns,
            "action": run.action.column,
            "reward": ArraySpec(),
            **level,
            **({STEP: ArraySpec(dtype="int64")} if self.prioritised else {}),
            **self.extras(run),
        }

    def policy_spec(self, run: RunSpec) -> PolicySpec:
        """The shape of its policy. Other kinds copy that if it provides `POLICY_NETWORK`."""
        return PolicySpec(inputs=InputSpec.of(run), action=run.action, network=self.actor_kind)


def shared_policy_spec(run: RunSpec, control: ControlKind, kinds: Sequence[Kind]) -> PolicySpec | None:
    """The shape of the control's policy after each kind has had its say, if it has one that can be copied."""
    spec = control.policy_spec(run) if Capability.POLICY_NETWORK in control.provides() else None
    for kind in kinds:
        spec = spec and kind.reshape(run, spec)
    return spec


@dataclass(frozen=True)
class Context:
    """What a part is built with."""

    run: RunSpec
    control: ControlKind
    preprocessor: Preprocessor
    """Shared by all parts, so that an input means the same to each."""
    group: Group
    policy_spec: PolicySpec | None
    """The shape of the control's policy, after each kind has had its say."""
    policy: Callable[[], Policy]
    """The control's policy, which is a new one after each reset. Only if there is a `policy_spec`."""
    networks: Callable[[], list[TrainedNetwork]]
    """The control's actor and critics, which are new ones after each reset."""
    reward_units: RewardUnits
    """What the control divides each task's rewards by."""
    policy_lasts: bool
    """Whether each phase goes on with the policy of the one before."""
    warn: Callable[[str], None]
    """Tells the user something, once in a phase."""

    @property
    def input_width(self) -> int:
        """That of a batch's `inputs`."""
        return self.preprocessor.spec.width

    def seed(self, purpose: str, *indices: int) -> int:
        """One that depends on the run's seed and on these alone."""
        return derive_seed(self.run.seed, purpose, *indices)

    def new_policy(self) -> Policy:
        if self.policy_spec is None:
            raise InputError(f"a kind asks for a policy like the control's, and {self.control.kind} has none.")
        return self.policy_spec.build(self.preprocessor)

    def new_critic(self, members: int = 1, outputs: int = 1, of_actions: bool = True) -> Critic:
        """An ensemble with the control's `critic_network`: of action values, or else of state values."""
        action = self.run.action if of_actions else ActionSpec()
        critic = Critic(self.preprocessor.spec, action, self.control.critic_kind, outputs=outputs, members=members)
        critic.in_reward_units = outputs == 1
        return critic

    def new_greedy_policy(self, outputs: int = 1, support: Sequence[float] = ()) -> GreedyPolicy:
        """An ε-greedy policy over a new critic. With a `support`, that gives logits over those values."""
        if not self.run.action.choices:
            raise InputError(f"{self.control.kind} has a greedy policy, which needs discrete actions.")
        inputs, network, outputs = self.preprocessor.spec, self.control.critic_kind, len(support) or outputs
        spec = GreedySpec(
            inputs=inputs, action=self.run.action, network=network, outputs=outputs, support=tuple(support)
        )
        policy = GreedyPolicy(spec, self.preprocessor)
        policy.values.in_reward_units = outputs == 1
        return policy

    def new_optimiser(self, *rates: Rate, scalars: Rate | None = None) -> Optimiser:
        """One with the control's `optimiser` and `max_gradient_norm`."""
        control = self.control
        trained = [([weight for weight in weights if weight.requires_grad], rate) for weights, rate in rates]
        return Optimiser(
            self.group, *trained, max_norm=control.max_gradient_norm, settings=control.optimiser, scalars=scalars
        )
