"""Tries every combination of kinds, on both types of action, for a few updates in each of two phases.

Each must run, or be refused when its config is read. Usage: python scripts/combinations.py
"""

import itertools
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

import habitus
from habitus.orchestration.config import catalogue
from habitus.orchestration.config.schema import ROLES, kind_class

TASKS = {
    "continuous": [{"id": "gym/habitus/Reach-v0", "kwargs": {"target": [x, 0]}} for x in (-0.5, 0.5)],
    "discrete": [{"id": "gym/habitus/Grid-v0", "kwargs": {"layout": layout}} for layout in ("S..G", "G..S")],
}
SMALL = {
    **{"hidden": [8], "batch_size": 4, "lstm_size": 0, "unroll": 4, "epochs": 1, "minibatches": 2},
    **{"final_states": 8, "final_updates": 2, "fisher_batches": 2, "recent": 32, "length": 4, "coefficients": 2},
    **{"updates_per_step": 0.1, "width": 4, "encoder_updates": 2, "policy_updates": 2, "functions": 2},
    **{"gradient_steps": 2, "plans": {"horizon": 2, "candidates": 4, "elites": 2, "rounds": 1}},
}


METHODS = [role for role in ROLES if role != "boundaries"]


def combinations():
    return itertools.product(TASKS, *map(catalogue.names, METHODS))


def configure(actions, *kinds):
    tasks = [task | {"name": name, "time_limit": 8} for name, task in zip("ab", TASKS[actions], strict=True)]
    config = {
        "phases": [{"tasks": task, "steps": 48} for task in tasks],
        "actors": {"envs": 2, "unroll": 8},
        "replay": {"shards": 1},
        "evaluation": {"every": None, "episodes": 1},
    }
    for role, kind in zip(METHODS, kinds, strict=True):
        known = kind_class(role, {"kind": kind}).model_fields
        config[role] = {"kind": kind} | {key: value for key, value in SMALL.items() if key in known}
    # What these two ask for, so that they are tried and not only refused.
    config["control"]["reset"] = "progressive" in kinds
    config["control"] |= {
        "prognosticator": {"every": 16},
        "maml": {"batch_size": 1},
        "hypercrl": {"warmup_steps": 8},
    }.get(kinds[0], {})
    if "manual_ia" in kinds:
        config["task_input"] = True
    if (
        "distillation" in kinds and kinds[0] != "prognosticator"
    ):  # It leaves the control alone, so this tries auto with every other kind.
        config["control"]["reset"] = "auto"
    return config


def attempt(*combination):
    """Why it was refused, or None if it ran."""
    config = configure(*combination)
    with tempfile.TemporaryDirectory() as folder:
        try:
            run = habitus.train(config, out=f"{folder}/run", in_process=True, quiet=True)
        except habitus.InputError as error:
            assert not any(Path(folder).iterdir()), "it was refused only after it had started"
            return str(error)
        assert run.summary["updates"] >= 4
        assert "updates_skipped" not in (run.path / "events.jsonl").read_text()
    return None


if __name__ == "__main__":
    outcomes = Counter()
    for combination in combinations():
        try:
            outcomes[attempt(*combination) or "ran"] += 1
        except Exception:
            print(*combination, traceback.format_exc(), flush=True)
            outcomes["failed"] += 1
    for outcome, count in outcomes.most_common():
        print(count, outcome)
    sys.exit("failed" in outcomes)
