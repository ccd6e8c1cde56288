"""The history that an actor keeps, how replay holds it, and the GRU that reads it."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from runs import SMALL_SAC, small, summary, toy, train

import habitus
from habitus.core.spaces import HISTORY, Leaf, ObservationSpec
from habitus.extend import EXPERIENCE, InputSpec, Kind, Needs, Part, Request, Transitions
from habitus.networks.history import HistoryEncoder


def test_the_encoder_is_torchs_gru():
    observation = ObservationSpec(leaves=(Leaf(shape=(2,)),), history=5, history_actions=1)
    spec = InputSpec(observation=observation, history_size=4, tasks=3)
    ours, theirs = HistoryEncoder(spec), torch.nn.GRU(5, 4, batch_first=True)
    with torch.no_grad():
        torch._foreach_copy_([*theirs.parameters()], [*ours.parameters()])
    inputs = torch.randn(6, 7, spec.width)
    state = theirs(inputs[..., 2:-3].reshape(42, 5, 5))[1].view(6, 7, 4)
    torch.testing.assert_close(ours(inputs), torch.cat([inputs[..., :2], state, inputs[..., -3:]], -1))


class Clock(gymnasium.Env):
    """Shows the time, pays it, and shows nothing once it has ended."""

    observation_space, action_space = spaces.Box(0, 99, (1,)), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return np.float32([0]), {}

    def step(self, action):
        self.t += 1
        return None if self.t == 24 else np.float32([self.t]), float(self.t), self.t == 24, False, {}


class Recorder(Kind):
    def build(self, context):
        return Recording()


SEEN = []


class Recording(Part):
    def needs(self, moment):
        return Needs({"steps": Request(EXPERIENCE, Transitions(1, 1), 16)})

    def update(self, step):
        SEEN.append(step.batches["steps"])


@pytest.mark.parametrize(("repeat", "steps"), [(1, 400), (3, 400)])
def test_a_history_in_replay_reaches_across_deliveries_and_not_across_episodes(tmp_path, repeat, steps):
    """A delivery has 2 steps of an episode, and a history 6. The phase's end and the trial cut repeats short."""
    SEEN.clear()
    config = small(
        (Clock, steps),
        (Clock, steps),
        control=SMALL_SAC | {"warmup_steps": 83},
        default_policy={"kind": "rpo", "final_updates": 1, "final_states": 8},
        history={"steps": 6, "size": 4},
        actors={"envs": 3, "unroll": 2},
        action_repeat=repeat,
        addons=[f"{__name__}:Recorder"],
    )
    train(config, tmp_path)
    now, history, following, action = (
        torch.cat([batch[name] for batch in SEEN]).numpy()
        for name in ("observation/vector", HISTORY, "next_" + HISTORY, "action")
    )
    times = now - repeat * np.arange(5, -1, -1)
    assert set(now.flatten()) == set(range(0, 24, repeat))
    np.testing.assert_array_equal(history[..., -1], times >= 0)
    np.testing.assert_array_equal(history[..., 0], times.clip(min=0))
    np.testing.assert_array_equal(history[..., -2], sum(times - back for back in range(repeat)) * (times > 0))
    np.testing.assert_array_equal(history[..., 1:4].sum(-1), times > 0)
    going = now[:, 0] < 24 - repeat
    np.testing.assert_array_equal(following[going, -1, 1:4].argmax(-1), action[going])
    np.testing.assert_array_equal(following[:, :-1], history[:, 1:])


class Sided(gymnasium.Env):
    """One side pays 1 for the whole episode, and only the reward says which. Without memory, half the steps pay."""

    observation_space = spaces.Box(0, 1, (1,))

    def __init__(self, discrete):
        self.action_space = spaces.Discrete(2) if discrete else spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side, self.t = self.np_random.integers(2), 0
        return np.float32([0]), {}

    def step(self, action):
        self.t += 1
        return np.float32([0]), float((np.sum(action) > 0) == self.side), False, self.t == 10, {}


@pytest.mark.parametrize("kind", ["sac", "dqn"])
def test_a_control_infers_the_context_and_a_stored_one_keeps_its_own_history(tmp_path, kind):
    task = {"id": Sided, "kwargs": {"discrete": kind == "dqn"}}
    control = SMALL_SAC | {"kind": kind, "n_step": 1, "learning_rate": 0.01, "discount": 0.2}
    config = small((task, 2400), control=control, history={"steps": 2, "size": 8})
    run = train(config | {"evaluation": {"every": None, "episodes": 16}}, tmp_path, "learners.compile=true")
    assert summary(tmp_path)["final_return"]["Sided"] >= 9

    envs = [Sided(kind == "dqn") for _ in range(6)]
    seen, rewards, totals = [env.reset(seed=at)[0] for at, env in enumerate(envs)], None, 0
    assert {env.side for env in envs} == {0, 1}
    for _ in range(10):
        actions = run.act_batch(seen, rewards=rewards)
        totals += (rewards := np.array([env.step(action)[1] for env, action in zip(envs, actions, strict=True)]))
    assert totals.min() >= 9
    for env in envs:
        run.reset()
        reward = None
        assert sum(reward := env.step(run.act(seen[0], reward=reward))[1] for _ in range(10)) >= 9
    with pytest.raises(habitus.InputError, match="reward"):
        run.act(seen[0])
    with pytest.raises(habitus.InputError, match="history"):
        run.export(tmp_path / "policy.pt2")


@pytest.mark.slow
def test_a_history_of_symbols_and_numbers_works_beside_images_a_default_and_an_appended_task(tmp_path):
    sections = {
        "history": {"steps": 3, "size": 4},
        "default_policy": {"kind": "mdlc", "final_updates": 2, "final_states": 8},
        "task_input": True,
    }
    for name in "Nested", "Pixels":
        phases = [(toy(name, task) | {"time_limit": 8}, 64) for task in "ab"]
        train(small(phases[0], **sections), tmp_path / name)
        run = train(small(*phases, **sections), tmp_path / name)
        assert run.evaluate("b")["b"] == pytest.approx(summary(tmp_path / name)["final_return"]["b"])
