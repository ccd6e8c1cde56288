"""Zero-shot control in a point maze from 32 labelled states: reward encodings, successor features, forward-backward."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from habitus.analysis.figures import Bars
from habitus.analysis.records import Record
from habitus.core.spaces import VECTOR
from habitus.networks.policies import Aimable
from habitus.networks.snapshots import deserialise
from habitus.orchestration.storage.run_directory import RunDirectory
from habitus.studies.bench import Bench
from habitus.studies.claims import beats
from habitus.studies.findings import Findings
from habitus.tasks.point_maze import MOVES, PointMaze, near

Reward = Callable[[np.ndarray], np.ndarray]

_POLICIES = {
    "reward encodings": "reward_encodings",
    "forward-backward": "forward_backward",
    "successor features": "gpi",
}
_LABELS, _LENGTH = 32, 50
_SOURCE = "Frans et al. (2024), Table 1"


@dataclass(frozen=True)
class Scale:
    steps: int
    """Of each of four phases."""
    seeds: int
    rewards: int = 20
    """Of each family."""
    episodes: int = 16


QUICK, DECISIVE, FULL = Scale(10_000, 3), Scale(20_000, 5), Scale(100_000, 10)


def run(bench: Bench, scale: Scale) -> Findings:
    (variant,) = replace(bench, units=()).compare("maze", config(scale), {"": []}, scale.seeds).variants
    scores = [zero_shot(record, scale, seed) for seed, record in enumerate(variant.records, 1000)]
    by_family = {
        family: {name: [its[family][name] for its in scores] for name in scores[0][family]} for family in FAMILIES
    }
    overall = {name: np.mean([by[name] for by in by_family.values()], axis=0) for name in scores[0]["goals"]}
    rivals = [*[*_POLICIES][1:], "random"]
    claims = beats("Reward encodings do better than {}", _SOURCE, overall, "reward encodings", rivals)
    controls = beats("An agent that knows the reward does better than {}", _SOURCE, overall, "climbing", ["random"])
    bars = (Bars(title, "mean reward of a step", values) for title, values in {"all": overall, **by_family}.items())
    return Findings.of_bars(claims, controls, *bars)


def _goal(rng: np.random.Generator, first: np.ndarray) -> Reward:
    """As in the paper, the goal is one of the labelled states."""
    return lambda positions: near(positions, first).astype(float)


def _slope(rng: np.random.Generator, first: np.ndarray) -> Reward:
    direction = rng.normal(size=2)
    return lambda positions: 0.5 + positions @ direction / (2 * np.abs(direction).sum())


def _waves(rng: np.random.Generator, first: np.ndarray) -> Reward:
    """Of a kind that no method has been trained on."""
    frequencies, shifts = rng.normal(0, 2, (2, 3)), rng.uniform(0, 2 * np.pi, 3)
    return lambda positions: 0.5 + np.sin(positions @ frequencies + shifts).mean(-1) / 2


FAMILIES = {"goals": _goal, "slopes": _slope, "waves": _waves}
"""Each draws a reward from 0 to 1."""


@torch.no_grad()
def zero_shot(record: Record, scale: Scale, seed: int) -> dict[str, dict[str, float]]:
    """By family and policy, the mean reward of a step. All policies have the same labels, and the same starts."""
    saved, rng = RunDirectory(record.path).load_policies(None), np.random.default_rng(seed)
    policies = {name: deserialise(saved.policies[key], Aimable) for name, key in _POLICIES.items()}
    scores = {}
    for family, draw in FAMILIES.items():
        earned: dict[str, list[float]] = {name: [] for name in [*policies, "random", "climbing"]}
        for _ in range(scale.rewards):
            states = rng.uniform(-1, 1, (_LABELS, 2)).astype(np.float32)
            reward, starts = draw(rng, states[0]), rng.integers(2**31, size=scale.episodes).tolist()
            # No episode ends, so a constant changes no policy's rank. But it would turn forward-backward's goal.
            labels = torch.tensor(reward(states) - reward(states).mean()).float()
            for name, policy in policies.items():
                policy.aim(*_seen(states, saved.last_task), labels)
                earned[name].append(
                    _play(
                        lambda at, its=policy: its(*_seen(at, saved.last_task), torch.zeros(0)).action, reward, starts
                    )
                )
            earned["random"].append(_play(lambda at: rng.integers(5, size=len(at)), reward, starts))
            earned["climbing"].append(_play(partial(_climb, reward, rng), reward, starts))
        scores[family] = {name: float(np.mean(its)) for name, its in earned.items()}
    return scores


def _climb(reward: Reward, rng: np.random.Generator, positions: np.ndarray) -> np.ndarray:
    """The move whose end pays most, as if there were no walls, and a random one where all pay alike."""
    paid = reward(positions[:, None] + MOVES)
    actions: np.ndarray = (paid + 1e-9 * rng.random(paid.shape)).argmax(-1)
    return actions


def _seen(positions: np.ndarray, task: int) -> tuple[dict[str, torch.Tensor], torch.Tensor]:
    return {VECTOR: torch.tensor(positions)}, torch.full((len(positions),), task)


def _play(act: Callable[..., Any], reward: Reward, seeds: list[int]) -> float:
    mazes = [PointMaze() for _ in seeds]
    positions, total = np.array([maze.reset(seed=seed)[0] for maze, seed in zip(mazes, seeds, strict=True)]), 0.0
    for _ in range(_LENGTH):
        positions = np.array([maze.step(int(action))[0] for maze, action in zip(mazes, act(positions), strict=True)])
        total += reward(positions).mean()
    return total / _LENGTH


def config(scale: Scale) -> dict[str, Any]:
    """All three learn from the replay of one SAC, which seeks a goal in each room. Each has as many updates."""
    goals = {f"room {x} {y}": [0.6 * x, 0.6 * y] for x in (-1, 1) for y in (-1, 1)}
    updates = max(1, scale.steps // 4)
    features = {
        "features": {"kind": "rbf", "count": 16},
        "every": 1,
        "compose": {"enabled": True, "hand_over": 0, "final_updates": updates // 10},
    }
    return {
        "seed": 101,
        "phases": [
            {"tasks": {"id": "gym/habitus/PointMaze-v0", "name": name, "kwargs": {"goal": goal}}, "steps": scale.steps}
            for name, goal in goals.items()
        ],
        "control": {"hidden": [64, 64], "discount": 0.9, "entropy_target": 0.7},
        "representation": {
            "kind": "reward_encodings",
            "encoder_updates": -(-updates // 3),
            "policy_updates": updates - updates // 3,
        },
        "addons": ["forward_backward", {"kind": "lambda_features", **features}],
        "evaluation": {"every": None, "episodes": 8},
    }
