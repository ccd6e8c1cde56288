"""An experiment's settings."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, SerializeAsAny, ValidationInfo, field_validator, model_validator

from habitus.core.errors import InputError
from habitus.core.settings import Auto, Count, Label, Natural, NonNegative, Positive, Settings
from habitus.core.specs import Normalisation
from habitus.learners.engine.kinds import ControlKind, Kind
from habitus.orchestration.config import catalogue
from habitus.tasks.config import TaskConfig
from habitus.tasks.samplers import SamplerConfig
from habitus.tasks.task import Backend

ROLES = {"control": "sac", "default_policy": "none", "representation": "none", "retention": "none"}
"""The sections that name a kind, each with the kind that it has if none is named."""

_Few = Annotated[Count, Field(le=10_000)]


class PhaseConfig(Settings):
    tasks: Annotated[tuple[TaskConfig, ...], Field(min_length=1)]
    """One task, a list of them, or a mapping from id to weight."""
    steps: Count
    """Simulator steps, over all actors."""

    @field_validator("tasks", mode="before")
    @classmethod
    def _as_list(cls, tasks: Any) -> Any:
        if isinstance(tasks, dict) and all("/" in str(key) for key in tasks):
            return [{"id": task, "weight": weight} for task, weight in tasks.items()]
        return [tasks] if isinstance(tasks, str | dict) else tasks


class _RoleConfig(Settings):
    resources: dict[str, Positive] = {}
    """Custom Ray resources that each one takes, which keep it to the nodes that have them."""
    timeout_seconds: Positive = 60.0
    """How long one may be silent in a call before it is taken for hung, and replaced."""


class ActorsConfig(_RoleConfig):
    count: Auto | _Few = 1
    """auto: as many as the learners can keep up with, from `min` to `max`."""
    min: _Few = 1
    """The fewest that auto runs."""
    max: _Few = 32
    """The most that auto runs."""
    envs: _Few = 8
    """The most environments that one actor steps together."""
    unroll: _Few = 32
    """Actions in each environment between deliveries."""
    backend: Backend = "auto"
    """What simulates the tasks for actors. auto: EnvPool, if it is installed, for six domains of DeepMind Control."""
    cpus: Auto | Positive = "auto"
    """What each one reserves. auto: 1 on a cluster, and 0.25 on a machine of the run's own."""

    @model_validator(mode="after")
    def _bounds_in_order(self) -> Self:
        if self.min > self.max:
            raise ValueError(f"min is {self.min}, which is above max, {self.max}")
        return self


class ReplayConfig(_RoleConfig):
    shards: _Few = 2
    """Processes that hold replay."""
    capacity: Auto | Count = "auto"
    """Transitions of the control's table, over all shards. A transition is one action, however often repeated.
    auto: 100,000 for `impala` and `ppo`, and otherwise 1,000,000."""
    across_phases: bool = False
    """Whether the control keeps, and goes on sampling, the experience of earlier phases."""
    max_bytes: Auto | Count = "auto"
    """A run whose replay would take more is refused. auto: the machine's memory, and on a cluster no limit."""
    timeout_seconds: Positive = 30.0
    """How long one may be silent in a call before it is taken for hung, and replaced."""


class LearnersConfig(_RoleConfig):
    count: _Few = 1
    """Each takes an equal share of every batch."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """auto: cuda if each learner can have a GPU on which a trial kernel runs."""
    threads: Auto | _Few = "auto"
    """CPU threads of each. auto: 1, or for large networks, up to 4 that a machine of the run's own can spare."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of hidden layers. auto: bfloat16 for large networks, on a device that has instructions for it."""
    compile: Auto | bool = "auto"
    """Whether updates are compiled, which needs a C++ compiler. auto: in a run of 5,000 updates or more."""
    cuda_graphs: bool = True
    """Whether a GPU replays each update as one CUDA graph."""
    updates_per_call: _Few = 64
    """The most that are made between two broadcasts of the weights. Fewer, if their batches would pass 64 MiB."""
    prefetch: bool = True
    """Whether batches are fetched, and weights copied off a GPU, while other updates are made."""


class EvaluationConfig(Settings):
    every: Count | None = 10_000
    """Steps between evaluations. null: only at the start, and at the end of each phase."""
    episodes: _Few = 4
    """For each task and policy."""
    max_length: Count = 100_000
    """Steps after which an episode is cut off, if the task has not ended it."""
    explore: bool = False
    """Whether policies draw their actions as in training, and do not take their best."""


class ImagesConfig(Settings):
    frames: Auto | Annotated[Count, Field(le=64)] = "auto"
    """How many of the latest pictures a policy sees. Each is stored once. auto: 4 for Atari, 3 for DeepMind Control,
    and otherwise 1."""
    convolutions: Auto | tuple[tuple[Count, Count, Count], ...] = "auto"
    """The channels, kernel size and stride of each layer; with none, images are flattened. auto: if every image is at
    least 36 × 36, `[[32, 8, 4], [64, 4, 2], [64, 3, 1]]`."""
    scale: Auto | Positive = "auto"
    """What an image's values are divided by. auto: the largest that its task has shown, if it goes through
    convolutions; otherwise its values are normalised like any other numbers."""


class CheckpointConfig(Settings):
    every_seconds: Positive = 120.0
    """There is also one at the end of each phase, and when the run is stopped."""


class ClusterConfig(Settings):
    wait_seconds: NonNegative = 900.0
    """How long to wait for room for a learner, a shard or the first actor."""


class Config(Settings):
    name: Label | None = None
    """What reports call the runs of this config."""
    seed: Natural = 0
    """Every other seed is derived from it."""
    phases: Annotated[tuple[PhaseConfig, ...], Field(min_length=1)]
    """In the order in which they are trained."""
    action_repeat: Auto | _Few = "auto"
    """Steps for which each action is held. auto: 2 if every task is from DeepMind Control and the control
    learns from replay, and otherwise 1."""
    task_input: Auto | bool = "auto"
    """Whether the networks are told the task, as a one-hot ID. auto: if any phase has several tasks, or one
    policy is to retain several."""
    sampler: SamplerConfig = SamplerConfig()
    images: ImagesConfig = ImagesConfig()
    normalise: Normalisation = Normalisation()
    control: SerializeAsAny[ControlKind] = Field(default=None, validate_default=True)
    default_policy: SerializeAsAny[Kind] = Field(default=None, validate_default=True)
    representation: SerializeAsAny[Kind] = Field(default=None, validate_default=True)
    retention: SerializeAsAny[Kind] = Field(default=None, validate_default=True)
    actors: ActorsConfig = ActorsConfig()
    replay: ReplayConfig = ReplayConfig()
    learners: LearnersConfig = LearnersConfig()
    evaluation: EvaluationConfig = EvaluationConfig()
    checkpoint: CheckpointConfig = CheckpointConfig()
    cluster: ClusterConfig = ClusterConfig()

    @field_validator("phases", mode="before")
    @classmethod
    def _as_list(cls, phases: Any) -> Any:
        return [phases] if isinstance(phases, dict) else phases

    @field_validator(*ROLES, mode="before")
    @classmethod
    def _by_kind(cls, section: Any, info: ValidationInfo) -> Any:
        role = str(info.field_name)
        if section is None or isinstance(section, str):
            section = {"kind": section} if section else {}
        if not isinstance(section, dict):
            return section
        try:
            kind = kind_class(role, section)
        except InputError as error:
            raise ValueError(str(error)) from error
        name = str(section.get("kind", ROLES[role]) or "none")
        return kind.model_validate({**section, "kind": name if ":" in name else name.lower()})

    @property
    def kinds(self) -> dict[str, Kind]:
        return {role: getattr(self, role) for role in ROLES}


def kind_class(role: str, section: Mapping[str, Any]) -> type[Kind]:
    """The class that a section names. YAML's null, which is easy to write for it, means `none`."""
    base = ControlKind if role == "control" else Kind
    return catalogue.registry(role).find(str(section.get("kind", ROLES[role]) or "none"), base)


def check_role(role: str, kind: Kind) -> None:
    """A built-in kind, and a subclass of one, has only its own role. A plain `Kind` may have any but the control's."""
    roles = {"control"} if isinstance(kind, ControlKind) else set()
    roles |= {
        other for other in ROLES for cls in type(kind).__mro__ if ":" not in catalogue.registry(other).name_of(cls)
    }
    if roles and role not in roles:
        raise InputError(f"{role}: {kind.kind} is a kind of {min(roles)}. Name it in that section.")
