"""Writes the tables of docs/config.md from the settings classes. Usage: python scripts/config_reference.py"""

import json
from pathlib import Path

from habitus.core.settings import Settings
from habitus.learners.bases.distilled import DistilledKind
from habitus.learners.bases.off_policy import OffPolicyKind
from habitus.learners.bases.on_policy import OnPolicyKind
from habitus.learners.retention.cloning import CloningKind
from habitus.orchestration.config import catalogue
from habitus.orchestration.config.schema import ROLES, Config, PhaseConfig, kind_class
from habitus.tasks.config import TaskConfig
from habitus.tasks.drift import DriftConfig

PAGE = Path(__file__).parent.parent / "docs" / "config.md"
MARK = "<!-- scripts/config_reference.py writes what follows. -->\n"


def fields(cls, prefix=""):
    """By key, the default and the meaning."""
    cls.model_rebuild()
    found = {}
    for name, field in cls.model_fields.items():
        if isinstance(field.default, Settings):
            if cls is not Config:
                found |= fields(type(field.default), f"{name}.")
        elif name not in (*ROLES, "kind"):
            default = "" if field.is_required() else "`" + json.dumps(field.default).strip('"') + "`"
            found[prefix + name] = default, " ".join((field.description or "").split())
    return found


def table(cls):
    """A kind of a family shows only what is its own."""
    shared = fields(cls.__base__) if cls.__base__ in (CloningKind, DistilledKind, OffPolicyKind, OnPolicyKind) else {}
    rows = [
        f"| `{key}` | {default} | {'As above.' if key in shared else meaning} |"
        for key, (default, meaning) in fields(cls).items()
        if key not in shared or shared[key][0] != default
    ]
    return ["| Key | Default | Meaning |", "|---|---|---|", *rows] if rows else ["It has no other settings."]


def page():
    sections = {"The top level": Config, "A phase": PhaseConfig, "A task": TaskConfig, "A drift": DriftConfig}
    for role in ROLES:
        if role == "control":
            sections["`control`: shared by `sac`, `ddpg` and `dqn`"] = OffPolicyKind
            sections["`control`: shared by `impala` and `ppo`"] = OnPolicyKind
        if role == "retention":
            sections["`retention`: shared by `rehearsal` and `hippo`"] = CloningKind
        if role == "default_policy":
            sections["`default_policy`: shared by all but `vdo`"] = DistilledKind
        for name in catalogue.names(role):
            if name != "none":
                sections[f"`{role}: {name}`"] = kind_class(role, {"kind": name})
    sections |= {f"`{n}`": type(f.default) for n, f in Config.model_fields.items() if isinstance(f.default, Settings)}
    tables = ["\n".join([f"\n## {title}\n", *table(cls), ""]) for title, cls in sections.items()]
    return PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK + "".join(tables)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
