"""The default policy of another run, with which this one starts."""

from habitus.core.errors import InputError
from habitus.learners.bases.distilled import DistilledKind
from habitus.learners.bases.inheritance import check_fits
from habitus.networks.policies import Policy
from habitus.networks.snapshots import deserialise
from habitus.orchestration.config.plan import Plan
from habitus.orchestration.storage.run_directory import RunDirectory


def inheritance(plan: Plan) -> bytes | None:
    """Its snapshot. Only a run that has no checkpoint needs it, so the other run may be gone later."""
    kind, control = plan.config.default_policy, plan.config.control.policy_spec(plan.run)
    if not (isinstance(kind, DistilledKind) and kind.start_from and control):
        return None
    try:
        snapshot = RunDirectory.open(kind.start_from).load_policies(None).policies.get("default")
        if snapshot is None:
            raise InputError(f"{kind.start_from} has learned no default policy.")
        check_fits(deserialise(snapshot, Policy).spec, kind.shape(control))
    except InputError as error:
        raise InputError(f"default_policy.start_from: {error}") from error
    return snapshot
