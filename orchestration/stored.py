"""A stored run's tasks and policies, made ready to use without its learners."""

from habitus.actors.probes import Arena, Probe
from habitus.networks.policies import ActingPolicy
from habitus.networks.snapshots import thaw
from habitus.orchestration.config_files import read_config
from habitus.orchestration.plan import Plan, make_plan
from habitus.orchestration.run_directory import RunDirectory, SavedPolicies


def stored_plan(directory: RunDirectory) -> Plan:
    return make_plan(read_config(directory.config, ["actors.backend=native"]))


def stored_probe(directory: RunDirectory, saved: SavedPolicies, task: int) -> Probe:
    plan = stored_plan(directory)
    names = [name for name in ("control", "default") if name in saved.policies]
    arena = Arena(plan.tasks[task], task, plan.run.action_repeat, saved.drift[task], plan.config.evaluation.max_length)
    return Probe({name: thaw(saved.policies[name], ActingPolicy) for name in names}, arena)
