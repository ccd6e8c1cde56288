import numpy as np
import pytest
import torch
from made_up import run_spec
from scipy import integrate, stats
from torch import distributions

from habitus.core.spaces import SYMBOLS, VECTOR, Leaf, ObservationSpec
from habitus.networks.distributions import Categorical, SquashedGaussian
from habitus.networks.dropout import VariationalLinear, dropout_kl
from habitus.networks.normaliser import Normaliser
from habitus.networks.policies import ActingPolicy, Policy, PolicySpec
from habitus.networks.preprocessor import InputSpec, Preprocessor
from habitus.networks.snapshots import deserialise, serialise
from habitus.networks.wrappers import Gates, VariationalDropout


def normal(parameters):
    mean, log_std = parameters.chunk(2, dim=-1)
    return distributions.Independent(distributions.Normal(mean, log_std.exp()), 1)


def test_the_squashed_density_and_kl_agree_with_torch():
    first, second = torch.randn(2, 20, 6, dtype=torch.float64) / 2
    action, log_prob = SquashedGaussian(first).rsample_with_log_prob(torch.randn(20, 3, dtype=torch.float64))
    squashed = distributions.TransformedDistribution(normal(first), [distributions.TanhTransform()])
    torch.testing.assert_close(log_prob, squashed.log_prob(action))
    kl = distributions.kl_divergence(normal(first), normal(second))
    torch.testing.assert_close(SquashedGaussian(first).kl(SquashedGaussian(second)), kl)


def test_the_squashed_density_is_finite_where_tanh_saturates():
    assert (
        SquashedGaussian(torch.tensor([[80.0, -80, 0, 0]])).rsample_with_log_prob(torch.zeros(1, 2))[1].isfinite().all()
    )


def test_categorical_entropy_and_kl_agree_with_torch():
    first, second = torch.randn(2, 20, 4).log_softmax(-1)
    reference = distributions.Categorical(logits=first)
    torch.testing.assert_close(-Categorical(first).rsample_with_log_prob(None)[1], reference.entropy())
    kl = distributions.kl_divergence(reference, distributions.Categorical(logits=second))
    torch.testing.assert_close(Categorical(first).kl(Categorical(second)), kl)


def test_the_dropout_kl_matches_its_integral():
    def integral(log_alpha):
        """E log|w| - H(w) for w ~ N(1, α): the KL to a log-uniform prior, but for a constant."""
        std = np.exp(log_alpha / 2)
        mean_log, _ = integrate.quad(
            lambda z: stats.norm.pdf(z) * np.log(abs(1 + std * z)), -9, 9, points=[max(-8, -1 / std)]
        )
        return mean_log - np.log(std)

    log_alphas = [-6.0, -3.0, -1.0, 0.0, 1.0, 3.0]
    expected = [integral(value) - integral(14) for value in log_alphas]
    assert dropout_kl(torch.tensor(log_alphas)).tolist() == pytest.approx(expected, abs=0.02)


@torch.no_grad()
def test_noise_on_the_outputs_has_the_effect_of_noise_on_the_weights():
    layer, inputs = VariationalLinear(torch.nn.Linear(3, 2)), torch.tensor([1.0, -2, 3])
    layer.log_std.uniform_(-2, 0)
    local = layer(inputs.expand(50_000, 3), torch.randn(50_000, 2))
    direct = (layer.weight + layer.log_std.exp() * torch.randn(50_000, 2, 3)) @ inputs + layer.bias
    torch.testing.assert_close(torch.std_mean(local, dim=0), torch.std_mean(direct, dim=0), atol=0.04, rtol=0.02)


@torch.no_grad()
def test_a_weight_is_pruned_once_its_log_alpha_passes_three():
    layer = VariationalLinear(torch.nn.Linear(2, 1))
    layer.weight.fill_(-2), layer.bias.zero_()
    layer.log_std.copy_(np.log(2) + torch.tensor([[2.9, 3.1]]) / 2)
    assert layer(torch.tensor([1.0, 10])).item() == -2


def test_the_normaliser_standardises_and_leaves_a_constant_input_its_scale():
    rows = torch.randn(1000, 2) * torch.tensor([3.0, 0]) + torch.tensor([5.0, 7.1])
    normaliser = Normaliser(2)
    for part in rows.split(300):
        normaliser.absorb(normaliser.measure(part))
    torch.testing.assert_close(
        normaliser(rows)[:, 0], torch.tensor(stats.zscore(rows[:, 0].numpy())), atol=1e-4, rtol=0
    )
    assert normaliser(torch.tensor([5.0, 9.1]))[1].item() == pytest.approx(2)


def test_inputs_are_numbers_then_symbols_then_images_then_the_task():
    leaves = [
        Leaf(path=["eye"], kind="image", shape=(1, 2)),
        Leaf(path=["cue"], kind="symbols", sizes=[3], starts=[0]),
        Leaf(path=["speed"]),
    ]
    spec = InputSpec(observation=ObservationSpec(leaves=leaves), tasks=2)
    image = torch.tensor([[[[0, 255]]]], dtype=torch.uint8)
    observation = {VECTOR: torch.tensor([[[4.0]]]), SYMBOLS: torch.tensor([[[2]]]), "observation/image0": image}
    assert Preprocessor(spec)(observation, torch.tensor([1])).tolist() == [[[4, 0, 0, 1, 0, 1, 0, 1]]]
    assert spec.groups() == {"speed": slice(0, 1), "cue": slice(1, 4), "eye": slice(4, 6), "task_id": slice(6, 8)}


def test_a_snapshot_acts_alike_and_carries_its_normaliser():
    run = run_spec()
    policy = Policy(
        PolicySpec(
            inputs=InputSpec.of(run),
            action=run.action,
            network={"hidden": [8]},
            wrappers=[Gates(), VariationalDropout()],
        )
    )
    policy.preprocessor.normaliser.absorb(Normaliser.measure(10 + torch.randn(50, 2)))
    inputs = {VECTOR: 10 + torch.randn(5, 2)}, torch.tensor([0, 1, 0, 1, 1]), torch.zeros(5, 0)
    assert torch.equal(deserialise(serialise(policy), ActingPolicy)(*inputs).action, policy(*inputs).action)


@pytest.mark.parametrize(("mean", "log_std"), [(0, 0), (0.5, -3), (-2, -1), (1, 1), (0, 2), (8, 0.5)])
def test_the_squashed_entropy_is_that_of_the_action(mean, log_std):
    def surprise(z):
        raw = mean + np.exp(log_std) * z
        return stats.norm.pdf(z) * (log_std - stats.norm.logpdf(z) - 2 * (np.logaddexp(raw, -raw) - np.log(2)))

    expected, _ = integrate.quad(surprise, -9, 9, points=[np.clip(-mean / np.exp(log_std), -8, 8)])
    assert SquashedGaussian(torch.tensor([mean, log_std]).double()).entropy() == pytest.approx(expected, abs=2e-5)
    assert expected < np.log(2)


def test_the_squashed_density_of_a_given_action_agrees_with_torch():
    parameters, action = (
        torch.randn(20, 6, dtype=torch.float64) / 2,
        torch.rand(20, 3, dtype=torch.float64) * 1.98 - 0.99,
    )
    squashed = distributions.TransformedDistribution(normal(parameters), [distributions.TanhTransform()])
    torch.testing.assert_close(SquashedGaussian(parameters).log_prob(action), squashed.log_prob(action))
