import random
import runpy
from pathlib import Path

import pytest

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "combinations.py"))


@pytest.mark.parametrize("combination", random.Random(0).sample(list(SCRIPT["combinations"]()), 30), ids="-".join)
def test_a_combination_runs_or_is_refused_by_its_section(combination):
    refusal = SCRIPT["attempt"](*combination)
    assert refusal is None or refusal.split(": ")[1] in SCRIPT["ROLES"]
