"""What a default policy or a way to retain is written with. docs/extending.md says which of their members are kept."""

from habitus.core.specs import EXPERIENCE
from habitus.learners.bases.distilled import DistilledKind
from habitus.learners.bases.retainer import Retainer, RetentionKind
from habitus.learners.engine.batches import Batch, Request
from habitus.learners.engine.kinds import Kind
from habitus.learners.engine.optimiser import Optimiser
from habitus.learners.engine.parts import Boundary, Context, Moment, Needs, Part, Step
from habitus.networks.distributions import Distribution
from habitus.networks.policies import Policy
from habitus.replay.views import Rows

__all__ = [
    "EXPERIENCE",
    "Batch",
    "Boundary",
    "Context",
    "DistilledKind",
    "Distribution",
    "Kind",
    "Moment",
    "Needs",
    "Optimiser",
    "Part",
    "Policy",
    "Request",
    "Retainer",
    "RetentionKind",
    "Rows",
    "Step",
]
