"""Builds the agent once if its control or a network is a user's, so that a mistake shows before anything starts."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor, nn

from habitus.compilation.execution import Execution
from habitus.core.errors import InputError
from habitus.core.settings import modules_of
from habitus.learners.engine.agent import Agent
from habitus.learners.engine.capabilities import Capability
from habitus.learners.engine.group import Group
from habitus.learners.engine.kinds import ControlKind, shared_policy_spec
from habitus.learners.engine.optimiser import Optimiser
from habitus.learners.engine.state import resized
from habitus.networks.greedy import GreedyPolicy
from habitus.networks.policies import Policy
from habitus.networks.preprocessor import InputSpec
from habitus.networks.torsos import UserTorso
from habitus.orchestration.config.plan import Plan
from habitus.tasks.faults import explain


def check_users_networks(plan: Plan) -> None:
    if all(module.startswith("habitus.") for module in modules_of(plan.config.control)):
        return
    with _explaining(plan):
        alone = Agent(plan.agent_run, {"control": plan.config.control}, Group(), Execution())
        _check_control(plan, alone)
        for torso in _users_torsos(alone):
            _check_copies(torso)
            if plan.config.learners.count > 1 and any(
                isinstance(m, nn.modules.batchnorm._BatchNorm) for m in torso.modules()
            ):
                raise InputError(
                    f"{torso.kind.kind} has batch normalisation, of which each learner would keep other statistics. "
                    "Set learners.count to 1, or use layer normalisation."
                )
        if _users_torsos(alone):
            Agent(plan.agent_run, plan.config.kinds, Group(), Execution())


def check_room_for_tasks(plan: Plan) -> None:
    """Refuses a user's torso whose weights would lose their meaning if the task ID grew by one input."""
    if not plan.agent_run.task_input or all(network.layered for network in plan.config.control.networks().values()):
        return
    with _explaining(plan):
        for torso in _users_torsos(Agent(plan.agent_run, {"control": plan.config.control}, Group(), Execution())):
            *_, (last, (width,)) = shapes = list(torso.inputs.shapes.items())
            wider = UserTorso(torso.kind, replace(torso.inputs, shapes=dict(shapes) | {last: (width + 1,)}))
            state = torso.state_dict()
            wider.load_state_dict({name: resized(state[name], new) for name, new in wider.state_dict().items()})
            rows = _random_rows(torso)
            if not torch.allclose(torso.eval()(rows), wider.eval()(nn.functional.pad(rows, (0, 1))), atol=1e-5):
                raise InputError(
                    f"{torso.kind.kind} would act otherwise with another number of tasks, since the task ID is not "
                    "simply the last input of its layers. Keep the run's tasks, or choose another --out."
                )


def _check_control(plan: Plan, agent: Agent) -> None:
    """A control inherits its capabilities and settings, and may have built nothing that they apply to."""
    config, policy = plan.config.control, getattr(agent.control, "policy", None)
    roles = {network.role for network in agent.networks}
    lacking = {
        Capability.ACTOR: "actor" not in roles,
        Capability.CRITIC: "critic" not in roles,
        Capability.POLICY_NETWORK: not isinstance(policy, Policy),
        Capability.POLICY_DISTRIBUTION: not isinstance(policy, Policy | GreedyPolicy),
    }
    for kind in plan.config.kinds.values():
        for capability in (needed for needed in lacking if lacking[needed] and needed in kind.requires(config)):
            raise InputError(
                f"{kind.kind} needs {capability.description}, and {config.kind} trains none from context.new_policy(), "
                "new_critic() or new_greedy_policy()."
            )
    optimisers = [module for module in agent.control.modules() if isinstance(module, Optimiser)]
    has_its_optimiser = any(optimiser.settings is config.optimiser for optimiser in optimisers)
    unused = {
        "network": "actor" not in roles and ("critic" not in roles or bool(config.critic_network)),
        "critic_network": "critic" not in roles,
        **dict.fromkeys(["optimiser", "max_gradient_norm"], not has_its_optimiser),
    }
    for key in (key for key in unused if unused[key] and getattr(config, key) != _default(config, key)):
        raise InputError(f"{key} is set, and {config.kind} builds nothing from its context that it would apply to.")


def _check_copies(torso: UserTorso) -> None:
    """Actors and checkpoints have only its `state_dict`."""
    copy, rows = UserTorso(torso.kind, torso.inputs), _random_rows(torso)
    copy.load_state_dict(torso.state_dict())
    if not torch.allclose(torso.eval()(rows), copy.eval()(rows), atol=1e-5, equal_nan=True):
        raise InputError(
            f"two copies of {torso.kind.kind} with one state_dict give other outputs. Keep its layers in modules, "
            "such as a ModuleList, and its other tensors in buffers, with register_buffer."
        )


def _users_torsos(agent: Agent) -> list[UserTorso]:
    return [module for module in agent.modules() if isinstance(module, UserTorso)]


def _random_rows(torso: UserTorso) -> Tensor:
    members = () if torso.inputs.members is None else (torso.inputs.members,)
    return torch.randn(*members, 4, torso.inputs.width)


def _default(config: ControlKind, key: str) -> object:
    return type(config).model_fields[key].default


@contextlib.contextmanager
def _explaining(plan: Plan) -> Iterator[None]:
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    except InputError as error:
        raise InputError(f"control: {error}") from error
    except Exception as error:
        raise InputError(
            f"control: it cannot be built and run ({explain(error)}). The parts of an observation have the shapes "
            f"{InputSpec.of(plan.agent_run).torso_shapes()}."
        ) from error


def check_same_agent(plan: Plan, changed: Plan, renewed: bool) -> None:
    """Refuses the settings of one phase if an agent that has learned could not take them on.

    In a phase whose control is `renewed`, that may start otherwise.
    """
    with torch.random.fork_rng(devices=[]):
        ours, theirs = (Agent(its.run, its.config.kinds, Group(), Execution()) for its in (plan, changed))
    old, new = ours.state_dict(), theirs.state_dict()
    shapes = [{name: getattr(value, "shape", None) for name, value in state.items()} for state in (old, new)]
    networks = [
        (its.config.control.networks(), shared_policy_spec(its.run, its.config.control, [*its.config.kinds.values()]))
        for its in (plan, changed)
    ]
    if shapes[0] != shapes[1] or networks[0] != networks[1] or plan.tables != changed.tables:
        raise InputError("they would change the networks or the replay buffers, which hold for the whole run.")
    for name in (name for name in old if isinstance(old[name], Tensor) and not torch.equal(old[name], new[name])):
        if not (renewed and name.startswith("by_role.control.")):
            raise InputError(f"one of them only says how {name.removeprefix('by_role.')} starts, and that has started.")
