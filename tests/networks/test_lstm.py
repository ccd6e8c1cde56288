import pytest
import torch
from made_up import run_spec
from torch import nn

from habitus.core.actions import ActionSpec
from habitus.networks.cores import Lstm
from habitus.networks.dropout import VariationalLinear
from habitus.networks.policies import DISTRIBUTION, LSTM_STATE, Policy, PolicySpec
from habitus.networks.preprocessor import InputSpec
from habitus.networks.wrappers import Gates, VariationalDropout


def spec(hidden, **settings):
    return PolicySpec(inputs=InputSpec.of(run_spec()), action=run_spec().action, network={"hidden": hidden}, **settings)


def test_the_memory_is_torchs_lstm_started_anew_at_each_first_step():
    memory, lstm = Lstm(3, 4), nn.LSTM(3, 4, batch_first=True)
    order = torch.arange(16).view(4, 4)[[0, 1, 3, 2]].flatten()
    layers = {"ih_l0": memory.driving, "hh_l0": memory.recurrent}
    lstm.load_state_dict({f"{n}_{k}": w[order] for k, layer in layers.items() for n, w in layer.state_dict().items()})
    inputs, stored = torch.randn(2, 5, 3), torch.randn(2, 5, 8)
    states = memory(inputs, None, torch.tensor([True, False, False, True, False]).expand(2, 5), stored)
    for start, stop in [(0, 3), (3, 5)]:
        outputs, (_, cell) = lstm(inputs[:, start:stop], [s.contiguous() for s in stored[None, :, start].chunk(2, -1)])
        torch.testing.assert_close(states[:, start:stop, :4], outputs)
        torch.testing.assert_close(states[:, stop - 1, 4:], cell[0])


def test_acting_step_by_step_gives_what_the_learner_computes_at_once():
    policy = Policy(spec(hidden=[5], lstm_size=3))
    seen, task = torch.randn(2, 4, 2), torch.tensor([0, 1])
    state, decisions = policy.initial_state().expand(2, -1), []
    for t in range(4):
        decisions.append(policy({"observation/vector": seen[:, t]}, task, state))
        state = decisions[-1].state
    acted, stored = (torch.stack([d.extras[name] for d in decisions], dim=1) for name in (DISTRIBUTION, LSTM_STATE))
    inputs = policy.preprocessor({"observation/vector": seen[:, 1:]}, task)
    features, _ = policy.features(inputs, stored=stored[:, 1:])
    torch.testing.assert_close(policy.decide(features, inputs).parameters, acted[:, 1:])


@pytest.mark.parametrize("widths", [{"hidden": [5, 6]}, {"hidden": [], "lstm_size": 3}])
def test_a_plain_policy_imitates_one_with_gates_pruned_weights_and_withheld_inputs(widths):
    plain, default = (
        Policy(spec(**widths)),
        Policy(spec(**widths, wrappers=[Gates(withheld=[1]), VariationalDropout()])),
    )
    for name, weight in default.named_parameters():
        nn.init.normal_(weight, std=0.01 if name == "gates.logits" else 1)
    plain.imitate(default)
    inputs = torch.randn(2, 3, 4)
    torch.testing.assert_close(plain.distribution(inputs).parameters, default.distribution(inputs).parameters)


def test_held_weights_are_one_plain_network_for_each_sequence():
    torch.manual_seed(0)
    held, plain = (Policy(spec([5], lstm_size=3, wrappers=w)) for w in ([VariationalDropout(held=True)], []))
    layers = {name: layer for name, layer in held.named_modules() if isinstance(layer, VariationalLinear)}
    for layer in layers.values():
        nn.init.normal_(layer.log_std, -1)
    inputs, noise = torch.randn(2, 4, held.spec.inputs.width), torch.randn(*held.weight_noise(2, 4)["weights"])
    for row in range(2):
        plain.load_state_dict(held.state_dict(), strict=False)
        draws = noise[row].split([layer.weight.numel() for layer in layers.values()])
        for (name, layer), draw in zip(layers.items(), draws, strict=True):
            plain.get_submodule(name).weight.data += layer.log_std.exp() * draw.view_as(layer.weight)
        torch.testing.assert_close(held.features(inputs, noise)[0][row], plain.features(inputs[row, None])[0][0])


def test_to_ponder_is_to_be_shown_each_observation_until_sure():
    torch.manual_seed(0)
    plain = Policy(spec([], lstm_size=3).replace(action=ActionSpec(choices=2)))
    for weight in plain.parameters():
        nn.init.normal_(weight)
    pondering = Policy(plain.spec.replace(ponder={"passes": 3, "entropy": 0.5}))
    pondering.load_state_dict(plain.state_dict())
    inputs, counts = torch.randn(20, 2, plain.spec.inputs.width), set()
    for row, ours in zip(inputs, pondering.features(inputs)[0], strict=True):
        shown = []
        for seen, features in zip(row, ours, strict=True):
            for count in 1, 2, 3:  # noqa: B007
                shown.append(seen)
                if plain.distribution(torch.stack(shown)[None]).entropy()[0, -1] < 0.5:
                    break
            counts.add(count)
            torch.testing.assert_close(features, plain.features(torch.stack(shown)[None])[0][0, -1])
    assert counts == {1, 2, 3}
