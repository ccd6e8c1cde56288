"""Writes docs/config.schema.json from the settings classes. Usage: python scripts/config_schema.py

Pydantic knows each setting's full form. This adds the short forms that configs may have, and the kinds.
"""

import json
from pathlib import Path

from pydantic.json_schema import models_json_schema

from habitus.orchestration.config import catalogue
from habitus.orchestration.config.schema import ROLES, Config, kind_class

PAGE = Path(__file__).parent.parent / "docs" / "config.schema.json"
TEXT, OWN_KIND = {"type": "string"}, {"type": "string", "pattern": ":"}


def any_of(*forms):
    return {"anyOf": list(forms)}


def tidied(node):
    """Without titles, which repeat the keys. Editors read `60_000` as text, so an integer may be such a text."""
    if isinstance(node, list):
        return [*map(tidied, node)]
    if not isinstance(node, dict):
        return node
    node = {key: tidied(value) for key, value in node.items() if key != "title"}
    return node | {"type": ["integer", "string"], "pattern": "^[0-9_]+$"} if node.get("type") == "integer" else node


def role_schema(role, references):
    names = catalogue.names(role)
    cases = [
        {
            "if": {"properties": {"kind": {"const": name}}, "required": ["kind"] * (name != ROLES[role])},
            "then": references[kind_class(role, {"kind": name}), "validation"],
        }
        for name in names
    ]
    kind = any_of({"enum": [*names, None]}, OWN_KIND)
    return any_of(kind, {"type": "object", "properties": {"kind": kind}, "allOf": cases})


def page():
    kinds = dict.fromkeys(kind_class(role, {"kind": name}) for role in ROLES for name in catalogue.names(role))
    references, schema = models_json_schema([(cls, "validation") for cls in (Config, *kinds)])
    known = schema["$defs"]
    config, phase, task = known.pop("Config"), known["PhaseConfig"]["properties"], known["TaskConfig"]
    for cls in kinds:
        del known[cls.__name__]["required"]
    del known["ControlKind"], known["Kind"]
    task["required"] = ["id"]

    for section, key in [(config["properties"], "phases"), (task["properties"], "drift"), (phase, "tasks")]:
        section[key] = any_of(section[key], section[key]["items"]) | {"description": section[key]["description"]}
    phase["tasks"]["anyOf"].append(
        {"type": "object", "propertyNames": {"pattern": "/"}, "additionalProperties": {"type": "number"}}
    )
    for name, short in {"TaskConfig": TEXT, "WrapperConfig": TEXT}.items():
        known[name] = any_of(short, known[name])
    known["SamplerConfig"] = any_of(known["SamplerConfig"]["properties"]["kind"], known["SamplerConfig"])
    config["properties"] |= {role: role_schema(role, references) for role in ROLES}
    whole = {"$schema": "https://json-schema.org/draft/2020-12/schema", **config, "$defs": known}
    return json.dumps(tidied(whole), ensure_ascii=False, indent=1) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
