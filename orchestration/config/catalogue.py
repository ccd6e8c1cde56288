"""The built-in kinds, by the section of a config that names them."""

from habitus.core.registry import Registry

_NONE = "habitus.learners.engine.kinds:Nothing"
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
}


def registry(role: str) -> Registry:
    return Registry(f"{role} kind", _PATHS[role])


def names(role: str) -> list[str]:
    return list(_PATHS[role])
