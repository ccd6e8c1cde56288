"""An experiment's settings."""

import itertools
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, SerializeAsAny, ValidationInfo, field_validator, model_validator
from torch import nn

from habitus.core.errors import InputError
from habitus.core.settings import Auto, Count, Label, Natural, NonNegative, Positive, Settings
from habitus.core.specs import Normalisation
from habitus.learners.engine.boundaries import BoundaryKind
from habitus.learners.engine.kinds import ControlKind, Kind
from habitus.orchestration.config import catalogue
from habitus.orchestration.config.search_settings import SearchConfig
from habitus.tasks.config import EvaluatedTaskConfig, TaskConfig
from habitus.tasks.samplers import SamplerConfig
from habitus.tasks.task import Backend

ROLES = {
    "control": "sac",
    "default_policy": "none",
    "representation": "none",
    "retention": "none",
    "boundaries": "told",
}
"""The sections that name a kind, each with the kind that it has if none is named."""
NETWORK_KEYS = ("network", "critic_network")
"""The settings of a control that name a kind of network."""

_BASES: dict[str, type[Kind]] = {"control": ControlKind, "boundaries": BoundaryKind}
_TAKEN = {*dir(nn.ModuleDict()), "counters", "drift", "evaluation", "networks", "replay", "system", "time", "units"}
"""Names that no add-on can have: the attributes of the agent's table of parts, and the run's own groups of metrics."""

_Few = Annotated[Count, Field(le=10_000)]


class PhaseConfig(Settings):
    tasks: Annotated[tuple[TaskConfig, ...], Field(min_length=1)]
    """The tasks of the phase: one task, a list of them, or a mapping from id to weight."""
    steps: Count
    """The length of the phase in simulator steps, over all actors."""
    until_return: float | None = None
    """If given, the phase ends early once an evaluation's mean return is at least this on each of its tasks."""
    settings: dict[str, JsonValue] = {}
    """[Settings of the methods](runs.md#settings-for-one-phase) that hold in this phase alone, as in
    `{control.learning_rate: 1e-4}`."""

    @field_validator("tasks", mode="before")
    @classmethod
    def _as_list(cls, tasks: Any) -> Any:
        if isinstance(tasks, dict) and all(callable(key) or "/" in str(key) for key in tasks):
            return [{"id": task, "weight": weight} for task, weight in tasks.items()]
        return [tasks] if isinstance(tasks, str | dict) or callable(tasks) else tasks


class _RoleConfig(Settings):
    resources: dict[str, Positive] = {}
    """The custom Ray resources that each process takes, which keep it to the nodes that have them."""
    timeout_seconds: Positive = 60.0
    """The seconds that a process may be silent in a call before it is taken for hung, and replaced."""


class ActorsConfig(_RoleConfig):
    count: Auto | _Few = 1
    """The number of actors. auto: as many as the learners can keep up with, from `min` to `max`."""
    min: _Few = 1
    """The fewest actors that `count: auto` runs."""
    max: _Few = 32
    """The most actors that `count: auto` runs."""
    envs: _Few = 8
    """The most environments that one actor steps together."""
    unroll: _Few = 32
    """The number of actions in each environment between two deliveries to replay."""
    deliveries_per_second: Positive = 250.0
    """The most that more than 16 actors make together. To keep to it, they deliver after a multiple of `unroll`."""
    backend: Backend = "auto"
    """The simulator that actors use. vector: each Gymnasium id's own `VectorEnv`. auto: that, for an id that has
    nothing else, and EnvPool, if it is installed, for six domains of DeepMind Control."""
    cpus: Auto | Positive = "auto"
    """The CPUs that each actor reserves. auto: 1 on a cluster, and 0.25 on a machine of the run's own."""

    @model_validator(mode="after")
    def _bounds_in_order(self) -> Self:
        if self.min > self.max:
            raise ValueError(f"min is {self.min}, which is above max, {self.max}")
        return self


class ReplayConfig(_RoleConfig):
    shards: _Few = 2
    """The number of processes that hold the replay buffers."""
    capacity: Auto | Count = "auto"
    """The size of the control's replay buffer in transitions, over all shards. A transition is one action, however
    often repeated. auto: 100,000 for `impala` and `ppo`, and otherwise 1,000,000."""
    across_phases: bool = False
    """Whether the control keeps, and goes on sampling, the experience of earlier phases."""
    max_bytes: Auto | Count = "auto"
    """A run whose replay would take more is refused. auto: the machine's memory, and on a cluster no limit."""
    timeout_seconds: Positive = 30.0
    """The seconds that a process may be silent in a call before it is taken for hung, and replaced."""


class LearnersConfig(_RoleConfig):
    count: _Few = 1
    """The number of learners. Each takes an equal share of every batch."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """The device that learns. auto: cuda if each learner can have a GPU on which a trial kernel runs."""
    threads: Auto | _Few = "auto"
    """The CPU threads of each learner. auto: 1, or for large networks on a machine of the run's own, up to 4.
    Uncompiled updates that overlap with acting then leave 2 CPUs to the other roles."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """The precision of hidden layers. auto: bfloat16 for large networks, on a device that has instructions for it."""
    compile: Auto | bool = "auto"
    """Whether updates and the actors' policy are compiled, which needs a C compiler. auto: in a run of 20,000 steps or
    1,500 updates, and with a GPU, in one of 5,000 updates."""
    cuda_graphs: bool = True
    """Whether a GPU replays each update as one CUDA graph."""
    updates_per_call: _Few = 64
    """The most updates between two broadcasts of the weights. There are fewer if their batches would pass 64 MiB."""
    prefetch: bool = True
    """Whether batches are fetched, and weights copied off a GPU, while other updates are made."""


class EvaluationConfig(Settings):
    every: Count | None = 10_000
    """The number of steps between evaluations. null: there is one only at the start, and at the end of each phase."""
    episodes: _Few = 4
    """The number of episodes in an evaluation, for each task and policy."""
    other_tasks: Literal["always", "phase_end"] = "always"
    """When the tasks that a phase does not train are evaluated: with every evaluation, or only at the start of the run
    and at the end of each phase."""
    max_length: Count = 100_000
    """The number of steps after which an episode is cut off, if the task has not ended it."""
    explore: bool = False
    """Whether policies draw their actions as in training, and do not take their best."""
    tasks: tuple[EvaluatedTaskConfig, ...] = ()
    """[Tasks that are only evaluated](tasks.md#tasks-that-are-only-evaluated). Each has the spaces of a trained one."""

    @field_validator("tasks", mode="before")
    @classmethod
    def _as_list(cls, tasks: Any) -> Any:
        return [tasks] if isinstance(tasks, str | dict) or callable(tasks) else tasks


class LoggerConfig(Settings):
    kind: Literal["wandb", "mlflow"]
    """Weights & Biases, or MLflow."""
    project: Label = "habitus"
    """The project, which MLflow calls an experiment."""
    address: str | None = None
    """The server of Weights & Biases, or MLflow's tracking URI, as in `sqlite:///mlflow.db`. null: the library's own
    setting."""
    offline: bool = False
    """Whether Weights & Biases only writes to the run's directory, for `wandb sync`."""

    @model_validator(mode="after")
    def _of_its_kind(self) -> Self:
        if self.offline and self.kind != "wandb":
            raise ValueError("offline is for wandb. For MLflow, give a local store as the address")
        return self


class ImagesConfig(Settings):
    frames: Auto | Annotated[Count, Field(le=64)] = "auto"
    """The number of frames in the stack that a policy sees. Each is stored once. auto: 4 for Atari, 3 for DeepMind
    Control, and otherwise 1."""
    convolutions: Auto | tuple[tuple[Count, Count, Count], ...] = "auto"
    """The channels, kernel size and stride of each layer; with none, images are flattened. auto: if every image is at
    least 36 × 36, `[[32, 8, 4], [64, 4, 2], [64, 3, 1]]`."""
    scale: Auto | Positive = "auto"
    """The number that an image's values are divided by. auto: the largest value that its task has shown, if it goes
    through convolutions; otherwise its values are normalised like any other observation."""


class HistoryConfig(Settings):
    steps: Annotated[Natural, Field(le=1000)] = 0
    """The number of an episode's last observations, each with the action and the reward that led to it, from which
    each network [infers a context](hidden-phases.md#an-inferred-context). 0: there is no history."""
    size: Annotated[Count, Field(le=4096)] = 32
    """The width of the GRU that reads them."""


class CheckpointConfig(Settings):
    every_seconds: Positive = 120.0
    """The seconds between checkpoints. There is also one at the end of each phase, and when the run is stopped."""


class ClusterConfig(Settings):
    wait_seconds: NonNegative = 900.0
    """The seconds that a run waits for room for a learner, a shard or the first actor."""
    lease_seconds: Annotated[float, Field(ge=1, le=3600)] = 30.0
    """For a run at a URL, the seconds for which its writer may be silent before another command may take over."""


class Cycles(Settings):
    phases: Count
    repeat: Count
    shuffle: Literal["none", "once", "each_cycle"]


class Config(Settings):
    name: Label | None = None
    """The name that reports give the runs of this config."""
    seed: Natural = 0
    """The seed from which every other seed of the run is derived."""
    phases: Annotated[tuple[PhaseConfig, ...], Field(min_length=1)]
    """The phases of the run, in the order in which they are trained."""
    repeat: Count = 1
    """The number of cycles through the phases."""
    shuffle: Literal["none", "once", "each_cycle"] = "none"
    """Whether the seed draws the order of the phases: once for all cycles, or anew for each."""
    expanded_from: Cycles | None = None
    """What a run stores of those two keys, once it has written out the phases that come of them."""
    branch_from: str | None = None
    """The directory of a run that has trained the first phases. This one [goes on from it](runs.md#branching)."""
    action_repeat: Auto | _Few = "auto"
    """The number of simulator steps for which each action is held. auto: 2 if every task is from DeepMind Control, is
    seen as images, and the control learns from replay, and otherwise 1."""
    task_input: Auto | bool = "auto"
    """Whether the networks are told the task, as a one-hot ID. auto: if any phase has several tasks, or one
    policy is to retain several. Where [phases are hidden](hidden-phases.md), the ID is that of the agent's context, and
    auto means true only if a detector gives it to such a policy."""
    sampler: SamplerConfig = SamplerConfig()
    images: ImagesConfig = ImagesConfig()
    history: HistoryConfig = HistoryConfig()
    normalise: Normalisation = Normalisation()
    control: SerializeAsAny[ControlKind] = Field(default=None, validate_default=True)
    default_policy: SerializeAsAny[Kind] = Field(default=None, validate_default=True)
    representation: SerializeAsAny[Kind] = Field(default=None, validate_default=True)
    retention: SerializeAsAny[Kind] = Field(default=None, validate_default=True)
    boundaries: SerializeAsAny[BoundaryKind] = Field(default=None, validate_default=True)
    addons: tuple[Annotated[SerializeAsAny[Kind], BeforeValidator(lambda one: _validated("addons", one))], ...] = ()
    """More methods that run beside those, each as a kind or as a mapping with its settings: plasticity methods, your
    own, or further kinds of any section but `control` and `boundaries`."""
    callbacks: tuple[dict[str, JsonValue], ...] = ()
    """Your [callbacks](extending.md#callbacks), each as `module:Class`, or as a mapping of that `kind` and the
    arguments of its constructor."""
    loggers: tuple[LoggerConfig, ...] = ()
    """The [services](runs.md#loggers) that get the run's curves beside TensorBoard, each as a kind or a mapping."""
    search: SearchConfig = SearchConfig()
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
        return _validated(str(info.field_name), section)

    @field_validator("addons", "callbacks", "loggers", mode="before")
    @classmethod
    def _as_sections(cls, sections: Any, info: ValidationInfo) -> Any:
        sections = [sections] if isinstance(sections, str | dict) else [] if sections is None else sections
        if not isinstance(sections, list | tuple):
            return sections
        sections = [{"kind": section} if isinstance(section, str) else section for section in sections]
        for at, section in enumerate(sections):
            if isinstance(section, dict) and not isinstance(section.get("kind"), str):
                raise ValueError(f"item {at} should have a kind")
        return sections

    @property
    def kinds(self) -> dict[str, Kind]:
        """By role. That of an add-on is its kind's name, with a number if that is taken."""
        kinds = {role: getattr(self, role) for role in ROLES}
        for addon in self.addons:
            name = re.sub("(?<=[a-z0-9])(?=[A-Z])", "_", re.split("[:.]", addon.kind)[-1]).lower()
            numbered = (f"{name}_{number}" for number in itertools.count(2))
            free = (n for n in itertools.chain([name], numbered) if n not in kinds and n not in _TAKEN)
            kinds[next(free)] = addon
        return kinds

    @property
    def sections(self) -> dict[str, Kind]:
        """The same kinds, by their keys in the config."""
        return {role: getattr(self, role) for role in ROLES} | {f"addons.{at}": a for at, a in enumerate(self.addons)}


def _validated(role: str, section: Any) -> Any:
    if section is None or isinstance(section, str):
        section = {"kind": section} if section else {}
    if not isinstance(section, dict):
        return section
    try:
        kind = kind_class(role, section)
    except InputError as error:
        raise ValueError(str(error)) from error
    name = str(section.get("kind", ROLES.get(role)) or "none")
    return kind.model_validate({**section, "kind": name if ":" in name else name.lower()})


def kind_class(role: str, section: Mapping[str, Any]) -> type[Kind]:
    """The class that a section names. YAML's null, which is easy to write for it, means `none`."""
    base = _BASES.get(role, Kind)
    return catalogue.registry(role).find(str(section.get("kind", ROLES.get(role)) or "none"), base)


def check_role(section: str, kind: Kind) -> None:
    """A built-in kind, and a subclass of one, has only its own role, or is an add-on. Those of `_BASES` never are."""
    roles = {role for role, base in _BASES.items() if isinstance(kind, base)}
    for other in () if section.startswith("addons") else (*ROLES, "addons"):
        if any(catalogue.registry(other).name_of(cls) in catalogue.names(other) for cls in type(kind).__mro__):
            roles.add(other)
    if roles and section not in roles:
        raise InputError(f"{section}: {kind.kind} is a kind of {min(roles)}. Name it in that section.")
