"""Writes docs/config.schema.json from the settings classes. Usage: python scripts/config_schema.py

Pydantic knows each setting's full form. This adds the short forms that configs may have, and the kinds.
"""

import json
from pathlib import Path

from pydantic.json_schema import models_json_schema

from habitus.core.settings import Settings
from habitus.networks.torsos import TORSOS, NetworkKind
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


def by_kind(classes, references, usual=None, empty=()):
    """A section that names one of these `classes`, or a user's own."""
    cases = [
        {
            "if": {"properties": {"kind": {"const": name}}, "required": ["kind"] * (name != usual)},
            "then": references[cls, "validation"],
        }
        for name, cls in classes.items()
    ]
    kind = any_of({"enum": [*classes, *empty]}, OWN_KIND)
    return any_of(kind, {"type": "object", "properties": {"kind": kind}, "allOf": cases})


def with_old_keys(cls, known):
    properties = known.get(cls.__name__, {}).get("properties", {})
    properties |= {
        old: properties[new] | {"deprecated": True} for old, new in cls.old_keys.items() if new in properties
    }
    for subclass in cls.__subclasses__():
        with_old_keys(subclass, known)


def page():
    named = {role: catalogue.names(role) for role in ROLES} | {"addons": catalogue.registry("addons").paths}
    classes = {role: {name: kind_class(role, {"kind": name}) for name in names} for role, names in named.items()}
    networks = {name: TORSOS.find(name, NetworkKind) for name in TORSOS.paths}
    kinds = dict.fromkeys(cls for some in (*classes.values(), networks) for cls in some.values())
    references, schema = models_json_schema([(cls, "validation") for cls in (Config, *kinds)])
    known = schema["$defs"]
    config, phase = known.pop("Config"), known["PhaseConfig"]["properties"]
    for cls in kinds:
        known[cls.__name__].pop("required", None)
    with_old_keys(Settings, known)
    known["NetworkKind"] = by_kind(networks, references, usual="mlp")
    del known["ControlKind"], known["Kind"]

    tasks = {name: known[name] for name in ("TaskConfig", "EvaluatedTaskConfig")}
    lists = [(config["properties"], "phases"), (config["properties"], "loggers"), (phase, "tasks")]
    lists.append((known["EvaluationConfig"]["properties"], "tasks"))
    for task in tasks.values():
        task["required"], keys = ["id"], task["properties"]
        lists.append((keys, "drift"))
        keys["images"]["anyOf"].append(TEXT)
        described = {"description": keys["log_info"]["description"]}
        keys["log_info"] = any_of(keys["log_info"], TEXT, {"type": "array", "items": TEXT}) | described
    for section, key in lists:
        section[key] = any_of(section[key], section[key]["items"]) | {"description": section[key]["description"]}
    phase["tasks"]["anyOf"].append(
        {"type": "object", "propertyNames": {"pattern": "/"}, "additionalProperties": {"type": "number"}}
    )
    for name in (*tasks, "WrapperConfig"):
        known[name] = any_of(TEXT, known[name])
    for name in "SamplerConfig", "LoggerConfig":
        known[name] = any_of(known[name]["properties"]["kind"], known[name])
    config["properties"] |= {role: by_kind(classes[role], references, ROLES[role], [None]) for role in ROLES}
    callback = any_of(OWN_KIND, {"type": "object", "properties": {"kind": OWN_KIND}, "required": ["kind"]})
    for key, item in {"addons": by_kind(classes["addons"], references), "callbacks": callback}.items():
        described = {"description": config["properties"][key]["description"]}
        config["properties"][key] = any_of(item, {"type": "array", "items": item}) | described
    whole = {"$schema": "https://json-schema.org/draft/2020-12/schema", **config, "$defs": known}
    return json.dumps(tidied(whole), ensure_ascii=False, indent=1) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
