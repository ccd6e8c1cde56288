"""What methods are written with, the built-in ones too. docs/interface.md says which of their members are kept."""

from habitus.core.actions import ActionSpec
from habitus.core.errors import InputError
from habitus.core.settings import Auto, Count, Natural, NonNegative, Positive, Ramp, Settings, Share, Widths
from habitus.core.spaces import ArraySpec
from habitus.core.specs import (
    EPISODE,
    EXPERIENCE,
    STEP,
    ActingSpan,
    EpisodeFilter,
    Feed,
    Pacing,
    PhaseSpec,
    RunSpec,
    TableSpec,
)
from habitus.learners.bases.distilled import Distilled, DistilledKind
from habitus.learners.bases.episodic import EpisodicKind
from habitus.learners.bases.kl_penalty import KlSettings
from habitus.learners.bases.off_policy import OffPolicyKind
from habitus.learners.bases.on_policy import ActorCritic, OnPolicyKind
from habitus.learners.bases.retainer import Retainer, RetentionKind
from habitus.learners.engine.batches import Batch, Request
from habitus.learners.engine.boundaries import Detector, DetectorKind
from habitus.learners.engine.capabilities import Capability
from habitus.learners.engine.group import Group
from habitus.learners.engine.kinds import Context, ControlKind, Kind
from habitus.learners.engine.optimiser import Optimiser, polyak_update
from habitus.learners.engine.parts import Boundary, Control, Metrics, Moment, Needs, Part, Step
from habitus.learners.engine.trained_networks import HiddenLayer, TrainedNetwork
from habitus.networks.critics import Critic
from habitus.networks.distributions import Distribution
from habitus.networks.greedy import GreedyPolicy
from habitus.networks.policies import ActingPolicy, Decision, Policy, PolicySpec
from habitus.networks.preprocessor import InputSpec, Preprocessor
from habitus.networks.torsos import NetworkKind, TorsoInputs
from habitus.replay.budget import Recalled
from habitus.replay.views import Episodes, Rows, Sequences, Stream, Transitions

__all__ = [
    "EPISODE",
    "EXPERIENCE",
    "STEP",
    "ActingPolicy",
    "ActingSpan",
    "ActionSpec",
    "ActorCritic",
    "ArraySpec",
    "Auto",
    "Batch",
    "Boundary",
    "Capability",
    "Context",
    "Control",
    "ControlKind",
    "Count",
    "Critic",
    "Decision",
    "Detector",
    "DetectorKind",
    "Distilled",
    "DistilledKind",
    "Distribution",
    "EpisodeFilter",
    "Episodes",
    "EpisodicKind",
    "Feed",
    "GreedyPolicy",
    "Group",
    "HiddenLayer",
    "InputError",
    "InputSpec",
    "Kind",
    "KlSettings",
    "Metrics",
    "Moment",
    "Natural",
    "Needs",
    "NetworkKind",
    "NonNegative",
    "OffPolicyKind",
    "OnPolicyKind",
    "Optimiser",
    "Pacing",
    "Part",
    "PhaseSpec",
    "Policy",
    "PolicySpec",
    "Positive",
    "Preprocessor",
    "Ramp",
    "Recalled",
    "Request",
    "Retainer",
    "RetentionKind",
    "Rows",
    "RunSpec",
    "Sequences",
    "Settings",
    "Share",
    "Step",
    "Stream",
    "TableSpec",
    "TorsoInputs",
    "TrainedNetwork",
    "Transitions",
    "Widths",
    "polyak_update",
]
