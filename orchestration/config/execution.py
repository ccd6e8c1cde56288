"""Decides the learners' `auto` settings. It times nothing, so on one machine a config is always run in one way."""

from itertools import pairwise

from habitus.compilation.execution import Execution
from habitus.learners.engine.capabilities import Capability
from habitus.networks.preprocessor import InputSpec
from habitus.orchestration.config.plan import Plan
from habitus.orchestration.runtime.capacity import usable_cpus
from habitus.orchestration.runtime.hosts import Runtime

_BLOCK_BYTES = 64 * 2**20
_STEPS_TO_REPAY_COMPILING = 20_000
_UPDATES_TO_REPAY_COMPILING, _UPDATES_TO_REPAY_INDUCTOR = 1500, 5000
_LARGE_PRODUCTS = 2**23
"""Multiplications in a batch's pass through a network, from which they, and not the calls, take the time."""
_MOST_THREADS = 4
_CPUS_FOR_OTHERS = 2
"""Torch's threads all meet after each operation, so one that shares its CPU with another role holds up the rest.

Compiled code waits for no such thread. And in rounds no other role runs during an update, unless the run is one of
several that each have one process."""


def decide_execution(plan: Plan, runtime: Runtime) -> Execution:
    config = plan.config.learners
    cuda, large = config.device == "cuda", _products(plan) >= _LARGE_PRODUCTS or bool(plan.agent_run.convolutions)
    control = plan.config.control
    batch_bytes = (
        16
        * control.batch_size
        * control.sample_length
        * (plan.run.observation.width + InputSpec.of(plan.run).history_width)
    )
    in_rounds = _in_rounds(plan)
    may_share = (in_rounds and not runtime.serial) or (compiles(plan) and not plan.agent_run.convolutions)
    spare = (
        (usable_cpus() - _CPUS_FOR_OTHERS * (not may_share)) // config.count
        if large and runtime.private and not cuda
        else 1
    )
    return Execution(
        threads=max(1, min(_MOST_THREADS, spare)) if config.threads == "auto" else config.threads,
        block=max(1, min(config.updates_per_call, _BLOCK_BYTES // batch_bytes)),
        prefetch=config.prefetch,
        precision="float32" if config.precision == "auto" and not large else config.precision,
        compile=compiles(plan),
        cuda_graphs=cuda and config.cuda_graphs,
        late_reports=cuda and config.prefetch and not in_rounds,
    )


def actor_threads(plan: Plan, runtime: Runtime) -> int:
    """For the policy and for EnvPool. In rounds, the actors have the machine to themselves while they step."""
    actors, alone = plan.config.actors, runtime.private and not runtime.serial and _in_rounds(plan)
    count = actors.max if actors.count == "auto" else actors.count
    return max(1, min(_MOST_THREADS, usable_cpus() // count)) if alone and plan.agent_run.convolutions else 1


def compiles(plan: Plan) -> bool:
    config = plan.config.learners
    if config.compile != "auto":
        return config.compile
    if config.device == "cuda":
        return _updates(plan) >= _UPDATES_TO_REPAY_INDUCTOR
    return plan.agent_run.steps >= _STEPS_TO_REPAY_COMPILING or _updates(plan) >= _UPDATES_TO_REPAY_COMPILING


def _in_rounds(plan: Plan) -> bool:
    return any(plan.pacing(phase).round_steps for phase in plan.agent_run.phases)


def _products(plan: Plan) -> int:
    control = plan.config.control
    rows = control.batch_size * control.sample_length // plan.config.learners.count
    networks = control.networks().values() if Capability.POLICY_NETWORK in control.provides() else ()
    layers = [pairwise((InputSpec.of(plan.agent_run).width, *network.widths)) for network in networks]
    return rows * max((sum(a * b for a, b in pairs) for pairs in layers), default=0)


def _updates(plan: Plan) -> float:
    pacings = [(phase, plan.pacing(phase)) for phase in plan.agent_run.phases]
    return sum((phase.steps - pacing.warmup_steps) * (pacing.updates_per_step or 1) for phase, pacing in pacings)
