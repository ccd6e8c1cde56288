"""Finds the class behind a kind's name. Classes are imported only when they are asked for."""

import pkgutil
from typing import TypeVar

from habitus.core.errors import InputError, suggest

T = TypeVar("T")

_NONE = "habitus.learners.kinds:Nothing"
_PATHS: dict[str, dict[str, str]] = {
    "control": {
        "sac": "habitus.learners.control.sac:SacConfig",
        "ddpg": "habitus.learners.control.ddpg:DdpgConfig",
        "dqn": "habitus.learners.control.dqn:DqnConfig",
        "impala": "habitus.learners.control.impala:ImpalaConfig",
        "ppo": "habitus.learners.control.ppo:PpoConfig",
    },
    "default_policy": {
        "none": _NONE,
        "mdlc": "habitus.learners.defaults.mdlc:MdlcConfig",
        "rpo": "habitus.learners.defaults.baselines:RpoConfig",
        "distral": "habitus.learners.defaults.baselines:DistralConfig",
        "manual_ia": "habitus.learners.defaults.baselines:ManualIaConfig",
        "tvpo": "habitus.learners.defaults.baselines:TvpoConfig",
        "vdo": "habitus.learners.defaults.vdo:VdoConfig",
    },
    "representation": {
        "none": _NONE,
        "lambda_features": "habitus.learners.representations.lambda_features:LambdaFeaturesConfig",
        "forward_backward": "habitus.learners.representations.forward_backward:ForwardBackwardConfig",
    },
    "retention": {
        "none": _NONE,
        "ewc": "habitus.learners.retention.ewc:EwcConfig",
        "progressive": "habitus.learners.retention.progressive:ProgressiveConfig",
        "clear": "habitus.learners.retention.clear:ClearConfig",
        "rehearsal": "habitus.learners.retention.rehearsal:RehearsalConfig",
        "hippo": "habitus.learners.retention.hippo:HippoConfig",
    },
    # Stored policies name their class in this way, so that classes can move.
    "network": {
        "policy": "habitus.networks.policies:Policy",
        "columns": "habitus.networks.columns:Columns",
        "greedy": "habitus.networks.greedy:Greedy",
        "skilled": "habitus.networks.skills:Skilled",
        "feature_values": "habitus.networks.features:FeatureValues",
        "composer": "habitus.networks.composition:Composer",
        "forward_backward": "habitus.networks.forward_backward:ForwardBackward",
    },
}


def names(role: str) -> list[str]:
    """The built-in kinds of a role."""
    return list(_PATHS[role])


def name_of(role: str, cls: type) -> str:
    """What `find` takes to give `cls`: its short name, or else its import path."""
    path = f"{cls.__module__}:{cls.__qualname__}"
    return next((name for name, known in _PATHS[role].items() if known == path), path)


def find(role: str, kind: str, base: type[T]) -> type[T]:
    """The subclass of `base` that `kind` names, by a short name in any letter case or as `module:Class`."""
    path = _PATHS[role].get(kind.lower(), kind)
    if ":" not in path:
        raise InputError(
            f"there is no {role} kind {kind}. {suggest(kind.lower(), _PATHS[role])} "
            "A kind of your own is written module:Class."
        )
    try:
        found = pkgutil.resolve_name(path)
    except Exception as error:
        raise InputError(f"{path} cannot be imported ({type(error).__name__}: {error}).") from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"{path} is not a subclass of {base.__name__}.")
    return found
