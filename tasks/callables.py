"""Names for the classes and functions that a program gives in a config, since a run stores only text."""

import hashlib
import pkgutil
import re
from collections.abc import Callable, Collection, Set
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from habitus.core.errors import InputError
from habitus.tasks.faults import Attempt, explain

_MARK = "#"
_DEPTH = 3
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


def _gist(value: Any, names: Collection[str] = (), depth: int = _DEPTH) -> str:
    """What tells functions of one name apart, and stays the same when their file is edited elsewhere.

    Of an object such as a program's parsed arguments, only the attributes count that the code `names`, if it names any.
    """
    parts: list[Any] = []
    if isinstance(value, CodeType):
        parts, depth = [value.co_code, value.co_names, *value.co_consts], depth + 1
    elif isinstance(value, partial):
        parts = [value.func, *value.args, *value.keywords, *value.keywords.values()]
    elif isinstance(value, FunctionType):
        names, cells = _names_in(value.__code__), [cell.cell_contents for cell in value.__closure__ or ()]
        read = [value.__globals__[name] for name in names if name in value.__globals__]
        parts = [value.__code__, value.__defaults__, value.__kwdefaults__, *cells, *read]
    elif isinstance(value, type | ModuleType):
        return value.__name__
    elif attributes := getattr(value, "__dict__", None):
        wanted = sorted(attributes.keys() & set(names) or attributes)
        parts = [type(value), *wanted, *map(attributes.get, wanted)]
    else:
        return repr(sorted(map(repr, value)) if isinstance(value, Set) else value)
    return repr([_gist(part, names, depth - 1) for part in parts if depth])


def _names_in(code: CodeType) -> list[str]:
    inner = [name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names_in(constant)]
    return [*code.co_names, *inner]
