"""What the kinds of a run take over from other runs."""

from collections.abc import Mapping

from habitus.core.errors import InputError
from habitus.orchestration.config.plan import Plan
from habitus.orchestration.storage.run_directory import RunDirectory


def inheritance(plan: Plan) -> dict[str, bytes]:
    """Snapshots, by role. Only a run that has no checkpoint needs them, so the other runs may be gone later."""
    config, snapshots = plan.config, {}
    for section, (role, kind) in zip(config.sections, config.kinds.items(), strict=True):
        try:
            snapshots[role] = kind.inheritance(plan.agent_run, config.control, _policies_of)
        except InputError as error:
            raise InputError(f"{section}.start_from: {error}") from error
    return {role: snapshot for role, snapshot in snapshots.items() if snapshot}


def _policies_of(run: str) -> Mapping[str, bytes]:
    return RunDirectory.open(run).load_policies(None).policies
