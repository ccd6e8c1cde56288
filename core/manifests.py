"""Tells a run's directory from any other, and a format that this version reads from a later one."""

import json
from pathlib import Path
from typing import Any

from habitus.core.errors import DamagedDataError, InputError

FORMAT = 1
MANIFEST = "manifest.json"


def read_json(path: Path) -> dict[str, Any]:
    """One of a run's JSON files; empty if it is not there yet."""
    try:
        return dict(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError) as error:
        raise DamagedDataError(f"{path} is damaged ({error}).") from None


def read_manifest(run: Path) -> dict[str, Any]:
    if not (run / MANIFEST).is_file():
        raise InputError(f"{run} holds no run: it has no {MANIFEST}.")
    manifest = read_json(run / MANIFEST)
    if (version := manifest.get("format")) != FORMAT:
        raise InputError(f"{run} is in format {version}, and this habitus reads {FORMAT}. Upgrade habitus.")
    return manifest
