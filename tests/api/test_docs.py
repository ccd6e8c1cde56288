import json
import re
import runpy
from pathlib import Path

import jsonschema
import pytest
from runs import small, toy, train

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


def test_the_studies_tables_are_those_of_their_results():
    script = runpy.run_path(str(ROOT / "scripts" / "study_tables.py"))
    for page in script["PAGES"]:
        assert script["filled"](page) == page.read_text(), "run scripts/study_tables.py"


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


@pytest.mark.parametrize(
    "block",
    [block for block in BLOCKS if "phases:" in block and "landmarks" not in block],
    ids=lambda block: block[:20],
)
def test_a_config_in_the_docs_is_valid(tmp_path, block):
    (tmp_path / "shown.yaml").write_text(block)
    assert make_plan(read_config(tmp_path / "shown.yaml")).run.steps > 0
    SCHEMA.validate(json.loads(json.dumps(read_yaml(tmp_path / "shown.yaml"))))


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.slow
def test_the_tutorials_method_keeps_a_task_that_is_forgotten_without_it(tmp_path, monkeypatch):
    first, _, whole = python_blocks("extending.md")[:3]
    (config,) = [block for block in BLOCKS if "landmarks" in block]
    returns = []
    for name, source in {"first_landmarks": first, "whole_landmarks": whole}.items():
        (tmp_path / f"{name}.py").write_text(source)
        (path := tmp_path / f"{name}.yaml").write_text(config.replace("landmarks:", f"{name}:"))
        monkeypatch.syspath_prepend(tmp_path)
        returns.append(train(path, tmp_path / name).summary["final_return"])
    assert returns[0]["west"] < 10 < 30 < min(returns[0]["east"], *returns[1].values())


def test_the_tutorials_control_and_callback_work_together(tmp_path, out, monkeypatch):
    (tmp_path / "shown.py").write_text("\n".join(python_blocks("extending.md")[3:]))
    monkeypatch.syspath_prepend(tmp_path)
    control = {"kind": "shown:A2c", "lstm_size": 0, "unroll": 5, "learning_rate": 0.01, "discount": 0.5}
    config = small((toy("Match"), 20_000), control=control, callbacks={"kind": "shown:UntilSolved", "least": 5})
    summary = train(config, out).summary
    assert summary["final_return"] == {"match": 5} and summary["steps"] < 5000


def test_the_page_of_the_interface_has_every_name_that_is_promised():
    page = (ROOT / "docs" / "interface.md").read_text()
    promised = (ROOT / "tests" / "api" / "interface.txt").read_text()
    names = set(re.findall(r"^habitus\.(?:extend|losses)\.(?:\w+\.)?(\w+)$", promised, re.MULTILINE))
    assert len(names) > 150 and names - set(re.findall(r"\w+", page)) == set()
