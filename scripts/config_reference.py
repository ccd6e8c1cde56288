"""Writes the tables of docs/config.md from the settings classes. Usage: python scripts/config_reference.py"""

import json
from pathlib import Path

from habitus.core.settings import Settings
from habitus.extend import ControlKind, Kind, NetworkKind
from habitus.learners.bases.distilled import DistilledKind
from habitus.learners.bases.off_policy import OffPolicyKind
from habitus.learners.bases.on_policy import OnPolicyKind
from habitus.learners.plasticity.selection import PlasticityKind
from habitus.learners.retention.cloning import CloningKind, MemoryKind
from habitus.networks.torsos import Mlp, Residual
from habitus.orchestration.config import catalogue
from habitus.orchestration.config.schema import ROLES, Config, LoggerConfig, PhaseConfig, kind_class
from habitus.orchestration.config.search_settings import Range
from habitus.tasks.config import EvaluatedTaskConfig, TaskConfig
from habitus.tasks.drift import DriftConfig

PAGE = Path(__file__).parent.parent / "docs" / "config.md"
FAMILIES = CloningKind, ControlKind, DistilledKind, MemoryKind, OffPolicyKind, OnPolicyKind, PlasticityKind, TaskConfig
MARK = "<!-- scripts/config_reference.py writes what follows. -->\n"


def fields(cls, prefix=""):
    """By key, the default and the meaning."""
    cls.model_rebuild()
    found = {}
    for name, field in cls.model_fields.items():
        if isinstance(field.default, Settings) and not isinstance(field.default, NetworkKind):
            if cls is not Config:
                found |= fields(type(field.default), f"{name}.")
        elif name not in ROLES and (name != "kind" or not issubclass(cls, Kind | NetworkKind)):
            value = field.default.kind if isinstance(field.default, NetworkKind) else field.default
            default = "" if field.is_required() else "`" + json.dumps(value).strip('"') + "`"
            old = [f"`{key}` is another name for it." for key, new in cls.old_keys.items() if new == name]
            described = next(filter(None, (description(base, name) for base in cls.__mro__)), "")
            found[prefix + name] = default, " ".join([*described.split(), *old])
    return found


def description(cls, name):
    """A subclass that only changes a default leaves that to its base."""
    return getattr(getattr(cls, "model_fields", {}).get(name), "description", None)


def table(cls):
    """A kind of a family shows only what is its own."""
    family = next((base for base in cls.__mro__[1:] if base in FAMILIES), Mlp if cls is Residual else None)
    shared = fields(family) if family else {}
    rows = [
        f"| `{key}` | {default} | {'As above.' if shared.get(key, '  ')[1] == meaning else meaning} |"
        for key, (default, meaning) in fields(cls).items()
        if shared.get(key) != (default, meaning)
    ]
    return ["| Key | Default | Meaning |", "|---|---|---|", *rows] if rows else ["It has no other settings."]


def page():
    sections = {"The top level": Config, "A phase": PhaseConfig, "A task": TaskConfig, "A drift": DriftConfig}
    for role in (*ROLES, "addons"):
        if role == "addons":
            sections["`addons`: shared by the plasticity methods"] = PlasticityKind
        if role == "control":
            sections["`control`: shared by all"] = ControlKind
            sections["`control`: shared by `sac`, `ddpg` and `dqn`"] = OffPolicyKind
            sections["`control`: shared by `impala` and `ppo`"] = OnPolicyKind
        if role == "retention":
            sections["`retention`: shared by `rehearsal`, `hippo`, `clonex` and `distillation`"] = MemoryKind
            sections["`retention`: shared by `rehearsal`, `hippo` and `clonex`"] = CloningKind
        if role == "default_policy":
            sections["`default_policy`: shared by all but `vdo`"] = DistilledKind
        for name in catalogue.names(role):
            if name != "none":
                sections[f"`{role}: {name}`"] = kind_class(role, {"kind": name})
        if role == "control":
            sections |= {"A network": Mlp, "A network of the kind `residual`": Residual}
    sections |= {f"`{n}`": type(f.default) for n, f in Config.model_fields.items() if isinstance(f.default, Settings)}
    sections |= {"A task of `evaluation.tasks`": EvaluatedTaskConfig, "A logger": LoggerConfig, "A range": Range}
    tables = ["\n".join([f"\n## {title}\n", *table(cls), ""]) for title, cls in sections.items()]
    return PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK + "".join(tables)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
