"""Reads the networks that the first release stored, in checkpoints and in snapshots, under today's names."""

import itertools
from collections.abc import Mapping
from typing import Any, TypeVar

from torch import nn

T = TypeVar("T")

OLD_NAMES = {
    "encoder": "preprocessor",
    "vision": "convolutions",
    "layers": "torso.layers",
    "memory": "core",
    "log_std": "head.log_std",
    "moments": "popart.moments",
    "rounds": "popart.rounds",
}
"""What each attribute of a module is called now."""


def with_current_names(root: nn.Module, state: Mapping[str, T]) -> dict[str, T]:
    """An old name is replaced only where the module lacks it, so those in users' own modules stay."""

    def current(key: str) -> str:
        owner: Any = root
        names = []
        for name in key.split("."):
            if not hasattr(owner, name) and hasattr(owner, OLD_NAMES.get(name, name).partition(".")[0]):
                name = OLD_NAMES[name]
            for step in name.split("."):
                owner = getattr(owner, step, None)
            names.append(name)
        return ".".join(names)

    return {current(key): value for key, value in state.items()}


def with_policy_names(root: nn.Module, policy: str, state: Mapping[str, Any]) -> dict[str, Any]:
    """A user's part may have named its buffers, or keyed its extra state, after the control's policy's parameters.

    `policy` is the prefix of that policy's keys.
    """
    old = [key for key in state if key.startswith(policy)]
    pairs = zip(old, with_current_names(root, dict.fromkeys(old)), strict=True)
    renamed = {before.removeprefix(policy): now.removeprefix(policy) for before, now in pairs if before != now}

    def buffer_name(key: str) -> str:
        owner, _, name = key.rpartition(".")
        for (before, now), joint in itertools.product(renamed.items(), ("_", "__", "-", "/", ":")):
            if "." in before and (joined := before.replace(".", joint)) in name:
                return f"{owner}.{name.replace(joined, now.replace('.', joint))}"
        return key

    def rekeyed(value: Any) -> Any:
        if isinstance(value, dict):
            return {renamed.get(key, key): rekeyed(item) for key, item in value.items()}
        return type(value)(map(rekeyed, value)) if isinstance(value, list | tuple) else value

    return {buffer_name(key): rekeyed(value) for key, value in state.items()}


def current_spec(spec: Any) -> Any:
    """A snapshot's spec, as JSON gives it."""
    if isinstance(spec, list):
        return [*map(current_spec, spec)]
    if not isinstance(spec, dict):
        return spec
    if spec.keys() >= {"inputs", "action", "hidden", "valued", "gated"}:
        return _policy_spec(spec)
    if spec.keys() == {"inputs", "action", "hidden", "layer_norm"}:
        return {"inputs": spec["inputs"], "action": spec["action"], "network": _mlp(spec["hidden"], spec["layer_norm"])}
    return {key: current_spec(value) for key, value in spec.items()}


def _policy_spec(old: Mapping[str, Any]) -> dict[str, Any]:
    gates = [{"kind": "gates", "withheld": old["withheld"]}] * old["gated"]
    dropout = [{"kind": "variational_dropout", "explores": old["explores_weights"]}] * old["variational"]
    return {
        **{key: old[key] for key in ("inputs", "action", "log_std", *["columns"] * old["progressive"])},
        "network": _mlp(old["hidden"], layer_norm=False),
        "lstm_size": old["memory"],
        "std": "fixed" if old["fixed_std"] else "state",
        "value_head": old["valued"],
        "wrappers": gates + dropout,
    }


def _mlp(hidden: list[int], layer_norm: bool) -> dict[str, Any]:
    return {"kind": "mlp", "hidden": hidden, "normalisation": "layer" if layer_norm else "none"}
