"""Reads the config that an earlier release stored. A key that it lacks gets the value that means what the run did."""

import copy
from collections.abc import Mapping
from typing import Any

ADDED_KEYS: dict[str, Any] = {
    "normalise.observations": "per_space",
    "normalise.rewards": "none",
    "images.scale": 255.0,
    "phases.*.tasks.*.wrappers.*.part_of_task": True,
}
"""Each key that has been added since format 1 was released. `*` stands for every item of a list."""


def upgraded(stored: Mapping[str, Any]) -> dict[str, Any]:
    config = copy.deepcopy(dict(stored))
    for key, value in ADDED_KEYS.items():
        _fill(config, key.split("."), value)
    return config


def _fill(node: Any, path: list[str], value: Any) -> None:
    key, *rest = path
    if key == "*" and isinstance(node, list):
        for item in node:
            _fill(item, rest, value)
    elif isinstance(node, dict) and rest:
        _fill(node.setdefault(key, [] if rest[0] == "*" else {}), rest, value)
    elif isinstance(node, dict):
        node.setdefault(key, value)
