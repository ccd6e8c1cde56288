"""How a config names a task."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, JsonValue, field_validator, model_validator

from habitus.core.settings import Auto, Count, Label, Positive, Settings
from habitus.tasks.callables import name_of
from habitus.tasks.drift import DriftConfig


def _listed(value: Any) -> Any:
    """A config that is written in Python may have tuples, which are stored as lists."""
    if isinstance(value, dict):
        for key in (key for key in value if not isinstance(key, str)):
            raise ValueError(f"the key {key!r:.60} is not text, so a run cannot store it. Put it in quotes.")
        return {key: _listed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_listed, value)]
    if not isinstance(value, str | int | float | None):
        raise ValueError(
            f"{value!r:.60} is of type {type(value).__name__}, which a run cannot store. Give text, numbers, booleans, "
            "null, lists and mappings. Put a date in quotes. To pass an object, give a function as the task or wrapper."
        )
    return value


_Arguments = Annotated[dict[str, JsonValue], BeforeValidator(_listed)]


class WrapperConfig(Settings):
    id: str
    """A Gymnasium wrapper, or a function from an environment to another, as `module:name`. In Python, any callable."""
    kwargs: _Arguments = {}
    part_of_task: Auto | bool = "auto"
    """true: it runs as it is, and reported returns include what it does to rewards. false: it only conditions the
    task for learning, and returns are measured beneath it. auto: false for `NormalizeReward`, `ClipReward` and
    whatever is outside them or `RecordEpisodeStatistics`. Unless this is true, `NormalizeObservation` is turned off."""

    @model_validator(mode="before")
    @classmethod
    def _from_id(cls, value: Any) -> Any:
        value = {"id": value} if isinstance(value, str) or callable(value) else value
        return {**value, "id": name_of(value["id"])} if isinstance(value, dict) and callable(value.get("id")) else value


class TaskConfig(Settings):
    id: str
    """The environment: `dmc/DOMAIN-TASK`, `gym/ID`, `gym/MODULE:ID`, `atari/GAME`, `procgen/GAME`,
    `metaworld/TASK`, or `python/MODULE:NAME` for a class or function that makes it. In Python, that may be the id."""
    name: Label
    """The name that logs and commands give the task. If there is none, they use the id."""
    weight: Positive = 1.0
    """The task's relative probability of being drawn for an episode of this phase."""
    kwargs: _Arguments = {}
    """The keyword arguments with which the environment is made."""
    options: _Arguments = {}
    """What every `reset` is given as its `options`."""
    wrappers: tuple[WrapperConfig, ...] = ()
    """The wrappers of the environment, which are applied in order, innermost first."""
    time_limit: Count | None = None
    """The number of steps after which an episode is cut off, in place of the environment's own limit."""
    action_bounds: tuple[float, float] | None = None
    """The lowest and highest continuous action, in place of the environment's own bounds."""
    action_mask: str = "auto"
    """Where its [masks of legal actions](tasks.md#action-masks) are: `observation.KEY`, `info.KEY`, `method` for
    `action_masks()`, or `none`. auto: the first of those that it has, with `action_mask` as the key."""
    images: Literal["auto", "uint8"] | tuple[str, ...] = "auto"
    """The parts of its observation that are [images](tasks.md#images), by name. One that has no parts is called
    `observation`. auto: they are guessed. uint8: every uint8 `Box` of two or more axes, and nothing else."""
    success: Literal["auto", "any", "last"] = "auto"
    """Whether an episode is a success if its `info` says so at any step, or at the last. auto: any for the key
    `success`, and last for `is_success`."""
    log_info: dict[str, Literal["last", "sum", "mean", "min", "max"]] = {}
    """The keys of its `info` that are logged, each with how an episode's values are summed up. A list means `last`."""
    levels: Annotated[Count, Field(le=10_000)] | None = None
    """If given, episodes start from the seeds below this. It is then also evaluated on others, as `NAME/held-out`."""
    score_range: tuple[float, float] | None = None
    """The returns that [reports](comparing.md#report) give a score of 0 and of 1, whatever the runs earn."""
    drift: tuple[DriftConfig, ...] = ()
    """The ways in which the task changes over the run."""

    @field_validator("drift", mode="before")
    @classmethod
    def _as_list(cls, drift: Any) -> Any:
        return [drift] if isinstance(drift, dict) else drift

    @field_validator("log_info", mode="before")
    @classmethod
    def _as_rules(cls, keys: Any) -> Any:
        keys = [keys] if isinstance(keys, str) else keys
        keys = dict.fromkeys(map(str, keys), "last") if isinstance(keys, list | tuple) else keys
        return {key: str(rule).lower() for key, rule in keys.items()} if isinstance(keys, dict) else keys

    @field_validator("images", mode="before")
    @classmethod
    def _as_names(cls, images: Any) -> Any:
        return [images] if isinstance(images, str) and images.lower() not in ("auto", "uint8") else images

    @field_validator("action_mask", mode="before")
    @classmethod
    def _mask_source(cls, source: Any) -> Any:
        where, dot, keys = str(source).partition(".")
        if not re.fullmatch(
            r"auto|none|method|observation|(observation|info)\..+", source := where.lower() + dot + keys
        ):
            raise ValueError("should be auto, none, method, info.KEY or observation.KEY")
        return source

    @field_validator("drift")
    @classmethod
    def _distinct(cls, drift: tuple[DriftConfig, ...]) -> tuple[DriftConfig, ...]:
        if len({entry.of for entry in drift}) < len(drift):
            raise ValueError("two of these change the same thing")
        return drift

    @model_validator(mode="before")
    @classmethod
    def _from_id(cls, value: Any) -> Any:
        if isinstance(value, str) or callable(value):
            value = {"id": value}
        if isinstance(value, dict) and callable(make := value.get("id")):
            path = name_of(make)
            value = {"name": path.rpartition(":")[2].rpartition(".")[2], **value, "id": f"python/{path}"}
        return {"name": value["id"], **value} if isinstance(value, dict) and "id" in value else value

    @field_validator("action_bounds", "score_range")
    @classmethod
    def _in_order(cls, bounds: tuple[float, float] | None) -> tuple[float, float] | None:
        if bounds and bounds[0] >= bounds[1]:
            raise ValueError("should be [low, high], with low below high")
        return bounds


class EvaluatedTaskConfig(TaskConfig):
    played_as: Label | None = None
    """For a task that is only evaluated: the trained task whose ID, normalisation and head the policy uses on it.
    It is needed if the networks are told the task. Otherwise it is the one with its spaces that was trained last."""
