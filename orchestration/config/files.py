"""Reads configs as people write them, and says what is wrong with one in their terms."""

import contextlib
import copy
import io
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML, YAMLError, events
from ruamel.yaml.error import MarkedYAMLError

from habitus.configs.upgrades import ADDED_KEYS, upgraded
from habitus.core.errors import InputError, reading, suggest
from habitus.core.paths import Location, local_path
from habitus.orchestration.config.overrides import Override, overridden
from habitus.orchestration.config.schema import NETWORK_KEYS, ROLES, Config

MOST_BYTES = 2**20
MOST_DEPTH = 32
MOST_VALUES = 100_000
MOST_STORED_VALUES = 3_000_000
"""A run stores every default too, which makes a task that was one value about twenty."""
_MOST_PLAIN_TASKS = 100
_HINTS = {
    "\t": "It has tabs, and YAML is indented with spaces.",
    "\N{NO-BREAK SPACE}": "It has no-break spaces, as text from a web page does. Type plain ones in their place.",
    "```": "Remove the ``` lines around it.",
}

Source = str | os.PathLike[str] | Mapping[str, Any]
"""A preset's name, the path of a YAML file, or what such a file holds."""


@dataclass(frozen=True)
class Written:
    """A config with its overrides, before any default is filled in."""

    label: str
    tree: dict[str, Any]
    folder: Path | None
    """That of its file, unless it is a preset."""
    notes: Sequence[str]

    def config(self, stored: Config | None = None) -> Config:
        """A section that names no kind has that of the `stored` config, if there is one."""
        tree = dict(self.tree)
        for role in ROLES if stored else ():
            if isinstance(section := tree.get(role, {}), Mapping):
                tree[role] = {"kind": getattr(stored, role).kind, **section}
        for key in NETWORK_KEYS if stored and isinstance(tree["control"], Mapping) else ():
            if isinstance(section := tree["control"].get(key), Mapping) and (
                network := getattr(stored and stored.control, key)
            ):
                tree["control"][key] = {"kind": network.kind, **section}
        with labelled(self.label):
            return Config.model_validate(tree)


def presets() -> dict[str, Path]:
    folder = Path(str(resources.files("habitus.configs")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def locate(source: str | os.PathLike[str]) -> Path:
    path = local_path(source)
    with reading(path):
        if path.exists() and not path.is_dir():
            return path
    if preset := presets().get(str(source).lower()):
        return preset
    raise InputError(f"{source} is neither a file nor a preset. {suggest(str(source), presets())}")


def folder_of(path: Path | None) -> Path | None:
    """Where the modules of a config's file may lie."""
    return path.parent if path and path not in presets().values() else None


def read_written(source: Source, overrides: Sequence[str] = ()) -> Written:
    """`overrides` are `key.path=value`, with the value in YAML."""
    label = "config" if isinstance(source, Mapping) else os.fspath(source)
    path = None if isinstance(source, Mapping) else locate(source)
    with labelled(label):
        tree = read_yaml(path) if path else copy.deepcopy(source)
        if not isinstance(tree, Mapping):
            problem = "it is empty" if tree is None else "it should be a mapping of settings"
            raise InputError(f"{problem}. The least config is `phases: [{{tasks: ID, steps: N}}]`.")
        tree, notes = overridden(tree, [*map(_override, overrides)])
    empty = [
        f"The override {text} has no value, which means null." for text in overrides if re.match(r"[^=]*=\s*$", text)
    ]
    return Written(label, tree, folder_of(path), [*notes, *empty])


def read_config(source: Source, overrides: Sequence[str] = ()) -> Config:
    return read_written(source, overrides).config()


def read_stored_tree(path: Location) -> dict[str, Any]:
    """What a run's own `config.yaml` holds, whichever release wrote it."""
    with reading(path):
        data = path.read_bytes()
    with labelled(str(path)):
        with _explaining_yaml():
            tree = YAML(typ="safe", pure=True).load(data)
            _check_stored_size(tree)
        if not (isinstance(tree, Mapping) and ROLES.keys() - ADDED_KEYS.keys() <= tree.keys()):
            raise InputError("it is not the whole config that the run stored. Restore it.")
        return upgraded(tree)


def read_stored_config(path: Location, overrides: Sequence[str] = ()) -> Config:
    tree = read_stored_tree(path)
    with labelled(str(path)):
        return Config.model_validate(overridden(tree, [*map(_override, overrides)])[0])


def check_storable(config: Config) -> None:
    """Refuses a config that a run could not read back."""
    with labelled("the run could not read its own config.yaml"):
        tree = config.model_dump(mode="json")
        _check_stored_size(tree)
        Config.model_validate(tree)


def stored_text(config: Config) -> str:
    """In a long config, a task or phase that comes again is an alias, since YAML is slow to write and to read."""
    tree, first = config.model_dump(mode="json"), dict[str, Any]()

    def shared(node: Any) -> Any:
        return first.setdefault(json.dumps(node), node)

    if sum(len(phase.tasks) for phase in config.phases) > _MOST_PLAIN_TASKS:
        tree["phases"] = [shared(phase | {"tasks": [*map(shared, phase["tasks"])]}) for phase in tree["phases"]]
    return write_yaml(tree)


@contextlib.contextmanager
def labelled(label: str) -> Iterator[None]:
    """Says in which config a problem lies."""
    try:
        yield
    except ValidationError as error:
        raise InputError(f"{label}: {_explain(error)}") from None
    except InputError as error:
        raise InputError(f"{label}: {error}") from error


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


def _override(text: str) -> Override:
    key, equals, value = text.partition("=")
    path = tuple(key.strip().split("."))
    if not equals or not all(path) or len(path) > MOST_DEPTH:
        raise InputError(f"{text} should be key=value, as in control.learning_rate=3e-4.")
    with labelled(key):
        return Override(path, _parse(value))


def _parse(data: bytes | str) -> Any:
    with _explaining_yaml():
        _check_keys(_within_limits(YAML(typ="safe", pure=True).parse(data)))
        return YAML(typ="safe", pure=True).load(data)


@contextlib.contextmanager
def _explaining_yaml() -> Iterator[None]:
    try:
        yield
    except MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        text = getattr(error.problem_mark, "buffer", None) or ""
        hints = [hint for mark, hint in _HINTS.items() if mark in text]
        raise InputError(" ".join([f"{line}{error.problem}.", *hints])) from None
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"it is not YAML in UTF-8 or UTF-16 ({str(error).splitlines()[0]}).") from None


def _check_keys(parsed: Iterator[events.Event]) -> None:
    """The loader lets a key come twice in a mapping that merges another, and takes `{a:1}` for a key with no value."""
    opened: list[list[Any]] = [[]]
    for event in parsed:
        if isinstance(event, events.NodeEvent):
            opened[-1].append(event)
        if isinstance(event, events.CollectionStartEvent):
            opened.append([])
        elif isinstance(event, events.SequenceEndEvent):
            opened.pop()
        elif isinstance(event, events.MappingEndEvent):
            nodes, seen = opened.pop(), set()
            for key, value in zip(nodes[::2], nodes[1::2], strict=True):
                name, line = getattr(key, "value", None), key.start_mark.line + 1
                if name and name in seen:
                    raise InputError(f'line {line}: found duplicate key "{name}". Keep one of the two.')
                if name and re.search("[:=]", name) and getattr(value, "value", None) == "" and not value.style:
                    raise InputError(f"line {line}: {name} has no value. Write a colon and a space after a key.")
                seen.add(name)


def _check_stored_size(tree: Any) -> None:
    values, level = 0, [tree]
    for _ in range(2 * MOST_DEPTH):
        values += sum(len(node) // 100 for node in level if isinstance(node, str))
        values += sum(len(node) * (1 + isinstance(node, dict)) for node in level if isinstance(node, dict | list))
        if values > MOST_STORED_VALUES:
            raise InputError(f"with its defaults written out, it is past the limit of {MOST_STORED_VALUES:,} values.")
        collections = [node for node in level if isinstance(node, dict | list)]
        level = [item for node in collections for item in (node.values() if isinstance(node, dict) else node)]
    if level:
        raise InputError(f"it is nested deeper than the limit of {2 * MOST_DEPTH}.")


def _within_limits(parsed: Iterator[events.Event]) -> Iterator[events.Event]:
    """Counts values as they would be with every alias written out, before any is built."""
    values = 0
    opened: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    for event in parsed:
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
        yield event


def _explain(error: ValidationError) -> str:
    """The first problem, by its key."""
    problems = error.errors()

    def key(location: Sequence[str | int]) -> str:
        # Pydantic adds the name of a union's branch to the location.
        branches = ("int", "float", "bool", "str", "list", "dict")
        return ".".join(str(p) for p in location if isinstance(p, int) or (p.isidentifier() and p not in branches))

    first = problems[0]
    where = key(first["loc"])
    if first["type"] == "unknown_key":
        return f"{where}.{first['msg']}".lstrip(".")
    if first["type"] == "missing":
        return f"{where} is missing."
    if first["type"] == "value_error":
        return f"{where}: {first['msg'].removeprefix('Value error, ')}"
    if first["type"] == "invalid-json-value":
        return (
            f"{where} is {first['input']!r:.60}, but should be a number, text, true, false, null, or a list or mapping "
            "of those, since the run stores it. Put a date in quotes, and a function in a module of your own."
        )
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
