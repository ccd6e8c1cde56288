"""How a config names a task."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, JsonValue, field_validator, model_validator

from habitus.core.settings import Auto, Count, Label, Positive, Settings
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
            "null, lists and mappings: put a date in quotes, and a function or an object in a module of your own."
        )
    return value


_Arguments = Annotated[dict[str, JsonValue], BeforeValidator(_listed)]


class WrapperConfig(Settings):
    id: str
    """A Gymnasium wrapper, as `module:Class`."""
    kwargs: _Arguments = {}
    part_of_task: Auto | bool = "auto"
    """true: it runs as it is, and reported returns include what it does to rewards. false: it only conditions the
    task for learning, and returns are measured beneath it. auto: false for `NormalizeReward`, `ClipReward` and
    whatever is outside them or `RecordEpisodeStatistics`. Unless this is true, `NormalizeObservation` is turned off."""

    @model_validator(mode="before")
    @classmethod
    def _from_id(cls, value: Any) -> Any:
        return {"id": value} if isinstance(value, str) else value


class TaskConfig(Settings):
    id: str
    """The environment: `dmc/DOMAIN-TASK`, `gym/ID`, `gym/MODULE:ID`, `atari/GAME`, `procgen/GAME` or
    `metaworld/TASK`."""
    name: Label
    """The name that logs and commands give the task. If there is none, they use the id."""
    weight: Positive = 1.0
    """The task's relative probability of being drawn for an episode of this phase."""
    kwargs: _Arguments = {}
    """The keyword arguments with which the environment is made."""
    wrappers: tuple[WrapperConfig, ...] = ()
    """The wrappers of the environment, which are applied in order, innermost first."""
    time_limit: Count | None = None
    """The number of steps after which an episode is cut off, in place of the environment's own limit."""
    action_bounds: tuple[float, float] | None = None
    """The lowest and highest continuous action, in place of the environment's own bounds."""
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

    @field_validator("drift")
    @classmethod
    def _distinct(cls, drift: tuple[DriftConfig, ...]) -> tuple[DriftConfig, ...]:
        if len({entry.of for entry in drift}) < len(drift):
            raise ValueError("two of these change the same thing")
        return drift

    @model_validator(mode="before")
    @classmethod
    def _from_id(cls, value: Any) -> Any:
        if isinstance(value, str):
            value = {"id": value}
        if isinstance(value, dict) and "options" in value:
            raise ValueError("habitus passes no options to reset. Pass them in a wrapper, or as kwargs of the task.")
        return {"name": value["id"], **value} if isinstance(value, dict) and "id" in value else value

    @field_validator("action_bounds", "score_range")
    @classmethod
    def _in_order(cls, bounds: tuple[float, float] | None) -> tuple[float, float] | None:
        if bounds and bounds[0] >= bounds[1]:
            raise ValueError("should be [low, high], with low below high")
        return bounds
