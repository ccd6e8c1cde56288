"""Adds what is new in the public interface to tests/api/interface.txt. Usage: python scripts/interface.py

It never removes a line, since programs may rely on each.
"""

import dataclasses
import inspect
import json
from pathlib import Path

import gymnasium
import typer.main
from pydantic import BaseModel

import habitus
from habitus import _cli, _reproduce, extend, losses, tabular
from habitus.networks.torsos import TORSOS
from habitus.orchestration.config import catalogue
from habitus.orchestration.config.files import presets
from habitus.orchestration.config.schema import ROLES, Config, PhaseConfig, kind_class
from habitus.tasks.config import TaskConfig, WrapperConfig
from habitus.tasks.drift import DriftConfig

PINNED = Path(__file__).parent.parent / "tests" / "api" / "interface.txt"
# Of `habitus.extend`'s classes, only the members that docs/interface.md names are public.
EXTENSION = {
    "ActingPolicy": "forward initial_state",
    "ActingSpan": "envs name policy start stop",
    "ActionSpec": "choices column numbers sizes width",
    "ActorCritic": "behaviour forward next_values rewards unrolls",
    "ArraySpec": "dtype shape",
    "Batch": "columns inputs mixed next_inputs replayed task",
    "Boundary": "counts moment sample train write",
    "Capability": " ".join(extend.Capability.__members__),
    "Context": "control group input_width networks new_critic new_greedy_policy new_optimiser new_policy "
    "policy preprocessor run warn",
    "ControlKind": "action_discount columns critic_rate extras pacing policy_spec",
    "Critic": "forward new_target of_each_action",
    "Decision": "action extras state",
    "Detector": "measure watch",
    "DetectorKind": "contexts detector",
    "Distilled": "loss",
    "DistilledKind": "error",
    "EpisodeFilter": "from_step min_return",
    "EpisodicKind": "episodes remembered_steps",
    "Feed": "episodes table",
    "GreedyPolicy": "action_values set_epsilon",
    "Group": "mean",
    "HiddenLayer": "incoming outgoing redraw silence",
    "InputSpec": "width",
    "Kind": "build check excludes feeds provides requires tables",
    "Moment": "earnings inherited phase progress rows",
    "Needs": "batches every mode noise",
    "NetworkKind": "build widths",
    "OffPolicyKind": "transitions",
    "Optimiser": "minimise",
    "Pacing": "updates_per_step warmup_steps",
    "Part": "acting_spans end_phase mix needs network_loss observe players policies policy_loss repeatable reward_term "
    "replaces_entropy start_phase transform_gradients update",
    "PhaseSpec": "index steps weights",
    "Policy": "distribution new_target set_std",
    "PolicySpec": "replace std",
    "Preprocessor": "available forward",
    "Request": "balanced every for_control size table tasks view",
    "Retainer": "consolidate",
    "RunSpec": "action observation phases seed tasks",
    "Sequences": "length",
    "Step": "batches critic_loss entropy_replaced log mode noise policy_terms progress reward",
    "Stream": "discount",
    "TableSpec": "capacity columns name persistent removal successors",
    "TorsoInputs": "shapes split width",
    "TrainedNetwork": "activations fresh hidden_layers lasts module name overwrite parameters reset role",
    "Transitions": "discount length",
}


def described(name, value):
    """A line for the name, and one for each argument: its place or that it has none, and its default."""
    yield name
    if inspect.isfunction(value) or (inspect.isclass(value) and not issubclass(value, Exception)):
        for at, own in enumerate(p for p in inspect.signature(value).parameters.values() if p.name != "self"):
            place = "by name" if own.kind is own.KEYWORD_ONLY else at
            yield f"{name}({place}: {own.name}{'' if own.default is own.empty else f' = {own.default!r}'})"


def members(cls):
    fields = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    fields += [*getattr(cls, "model_fields", ())]
    inherited = [name for base in cls.__mro__ if base.__module__.startswith("habitus") for name in vars(base)]
    return {name: getattr(cls, name, None) for name in [*fields, *inherited] if not name.startswith("_")}


def names():
    for module in (habitus, losses, tabular):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            yield from (
                [path] if name == "Probe" or name.endswith("Event") else described(path, value)
            )  # Only we make these.
            for member, own in members(value).items() if inspect.isclass(value) else ():
                yield from described(f"{path}.{member}", own) if member != "on_notice" else ()
    for name in extend.__all__:
        yield f"habitus.extend.{name}"
        for member in EXTENSION.get(name, "").split():
            yield from described(f"habitus.extend.{name}.{member}", members(getattr(extend, name))[member])


def commands():
    for name, command in typer.main.get_command(_cli.app).commands.items():
        yield f"command {name}"
        for own in command.params:
            yield f"command {name} {own.opts[0]}{'' if own.default is None else f' = {own.default}'}"


def keys(prefix, cls):
    for name, field in (cls.model_fields | {old: cls.model_fields[new] for old, new in cls.old_keys.items()}).items():
        if isinstance(field.default, BaseModel):
            yield from keys(f"{prefix}{name}.", type(field.default))
        elif field.is_required():
            yield f"key {prefix}{name}"
        elif name not in ROLES:
            yield f"key {prefix}{name} = {json.dumps(field.default)}"


def interface():
    sections = {
        "": Config,
        "phase.": PhaseConfig,
        "task.": TaskConfig,
        "wrapper.": WrapperConfig,
        "drift.": DriftConfig,
    }
    sections |= {
        f"{role}[{name}].": kind_class(role, {"kind": name})
        for role in (*ROLES, "addons")
        for name in catalogue.names(role)
    }
    sections |= {f"network[{name}].": TORSOS.find(name, extend.NetworkKind) for name in TORSOS.paths}
    return {
        *names(),
        *commands(),
        *(line for prefix, cls in sections.items() for line in keys(prefix, cls)),
        *(f"preset {name}" for name in presets()),
        *(f"study {name}" for name in _reproduce.STUDIES),
        *(f"task gym/{name}" for name in gymnasium.registry if name.startswith("habitus/")),
    }


def pinned():
    return set(PINNED.read_text(encoding="utf-8").splitlines())


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in sorted(pinned() | interface())), encoding="utf-8")
