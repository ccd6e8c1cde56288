"""Programs keep working."""

import runpy
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def test_the_public_interface_has_lost_nothing_and_is_all_pinned():
    script = runpy.run_path(str(HERE.parents[1] / "scripts" / "interface.py"))
    now, pinned = script["interface"](), script["pinned"]()
    assert pinned - now == set(), "programs may rely on these"
    assert now - pinned == set(), "if these are meant to be public, run scripts/interface.py"


def test_help_loads_no_large_library():
    line = [sys.executable, "-X", "importtime", "-m", "habitus", "--help"]
    loaded = {own.split()[-1] for own in subprocess.run(line, capture_output=True, text=True).stderr.splitlines()}
    assert loaded & {"typer", "torch", "ray", "numpy", "pydantic", "gymnasium"} == {"typer"}
