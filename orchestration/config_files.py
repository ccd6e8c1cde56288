"""Reads configs as people write them, and says what is wrong with one in their terms."""

import copy
import io
import os
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML, YAMLError, events
from ruamel.yaml.error import MarkedYAMLError

from habitus.core.errors import InputError, suggest
from habitus.core.upgrades import upgraded
from habitus.orchestration.config import ROLES, Config, kind_class

MOST_BYTES = 2**20
MOST_DEPTH = 32
MOST_VALUES = 100_000

Source = str | os.PathLike[str] | Mapping[str, Any]
"""A preset's name, the path of a YAML file, or what such a file holds."""


def presets() -> dict[str, Path]:
    folder = Path(str(resources.files("habitus.configs")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def locate(source: str | os.PathLike[str]) -> Path:
    path = Path(source).expanduser()
    if path.exists() and not path.is_dir():
        return path
    if preset := presets().get(str(source).lower()):
        return preset
    raise InputError(f"{source} is neither a file nor a preset. {suggest(str(source), presets())}")


def read_config(source: Source, overrides: Sequence[str] = ()) -> Config:
    """`overrides` are `key.path=value`, with the value in YAML."""
    label = "config" if isinstance(source, Mapping) else os.fspath(source)
    path = None if isinstance(source, Mapping) else locate(source)
    try:
        tree = read_yaml(path) if path else copy.deepcopy(source)
        if not isinstance(tree, Mapping):
            problem = "it is empty" if tree is None else "it should be a mapping of settings"
            raise InputError(f"{problem}. The least config is `phases: [{{tasks: ID, steps: N}}]`.")
        return Config.model_validate(_overridden(dict(tree), overrides))
    except ValidationError as error:
        raise InputError(f"{label}: {_explain(error)}") from None
    except InputError as error:
        raise InputError(f"{label}: {error}") from None


def read_stored_config(path: Path, overrides: Sequence[str] = ()) -> Config:
    """A run's own `config.yaml`, whichever release wrote it."""
    try:
        tree = read_yaml(path)
        return read_config(upgraded(tree) if isinstance(tree, Mapping) else path, overrides)
    except InputError as error:
        raise InputError(f"{path}: {str(error).removeprefix('config: ')}") from None


def read_yaml(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"it cannot be read ({error.strerror}).") from None
    if len(data) > MOST_BYTES:
        raise InputError(f"it is larger than the limit of {MOST_BYTES:,} bytes.")
    return _parse(data)


def read_values(text: str) -> list[Any]:
    """Values in YAML, with commas between them."""
    values: list[Any] = _parse(f"[{text}]")
    return values


def write_yaml(tree: Any) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style = None
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(tree, text)
    return text.getvalue()


def _parse(data: bytes | str) -> Any:
    try:
        _check_size(data)
        return YAML(typ="safe", pure=True).load(data)
    except MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InputError(f"{line}{error.problem}.") from None
    except (YAMLError, ValueError, TypeError) as error:
        raise InputError(f"it is not YAML in UTF-8 or UTF-16 ({str(error).splitlines()[0]}).") from None


def _check_size(data: bytes | str) -> None:
    """Counts values as they would be with every alias written out, before any is built."""
    values = 0
    opened: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    for event in YAML(typ="safe", pure=True).parse(data):
        if isinstance(event, events.CollectionStartEvent):
            opened.append((event.anchor, values))
        elif isinstance(event, events.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before + 1
        elif isinstance(event, events.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in opened):
                raise InputError(f"the alias *{event.anchor} lies inside what it names.")
            values += sizes.get(event.anchor, 1)
        values += isinstance(event, events.ScalarEvent | events.CollectionStartEvent)
        if len(opened) > MOST_DEPTH:
            raise InputError(f"it is nested deeper than the limit of {MOST_DEPTH}.")
        if values > MOST_VALUES:
            raise InputError(f"with its aliases written out, it is past the limit of {MOST_VALUES:,} values.")


def _overridden(tree: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    given: set[tuple[str, ...]] = set()
    for override in overrides:
        key, equals, text = override.partition("=")
        path = key.strip().split(".")
        if not equals or not all(path) or len(path) > MOST_DEPTH:
            raise InputError(f"{override} should be key=value, as in control.learning_rate=3e-4.")
        try:
            tree = _with(tree, path, _parse(text))
        except InputError as error:
            raise InputError(f"{key}: {error}") from None
        given.add(tuple(path[:2]))
    for role in ROLES:
        if (role, "kind") in given:  # The file's settings of the kind that was replaced go with it.
            known = kind_class(role, tree[role]).model_fields
            tree[role] = {key: v for key, v in tree[role].items() if key in known or (role, key) in given}
    return tree


def _with(node: Any, path: Sequence[str], value: Any) -> Any:
    """A copy of `node` with one value replaced, so that what an alias shares with it stays as it was."""
    if not path:
        return value
    key = path[0]
    if isinstance(node, Mapping) and node and all(str(own).isdecimal() for own in node):  # The readings of a drift.
        return {**{str(own): item for own, item in node.items()}, key: _with(None, path[1:], value)}
    if key in ("0", "*") and isinstance(node, str | Mapping):  # A single phase or task needs no list.
        node = [node]
    if isinstance(node, list | tuple):
        if key == "*":
            return [_with(item, path[1:], value) for item in node]
        if not (key.isdecimal() and int(key) < len(node)):
            raise InputError(f"{key} is not a position in that list, which has 0 to {len(node) - 1}.")
        return [_with(item, path[1:], value) if at == int(key) else item for at, item in enumerate(node)]
    if not isinstance(node, Mapping):
        node = {"id" if "/" in node else "kind": node} if isinstance(node, str) else {}
    return {**node, key: _with(node.get(key), path[1:], value)}


def _explain(error: ValidationError) -> str:
    """The first problem, by its key."""
    problems = error.errors()

    def key(location: Sequence[str | int]) -> str:
        # Pydantic adds the name of a union's branch to the location.
        branches = ("int", "float", "bool", "str")
        return ".".join(str(p) for p in location if isinstance(p, int) or (p.isidentifier() and p not in branches))

    first = problems[0]
    where = key(first["loc"])
    if first["type"] == "unknown_key":
        return f"{where}.{first['msg']}".lstrip(".")
    if first["type"] == "missing":
        return f"{where} is missing."
    if first["type"] == "value_error":
        return f"{where}: {first['msg'].removeprefix('Value error, ')}"
    wanted = [
        "a mapping" if p["type"] == "model_type" else p["msg"].removeprefix("Input should be ").partition(", ")[0]
        for p in problems
        if key(p["loc"]) == where
    ]
    if first["type"] == "literal_error":
        wanted[0] = first["ctx"]["expected"]
    if first["type"] == "too_short":
        return f"{where} is empty."
    return f"{where} is {first['input']!r:.60}, but should be {' or '.join(wanted)}."
