"""The built-in kinds, by the section of a config that names them."""

from habitus.core.registry import Registry

_NONE = "habitus.learners.engine.kinds:Nothing"
_PATHS: dict[str, dict[str, str]] = {
    "control": {
        "sac": "habitus.learners.control.sac:SacConfig",
        "ddpg": "habitus.learners.control.pretraining:DdpgConfig",
        "dqn": "habitus.learners.control.dqn:DqnConfig",
        "impala": "habitus.learners.control.impala:ImpalaConfig",
        "ppo": "habitus.learners.control.ppo:PpoConfig",
        "prognosticator": "habitus.learners.control.prognosticator:PrognosticatorConfig",
        "maml": "habitus.learners.control.maml:MamlConfig",
        "hypercrl": "habitus.learners.control.hypercrl:HypercrlConfig",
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
        "lambda_head": "habitus.learners.representations.lambda_head:LambdaHeadConfig",
        "lambda_sac": "habitus.learners.representations.lambda_sac:LambdaSacConfig",
        "shared_features": "habitus.learners.representations.shared_features:SharedFeaturesConfig",
        "forward_backward": "habitus.learners.representations.forward_backward:ForwardBackwardConfig",
        "reward_encodings": "habitus.learners.representations.reward_encodings:RewardEncodingsConfig",
    },
    "retention": {
        "none": _NONE,
        "ewc": "habitus.learners.retention.ewc:EwcConfig",
        "progressive": "habitus.learners.retention.progressive:ProgressiveConfig",
        "clear": "habitus.learners.retention.clear:ClearConfig",
        "rehearsal": "habitus.learners.retention.rehearsal:RehearsalConfig",
        "distillation": "habitus.learners.retention.distillation:DistillationConfig",
        "clonex": "habitus.learners.retention.clonex:ClonexConfig",
        "packnet": "habitus.learners.retention.packnet:PacknetConfig",
        "hippo": "habitus.learners.retention.hippo:HippoConfig",
    },
    "boundaries": {
        "told": "habitus.learners.engine.boundaries:ToldConfig",
        "hidden": "habitus.learners.engine.boundaries:HiddenConfig",
        "periodic": "habitus.learners.engine.boundaries:PeriodicConfig",
        "mbcd": "habitus.learners.detectors.mbcd:MbcdConfig",
    },
    "addons": {
        "l2_init": "habitus.learners.plasticity.l2_init:L2InitConfig",
        "shrink_and_perturb": "habitus.learners.plasticity.shrink_and_perturb:ShrinkAndPerturbConfig",
        "redo": "habitus.learners.plasticity.redo:RedoConfig",
        "weight_projection": "habitus.learners.plasticity.weight_projection:WeightProjectionConfig",
        "drac": "habitus.learners.representations.drac:DracConfig",
    },
}


def registry(role: str) -> Registry:
    """An add-on may be of any kind but a control or boundaries."""
    if role != "addons":
        return Registry(f"{role} kind", _PATHS[role])
    sections = [paths for section, paths in _PATHS.items() if section not in ("control", "boundaries")]
    return Registry("add-on", {name: path for paths in sections for name, path in paths.items() if path != _NONE})


def names(role: str) -> list[str]:
    return list(_PATHS[role])
