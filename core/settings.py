"""The base class and number types of every config section and spec."""

import unicodedata
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, TypeVar, get_args, get_origin

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import PydanticCustomError

from habitus.core.errors import suggest

S = TypeVar("S", bound="Settings")


class Settings(BaseModel):
    """An immutable, validated record that refuses keys it does not know."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    old_keys: ClassVar[Mapping[str, str]] = {}
    """The field that each key of an earlier release stands for."""

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        for old, new in cls.old_keys.items():
            if old in value and new in value:
                raise ValueError(f"{old} is another name for {new}, so give only one of the two")
        value = {cls.old_keys.get(key, key): setting for key, setting in value.items()}
        for key in value:
            if key not in cls.model_fields:
                context = {"key": str(key), "remedy": suggest(str(key), cls.model_fields)}
                raise PydanticCustomError("unknown_key", "{key} is not a setting. {remedy}", context)
        return {key: _as_offered(setting, cls.model_fields[key].annotation) for key, setting in value.items()}


def rebuilt(settings: S, **changes: Any) -> S:
    """With these fields changed. Unlike `model_copy`, it keeps nothing that was cached."""
    return type(settings)(**{name: getattr(settings, name) for name in type(settings).model_fields} | changes)


def modules_of(settings: Settings) -> set[str]:
    """The modules that define its class, and the classes of the sections within it."""
    sections = [value for _, value in settings if isinstance(value, Settings)]
    return {type(settings).__module__}.union(*map(modules_of, sections))


def composed(text: str) -> str:
    """An accent is the same whether it was typed as part of its letter or after it."""
    return unicodedata.normalize("NFC", text)


def _as_offered(value: Any, annotation: Any) -> Any:
    """A choice may be written in any letter case."""
    if isinstance(value, str):
        if get_origin(annotation) is Literal:
            return value.lower() if value.lower() in get_args(annotation) else value
        for branch in get_args(annotation):
            value = _as_offered(value, branch)
    return value


def _refuse_booleans(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _stays_text(text: str) -> str:
    controls = {unicodedata.category(character) for character in text} & {"Cc", "Cs", "Zl", "Zp"}
    if not text.strip() or controls or text.lstrip()[0] in "=+-@":
        raise ValueError("should be one line that does not begin with = + - or @, as a formula does")
    return composed(text)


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
