"""The section of a config that `habitus search` reads."""

from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, JsonValue, Tag, model_validator

from habitus.core.settings import Count, Natural, Settings


class Range(Settings):
    low: int | float
    """The lowest value. If it and `high` are written as whole numbers, all values are whole."""
    high: int | float
    """The highest value."""
    log: bool = False
    """Whether values are drawn on a logarithmic scale."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low should be below high, and above 0 on a logarithmic scale")
        return self


def _form(value: Any) -> str:
    return "list" if isinstance(value, list | tuple) else "dict"


_Choices = Annotated[tuple[JsonValue, ...], Field(min_length=1), Tag("list")]


class SearchConfig(Settings):
    space: dict[str, Annotated[_Choices | Annotated[Range, Tag("dict")], Discriminator(_form)]] = {}
    """By key, as in an override, a list of the values to try, or a [range](#a-range)."""
    trials: Annotated[Count, Field(le=10_000)] = 20
    """The number of settings that are tried, pruned and failed ones included."""
    objective: Literal["learning", "final"] = "learning"
    """What is maximised. learning: the mean of the evaluations on the tasks that are being trained. final: the mean
    over all trained tasks at the end."""
    prune: bool = True
    """Whether a trial is ended when its evaluations so far are below the median of the finished trials'."""
    final_seeds: Annotated[Natural, Field(le=1000)] = 3
    """The number of fresh seeds on which the winner, and the config as it is written, are run again."""
