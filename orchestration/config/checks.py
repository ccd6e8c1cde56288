"""Refuses settings that are each valid, but make no sense together."""

import contextlib
import math
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import cast

import psutil

from habitus.core.errors import InputError, listed
from habitus.core.specs import RunSpec
from habitus.learners.engine.capabilities import Capability, Declaration, check_capabilities
from habitus.learners.engine.kinds import ControlKind, Kind, shared_policy_spec
from habitus.networks.preprocessor import InputSpec
from habitus.networks.torsos import Mlp
from habitus.orchestration.config import catalogue
from habitus.orchestration.config.dry_build import check_users_networks
from habitus.orchestration.config.plan import Plan
from habitus.orchestration.config.schema import NETWORK_KEYS, Config, kind_class

_LARGE_NODE_BYTES = 64e9
"""What a learner is taken to have at the least, while it is not known whether it will run on a cluster."""


def objections(plan: Plan, written: Config) -> Iterator[tuple[int | None, str]]:
    """Why a run that could be started would drop a setting or give a wrong result, each with its task if it has one."""
    images, normalise = written.images, written.normalise.observations
    for index, task in enumerate(plan.played):
        yield from ((index, f"{task.spec.name}: {reason}") for reason in task.objections)
        if task.needs_normaliser and normalise == "none":
            reason = "habitus's normaliser stands in for NormalizeObservation, but normalise.observations is none"
            yield index, f"{task.spec.name}: {reason}. Remove one of the two."
    # Every stored config has these keys. The first release divided by 255, and had a normaliser for each space.
    inert = {"frames": 1, "convolutions": (), "scale": 255 if normalise == "per_space" else "auto"}
    for key, value in inert.items():
        if not plan.run.observation.images and getattr(images, key) not in ("auto", value):
            reason = f"images.{key} is set, but no observation is taken for an image"
            yield None, f"{reason}. Name one in its task's images, or remove the setting."


def check_runtime(plan: Plan, in_process: bool) -> None:
    for task in (task for task in plan.tasks if task.habits.alone == "machine" and not in_process):
        raise InputError(
            f"{task.spec.name}: a second copy does not start while one is live, even in another process, and on Ray "
            "the actor and the evaluator each need one. Run with --in-process, or give each copy its own lock or port."
        )


def check_learner_memory(plan: Plan, available: float) -> None:
    """Refuses networks and batches of which a low estimate already passes `available` bytes."""
    inputs, learners = InputSpec.of(plan.agent_run), plan.config.learners.count
    sizes: dict[str, float] = {}
    for role, kind in plan.config.sections.items():
        numbers = {key: value for key, value in kind if type(value) is int}
        widths = {"hidden": getattr(kind, "hidden", ())}
        if role == "control":
            networks = {key: network for key in NETWORK_KEYS if (network := getattr(kind, key))}
            widths |= {f"{key}.hidden": network.widths for key, network in networks.items()}
        widest = max(widths, key=lambda key: sum(widths[key]) if key != "hidden" or role == "control" else 0)
        hidden, memory = widths[widest], numbers.get("lstm_size", 0)
        hidden = hidden if isinstance(hidden, tuple) and all(type(width) is int for width in hidden) else ()
        rows = numbers.get("batch_size", 0) * numbers.get("unroll", 1) / learners
        # Four bytes for each of a weight, its gradient and Adam's two moments.
        weights = 16 * sum(a * b for a, b in pairwise((inputs.network_width, *hidden, plan.run.action.width)))
        factors = {
            widest: sum(hidden),
            "batch_size": numbers.get("batch_size", 0),
            **{key: numbers.get(key, 0) for key in ("unroll", "n_step", "lstm_size", "critics")},
        }
        batch = rows * (4 * (inputs.width + sum(hidden)) + 8 * factors["n_step"])
        size = (weights * bool(hidden) + 128 * memory**2) * max(1, factors["critics"]) + batch
        sizes[f"{role}.{max(factors, key=lambda key: factors[key])}"] = size
    for key, network in plan.config.control.networks().items():
        if network.weight_count > Mlp(hidden=network.hidden).weight_count:
            sizes[f"the size of control.{key}"] = 16 * network.weight_count
    maps = [pair for stages in inputs.feature_maps for pair in zip(pairwise(stages), inputs.convolutions, strict=True)]
    sizes["images.convolutions"] = sum(16 * a[0] * b[0] * layer[1] ** 2 for (a, b), layer in maps)
    if (total := sum(sizes.values())) > available:
        raise InputError(
            f"a learner's networks and batches would take at least {total / 1e9:,.0f} GB, which is more than its "
            f"memory. Lower {max(sizes, key=lambda key: sizes[key])}."
        )


def check_plan(plan: Plan) -> None:
    config, run = plan.config, plan.run
    if plan.hides_phases:
        _check_hiding(plan)
    if any(min(shape) < 1 for maps in InputSpec.of(run).feature_maps for shape in maps):
        raise InputError("images.convolutions leave nothing of these images. Give fewer layers, or smaller ones.")
    if run.scores_levels and Capability.ADVANTAGES not in config.control.provides():
        raise InputError(
            f"sampler: plr ranks levels by advantages, and {config.control.kind} has none. Use ppo or impala."
        )
    for name, count in Counter(evaluation.name for evaluation in plan.evaluations).items():
        if count > 1:
            raise InputError(f"{name} names both a task and another's evaluation. Give the task another name.")
    for at in (at for at, phase in enumerate(config.phases) if phase.until_return is not None):
        if (config.evaluation.every or math.inf) >= config.phases[at].steps:
            raise InputError(f"phases.{at}.until_return needs an evaluation within the phase. Lower evaluation.every.")
    _check_kinds(plan)
    if config.control.batch_size % config.learners.count:
        raise InputError(
            f"control.batch_size is {config.control.batch_size}, which {config.learners.count} learners cannot "
            "share equally. Make it a multiple of learners.count."
        )
    check_learner_memory(plan, max(psutil.virtual_memory().total, _LARGE_NODE_BYTES))
    check_users_networks(plan)
    _check_replay(plan)


def _check_hiding(plan: Plan) -> None:
    """Refuses what would tell the agent of its task or phase."""
    config, run = plan.config, plan.run
    leaks = {
        f"their tasks have other spaces: {'; '.join(task.space for task in run.spaces)}": len(run.spaces) > 1,
        "a phase has settings of its own": any(phase.settings for phase in config.phases),
        "until_return would change the length of the run": any(p.until_return is not None for p in config.phases),
        "sampler: plr has the learner score each task's levels": run.scores_levels,
    }
    for leak in (leak for leak, holds in leaks.items() if holds):
        raise InputError(f"boundaries: {config.boundaries.kind} cannot hide these phases, since {leak}.")


def _check_kinds(plan: Plan) -> None:
    run, control, sections = plan.agent_run, plan.config.control, plan.config.sections
    declared = {
        section: Declaration(kind.kind, kind.provides(), kind.requires(control), kind.excludes(control))
        for section, kind in sections.items()
    }
    for key, network in control.networks().items():
        with _blaming(f"control.{key}"):
            network.check()
    other_controls = [*_other_controls(plan)]
    if not _takes_actions(control, run):
        raise InputError(
            f"control: {control.kind} has no loss for compound actions, which these tasks need: they have "
            f"{listed([*dict.fromkeys(task.action.description for task in run.tasks)])}. "
            f"Use {' or '.join(other.kind for other in other_controls)}."
        )
    for at, (section, kind) in enumerate(sections.items()):
        with _blaming(section):
            others = [other for name, other in declared.items() if name != section]
            check_capabilities(declared[section], others, [c.kind for c in other_controls if _suits(kind, c)])
            kind.check(run, control)
            shared_policy_spec(run, control, [*sections.values()][: at + 1])


def _other_controls(plan: Plan) -> Iterator[ControlKind]:
    """The built-in ones whose own checks these tasks would pass, if the run were long enough."""
    phases = tuple(phase.model_copy(update={"stop": phase.start + 10**9}) for phase in plan.agent_run.phases[:1])
    run = plan.agent_run.model_copy(update={"phases": phases, "action_repeat": 1})
    for name in (name for name in catalogue.names("control") if name != plan.config.control.kind):
        control = cast(ControlKind, kind_class("control", {"kind": name})(kind=name))
        with contextlib.suppress(InputError):
            control.check(run, control)
            if _takes_actions(control, run):
                yield control


def _takes_actions(control: ControlKind, run: RunSpec) -> bool:
    return not run.action.sizes or Capability.COMPOUND_ACTIONS in control.provides()


def _suits(kind: Kind, control: ControlKind) -> bool:
    """Whether the control has all that it requires, but for what a setting would give."""
    return all(capability.to_gain for capability in kind.requires(control) - control.provides())


@contextlib.contextmanager
def _blaming(section: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{section}: {error}") from error


def _check_replay(plan: Plan) -> None:
    config, shards = plan.config, plan.config.replay.shards
    for table in (table for table in plan.tables if table.removal == "budget"):
        if table.capacity < (least := table.row_bytes * shards * len(plan.agent_run.tasks)):
            raise InputError(
                f"{plan.key_of(table)} is {table.capacity:,}, and one row of each task on each shard takes {least:,}."
            )
    least = config.control.batch_size * config.control.sample_length * shards
    if Capability.ON_POLICY in config.control.provides() and plan.capacity < least:
        raise InputError(f"replay.capacity is {plan.capacity:,}, and a batch on each shard takes {least:,}. Raise it.")
    if (most := config.replay.max_bytes) != "auto" and plan.replay_bytes > most:
        raise InputError(
            f"replay would take {plan.replay_bytes / 1e9:,.1f} GB, and replay.max_bytes allows {most / 1e9:g}. "
            f"{plan.replay_remedy}"
        )
    if config.replay.capacity != "auto" and config.replay.capacity < config.replay.shards:
        raise InputError("replay.capacity is below replay.shards. It counts transitions over all shards.")
