"""Finds the class behind a name. Classes are imported only when they are asked for."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from habitus.core.errors import InputError, suggest

T = TypeVar("T")


@dataclass(frozen=True)
class Registry:
    noun: str
    """What errors call one of its classes."""
    paths: Mapping[str, str]
    """`module:Class`, by short name."""

    def name_of(self, cls: type) -> str:
        """What `find` takes to give `cls`: its short name, or else its import path."""
        path = f"{cls.__module__}:{cls.__qualname__}"
        return next((name for name, known in self.paths.items() if known == path), path)

    def find(self, name: str, base: type[T]) -> type[T]:
        """The subclass of `base` that `name` stands for, as a short name in any letter case or as `module:Class`."""
        path = self.paths.get(name.lower(), name)
        if ":" not in path:
            raise InputError(
                f"there is no {self.noun} {name}. {suggest(name.lower(), self.paths)} "
                "A kind of your own is written module:Class."
            )
        try:
            found = pkgutil.resolve_name(path)
        except Exception as error:
            raise InputError(f"{path} cannot be imported ({type(error).__name__}: {error}).") from error
        if not (isinstance(found, type) and issubclass(found, base)):
            raise InputError(f"{path} is not a subclass of {base.__name__}.")
        return found
