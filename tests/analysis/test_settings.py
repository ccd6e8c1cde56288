import shutil
from pathlib import Path

import pytest
from runs import small, toy, train
from written_runs import Measured, write_run

import habitus
from habitus import _compare
from habitus.analysis.experiments import sort_records
from habitus.analysis.records import Record
from habitus.analysis.settings import NEXT_POLICY, Differences, resolve
from habitus.orchestration.config import catalogue
from habitus.orchestration.config.files import read_config, read_yaml
from habitus.orchestration.config.planning import make_plan

STORED = Path(__file__).parents[1] / "api" / "stored"
CONFIG = small((toy("Aim", "a"), 100), (toy("Aim", "b", gain=-1), 100))


def resolved(*overrides, config=CONFIG):
    plan = make_plan(read_config(config, overrides))
    return resolve(plan.config.model_dump(mode="json"), plan.run.tasks)


def cells(text):
    return [[cell.strip() for cell in line.split("  ") if cell.strip()] for line in text.splitlines()]


def test_compare_and_report_list_what_a_retention_changes_besides_itself(out, capsys, monkeypatch):
    def train_here(runs, *_):
        for path, plan in runs.items():
            train(plan.config.model_dump(mode="json"), path)

    monkeypatch.setattr(_compare, "train_all", train_here)
    variants = {"plain": [], "elastic": ["retention={kind: ewc, fisher_batches: 2}"]}
    habitus.compare(CONFIG, variants=variants, seeds=1, out=out)
    said = capsys.readouterr().err
    assert cells(said)[:4] == [
        ["settings that differ", "plain", "elastic"],
        ["task_input", "false", "true"],
        ["retention.kind", "none", "ewc"],
        [NEXT_POLICY, "renewed", "kept, with new critics"],
    ]
    assert "Only the retention of elastic has " in said
    assert "fisher_batches=2" in said

    habitus.report([out / "plain", out / "elastic"], out=out / "report")
    assert said in capsys.readouterr().err
    assert "<th>task_input</th><td>false</td><td>true</td>" in (out / "report" / "report.html").read_text()
    assert "a → b,elastic,task_input,true\n" in (out / "report" / "settings.csv").read_text()
    habitus.report(out, quiet=True)
    assert not capsys.readouterr().err


def test_a_setting_of_a_kind_has_a_row_once_it_differs():
    variants = {
        "none": [],
        "weak": ["retention={kind: ewc, weight: 1}"],
        "strong": ["retention={kind: ewc, weight: 9}"],
    }
    found = Differences.of({name: [resolved(*own)] for name, own in variants.items()})
    assert ["retention.weight", "", "1", "9"] in found.rows()
    assert "retention.online" in found.of_kinds


def test_weights_count_as_shares_of_their_own_phase():
    def weighted(*phases):
        return resolved(
            config=small(*(([toy("Aim", n) | {"weight": w} for n, w in own.items()], 100) for own in phases))
        )

    assert weighted({"a": 1, "b": 3}, {"a": 1}) == weighted({"a": 5}, {"b": 6, "a": 2})
    assert weighted({"a": 1, "b": 3}, {"a": 1}) != weighted({"a": 3, "b": 3}, {"a": 1})


@pytest.mark.parametrize("kind", catalogue.names("control"))
@pytest.mark.parametrize(("steps", "repeat"), [(5000, 1), (50_000, 2)])
def test_auto_is_the_value_that_the_run_takes(kind, steps, repeat):
    task = "gym/CartPole-v1" if kind in ("dqn", "impala") else toy("Aim")
    config = small((task, steps), control=kind, action_repeat=1 if kind in ("impala", "ppo") else repeat)
    plan = make_plan(read_config(config, ()))
    pacing = plan.config.control.pacing(plan.run, plan.run.phases[0])
    paced = [key for key in ("warmup_steps", "updates_per_step") if hasattr(plan.config.control, key)]
    decided = [f"replay.capacity={plan.capacity}", *(f"control.{key}={getattr(pacing, key)}" for key in paced)]
    assert resolved(*decided, config=config) == resolved(config=config)


def test_where_a_run_trains_splits_no_variant_but_is_listed(tmp_path):
    controls = [{"kind": "sac", "polyak": 1}, {"polyak": 1.0, "kind": "sac"}]
    for seed, (count, control) in enumerate(zip([1, 4], controls, strict=True)):
        write_run(tmp_path / str(seed), None, seed, "a", {"a": [0, 1, 2]}, actors={"count": count}, control=control)
    assert {(row["variant"], row["seeds"]) for row in habitus.report(tmp_path)} == {("sac", 2)}
    assert (tmp_path / "report" / "settings.csv").read_text().splitlines()[1:] == ["a,sac,actors.count,1 or 4"]


def test_a_run_of_the_first_release_is_of_one_variant_with_a_new_one_that_does_the_same(tmp_path):
    old = shutil.copytree(STORED / "format-1" / "sac", tmp_path / "old")
    config = read_yaml(old / "config.yaml") | {"seed": 1, "normalise": {"observations": "per_space", "rewards": "none"}}
    config["control"]["continuous_entropy"] = -0.5
    same = train(Record(old).config | config, tmp_path / "same").path
    other = train(Record(old).config | config, tmp_path / "other", "normalise.observations=none").path
    assert read_yaml(same / "config.yaml")["images"]["scale"] == "auto"
    (experiment,) = sort_records(map(Record, [old, same, other]))
    assert [(variant.name, len(variant.seeds)) for variant in experiment.variants] == [
        ("normalise.observations=per_space", 2),
        ("normalise.observations=none", 1),
    ]


def test_two_variants_never_have_one_name(tmp_path):
    write_run(tmp_path / "1", None, 0, "a", {"a": [0, 1, 2]})
    write_run(tmp_path / "2", "sac", 0, "a", {"a": [0, 3, 4]})
    assert Measured(tmp_path)("return", variant="sac (2)") == [4]
