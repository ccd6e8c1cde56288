"""Where compiled code is kept for later runs."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import torch


class CompileError(Exception):
    pass


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "habitus")


def cached_path(*made_from: Any) -> Path:
    """Code is made for one processor, and a home directory may be shared by unlike nodes."""
    processor = sorted(name for name, value in torch.cpu.get_capabilities().items() if value is True)
    return cache_folder() / hashlib.sha256(json.dumps([made_from, processor]).encode()).hexdigest()[:32]
