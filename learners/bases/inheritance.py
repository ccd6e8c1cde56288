"""Moves a default policy into a run that has other tasks."""

import torch
from torch import nn

from habitus.core.errors import InputError
from habitus.learners.engine.state import resized
from habitus.networks.dropout import VariationalLinear
from habitus.networks.normaliser import Normaliser, mean_and_deviation
from habitus.networks.policies import Policy, PolicySpec

_OVERWHELMING = 1e12


def check_fits(source: PolicySpec, target: PolicySpec) -> None:
    ours = _shape(target)
    for name, theirs in _shape(source).items():
        if theirs != ours.get(name):
            raise InputError(
                f"that run's default policy has {theirs} for {name}, and this one would have {ours.get(name)}."
            )


@torch.no_grad()
def inherit(source: Policy, target: Policy) -> None:
    """Then `target` does, on any task, what `source` does for the mean of its task IDs."""
    tasks = source.spec.inputs.tasks
    name, first = next((name, layer) for name, layer in source.named_modules() if isinstance(layer, nn.Linear))
    state = source.state_dict()
    if tasks:
        weight = first.weight * first.kept() if isinstance(first, VariationalLinear) else first.weight
        state[f"{name}.bias"] = first.bias + weight[:, -tasks:] @ source.openness()[-tasks:] / tasks
        for key in state.keys() & {f"{name}.weight", f"{name}.log_std", "gates.logits"}:
            state[key] = state[key][..., :-tasks]
    target.get_parameter(f"{name}.weight").zero_()
    # What the source's preprocessor has for each of its own tasks means nothing here.
    weights = {key: tensor for key, tensor in state.items() if not key.endswith(("by_task", "image_scales"))}
    target.load_state_dict(
        {key: resized(weights.get(key, initial), initial) for key, initial in target.state_dict().items()}
    )
    if target.spec.inputs.measures_images:
        target.preprocessor.image_scales.copy_(source.preprocessor.image_scales[:, :1])
    # Its inputs have to keep their meaning, so what this run sees must count for nothing.
    for normaliser in target.preprocessor.children():
        assert isinstance(normaliser, Normaliser)
        # An input that was constant has a scale of 1 or its own, which would give way to any later variation.
        count, constant = normaliser.moments[0], mean_and_deviation(normaliser.moments)[1] == 0
        normaliser.moments[2] += constant * count / normaliser.scale.double().square()
        normaliser.moments *= _OVERWHELMING
        if normaliser.tasks:
            normaliser.by_task.copy_(torch.stack([normaliser.mean, normaliser.scale])[..., None])


def _shape(spec: PolicySpec) -> dict[str, object]:
    inputs, wrappers = spec.inputs, [wrapper.kind for wrapper in spec.wrappers]
    withheld = [at for wrapper in spec.wrappers if wrapper.kind == "gates" for at in wrapper.withheld]
    return {
        "its inputs": [(leaf.name, leaf.width) for leaf in inputs.observation.leaves],
        "its spaces' numbers and actions": [(space.numbers, space.actions, *space.lacks) for space in inputs.spaces],
        "its actions": spec.action.description,
        "action masks": bool(inputs.observation.mask_width),
        "images.frames": inputs.observation.frames,
        "history": (inputs.observation.history, inputs.history_size),
        "images.convolutions": inputs.convolutions,
        "images.scale": inputs.image_scale or "auto",
        "normalised observations": inputs.normalised,
        "control.hidden": list(spec.network.widths),
        **{f"control.network.{key}": value for key, value in spec.network if key not in ("hidden", "initialisation")},
        "control.lstm_size": spec.lstm_size,
        "control.log_std": list(spec.log_std),
        "variational dropout": "variational_dropout" in wrappers,
        "the inputs that it hides": [at for at in withheld if at < inputs.width - inputs.tasks],
    }
