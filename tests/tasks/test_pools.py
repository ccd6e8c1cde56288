import sys

import numpy as np
import pytest
from runs import events, rows, small, summary, train

from habitus import InputError
from habitus.core.spaces import VECTOR
from habitus.core.trajectories import Trajectories
from habitus.orchestration.storage.checkpoints import CheckpointStore
from habitus.orchestration.storage.run_directory import RunDirectory
from habitus.tasks.config import TaskConfig
from habitus.tasks.episodes import Simulator
from habitus.tasks.task import find_task


def find(task, backend):
    return find_task(TaskConfig.model_validate(task), backend)


def test_an_episode_has_a_row_for_each_step_and_none_for_its_reset(out):
    train(small(({"id": "gym/Pendulum-v1", "time_limit": 3}, 120)), out, "actors.backend=envpool")
    directory, store = RunDirectory(out), CheckpointStore(out / "checkpoints")
    manifest = directory.read(directory.manifest)
    assert (manifest["tasks"][0]["backend"], "envpool" in manifest["packages"]) == ("envpool", True)
    assert [row["length"] for row in rows(out, "episodes.csv")] == ["3"] * 40
    assert (
        summary(out)["transitions"] == events(out, "checkpoint")[-1]["replay"]["experience"]["gym/Pendulum-v1"] == 120
    )

    stored = [Trajectories.decode(store.read_page(page.digest)) for page in store.load(print)[0].deal(1, 0)]
    assert not any(piece.header["terminated"].any() for piece in stored)
    cos, sin, speed = np.concatenate([piece.steps[VECTOR] for piece in stored]).T
    torque, reward = (np.concatenate([piece.steps[name] for piece in stored]).ravel() for name in ("action", "reward"))
    # Pendulum's own formula: no row's action was discarded, and no row's reward is a reset's 0.
    np.testing.assert_allclose(reward, -(np.arctan2(sin, cos) ** 2 + 0.1 * speed**2 + 0.004 * torque**2), atol=1e-4)
    assert sum(float(row["return"]) for row in rows(out, "episodes.csv")) == pytest.approx(reward.sum(), rel=1e-5)


def test_the_pools_copy_of_a_task_moves_and_pays_as_the_suites_own():
    task = find("dmc/cartpole-swingup", "auto")
    pooled = Simulator([task], lambda: 5, patience=1, pool_size=3)
    episode, native = pooled.begin(0), task.make()
    assert episode.env.pool is pooled.begin(0).env.pool
    native.reset()
    position, cos, sin, *velocity = episode.observation[VECTOR]
    with native._env.physics.reset_context():
        native._env.physics.set_state(np.array([position, np.arctan2(sin, cos), *velocity]))
    for action in np.random.default_rng(0).uniform(-1, 1, (50, 1)).astype(np.float32):
        observation, reward, *_ = native.step(action)
        assert pooled.step([episode], [action], [1]) == [pytest.approx(reward, abs=1e-5)]
    np.testing.assert_allclose(episode.observation[VECTOR], task.spec.observation.pack(observation)[VECTOR], atol=1e-4)
    pooled.step([episode], [action], [2000])
    assert (episode.length, episode.terminated) == (1000, False)


def test_auto_takes_the_pool_only_for_a_plain_task_of_a_trusted_domain():
    assert find("dmc/ball_in_cup-catch", "auto").pool.id == "BallInCupCatch-v1"
    assert not find("gym/Pendulum-v1", "auto").pool
    assert not find("dmc/finger-spin", "auto").pool
    assert find("dmc/finger-spin", "envpool").pool
    assert not find({"id": "dmc/walker-walk", "kwargs": {"time_limit": 5}}, "auto").pool


def test_a_missing_backend_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "envpool", None)
    assert not find("dmc/walker-walk", "auto").pool
    with pytest.raises(InputError, match="pip install envpool"):
        find("dmc/walker-walk", "envpool")
