"""Puts the values of `key.path=value` overrides into a config, and says what else that changes."""

import contextlib
import difflib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from habitus.core.errors import InputError
from habitus.core.settings import Settings
from habitus.orchestration.config import catalogue
from habitus.orchestration.config.schema import ROLES, Config, kind_class


class Override(NamedTuple):
    path: tuple[str, ...]
    value: Any

    @property
    def key(self) -> str:
        return ".".join(self.path)


def overridden(written: Mapping[str, Any], overrides: Sequence[Override]) -> tuple[dict[str, Any], list[str]]:
    """The config, and notes on the settings that it has lost."""
    tree, notes = dict(written), list(_superseded(overrides))
    for override in overrides:
        try:
            tree = _with(tree, override.path, override.value)
        except InputError as error:
            raise InputError(f"{override.key}: {error}") from None
    for override in reversed(overrides):
        tree = _without_other_name(tree, override.path, Config)
    given = {override.path[:2] for override in overrides}
    for role in ROLES:
        if (role, "kind") in given and isinstance(tree[role], Mapping):
            lacked = _of_other_kinds(role, tree[role], written.get(role))
            tree[role] = {
                key: setting for key, setting in tree[role].items() if key not in lacked or (role, key) in given
            }
        if isinstance(before := written.get(role), Mapping):
            kept = _with_other_names(role, tree[role]) if isinstance(tree[role], Mapping) else set()
            if dropped := [f"{role}.{key}" for key in before if key not in kept and key != "kind"]:
                notes.append(f"An override replaces the config's {role}, so {', '.join(dropped)} has no effect.")
    return tree, [*notes, *_near_misses(written, tree, "")]


def _without_other_name(node: Any, path: Sequence[str], cls: type[Settings]) -> Any:
    """An override replaces a setting that the config has under its other name, old or new."""
    key, *rest = path
    if not (isinstance(node, Mapping) and key in node):
        return node
    if not rest:
        others = {name for pair in cls.old_keys.items() if key in pair for name in pair} - {key}
        return {name: value for name, value in node.items() if name not in others}
    with contextlib.suppress(InputError):  # A kind that there is not is refused later, with its section.
        if cls is Config and key in ROLES and isinstance(node[key], Mapping):
            return {**node, key: _without_other_name(node[key], rest, kind_class(key, node[key]))}
    section = cls.model_fields[key].default if key in cls.model_fields else None
    return {**node, key: _without_other_name(node[key], rest, type(section))} if isinstance(section, Settings) else node


def _with_other_names(role: str, section: Mapping[str, Any]) -> set[str]:
    pairs: Iterable[tuple[str, str]] = ()
    with contextlib.suppress(InputError):
        pairs = kind_class(role, section).old_keys.items()
    return {*section, *(name for pair in pairs if section.keys() & pair for name in pair)}


def _keys(cls: type[Settings]) -> dict[str, Any]:
    return {**cls.model_fields, **cls.old_keys}


def _of_other_kinds(role: str, section: Mapping[str, Any], before: Any) -> set[str]:
    """The keys that the section's kind lacks. A misspelt key is not among them, so that it is refused."""
    known = _keys(kind_class(role, section))
    others = [kind_class(role, {"kind": name}) for name in catalogue.names(role)]
    with contextlib.suppress(InputError):
        others += [kind_class(role, before)] if isinstance(before, Mapping) else []
    return {
        key
        for key in section.keys() - known.keys()
        if any(key in _keys(other) for other in others) or not _nearest(key, known)
    }


def _superseded(overrides: Sequence[Override]) -> Iterator[str]:
    for earlier, later in itertools.combinations(overrides, 2):
        if earlier != later and earlier.path[: len(later.path)] == later.path:
            yield f"The override of {earlier.key} has no effect, since a later one replaces {later.key}."


def _near_misses(before: Any, after: Any, path: str) -> Iterator[str]:
    """Arguments are not checked by name, and an environment may take one that it does not know."""
    if before is after:
        return
    if isinstance(before, Mapping) and isinstance(after, list):
        before = [before]
    if isinstance(before, list | tuple) and isinstance(after, list):
        before, after = dict(enumerate(before)), dict(enumerate(after))
    if isinstance(before, Mapping) and isinstance(after, Mapping):
        for key in after:
            if key in before:
                yield from _near_misses(before[key], after[key], f"{path}{key}.")
            elif ".kwargs." in path and (meant := _nearest(key, before)) in after:
                yield f"An override adds {path}{key}, and leaves {meant} as it was. Did you mean {meant}?"


def _nearest(key: Any, known: Mapping[Any, Any]) -> str | None:
    return next(iter(difflib.get_close_matches(str(key), [*map(str, known)], n=1, cutoff=0.75)), None)


def _with(node: Any, path: Sequence[str], value: Any) -> Any:
    """A copy of `node` with one value replaced, so that what an alias shares with it stays as it was."""
    if not path:
        return value
    key = path[0]
    if isinstance(node, Mapping) and node and all(str(label).isdecimal() for label in node):  # The readings of a drift.
        return {**{str(label): item for label, item in node.items()}, key: _with(None, path[1:], value)}
    if key in ("0", "*") and isinstance(node, str | Mapping):  # A single phase or task needs no list.
        node = [node]
    if key == "*" and not node:
        raise InputError("* stands for every item of a list, and there is none here.")
    if isinstance(node, list | tuple):
        if key == "*":
            return [_with(item, path[1:], value) for item in node]
        if not (key.isdecimal() and int(key) < len(node)):
            raise InputError(f"{key} is not a position in that list, which has 0 to {len(node) - 1}.")
        return [_with(item, path[1:], value) if at == int(key) else item for at, item in enumerate(node)]
    if not isinstance(node, Mapping):
        node = {"id" if "/" in node else "kind": node} if isinstance(node, str) else {}
    return {**node, key: _with(node.get(key), path[1:], value)}
