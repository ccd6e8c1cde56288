"""Reads the config that an earlier release stored. A key that it lacks gets the value that means what the run did."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

ADDED_KEYS: dict[str, Any] = {
    "normalise.observations": "per_space",
    "normalise.rewards": "none",
    "images.scale": 255.0,
    "phases.*.tasks.*.wrappers.*.part_of_task": True,
    "phases.*.tasks.*.score_range": None,
    "phases.*.tasks.*.options": {},
    "phases.*.tasks.*.action_mask": "none",
    "phases.*.tasks.*.images": "uint8",
    "phases.*.tasks.*.success": "any",
    "phases.*.tasks.*.log_info": {},
    "phases.*.until_return": None,
    "phases.*.settings": {},
    "repeat": 1,
    "shuffle": "none",
    "expanded_from": None,
    "branch_from": None,
    "loggers": [],
    "actors.deliveries_per_second": 250.0,
    "cluster.lease_seconds": 30.0,
    "search": {"space": {}, "trials": 20, "objective": "learning", "prune": True, "final_seeds": 3},
    "evaluation.tasks": [],
    "evaluation.other_tasks": "always",
    "boundaries": {"kind": "told"},
    "history": {"steps": 0, "size": 32},
    "addons": [],
    "callbacks": [],
    "control.network": {
        "kind": "mlp",
        "hidden": "auto",
        "activation": "relu",
        "normalisation": "auto",
        "initialisation": "uniform",
    },
    "control.auto_reset": {"library": 32, "trial": 0.05, "race": 0.4},
    "control.critic_network": None,
    "control.critic_learning_rate": "auto",
    "control.max_gradient_norm": None,
    "control.optimiser": {
        "kind": "adam",
        "betas": [0.9, 0.999],
        "epsilon": 1e-8,
        "weight_decay": 0.0,
        "schedule": "constant",
        "schedule_over": "phase",
        "final_share": 0.0,
    },
    "control[sac].temperature_learning_rate": "auto",
    "control[sac].continuous_entropy": -0.5,
    "control[ppo].value_clip": None,
    "control[ppo].standardise_advantages": "batch",
    "control[ppo].popart": True,
    "control[impala].state_dependent_std": False,
    "control[ppo].state_dependent_std": True,
    "control[sac,ddpg,dqn].priorities": {"exponent": 0.0, "correction": 0.4},
    "control[impala,ppo].ponder": {"passes": 1, "entropy": 0.5},
    "default_policy[mdlc,rpo,distral,manual_ia,tvpo].kl.replaces_entropy": False,
    "default_policy[mdlc].hold_weights": False,
    "representation[lambda_features].features.convolutional": False,
    "representation[forward_backward].patch_share": "auto",
}
"""Each key that has been added since format 1 was released. `*` stands for every item of a list, and `section[a,b]` for
a section of those kinds."""

RENAMED_KEYS = {
    "control[impala,ppo].memory": "lstm_size",
    "control[ppo].trace": "gae_lambda",
    "default_policy[mdlc,rpo,distral,manual_ia,tvpo].kl.unpaid_weight": "zero_reward_weight",
    "representation[lambda_features].paid_on": "reward_on",
    "sampler.memory": "window",
}
"""A config may still use these, by its sections' `old_keys`. Reports know no classes, and need one name for each."""


def upgraded(stored: Mapping[str, Any]) -> dict[str, Any]:
    config = copy.deepcopy(dict(stored))
    for key, new in RENAMED_KEYS.items():
        *path, old = key.split(".")
        for section in _sections(config, path):
            if old in section:
                section[new] = section.pop(old)
    for key, value in ADDED_KEYS.items():
        *path, name = key.split(".")
        for section in _sections(config, path):
            section.setdefault(name, copy.deepcopy(value))
    return config


def _sections(node: Any, path: list[str]) -> Iterator[dict[str, Any]]:
    """The mappings at that path. One that is missing is added, unless it is of some kinds only."""
    if not path:
        yield from [node] * isinstance(node, dict)
        return
    (key, _, kinds), *rest = path[0].removesuffix("]").partition("["), *path[1:]
    if key == "*":
        for item in node if isinstance(node, list) else ():
            yield from _sections(item, rest)
    elif isinstance(node, dict):
        section = node.get(key) if kinds else node.setdefault(key, [] if rest[:1] == ["*"] else {})
        if not kinds or (isinstance(section, dict) and section.get("kind") in kinds.split(",")):
            yield from _sections(section, rest)
