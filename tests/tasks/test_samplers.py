from collections import Counter

import numpy as np
import pytest
from made_up import run_spec
from runs import curves, notes, rows, small, toy, train

from habitus import InputError
from habitus.core.messages import EpisodeResult
from habitus.tasks.samplers import Sampler, SamplerConfig


def sampler(weights, levels=0, **config):
    run = run_spec(len(weights))
    tasks = [task.model_copy(update={"levels": levels}) for task in run.tasks]
    return Sampler(
        SamplerConfig(**config), tasks, run.phases[0].model_copy(update={"weights": dict(enumerate(weights))})
    )


def test_weighted_follows_the_weights_and_uniform_does_not():
    assert sampler([0.2, 0.8], 2).draws().probabilities.tolist() == [0.1, 0.1, 0.4, 0.4]
    assert sampler([0.2, 0.8], kind="Uniform").draws().probabilities.tolist() == [0.5, 0.5]


def test_ucb_follows_the_task_that_is_being_learned_whatever_its_scale():
    ucb, rng, counts = sampler([1 / 3] * 3, kind="ucb"), np.random.default_rng(0), [Counter(), Counter()]
    returns = [0.0, 1000.0, 0.0]
    for half, learning in enumerate((0, 2)):
        for _ in range(60):
            task, _ = ucb.draws().draw(rng)
            returns[task] += 0.01 * (task == learning)
            ucb.played(EpisodeResult(task, returns[task], 1))
            counts[half][task] += 1
    assert counts[0][0] > 35 and counts[1][2] > 30
    assert min(counts[1][0], counts[1][1]) > 0


def test_plr_mixes_ranks_and_staleness_as_published():
    plr = sampler([1.0], 4, kind="plr", temperature=1, staleness=0.5)
    for level in (0, 1, 2):
        plr.played(EpisodeResult(0, 0, 1, level=level))
    plr.scored(np.array([[[1, 90, 4, 0]], [[1, 10, 1, 0]]], float))
    by_rank, by_age = np.array([2, 6, 3]) / 11, np.array([3, 2, 1]) / 6
    np.testing.assert_allclose(plr.draws().probabilities, [*(0.75 * (by_rank + by_age) / 2), 0.25])


def test_plr_goes_where_the_critic_is_most_surprised(out):
    tasks = [
        toy("Aim", "quiet", pay=0.01),
        toy("Aim", "loud", gain=5) | {"drift": {"of": "observation_share", "at": {0: 0}}},
    ]
    control = {
        "kind": "ppo",
        "hidden": [8],
        "batch_size": 4,
        "unroll": 10,
        "epochs": 1,
        "discount": 0,
        "learning_rate": 0.03,
    }
    # In units of its own, the quiet task would be as loud as the other.
    train(small((tasks, 1200), control=control, sampler="plr", normalise={"rewards": "none"}), out)
    assert Counter(row["task"] for row in rows(out, "episodes.csv")[-100:])["loud"] > 75
    assert curves(out)["sampler/loud"][-1][1] > 0.85


def test_training_keeps_to_its_levels_and_evaluation_has_others_too(out, tmp_path):
    task = toy("Spy", folder=str(tmp_path)) | {"levels": 3}
    train(small((task, 200), control="own_kinds:Puppet", evaluation={"every": None, "episodes": 4}), out)
    (seeds,) = notes(tmp_path, "seed").values()
    assert {seed for seed in seeds if seed < 3} == {0, 1, 2}
    assert Counter(Counter(seed for seed in seeds if seed >= 3).values()) == {2: 4}
    assert Counter(row["task"] for row in rows(out, "evaluations.csv")) == {"spy": 8, "spy/held-out": 8}


def test_plr_needs_advantages(out):
    with pytest.raises(InputError, match="Use ppo or impala"):
        train(small((toy("Aim"), 100), sampler="plr"), out)
