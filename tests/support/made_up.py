"""Specs and trajectories written down directly, with no simulator."""

import numpy as np

from habitus.core.actions import ActionSpec
from habitus.core.spaces import VECTOR, ArraySpec, Leaf, ObservationSpec
from habitus.core.specs import PhaseSpec, RunSpec, TableSpec
from habitus.core.task_spec import TaskSpec
from habitus.core.trajectories import HEADER, Trajectories


def table_spec(capacity, **more):
    columns = {VECTOR: ArraySpec(shape=(2,)), "action": ArraySpec(shape=(1,)), "reward": ArraySpec()}
    return TableSpec(**{"name": "experience", "capacity": capacity, "columns": columns, **more})


def trajectories(*pieces):
    """From (name, length, terminated, task). Step t observes [name, t], and earns 100 name + t."""
    names, lengths, terminated, tasks = zip(*pieces, strict=True)
    seen = np.array([[name, t] for name, length, *_ in pieces for t in range(length)], np.float32)
    known = {"length": lengths, "terminated": terminated, "task": tasks}
    return Trajectories(
        steps={VECTOR: seen, "action": np.ones((len(seen), 1), np.float32), "reward": 100 * seen[:, 0] + seen[:, 1]},
        final={VECTOR: np.array([names, lengths], np.float32).T},
        header={name: np.array(known.get(name, [0] * len(pieces)), dtype) for name, dtype in HEADER.items()},
    )


def run_spec(tasks=2):
    """Two phases, each of every task."""
    observation = ObservationSpec(leaves=(Leaf(shape=(2,)),))
    action = ActionSpec(shape=(1,), low=(-1,), high=(1,))
    weights = dict.fromkeys(range(tasks), 1 / tasks)
    return RunSpec(
        seed=0,
        tasks=[TaskSpec(name=f"task{i}", observation=observation, action=action) for i in range(tasks)],
        phases=[PhaseSpec(index=i, start=1000 * i, stop=1000 * (i + 1), weights=weights) for i in range(2)],
        task_input=True,
    )
