import ctypes.util
import json

import numpy as np
import pytest
import torch
from made_up import table_spec
from runs import command, environment, saved, small, summary, toy, train

from habitus import InputError
from habitus.actors.recording import Piece, join
from habitus.core.spaces import Leaf, ObservationSpec, stack
from habitus.networks.convolutions import ConvolutionalEncoder
from habitus.networks.preprocessor import InputSpec
from habitus.orchestration.config.files import read_config
from habitus.orchestration.config.planning import make_plan
from habitus.replay.fifo import FifoTable
from habitus.replay.reservoir import ReservoirTable
from habitus.replay.views import Sequences, Transitions

IMAGE = "observation/image0"


@pytest.mark.parametrize("kind", [FifoTable, ReservoirTable])
def test_frames_are_stored_once_and_come_back_as_the_stacks_that_the_policy_saw(kind):
    observation, pieces, stacks = ObservationSpec(leaves=(Leaf(kind="image", shape=(1, 1)),), frames=4), [], {}
    for episode, cuts in enumerate([(2,), (1, 7, 2), (9, 3)]):
        row, time = observation.pack([[50 * episode]]), 0
        for length in cuts:
            rows = []
            for _ in range(length):
                rows.append(row | {"reward": 50 * episode + time})
                stacks[50 * episode + time], time = row[IMAGE], time + 1
                row = observation.pack([[50 * episode + time]], row)
            pieces.append(Piece(0, 0, 0, stack(rows), row))
            stacks[50 * episode + time] = row[IMAGE]
    assert stacks[52].ravel().tolist() == [50, 50, 51, 52]

    spec = table_spec(20, columns={**observation.columns, "reward": {}}, piece=3)
    table, copy = (kind(spec, 20, np.random.default_rng(0)) for _ in range(2))
    table.insert(join(pieces, spec))
    for page in table.cut(set()):
        copy.insert(table.page(page))
    assert copy.steps[IMAGE].shape[1:] == (1, 1)
    batch = Transitions(1, 1).gather(copy, *copy.locate(200, None))
    for name, ahead in ((IMAGE, 0), (f"next_{IMAGE}", 1)):
        np.testing.assert_array_equal(batch[name], [stacks[int(step) + ahead] for step in batch["reward"]])
    batch = Sequences(3).gather(copy, *copy.locate(200, None))
    last = batch["reward"][:, 0] + batch["mask"].sum(1)
    np.testing.assert_array_equal(batch[IMAGE][:, -1], [stacks[int(step)] for step in last])


@pytest.mark.parametrize(("shape", "order"), [((9, 7, 3), (0, 4, 1, 2, 3)), ((3, 9, 7), (0, 1, 2, 3, 4))])
def test_convolutions_see_each_picture_the_right_way_up(shape, order):
    observation = ObservationSpec(leaves=(Leaf(shape=(2,)), Leaf(path=("i",), kind="image", shape=shape)), frames=2)
    spec = InputSpec(observation=observation, tasks=1, convolutions=((5, 3, 2),))
    vision, pictures = ConvolutionalEncoder(spec), torch.rand(4, 2, *shape)
    seen = vision(torch.cat([torch.ones(4, 2), pictures.flatten(1), torch.zeros(4, 1)], dim=1))
    expected = vision.stacks[0][0](pictures.permute(order).reshape(4, 6, 9, 7)).relu().movedim(1, -1).flatten(1)
    torch.testing.assert_close(seen[:, 2:-1], expected)
    assert seen.shape[1] == spec.network_width


@pytest.mark.parametrize(
    "control",
    [
        {"kind": "ppo", "batch_size": 4, "unroll": 20, "minibatches": 2, "learning_rate": 5e-3},
        {"kind": "sac", "batch_size": 32, "n_step": 1, "updates_per_step": 0.1, "learning_rate": 5e-3},
    ],
    ids=["ppo", "sac"],
)
def test_motion_is_learned_from_a_stack_of_frames(out, control):
    config = small(
        (toy("Moving"), 2000),
        control={**control, "hidden": [32], "discount": 0},
        images={"frames": 2, "convolutions": [[8, 4, 2]]},
        learners={"precision": "float32"},
        evaluation={"every": None, "episodes": 16},
    )
    run = train(config, out)
    assert summary(out)["final_return"]["moving"] > 3.7
    for places, action in [((1, 2), 1), ((3, 2), 0)]:
        run.reset()
        assert [run.act(255 * (np.indices((8, 8, 1))[1] == 2 * place)) for place in places][-1] == action


def test_a_million_atari_steps_take_8_gigabytes_and_are_refused_above_a_stated_limit():
    pytest.importorskip("envpool")
    config = {"phases": {"tasks": "atari/pong", "steps": 10**7}, "control": "dqn"}
    assert make_plan(read_config(config, ["replay.max_bytes=8.1e9"])).replay_bytes > 84 * 84 * 10**6
    with pytest.raises(InputError, match=r"replay would take 8\.0 GB, and replay.max_bytes allows 6"):
        make_plan(read_config(config, ["replay.max_bytes=6e9"]))


@pytest.mark.parametrize("backend", ["", "osmesa"])
def test_a_pixel_task_fails_early_without_opengl_and_uses_the_one_that_is_named(tmp_path, backend):
    if backend and not ctypes.util.find_library("OSMesa"):
        pytest.skip("no OSMesa")
    config = saved(small(({"id": "dmc/cartpole-balance", "kwargs": {"pixels": 40}}, 100)), tmp_path)
    ended = command("train", config, "--dry-run", env=environment(MUJOCO_GL=backend))
    if backend:
        assert f"# {40 * 40 * 3 * 3} inputs" in ended.stdout
    else:
        assert ended.returncode == 2 and "Set MUJOCO_GL=egl or MUJOCO_GL=osmesa" in ended.stderr


def test_a_run_records_that_its_metaworld_is_envpools_version_3(out):
    pytest.importorskip("envpool")
    train(small(({"id": "metaworld/window-close", "time_limit": 5}, 40)), out)
    manifest = json.loads((out / "manifest.json").read_text())
    assert (manifest["tasks"][0]["id"], manifest["tasks"][0]["backend"]) == ("metaworld/window-close", "envpool")
    assert manifest["tasks"][0]["simulator"] == "MetaWorld/WindowClose-v3" and "envpool" in manifest["packages"]
    assert (out / "evaluations.csv").read_text().splitlines()[1].split(",")[6] == "0"
