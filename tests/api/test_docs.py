import json
import re
import runpy
from pathlib import Path

import jsonschema
import pytest

from habitus.orchestration.config.files import presets, read_config, read_yaml
from habitus.orchestration.config.planning import make_plan

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SCHEMA = jsonschema.Draft202012Validator(json.loads((ROOT / "docs" / "config.schema.json").read_text()))
BLOCKS = [block for page in PAGES for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)]


@pytest.mark.parametrize("name", ["config_reference.py", "config_schema.py"])
def test_a_generated_page_is_that_of_the_code(name):
    script = runpy.run_path(str(ROOT / "scripts" / name))
    assert script["page"]() == script["PAGE"].read_text(), f"run scripts/{name}"


@pytest.mark.parametrize("path", [*presets().values(), *sorted(ROOT.glob("examples/*.yaml"))], ids=lambda p: p.stem)
def test_the_schema_admits_a_config_that_is_shipped(path):
    SCHEMA.validate(json.loads(json.dumps(read_yaml(path))))


@pytest.mark.parametrize(
    "wrong",
    [
        {"sed": 1},
        {"control": "sca"},
        {"control": {"clip": 0.1}},
        {"control": {"kind": "ppo", "polyak": 0.1}},
        {"default_policy": {"kind": "mdlc", "kl": {"rule": "strict"}}},
        {"phases": [{"tasks": {"id": "dmc/walker-run", "wieght": 1}, "steps": 1}]},
    ],
    ids=str,
)
def test_the_schema_finds_a_mistake(wrong):
    least = {"phases": {"tasks": "dmc/walker-run", "steps": "1_000"}}
    assert SCHEMA.is_valid(least)
    assert not SCHEMA.is_valid(least | wrong)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_each_link_leads_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", own).lower().replace(" ", "-") for own in headings]


@pytest.mark.parametrize("block", [block for block in BLOCKS if "phases:" in block], ids=lambda block: block[:20])
def test_a_config_in_the_docs_is_valid(tmp_path, block):
    (tmp_path / "shown.yaml").write_text(block)
    assert make_plan(read_config(tmp_path / "shown.yaml")).run.steps > 0
    SCHEMA.validate(json.loads(json.dumps(read_yaml(tmp_path / "shown.yaml"))))
