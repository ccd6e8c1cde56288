"""Names for the classes and functions that a program gives in a config, since a run stores only text."""

import hashlib
import pkgutil
import re
from collections.abc import Callable
from functools import partial
from types import CodeType, FunctionType
from typing import Any

import cloudpickle

from habitus.core.errors import InputError
from habitus.tasks.faults import Attempt, explain

_MARK = "#"
_GIVEN: dict[str, Callable[..., Any]] = {}
"""Those that no import gives, such as lambdas."""


def name_of(function: Callable[..., Any]) -> str:
    """`module:name`. One that cannot be imported also has a digest, which the same program gives it again."""
    named = function.func if isinstance(function, partial) else function
    named = named if hasattr(named, "__qualname__") else type(named)
    path = f"{named.__module__}:{named.__qualname__}"
    with Attempt():
        if pkgutil.resolve_name(path) is function:
            return path
    with Attempt() as attempt:
        sent = cloudpickle.dumps(function)
    if attempt.error is not None:
        raise ValueError(f"{function!r:.60} cannot be sent to other processes ({explain(attempt.error)}).")
    name = path + _MARK + hashlib.sha256(re.sub(" at 0x\\w+", "", _gist(function)).encode()).hexdigest()[:8]
    # Two may differ in what their gists do not show.
    while _GIVEN.setdefault(name, function) is not function and cloudpickle.dumps(_GIVEN[name]) != sent:
        name += "+"
    return name


def find_callable(name: str) -> Callable[..., Any]:
    if name in _GIVEN:
        return _GIVEN[name]
    if _MARK in name:
        raise InputError(
            f"{name} was given by a Python program, and cannot be imported. Use the run from that program, or define "
            "it at the top level of a module."
        )
    found: Callable[..., Any] = pkgutil.resolve_name(name)
    return found


def _gist(value: Any) -> str:
    """What tells functions of one name apart, and stays the same when their file is edited elsewhere."""
    if isinstance(value, partial):
        return repr([_gist(value.func), value.args, value.keywords])
    if isinstance(value, FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return repr([_gist(value.__code__), value.__defaults__, value.__kwdefaults__, cells])
    if isinstance(value, CodeType):
        return repr([value.co_code, value.co_names, [*map(_gist, value.co_consts)]])
    return repr(sorted(map(repr, value)) if isinstance(value, frozenset) else value)
