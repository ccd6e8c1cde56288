import re
import runpy
from pathlib import Path

import pytest

from habitus.orchestration.config_files import read_config
from habitus.orchestration.plan import make_plan

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCKS = [block for page in PAGES for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)]


def test_the_config_reference_is_that_of_the_code():
    script = runpy.run_path(str(ROOT / "scripts" / "config_reference.py"))
    assert script["page"]() == script["PAGE"].read_text(), "run scripts/config_reference.py"


@pytest.mark.parametrize("block", [block for block in BLOCKS if "phases:" in block], ids=lambda block: block[:20])
def test_a_config_in_the_docs_is_valid(tmp_path, block):
    (tmp_path / "shown.yaml").write_text(block)
    assert make_plan(read_config(tmp_path / "shown.yaml")).run.steps > 0
