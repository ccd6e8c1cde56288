"""What a run's settings come to once they are resolved, and how they differ between variants."""

import itertools
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

from habitus.core.task_spec import TaskSpec

Resolved = Mapping[str, str]
"""Values as text, by `key.path`."""

ROLES = ("control", "default_policy", "representation", "retention")
NEXT_POLICY = "policy in each later phase"
"""No key of a config, but what several of them come to."""

_NOT_COMPARED = ("name", "seed", "phases", "checkpoint", "cluster", "loggers", "search", "branch_from", "expanded_from")
_OF_RUNNING = (
    *("actors.", "learners.", "evaluation.every", "evaluation.episodes", "evaluation.other_tasks", "evaluation.tasks"),
    *("replay.shards", "replay.resources", "replay.max_bytes", "replay.timeout_seconds"),
)
_OF_THE_AGENT = "action_mask", "images"
_CAPACITIES = {"sac": 10**6, "ddpg": 10**6, "dqn": 10**6, "impala": 10**5, "ppo": 10**5}
_CAPACITIES |= {"hypercrl": 10**6, "prognosticator": 10**4, "maml": 10**4}


def resolve(config: Mapping[str, Any], specs: Sequence[TaskSpec], with_success: Set[str] | None = None) -> Resolved:
    """Of a config as a run stores it, whatever the order of its phases. `specs` are its tasks', if they are known.

    `with_success` are the tasks that have reported success, if the run has been trained.
    """
    tree = {key: value for key, value in config.items() if key not in _NOT_COMPARED}
    shuffled = (config.get("expanded_from") or {}).get("shuffle", "none") != "none"
    found = dict(_flat(tree | _curriculum(config["phases"], shuffled), ""))
    found |= _addons(config.get("addons", ()))
    found |= {key: value for key, value in _usual(found, config["phases"]) if found.get(key) == "auto"}
    if specs and not any(spec.observation.images for spec in specs):
        found.pop("images.scale", None)
    for spec in specs:  # What these come to, since an earlier release stored other words for the same.
        found[f"tasks.{spec.name}.action_mask"] = spec.mask_source or "none"
        found[f"tasks.{spec.name}.images"] = [leaf.name for leaf in spec.observation.own_images]
        if with_success is not None and spec.name not in with_success:
            found.pop(f"tasks.{spec.name}.success", None)
    if specs and all(spec.reward_unit == 1 for spec in specs):
        found["normalise.rewards"] = "none"
    if found.get("control.entropy_target") != "auto" or any(spec.action.choices for spec in specs):
        found.pop("control.continuous_entropy", None)
    found["branched"] = bool(config.get("branch_from"))
    if len(config["phases"]) > 1:
        by_phase = any("control.reset" in dict(_flat(phase.get("settings", {}), "")) for phase in config["phases"][1:])
        found[NEXT_POLICY] = "as each phase's settings say" if by_phase else _next_policy(found)
    return {key: _text(value) for key, value in found.items()}


def of_variant(settings: Resolved) -> Resolved:
    """Those that make a variant: not where or how fast it runs, nor how often it is evaluated."""
    return {key: value for key, value in settings.items() if not key.startswith(_OF_RUNNING) and key != NEXT_POLICY}


def definition(config: Mapping[str, Any], name: str) -> frozenset[tuple[str, str]]:
    """`task_settings`, in a form that is equal for equal tasks, however the agent was shown them."""
    own = {key: value for key, value in task_settings(config, name).items() if key not in _OF_THE_AGENT}
    own["success"] = own.get("success") == "last"
    return frozenset((key, _text(value)) for key, value in _flat(own, ""))


def task_settings(config: Mapping[str, Any], name: str) -> dict[str, Any]:
    """Those of the task that is evaluated under this name, which may be `TASK/held-out` or a pinned drift."""
    tasks = _tasks([*config["phases"], {"tasks": config.get("evaluation", {}).get("tasks", ())}])
    return tasks.get(max((task for task in tasks if f"{name}/".startswith(f"{task}/")), key=len, default=""), {})


@dataclass(frozen=True)
class Differences:
    """The settings that are not the same in all runs of some variants."""

    variants: Sequence[str]
    values: Mapping[str, Sequence[str]]
    """By key, for each variant. It is empty where the variant has no such setting."""
    of_kinds: Sequence[str]
    """The keys that are there only because the kinds differ: all runs that have one have the same value."""

    @classmethod
    def of(cls, variants: Mapping[str, Sequence[Resolved]]) -> "Differences":
        """Takes, by name, the settings of each variant's runs."""
        runs = [run for variant_runs in variants.values() for run in variant_runs]
        seen = {key: {run.get(key) for run in runs} for key in dict.fromkeys(key for run in runs for key in run)}
        values = {
            key: [
                " or ".join(sorted({run[key] for run in variant_runs if key in run}))
                for variant_runs in variants.values()
            ]
            for key in seen
            if len(seen[key]) > 1
        }
        varied = tuple(
            f"{role}." for role in (*ROLES, "addons", "boundaries") if {role, f"{role}.kind"} & values.keys()
        )
        of_kinds = [key for key in values if key.startswith(varied) and len(seen[key] - {None}) == 1]
        return cls(list(variants), values, of_kinds)

    def rows(self) -> list[list[str]]:
        """A key and then each variant's value, for all but `of_kinds`."""
        return [[key, *cells] for key, cells in self.values.items() if key not in self.of_kinds]

    def sentences(self) -> list[str]:
        """`of_kinds`, in brief."""
        grouped = defaultdict(list)
        for key in self.of_kinds:
            names = tuple(name for name, value in zip(self.variants, self.values[key], strict=True) if value)
            role, _, rest = key.partition(".")
            grouped[role, names].append(f"{rest}={max(self.values[key])}")
        return [
            f"Only the {role} of {' and '.join(variant_names)} has {', '.join(its)}."
            for (role, variant_names), its in grouped.items()
        ]


def _addons(addons: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Their kinds, and their settings under those."""
    found: dict[str, Any] = {"addons": " + ".join(addon["kind"] for addon in addons) or "none"}
    counts: Counter[str] = Counter()
    for addon in addons:
        counts[kind := addon["kind"]] += 1
        name = kind + f"_{counts[kind]}" * (counts[kind] > 1)
        found |= _flat({key: value for key, value in addon.items() if key != "kind"}, f"addons.{name}.")
    return found


def _curriculum(phases: Sequence[Mapping[str, Any]], shuffled: bool) -> dict[str, Any]:
    """The tasks by name, and the steps and shares of the phases by their tasks."""
    steps, shares, own = defaultdict(list), defaultdict(list), defaultdict(list)
    for phase in sorted(phases, key=lambda phase: (phase["steps"], _shares(phase))):
        names, phase_shares = zip(*_shares(phase), strict=True)
        steps[" + ".join(names)].append(phase["steps"])
        if len(names) > 1:
            shares[" + ".join(names)].append(list(phase_shares))
    for phase, key in itertools.product(phases, ("until_return", "settings")):
        own[f"{key}.{' + '.join(name for name, _ in _shares(phase))}"].append(_text(phase.get(key)))
    given = {key: values for key, values in own.items() if set(values) - {"null", "{}"}}
    return {key: _one_or_all(sorted(values) if shuffled else values) for key, values in given.items()} | {
        "steps": {names: _one_or_all(phase_steps) for names, phase_steps in steps.items()},
        "weights": {names: _one_or_all(phase_shares) for names, phase_shares in shares.items()},
        "tasks": _tasks(phases),
    }


def _tasks(phases: Sequence[Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    named = {task["name"]: task for phase in phases for task in phase["tasks"]}
    return {
        name: {key: value for key, value in task.items() if key not in ("weight", "log_info")}
        for name, task in named.items()
    }


def _shares(phase: Mapping[str, Any]) -> list[tuple[str, float]]:
    weights: dict[str, float] = defaultdict(float)
    for task in phase["tasks"]:
        weights[task["name"]] += task.get("weight", 1)
    total = sum(weights.values())
    return sorted((name, float(f"{weight / total:.6g}")) for name, weight in weights.items())


def _usual(found: Mapping[str, Any], phases: Sequence[Mapping[str, Any]]) -> Iterator[tuple[str, Any]]:
    """What `auto` means where a run stores it undecided. The kinds know, but to import them is to import torch."""
    if capacity := _CAPACITIES.get(found["control.kind"]):
        yield "replay.capacity", capacity
        yield "control.warmup_steps", _one_or_all(sorted(min(4000, phase["steps"] // 5) for phase in phases))
        yield "control.updates_per_step", 0.25 / found.get("action_repeat", 1)


def _next_policy(found: Mapping[str, Any]) -> str:
    kinds = {found.get("retention.kind", "none"), *found["addons"].split(" + ")}
    if any(key.endswith(".starts_control") and value for key, value in found.items()):
        return "a copy of the default policy"
    if found.get("control.reset") == "auto":
        return "chosen"
    if not found.get("control.reset", True):
        return "kept"
    if "packnet" in kinds:
        return "pruned, with new critics"
    if "progressive" in kinds:
        return "a new column"
    if kinds & {"ewc", "clear", "rehearsal", "hippo"}:
        return "kept, with new critics"
    return "renewed, unless the retention keeps it" if any(":" in kind for kind in kinds) else "renewed"


def _one_or_all(values: list[Any]) -> Any:
    return values[0] if all(value == values[0] for value in values) else values


def _flat(tree: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _text(value: Any) -> str:
    """The same for 1 and 1.0, and for a mapping in any order."""
    if isinstance(value, str) and value:
        return value
    plain = json.loads(json.dumps(value, default=str), parse_float=_number)
    return json.dumps(plain, sort_keys=True, ensure_ascii=False)


def _number(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < 1e15 else number
