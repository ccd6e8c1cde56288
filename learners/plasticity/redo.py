"""ReDo, which recycles dormant neurons (Sokar et al., 2023)."""

import torch

from habitus.extend import (
    EXPERIENCE,
    Batch,
    Context,
    ControlKind,
    Count,
    InputError,
    Moment,
    Needs,
    Part,
    Request,
    Rows,
    RunSpec,
    Share,
    Step,
    TrainedNetwork,
)
from habitus.learners.plasticity.selection import PlasticityKind
from habitus.losses import dormant_units


class RedoConfig(PlasticityKind):
    """ReDo: draws the incoming weights of each dormant unit again, and sets its outgoing weights to 0."""

    threshold: Share = 0.025
    """The threshold τ. A unit is dormant if its mean absolute activation is at most τ times its layer's."""
    every: Count = 1000
    """The number of updates from one recycling to the next."""
    batch_size: Count = 256
    """The number of steps on which activations are measured, over all learners."""

    def check(self, run: RunSpec, control: ControlKind) -> None:
        for role, network in {"actor": control.actor_kind, "critic": control.critic_kind}.items():
            if self.networks in ("all", role) and network in control.networks().values() and not network.layered:
                raise InputError(
                    f"redo has to know which layers feed and read each unit, and {network.kind} does not say. "
                    f"Give the {role} an mlp or a residual network, or leave it out of networks."
                )

    def build(self, context: Context) -> "Redo":
        return Redo(self, context)


class Redo(Part):
    def __init__(self, config: RedoConfig, context: Context) -> None:
        super().__init__()
        self._config, self._context = config, context
        config.warn_if_never(context, config.every)

    def needs(self, moment: Moment) -> Needs:
        return Needs({"steps": Request(EXPERIENCE, Rows(), self._config.batch_size, every=self._config.every)})

    def update(self, step: Step) -> None:
        for network in self._config.chosen(self._context):
            if dormant := self._recycle(network, step.batches["steps"]):
                step.log(f"{network.name}/recycled", torch.cat([units.flatten() for units in dormant]))

    def _recycle(self, network: TrainedNetwork, batch: Batch) -> list[torch.Tensor]:
        activities = [self._context.group.mean([layer.abs().mean(-2)])[0] for layer in network.activations(batch)]
        dormant, fresh = [dormant_units(activity, self._config.threshold) for activity in activities], network.fresh()
        layers = list(zip(network.hidden_layers, dormant, strict=True))
        for layer, units in layers:
            layer.redraw(units, fresh)
        for layer, units in layers:  # After all the draws, which would undo some of this.
            layer.silence(units)
        return dormant
