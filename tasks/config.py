"""How a config names a task."""

from typing import Any

from pydantic import JsonValue, field_validator, model_validator

from habitus.core.settings import Count, Label, Positive, Settings


class WrapperConfig(Settings):
    id: str
    """A Gymnasium wrapper, as `module:Class`."""
    kwargs: dict[str, JsonValue] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_id(cls, value: Any) -> Any:
        return {"id": value} if isinstance(value, str) else value


class TaskConfig(Settings):
    id: str
    """`dmc/DOMAIN-TASK`, `gym/ID` or `gym/MODULE:ID`."""
    name: Label
    """What logs and commands call the task. The id, if it is not given."""
    weight: Positive = 1.0
    """Its relative chance of being drawn for an episode of this phase."""
    kwargs: dict[str, JsonValue] = {}
    """Arguments of the environment."""
    wrappers: tuple[WrapperConfig, ...] = ()
    """Applied in order, innermost first."""
    time_limit: Count | None = None
    """Steps after which an episode is cut off, in place of the environment's own limit."""
    action_bounds: tuple[float, float] | None = None
    """The lowest and highest continuous action, in place of the environment's own bounds."""

    @model_validator(mode="before")
    @classmethod
    def _from_id(cls, value: Any) -> Any:
        if isinstance(value, str):
            value = {"id": value}
        return {"name": value["id"], **value} if isinstance(value, dict) and "id" in value else value

    @field_validator("action_bounds")
    @classmethod
    def _in_order(cls, bounds: tuple[float, float] | None) -> tuple[float, float] | None:
        if bounds and bounds[0] >= bounds[1]:
            raise ValueError("should be [low, high], with low below high")
        return bounds
