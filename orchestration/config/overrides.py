"""Puts the values of `key.path=value` overrides into a config, and says what else that changes."""

import contextlib
import difflib
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from habitus.core.errors import InputError
from habitus.core.settings import Settings
from habitus.networks.torsos import TORSOS, NetworkKind
from habitus.orchestration.config import catalogue
from habitus.orchestration.config.schema import NETWORK_KEYS, ROLES, Config, kind_class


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
    given = [override.path for override in overrides]
    for path, kinds in _sections_with_kinds(tree):
        before, section = _at(written, path), _at(tree, path)
        overridden_keys = [key[len(path) :] for key in given if _begins(key, path) and len(key) > len(path)]
        if isinstance(section, Mapping) and overridden_keys:
            with contextlib.suppress(InputError):  # A kind that there is not is refused later, with its section.
                section = _without_old_settings(section, before, overridden_keys, kinds)
                tree = _with(tree, path, section)
        if isinstance(before, Mapping) and any(_begins(key, path) for key in given):
            kept = _with_other_names(section, kinds) if isinstance(section, Mapping) else set()
            name = ".".join(path)
            if dropped := [f"{name}.{key}" for key in before if key not in kept and key != "kind"]:
                notes.append(f"An override replaces the config's {name}, so {', '.join(dropped)} has no effect.")
    for key in reversed(given):
        tree = _without_other_name(tree, key, Config)
    return tree, [*notes, *_near_misses(written, tree, "")]


class _Kinds(NamedTuple):
    """Those that one section may name."""

    names: Sequence[str]
    find: Callable[[Mapping[str, Any]], type[Settings]]


def _sections_with_kinds(tree: Mapping[str, Any]) -> Iterator[tuple[tuple[str, ...], _Kinds]]:
    for role in ROLES:
        yield (role,), _Kinds(catalogue.names(role), partial(kind_class, role))
    for key in NETWORK_KEYS:
        yield ("control", key), _Kinds([*TORSOS.paths], lambda s: TORSOS.find(str(s.get("kind", "mlp")), NetworkKind))
    for at in range(len(addons)) if isinstance(addons := tree.get("addons"), list) else ():
        yield ("addons", str(at)), _Kinds([*catalogue.registry("addons").paths], partial(kind_class, "addons"))


def _at(node: Any, path: Sequence[str]) -> Any:
    for key in path:
        items = dict(enumerate(node if isinstance(node, list | tuple) else [node])) if key.isdecimal() else node
        node = items.get(int(key) if key.isdecimal() else key) if isinstance(items, Mapping) else None
    return node


def _begins(key: Sequence[str], path: Sequence[str]) -> bool:
    return len(key) >= len(path) and all(ours in (theirs, "*") for ours, theirs in zip(key, path, strict=False))


def _without_old_settings(section: Any, before: Any, keys: Sequence[Sequence[str]], kinds: _Kinds) -> dict[str, Any]:
    """Drops what its overridden `keys` replace: the same settings under other names, and those of another kind."""
    cls = kinds.find(section)
    for key in reversed(keys):
        section = _without_other_name(section, key, cls)
    named = {key[0] for key in keys}
    lacked = _of_other_kinds(section, before, kinds) - named if "kind" in named else set()
    return {key: setting for key, setting in section.items() if key not in lacked}


def _without_other_name(node: Any, path: Sequence[str], cls: type[Settings]) -> Any:
    """An override replaces a setting that the config has under its other name, old or new."""
    key, *rest = path
    if not (isinstance(node, Mapping) and key in node):
        return node
    if not rest:
        others = {name for pair in cls.old_keys.items() if key in pair for name in pair} - {key}
        return {name: value for name, value in node.items() if name not in others}
    section = cls.model_fields[key].default if key in cls.model_fields else None
    return {**node, key: _without_other_name(node[key], rest, type(section))} if isinstance(section, Settings) else node


def _with_other_names(section: Mapping[str, Any], kinds: _Kinds) -> set[str]:
    pairs: Iterable[tuple[str, str]] = ()
    with contextlib.suppress(InputError):
        pairs = kinds.find(section).old_keys.items()
    return {*section, *(name for pair in pairs if section.keys() & pair for name in pair)}


def _keys(cls: type[Settings]) -> dict[str, Any]:
    return {**cls.model_fields, **cls.old_keys}


def _of_other_kinds(section: Mapping[str, Any], before: Any, kinds: _Kinds) -> set[str]:
    """The keys that the section's kind lacks. A misspelt key is not among them, so that it is refused."""
    known, others = _keys(kinds.find(section)), [kinds.find({"kind": name}) for name in kinds.names]
    with contextlib.suppress(InputError):
        others += [kinds.find(before)] if isinstance(before, Mapping) else []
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
    if key in ("0", "*") and (
        isinstance(node, str | Mapping) or callable(node)
    ):  # A single phase or task needs no list.
        node = [node]
    if key == "*" and not node:
        raise InputError("* stands for every item of a list, and there is none here.")
    if isinstance(node, list | tuple):
        if key == "*":
            return [_with(item, path[1:], value) for item in node]
        if not (key.isdecimal() and int(key) < len(node)):
            raise InputError(f"{key} is not a position in that list, which has 0 to {len(node) - 1}.")
        return [_with(item, path[1:], value) if at == int(key) else item for at, item in enumerate(node)]
    if callable(node):
        node = {"id": node}
    if not isinstance(node, Mapping):
        node = {"id" if "/" in node else "kind": node} if isinstance(node, str) else {}
    return {**node, key: _with(node.get(key), path[1:], value)}
