"""Batches, exported programs and ONNX, each against `act`; and films of the built-in tasks."""

import av
import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from riddles import QUICK, Console, Gated, Picture, Riddle, riddle
from runs import small, train
from torch.utils._pytree import tree_leaves, tree_map

from habitus import InputError
from habitus.orchestration.config.files import read_config
from habitus.orchestration.config.planning import make_plan
from habitus.tasks.video import Video

SEEN = {"shape": (8, 12, 2), "text": True}
CASES = {
    "compound": (Console, {}, [], {}),
    "masked": (Gated, {}, [riddle(Console)], {"retention": "progressive"}),
    "remembering": (Riddle, {}, [], {"control": QUICK["impala"] | {"lstm_size": 8}}),
    "padded": (
        Picture,
        SEEN,
        [riddle(Picture, "large", shape=(16, 16, 3), dtype="uint8")],
        {"images": {"convolutions": [[4, 4, 4]]}, "control": QUICK["ppo"] | {"reset": False}},
    ),
}


def as_tensors(observations):
    if isinstance(observations[0], dict):
        return {key: as_tensors([one[key] for one in observations]) for key in observations[0] if key != "order"}
    batch = torch.tensor(np.array(observations))
    return batch.float() if batch.dtype == torch.int8 else batch


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_a_batch_an_exported_program_and_onnx_act_as_act_does(out, tmp_path, case):
    cls, kwargs, others, sections = CASES[case]
    sections = {"control": QUICK["sac"], "evaluation": {"every": None, "episodes": 1}, **sections}
    run = train(small((riddle(cls, "it", **kwargs), 400), *((task, 64) for task in others), **sections), out)
    observations, singly = [cls(**kwargs).reset(seed=seed)[0] for seed in range(9)], []
    for observation in observations:
        run.reset()
        singly.append(tree_leaves(run.act(observation, "it")))
    wanted = [np.array(column) for column in zip(*singly, strict=True)]
    assert any(len(np.unique(column)) > 1 for column in wanted)

    run.export(tmp_path / "policy.pt2", "it", batched=True)
    run.export(tmp_path / "policy.ONNX", "it", batched=True)
    inputs = [as_tensors(observations), *[torch.zeros(9, 16)] * (case == "remembering")]
    session = onnxruntime.InferenceSession(tmp_path / "policy.ONNX")
    feed = {given.name: tensor.numpy() for given, tensor in zip(session.get_inputs(), tree_leaves(inputs), strict=True)}
    for found in (
        tree_leaves(run.act_batch(observations, "it")),
        tree_leaves(run.act_batch(tree_map(torch.Tensor.numpy, inputs[0]), "it", first=[True] * 9)),
        tree_leaves(torch.export.load(tmp_path / "policy.pt2").module()(*inputs)),
        session.run(None, feed),
    ):
        for ours, theirs in zip(found, wanted, strict=False):
            np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_each_row_of_a_batch_has_its_own_memory(out):
    run = train(
        small(("gym/Pendulum-v1", 64), control=QUICK["impala"] | {"lstm_size": 8}), out, "evaluation.episodes=1"
    )
    steps = np.random.default_rng(0).normal(size=(3, 2, 3))
    batched = [run.act_batch(rows, first=[False, at == 2]) for at, rows in enumerate(steps)][-1]
    remembered = [run.act(observation) for observation in steps[:, 0]][-1]
    run.reset()
    np.testing.assert_allclose(batched, [remembered, run.act(steps[2, 1])], atol=1e-6)


def test_a_mask_outside_the_observation_is_an_argument_and_its_lack_is_told(out, tmp_path):
    run = train(small((riddle(Gated, by="info"), 600), control=QUICK["ppo"]), out)
    masks = [[1, 1, 1], [1, 1, 0], [1, 0, 0]]
    assert [run.act(0, mask=mask) for mask in masks] == run.act_batch([0] * 3, masks=masks).tolist() == [2, 1, 0]
    run.export(tmp_path / "policy.onnx", mask=True)
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    assert [session.run(["action"], {"observation": np.array(0), "mask": np.bool_(m)})[0] for m in masks] == [2, 1, 0]
    with pytest.warns(UserWarning, match="trained with action masks"):
        run.act(0)
    with pytest.raises(InputError, match="allows no action"):
        run.act(0, mask=[0, 0, 0])


@pytest.mark.parametrize(
    "task", [*(f"gym/{name}" for name in gymnasium.registry if name.startswith("habitus/")), "metaworld/reach"]
)
def test_every_built_in_task_can_be_filmed(tmp_path, task):
    plan, video = make_plan(read_config(small((task, 100)))), Video(file := tmp_path / "film.mp4")
    with video.filmed(plan.tasks[0], plan.task_configs[0]).start(0) as env:
        env.action_space.seed(0)
        for seed in range(8):
            env.reset(seed=seed)
            env.step(env.action_space.sample())
    file.write_bytes(video.finish())
    frames = np.array([frame.to_ndarray(format="gray") for frame in av.open(file).decode()], float)
    assert len(frames) == 8 and frames[0].std() > 3 and np.ptp(frames, axis=0).max() > 50
