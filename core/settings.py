"""The base class and number types of every config section and spec."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import PydanticCustomError

from habitus.core.errors import suggest


class Settings(BaseModel):
    """An immutable, validated record that refuses keys it does not know."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: Any) -> Any:
        for key in value if isinstance(value, dict) else ():
            if key not in cls.model_fields:
                context = {"key": str(key), "remedy": suggest(str(key), cls.model_fields)}
                raise PydanticCustomError("unknown_key", "{key} is not a setting. {remedy}", context)
        return value


def _refuse_booleans(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _stays_text(text: str) -> str:
    if not text.strip() or not text.isprintable() or text.lstrip()[0] in "=+-@":
        raise ValueError("should be one line that does not begin with = + - or @, as a formula does")
    return text


def _rises(ramp: tuple[float, float]) -> tuple[float, float]:
    if ramp[0] >= ramp[1]:
        raise ValueError("should be [start, end], with the start before the end")
    return ramp


_Number = BeforeValidator(_refuse_booleans)

Auto = Literal["auto"]
Count = Annotated[int, Field(ge=1, lt=2**53), _Number]
Natural = Annotated[int, Field(ge=0, lt=2**53), _Number]
Positive = Annotated[float, Field(gt=0), _Number]
NonNegative = Annotated[float, Field(ge=0), _Number]
Share = Annotated[float, Field(ge=0, le=1), _Number]
Ramp = Annotated[tuple[Share, Share], AfterValidator(_rises)]
Label = Annotated[str, AfterValidator(_stays_text)]
Widths = Annotated[tuple[Count, ...], Field(min_length=1)]
