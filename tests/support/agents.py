"""An agent with all three networks, and fixed batches for it."""

import numpy as np
import pytest
import torch
from made_up import run_spec, table_spec, trajectories

from habitus.compilation.execution import Execution
from habitus.core import codec
from habitus.core.specs import Normalisation
from habitus.learners.control.sac import SacConfig
from habitus.learners.defaults.mdlc import MdlcConfig
from habitus.learners.engine.agent import Agent
from habitus.learners.engine.group import Group
from habitus.learners.engine.parts import Moment
from habitus.learners.representations.lambda_features import LambdaFeaturesConfig
from habitus.replay.fifo import FifoTable

NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=NEEDS_GPU)]
BATCH = 16
KINDS = {
    "control": SacConfig(kind="sac", hidden=[8, 8], batch_size=BATCH),
    "default_policy": MdlcConfig(kind="mdlc", batch_size=BATCH, kl={"rule": "learned"}, sample_weights=True),
    "representation": LambdaFeaturesConfig(kind="lambda_features", hidden=[8], batch_size=BATCH, every=2),
}


def new_agent(group, tasks=2, kinds=KINDS, rewards="per_task", **execution):
    run = run_spec(tasks).model_copy(update={"normalise": Normalisation(rewards=rewards)})
    agent = Agent(run, kinds, group, Execution(**execution))
    if "default_policy" in kinds:
        agent.parts["default_policy"].set_extra_state({"updates": 10_000, "phases": 0})
    return agent


def learn(agent, seed, updates=10, **options):
    metrics = agent.learn(*block_for(agent, seed, updates, **options), updates)
    return {name: float(value) for name, value in metrics.items()}


def block_for(agent, seed, updates, rows=slice(None), reward=1e-3, discount=1):
    """The arguments of a block of updates, on batches that depend on `seed` alone; on `rows` of each."""
    rng, tasks = np.random.default_rng(seed), len(agent.reward_units.units)
    table = FifoTable(table_spec(100), 100, rng)
    table.insert(trajectories(*[(name, 6, name % 3 == 0, name % min(2, tasks)) for name in range(10)]))
    table.steps["reward"] *= reward
    table.steps["action"][:] = rng.uniform(-1, 1, (100, 1))
    table.steps["distribution"] = rng.normal(size=(100, 2)).astype(np.float32)
    moment = Moment(run_spec(tasks).phases[0], 0.8, {"experience": 60, "distillation": 60})
    needs = agent.needs(moment)
    block = {role: {} for role in needs}
    for role, wanted in needs.items():
        for name, request in wanted.batches.items():
            columns = request.view.gather(table, *table.locate(request.count(updates) * BATCH, None))
            columns |= {"discount": columns["discount"] * discount} if "discount" in columns else {}
            block[role][name] = {
                key: torch.from_numpy(array).unflatten(0, (-1, BATCH))[:, rows].to(agent.device)
                for key, array in columns.items()
            }
    return moment, needs, block


def tensors(agent):
    return {name: value.cpu().clone() for name, value in agent.state_dict().items() if torch.is_tensor(value)}


def agent_of(config):
    """Where there is no simulator, as on a bare GPU machine, the other helpers here must still import."""
    from habitus.orchestration.config.files import read_config
    from habitus.orchestration.config.planning import make_plan

    plan = make_plan(read_config(config))
    return Agent(plan.agent_run, plan.config.kinds, Group(), Execution()).requires_grad_(False)


def last_agent(out):
    from habitus.orchestration.config.files import read_stored_config
    from habitus.orchestration.storage.checkpoints import CheckpointStore

    agent = agent_of(read_stored_config(out / "config.yaml").model_dump(mode="json"))
    agent.load(codec.decode(CheckpointStore(out / "checkpoints").load(print)[0].learner))
    return agent
