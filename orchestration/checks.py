"""Refuses settings that are each valid, but make no sense together."""

from collections import Counter
from typing import TYPE_CHECKING

from habitus.core.errors import InputError
from habitus.core.specs import TaskSpec
from habitus.learners.control.on_policy import OnPolicyKind
from habitus.networks.encoder import InputSpec

if TYPE_CHECKING:
    from habitus.orchestration.plan import Plan


def check_compatible(task: TaskSpec, first: TaskSpec) -> None:
    def shared(spec: TaskSpec) -> object:
        return bool(spec.action.choices), [leaf.shape for leaf in spec.observation.images.values()]

    if shared(task) != shared(first):
        raise InputError(
            f"{task.name} has {task.space}, but {first.name} has {first.space}. "
            "The tasks of a run must have images of the same shapes, and actions of one type."
        )


def check_plan(plan: "Plan") -> None:
    config, run = plan.config, plan.run
    if any(min(shape) < 1 for maps in InputSpec.of(run).feature_maps for shape in maps):
        raise InputError("images.convolutions leave nothing of these images. Give fewer layers, or smaller ones.")
    if run.scores_levels and not config.control.scores_levels:
        raise InputError(
            f"sampler: plr ranks levels by advantages, and {config.control.kind} has none. Use ppo or impala."
        )
    for name, count in Counter(exam.name for exam in plan.exams).items():
        if count > 1:
            raise InputError(f"{name} names both a task and another's evaluation. Give the task another name.")
    policy = config.control.policy_spec(run)
    for role, kind in config.kinds.items():
        try:
            kind.check(run, config.control)
            kind.check_beside(config.kinds)
            policy = policy and kind.reshape(run, policy)
        except InputError as error:
            raise InputError(f"{role}: {error}") from error
    if config.control.batch_size % config.learners.count:
        raise InputError(
            f"control.batch_size is {config.control.batch_size}, which {config.learners.count} learners cannot "
            "share equally. Make it a multiple of learners.count."
        )
    _check_replay(plan)


def _check_replay(plan: "Plan") -> None:
    config, shards = plan.config, plan.config.replay.shards
    for table in (table for table in plan.tables if table.removal == "budget"):
        if table.capacity < (least := table.row_bytes * shards * len(plan.tasks)):
            raise InputError(
                f"retention.bytes is {table.capacity:,}, and one row of each task on each shard takes {least:,}."
            )
    if isinstance(config.control, OnPolicyKind) and plan.capacity < (least := config.control.batch_steps * shards):
        raise InputError(f"replay.capacity is {plan.capacity:,}, and a batch on each shard takes {least:,}. Raise it.")
    if (most := config.replay.max_bytes) != "auto" and plan.replay_bytes > most:
        raise InputError(
            f"replay would take {plan.replay_bytes / 1e9:,.1f} GB, and replay.max_bytes allows {most / 1e9:g}. "
            "Lower replay.capacity."
        )
    if config.replay.capacity != "auto" and config.replay.capacity < config.replay.shards:
        raise InputError("replay.capacity is below replay.shards. It counts transitions over all shards.")
