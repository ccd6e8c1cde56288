"""Mistakes in a user's part that would let a run end well although the part has done nothing."""

import difflib
from collections.abc import Iterator

from habitus.learners.engine.parts import Part

_HOOKS = [name for name, value in vars(Part).items() if callable(value) and not name.startswith("_")]


def slips(role: str, part: Part) -> Iterator[str]:
    classes = [cls for cls in type(part).__mro__ if issubclass(cls, Part) and not cls.__module__.startswith("habitus.")]
    written = {name for cls in classes for name, value in vars(cls).items() if callable(value)}
    for name in sorted(name for name in written if not hasattr(Part, name) and not name.startswith("_")):
        if name.startswith("on_"):
            yield f"{role} has a method {name}, which habitus never calls. Such methods are a Callback's."
        for meant in set(difflib.get_close_matches(name, _HOOKS, n=1, cutoff=0.85)) - written:
            yield f"{role} has a method {name}, which habitus never calls. Did you mean {meant}?"
    if "update" in written and type(part).needs is Part.needs and not written & {"end_phase", "consolidate"}:
        yield f"{role} has an update, which is never called, since it has no needs that ask for a batch or give every."
