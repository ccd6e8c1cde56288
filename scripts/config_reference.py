"""Writes the tables of docs/config.md from the settings classes. Usage: python scripts/config_reference.py"""

import json
from pathlib import Path

from habitus.core import registry
from habitus.core.settings import Settings
from habitus.orchestration.config import ROLES, Config, PhaseConfig, kind_class
from habitus.tasks.config import TaskConfig

PAGE = Path(__file__).parent.parent / "docs" / "config.md"
MARK = "<!-- scripts/config_reference.py writes what follows. -->\n"


def rows(cls, prefix=""):
    cls.model_rebuild()
    for name, field in cls.model_fields.items():
        if isinstance(field.default, Settings):
            if cls is not Config:
                yield from rows(type(field.default), f"{name}.")
        elif name not in (*ROLES, "kind"):
            default = "" if field.is_required() else "`" + json.dumps(field.default).strip('"') + "`"
            yield f"| `{prefix}{name}` | {default} | {' '.join((field.description or '').split())} |"


def page():
    sections = {"The top level": Config, "A phase": PhaseConfig, "A task": TaskConfig}
    for role in ROLES:
        for name in registry.names(role):
            if name != "none":
                sections[f"`{role}: {name}`"] = kind_class(role, {"kind": name})
    sections |= {f"`{n}`": type(f.default) for n, f in Config.model_fields.items() if isinstance(f.default, Settings)}
    header = ["| Key | Default | Meaning |", "|---|---|---|"]
    tables = ["\n".join([f"\n## {title}\n", *header, *rows(cls), ""]) for title, cls in sections.items()]
    return PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK + "".join(tables)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
