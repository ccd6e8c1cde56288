from types import SimpleNamespace

import numpy as np
import pytest
import torch
from agents import agent_of
from runs import curves, small, toy, train
from scipy import ndimage, stats

from habitus import InputError
from habitus.extend import Batch
from habitus.learners.representations import augmentations
from habitus.learners.representations.augmentations import AUGMENTATIONS, DRAWS
from habitus.learners.representations.drac import Ucb

PPO = {"kind": "ppo", "hidden": [8], "batch_size": 2, "unroll": 4, "epochs": 1, "minibatches": 2}
IMAGES = torch.rand(200, 2, 3, 16, 16, generator=torch.Generator().manual_seed(0))
UNIFORM = torch.rand(200, DRAWS, generator=torch.Generator().manual_seed(1))


def config(**drac):
    images = {"frames": 1, "convolutions": [[2, 8, 8]]}
    return small((toy("Pixels"), 96), control=PPO, images=images, addons=[{"kind": "drac", **drac}])


def test_a_crop_is_a_window_of_the_padded_image_at_any_offset():
    padded, offsets = np.pad(IMAGES, [(0, 0)] * 3 + [(3, 3)] * 2), (UNIFORM[:, :2] * 7).long().tolist()
    windows = [image[..., y : y + 16, x : x + 16] for image, (y, x) in zip(padded, offsets, strict=True)]
    np.testing.assert_array_equal(augmentations.crop(IMAGES, UNIFORM), windows)


def test_a_cutout_is_one_box_of_the_published_size():
    for gone in (augmentations.cutout(IMAGES, UNIFORM) == 0).flatten(1, 2).all(1):
        height, width = gone.any(1).sum(), gone.any(0).sum()
        assert gone.sum() == height * width
        assert 2 <= height <= 8 and 2 <= width <= 8


def test_a_rotation_is_any_of_four():
    turned = augmentations.rotate(IMAGES, UNIFORM)
    matches = torch.stack([(IMAGES.rot90(k, (-2, -1)) == turned).flatten(1).all(1) for k in range(4)])
    assert matches.any(0).all() and matches.any(1).all()


def test_a_convolution_is_scipys():
    kernels = (2 * UNIFORM[5].view(3, 3, 3, 3) - 1) / 3
    theirs = [
        sum(
            ndimage.correlate(channel, kernel, mode="nearest")
            for channel, kernel in zip(IMAGES[5, 1], its, strict=True)
        )
        for its in kernels
    ]
    np.testing.assert_allclose(augmentations.convolve(IMAGES, UNIFORM)[5, 1], theirs, atol=1e-5)


@pytest.mark.parametrize("name", AUGMENTATIONS)
def test_each_changes_an_image_and_all_its_frames_alike(name):
    still = IMAGES[:, :1].expand_as(IMAGES)
    changed = AUGMENTATIONS[name](still, UNIFORM)
    assert changed.shape == still.shape and not torch.allclose(changed, still)
    torch.testing.assert_close(changed[:, 0], changed[:, 1])


def test_the_term_is_the_kl_and_the_values_error_on_the_mirror_image():
    torch.manual_seed(0)
    agent = agent_of(config(weight=3))
    policy, images = agent.control.policy, 10 * torch.rand(4, 1, 84, 84, 4)
    batch = Batch({"inputs": images.flatten(2), "first": torch.ones(4, 1, dtype=torch.bool)})
    step = SimpleNamespace(mode="flip", noise={"changes": -torch.ones(2, 4 * DRAWS)}, log=lambda *_: None)
    features = [policy.features(its.flatten(2))[0] for its in (images, images.flip(3))]
    usual, mirrored = (policy.decide(its, batch.inputs).parameters.chunk(2, -1) for its in features)
    kl = torch.distributions.kl_divergence(*(torch.distributions.Normal(m, s.exp()) for m, s in (usual, mirrored)))
    expected = 3 * (kl.mean() + torch.sub(*map(policy.value, features)).square().mean() / 2)
    assert expected > 1e-3
    torch.testing.assert_close(agent.parts["drac"].policy_loss(step, batch, None), expected)


@pytest.mark.parametrize("offset", [-5, 5])
def test_the_bandit_tries_every_arm_and_settles_on_that_after_which_returns_are_highest(offset):
    bandit, chosen = Ucb([1] * 3, [[], [], []]), []
    for _ in range(100):
        earned = offset + (chosen[-1] == 1) if chosen else None
        chosen.append(bandit.arm)
        bandit.advance(earned, window=10, exploration=0.1)
    assert set(chosen) == {0, 1, 2}
    assert (stats.mode(chosen).mode, bandit.returns[1]) == (1, [offset + 1] * 10)


def test_a_run_chooses_among_the_augmentations(out):
    train(config(), out)
    logged = curves(out)
    assert all(max(share for _, share in logged[f"drac/chosen/{name}"]) > 0 for name in AUGMENTATIONS)
    assert max(error for _, error in logged["drac/value_error"]) > 0


def test_it_is_refused_without_images():
    with pytest.raises(InputError, match="has none"):
        agent_of(small((toy("Aim"), 99), control=PPO, addons=["drac"]))
