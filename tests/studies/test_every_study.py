"""Every study runs from its configs to its figure, at a size that can judge nothing."""

import json
import math
import re
from dataclasses import replace
from functools import partial
from xml.etree import ElementTree

import pytest

import habitus
from habitus._reproduce import STUDIES, find_study
from habitus.orchestration.config.planning import make_plan
from habitus.orchestration.config.schema import ROLES, Config
from habitus.orchestration.coordinator import training
from habitus.orchestration.sweeps import comparison
from habitus.studies import bench, mdlc_fourrooms, pixel_gpi

SEEDS = 2
BY_DOMAIN = {"seeds": {"walker": SEEDS, "cartpole": SEEDS}}
RECURRENT = {"updates": 3, "batch": 2, "memory": 4, "thesis_share": 1e-4}
# For each study: its toy scale, and how many claims it judges.
TOYS = {
    "tvpo-tree": ({"steps_a_task": 40}, 14),
    "mdlc-fourrooms": ({"share_of_episodes": 0.001}, 12),
    "mdlc-sequential": ({"steps": {"walker": 64, "cartpole": 80}, **BY_DOMAIN}, 6),
    "mdlc-parallel": ({"steps": {"walker": 80, "cartpole": 80}, **BY_DOMAIN}, 8),
    "exploration": ({"runs": SEEDS}, 8),
    "deep-sea": ({"sizes": (4, 5), "episodes": (28, 32)}, 2),
    "fr-planning": ({"episodes": SEEDS, "visits": 2}, 5),
    "escape": ({"outing_steps": 20}, 2),
    "mountain-car": ({"episodes": 1, "updates": 2}, 5),
    "apf-jaco": ({"steps": 16}, 1),
    "lambda-evaluation": ({"episodes": 20, "updates": 20}, 4),
    "lambda-control": (
        {"tabular_episodes": 5, "tabular_seeds": SEEDS, "recurrent_episodes": 4, "recurrent_seeds": SEEDS},
        6,
    ),
    "lambda-gpi": ({"episodes": SEEDS, "updates": 1}, 8),
    "foraging": ({"steps": 200}, 6),
    "lambda-sac": ({"steps": 10}, 4),
    "retention": ({"length": 1 / 1000, "episodes": 1, "contender_seeds": SEEDS}, 5),
    "hippo-memory": ({"steps": (40, 16), "budgets": (10_000, 30_000)}, 2),
    "drift": ({"steps": 720}, 3),
    "hidden-changes": ({"steps": 20}, 4),
    "forecasting": ({"episodes": 6}, 8),
    "maml": ({"iterations": 1, "tasks": 2, "episodes": 2}, 4),
    "reward-encodings": ({"steps": 24, "rewards": 1, "episodes": 1}, 3),
    "hypernetworks": ({"steps": 2, "episodes": 1}, 3),
    "navigation": (RECURRENT | {"updates": 20, "thesis_share": 1e-3, "thesis_seeds": SEEDS}, 4),
    "stroop": (RECURRENT | {"thesis_seeds": SEEDS}, 14),
    "two-step": (RECURRENT | {"trials": 8}, 9),
    "perseveration": (RECURRENT | {"trials": 8}, 4),
    "omission": (RECURRENT | {"trainings": (1, 2)}, 8),
    "heuristics": (RECURRENT | {"thesis_share": 2e-5}, 6),
}
SHORT_EPISODES = {
    name: (episodes, published, [(kwargs, 10) for kwargs, _ in phases])
    for name, (episodes, published, phases) in mdlc_fourrooms._EXPERIMENTS.items()
}
CONSTANTS = {
    "exploration": {"_STEPS": 200},
    "navigation": {"_EPISODES": 24, "_UNROLL": 8},
    "two-step": {"_PLAYED": 800},
    "perseveration": {"_PLAYED": 400},
    "mdlc-fourrooms": {
        "_EXPERIMENTS": SHORT_EPISODES,
        "_MAP_EPISODES": 60,
        "_A2C": mdlc_fourrooms._A2C | {"lstm_size": 4, "batch_size": 1, "unroll": 20},
    },
}
MOST = {"final_states": 16, "final_updates": 2, "fisher_batches": 2}
EXACT = ("MFLOPs an update", "mean square of the true values", "discounted return, the optimal forager")
"""The measures that are one number, and not one for each seed."""
WITHOUT_MEMORY = [("memory in bytes", "none"), ("memory in bytes", "no memory")]
OF_DETECTIONS = "delay in steps"
"""In a run this short, no change is detected."""


def shrunk(config):
    """What no study's scale reaches: the episodes of DeepMind Control, evaluations, and the work between phases."""
    tree = config.model_dump(mode="json")
    simulated = [task for phase in tree["phases"] for task in phase["tasks"] if task["id"].startswith("dmc/")]
    for task in simulated:
        # A cheetah earns exactly 0 in so few steps, of which no share can be kept.
        task |= {"time_limit": 8, "id": task["id"].replace("cheetah-run", "cartpole-two_poles")}
    if simulated:
        tree["actors"] |= {"backend": "native", "envs": 1, "unroll": 2}
        tree["control"] |= {"hidden": [8], "batch_size": 8, "warmup_steps": 4, "max_lag": 0}
        if tree["default_policy"].get("return_threshold"):
            tree["default_policy"]["return_threshold"] = 0
    tree["evaluation"] |= {"every": None, "episodes": 1}
    if tree["control"]["kind"] != "impala":  # Those studies go on to play whole episodes.
        tree["evaluation"]["max_length"] = 2
    for role in ROLES:
        tree[role] |= {key: min(most, tree[role][key]) for key, most in MOST.items() if key in tree[role]}
    return make_plan(Config.model_validate(tree))


def train_here(name, runs, *_):
    for path, plan in runs.items():
        own = {"hidden-changes": ("per_task", "per_task"), "reward-encodings": ("per_space", "per_task")}
        units = (own | {"forecasting": ("none", "none")}).get(name, ("per_space", "none"))
        assert (plan.config.normalise.observations, plan.config.normalise.rewards) == units
        assert plan.config.images.scale == 255 or not any(task.observation.images for task in plan.run.tasks)
        training.train(plan, path, None, in_process=True, quiet=True, began=0)


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", STUDIES)
def test_a_study_measures_all_that_it_claims(name, out, monkeypatch):
    study, (scale, claims) = find_study(name), TOYS[name]
    assert type(study.QUICK) is type(study.DECISIVE) is type(study.FULL)
    seeds = {"seeds": SEEDS} if hasattr(study.QUICK, "seeds") else {}
    monkeypatch.setattr(study, "QUICK", replace(study.QUICK, **seeds | scale))
    for constant, value in CONSTANTS.get(name, {}).items():
        monkeypatch.setattr(study, constant, value)
    monkeypatch.setattr(comparison, "plan_anew", shrunk)
    monkeypatch.setattr(bench, "train_all", partial(train_here, name))
    monkeypatch.setattr(pixel_gpi, "_ITERATIONS", 1)
    result = habitus.reproduce(name, out=out)

    assert json.loads((out / "result.json").read_text())["measures"] == result["measures"]
    assert len(result["claims"]) == claims
    assert result["controls"] and result["core_hours"] >= 0
    for claim in result["claims"] + result["controls"]:
        assert claim["verdict"] in ("held", "failed", "absent", "unclear")
        assert not re.search(r"\b(missing|inf|seeds)\b|(?<!p = )\bnan\b", claim["ours"]), claim
    for measure, estimates in result["measures"].items():
        for of, own in estimates.items():
            if (measure, of) not in WITHOUT_MEMORY and OF_DETECTIONS not in measure:
                assert own["seeds"] == (1 if measure in EXACT else SEEDS), (measure, of)
                assert math.isfinite(own["value"])
    assert ElementTree.parse(out / "figure.svg").findall(".//{*}g[@id='axes_1']")
