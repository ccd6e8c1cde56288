import multiprocessing

import pytest
import torch
from agents import DEVICES, KINDS, learn, new_agent, tensors
from half_learner import learn_on_half
from made_up import run_spec
from torch import nn

from habitus import InputError
from habitus.core import codec
from habitus.learners.engine.group import Group
from habitus.learners.engine.optimiser import Optimiser
from habitus.learners.engine.state import export_state, import_state
from habitus.learners.retention.ewc import EwcConfig


def transfer(source, target):
    import_state(target, codec.decode(codec.encode(export_state(source))))
    return target


def test_ten_updates_a_checkpoint_and_ten_more_equal_twenty():
    straight, interrupted = new_agent(Group()), new_agent(Group())
    learn(straight, seed=1), learn(interrupted, seed=1)
    halfway = tensors(straight)
    resumed = transfer(interrupted, new_agent(Group()))
    assert learn(resumed, seed=2) == learn(straight, seed=2)
    torch.testing.assert_close(tensors(resumed), tensors(straight), rtol=0, atol=0)
    for part in ("control.log_temperature", "control.targets.head.weight", "default_policy.penalty.log_weight"):
        assert not torch.equal(halfway[f"by_role.{part}"], tensors(straight)[f"by_role.{part}"])


@pytest.mark.parametrize("device", DEVICES)
def test_a_state_from_any_device_goes_on_learning_on_the_cpu(device):
    agent = new_agent(Group(device=device))
    learn(agent, seed=1)
    restored = transfer(agent, new_agent(Group()))
    torch.testing.assert_close(tensors(restored), tensors(agent), rtol=0, atol=0)
    assert all(torch.tensor(list(learn(restored, seed=2).values())).isfinite())


@pytest.mark.parametrize("device", DEVICES)
def test_a_kinds_own_torch_optimiser_keeps_its_types_through_the_codec(device):
    class Own(nn.Linear):
        def __init__(self):
            super().__init__(2, 2, device=device)
            self.adam = torch.optim.Adam(self.parameters(), betas=(0.8, 0.9))

        def step(self):
            self.adam.zero_grad()
            self.weight.square().sum().backward()
            self.adam.step()

        def get_extra_state(self):
            return self.adam.state_dict()

        def set_extra_state(self, state):
            self.adam.load_state_dict(state)

    original = Own()
    original.step()
    restored = transfer(original, Own())
    assert repr(restored.adam.state_dict()["param_groups"]) == repr(original.adam.state_dict()["param_groups"])
    assert list(restored.adam.state_dict()["state"]) == [0]
    original.step(), restored.step()
    assert torch.equal(restored.weight, original.weight)


@pytest.mark.parametrize("device", DEVICES)
def test_the_optimiser_is_adam_and_skips_a_step_that_is_not_finite(device):
    ours = [nn.Parameter(torch.randn(3, 2, device=device)) for _ in range(2)]
    theirs = [nn.Parameter(weight.detach().clone()) for weight in ours]
    optimiser = Optimiser(Group(), (ours[:1], 0.1), (ours[1:], 0.01)).to(device)
    reference = torch.optim.Adam([{"params": theirs[:1], "lr": 0.1}, {"params": theirs[1:], "lr": 0.01}])
    for _ in range(5):
        optimiser.minimise(ours[0].sum() * torch.nan)
        optimiser.minimise((ours[0] @ ours[1].T).sin().sum())
        reference.zero_grad()
        (theirs[0] @ theirs[1].T).sin().sum().backward()
        reference.step()
    torch.testing.assert_close(ours, theirs)
    assert optimiser.skipped == 5


@pytest.mark.parametrize("device", DEVICES)
def test_a_long_gradient_is_cut_as_torch_cuts_it(device):
    ours = nn.Parameter(torch.ones(3, device=device))
    theirs = nn.Parameter(ours.detach().clone())
    optimiser, reference = Optimiser(Group(), ([ours], 0.1), max_norm=2).to(device), torch.optim.Adam([theirs], 0.1)
    for scale in (0.1, 100, 1):
        optimiser.minimise(scale * ours.square().sum())
        reference.zero_grad()
        (scale * theirs.square().sum()).backward()
        nn.utils.clip_grad_norm_(theirs, 2)
        reference.step()
    torch.testing.assert_close(ours, theirs)


def test_a_loss_that_is_not_finite_reaches_no_weight():
    agent = new_agent(Group(), rewards="none")
    learn(agent, seed=1, reward=1e35)
    assert agent.take_skipped() == {"control": 10, "default_policy": 0, "representation": 0}
    assert all(value.isfinite().all() for value in tensors(agent).values())


def test_a_state_loads_into_a_run_with_more_tasks():
    agent = new_agent(Group())
    learn(agent, seed=1)
    wider = new_agent(Group(), tasks=3)
    wider.load(export_state(agent))
    inputs = {"observation/vector": torch.randn(4, 2)}, torch.tensor([0, 1, 1, 0]), torch.zeros(4, 0)
    torch.testing.assert_close(wider.control.policy(*inputs).action, agent.control.policy(*inputs).action)
    assert wider.control.log_temperature.exp().tolist()[2] == pytest.approx(0.1)


def test_a_state_loads_into_a_run_that_has_lost_a_task():
    agent, narrower = new_agent(Group(), tasks=3), new_agent(Group())
    learn(agent, seed=1)
    narrower.load(export_state(agent))
    inputs = {"observation/vector": torch.randn(4, 2)}, torch.tensor([0, 1, 1, 0]), torch.zeros(4, 0)
    torch.testing.assert_close(narrower.control.policy(*inputs).action, agent.control.policy(*inputs).action)


@pytest.mark.parametrize("hidden", [[4, 4], [16, 16], [8]])
def test_a_state_of_other_layers_is_refused(hidden):
    other = new_agent(Group(), kinds=KINDS | {"control": KINDS["control"].model_copy(update={"hidden": hidden})})
    with pytest.raises(InputError, match="the checkpoint"):
        new_agent(Group(), tasks=3).load(export_state(other))


@pytest.mark.parametrize("block", [1, 3, 12])
def test_the_size_of_a_block_does_not_change_how_often_a_part_is_updated(block):
    agent = new_agent(Group())
    for _ in range(12 // block):
        learn(agent, seed=1, updates=block)
    assert agent.parts["representation"].learner.optimiser.steps == 12 / KINDS["representation"].every


def test_a_temperature_whose_target_is_out_of_reach_stays_finite():
    control = KINDS["control"].model_copy(update={"entropy_target": 1.0, "learning_rate": 0.5})
    agent = new_agent(Group(), kinds={"control": control})
    for _ in range(60):
        learn(agent, seed=1, updates=2)
    assert agent.take_skipped() == {"control": 0}


@pytest.mark.parametrize("retains", [False, True])
def test_lambda_features_last_as_long_as_the_policy_that_they_describe(retains):
    agent = new_agent(Group(), kinds=KINDS | {"retention": EwcConfig(kind="ewc")} if retains else KINDS)
    learn(agent, seed=1)
    agent.start_phase(run_spec().phases[1])
    assert agent.parts["representation"].values.network.head.weight.any() == retains


def test_a_new_phase_resets_the_control_and_keeps_the_default_and_the_normaliser():
    agent = new_agent(Group())
    learn(agent, seed=1)
    before = tensors(agent)
    agent.start_phase(run_spec().phases[1])
    same = {name for name, value in tensors(agent).items() if torch.equal(value, before[name])}
    assert {"preprocessor.normaliser.mean", "by_role.default_policy.default.head.weight"} <= same
    assert not {"by_role.control.policy.head.weight", "by_role.control.actor_optimiser.steps"} & same


def test_two_learners_on_half_batches_update_as_one_does_on_the_whole():
    context = multiprocessing.get_context("spawn")
    meeting, results = context.Queue(), context.Queue()
    ranks = [context.Process(target=learn_on_half, args=(rank, meeting, results), daemon=True) for rank in range(2)]
    for rank in ranks:
        rank.start()
    first, second = ({k: torch.tensor(v) for k, v in results.get(timeout=120).items()} for _ in ranks)
    whole = new_agent(Group())
    learn(whole, seed=1)

    torch.testing.assert_close(first, second, rtol=0, atol=0)
    # Running sums are averaged over learners, which changes no statistic made from them.
    expected = {name: value for name, value in tensors(whole).items() if not name.endswith("moments")}
    torch.testing.assert_close({name: first[name] for name in expected}, expected, rtol=1e-4, atol=2e-6)
