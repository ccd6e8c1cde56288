"""Tells a run's directory from any other, and a format that this version reads from a later one."""

import json
from collections.abc import Mapping
from typing import Any

from habitus.core.errors import DamagedDataError, InputError, reading
from habitus.core.paths import Location

FORMAT = 1
MANIFEST = "manifest.json"
TRUNKS = ".shared"
"""The folder of a comparison that holds the runs of its shared phases. No variant's name gives it."""


def read_json(path: Location) -> dict[str, Any]:
    """One of a run's JSON files; empty if it is not there yet."""
    with reading(path):
        try:
            return dict(json.loads(path.read_bytes()))
        except FileNotFoundError:
            return {}
        except (ValueError, TypeError) as error:
            remedy = "Restore it" if path.name == MANIFEST else "The command that trained the run writes it again"
            raise DamagedDataError(f"{path} is damaged ({error}). {remedy}.") from None


def read_manifest(run: Location) -> dict[str, Any]:
    with reading(run):
        if not (run / MANIFEST).is_file():
            raise InputError(f"{run} holds no run: it has no {MANIFEST}.")
    manifest = read_json(run / MANIFEST)
    version = manifest.get("format")
    if type(version) is int and version > FORMAT:
        raise InputError(f"{run} is in format {version}, and this habitus reads {FORMAT}. Upgrade habitus.")
    if version != FORMAT or "tasks" not in manifest:
        raise InputError(f"{run} holds no run: its {MANIFEST} is not one that habitus wrote. Give another folder.")
    return manifest


def planned_steps(summary: Mapping[str, Any]) -> int:
    """The steps of a run's `summary.json`, with those that it did not take because phases were ended early."""
    return int(summary.get("steps", 0) + sum(summary.get("steps_not_taken", {}).values()))
