"""CLEAR (Rolnick et al., 2019): the control also learns from a reservoir of all its experience, and clones it."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field
from torch import Tensor

from habitus.extend import (
    Batch,
    Boundary,
    Capability,
    Context,
    ControlKind,
    Count,
    Distribution,
    Feed,
    InputError,
    Metrics,
    Moment,
    Needs,
    NonNegative,
    PhaseSpec,
    Request,
    Retainer,
    RetentionKind,
    RunSpec,
    Share,
    Step,
    Stream,
    TableSpec,
    Transitions,
)
from habitus.networks.heads import distribution_over, parameters_column
from habitus.networks.policies import DISTRIBUTION, ESTIMATE, VALUE

TABLE = "reservoir"


class ClearConfig(RetentionKind):
    """CLEAR: replays a uniform sample of all experience through the control's loss, and clones what was done there."""

    bytes: Count = 100_000_000
    """The size of the reservoir in bytes, over all shards."""
    replayed: Annotated[Share, Field(gt=0, lt=1)] = 0.5
    """The share of each batch that comes from the reservoir. impala's batches grow to make room, and the others' keep
    their size."""
    policy_cloning: NonNegative = 0.01
    """The weight of the KL from the policy that took a replayed step."""
    value_cloning: NonNegative = 0.005
    """With impala, the weight of the squared change in a replayed step's value."""

    def provides(self) -> set[Capability]:
        return super().provides() | {Capability.MIXED_BATCHES}

    def requires(self, control: ControlKind) -> set[Capability]:
        """Old steps go through the control's loss, so its critic has to last."""
        value = {Capability.VALUE_HEAD} if _in_unrolls(control) and self.value_cloning else set()
        return super().requires(control) | {Capability.REPLAYED_STEPS, Capability.LASTING_CONTROL} | value

    def excludes(self, control: ControlKind) -> set[Capability]:
        """Unrolls that are appended have no samples of variational weights."""
        variational = {Capability.VARIATIONAL_POLICY} if _in_unrolls(control) else set()
        return super().excludes(control) | {Capability.MIXED_BATCHES} | variational

    def check(self, run: RunSpec, control: ControlKind) -> None:
        if self.bytes < (least := _piece_bytes(self._table(run, control))):
            raise InputError(f"bytes is {self.bytes:,}, and one piece of experience takes {least:,}.")

    def inert(self, run: RunSpec, control: ControlKind) -> dict[str, bool]:
        has_policy = Capability.POLICY_NETWORK in control.provides()
        return {"policy_cloning": not has_policy, "value_cloning": not _in_unrolls(control)}

    def tables(self, run: RunSpec, control: ControlKind) -> list[TableSpec]:
        table = self._table(run, control)
        return [table.model_copy(update={"capacity": self.bytes // _piece_bytes(table) * table.piece})]

    def feeds(self, run: RunSpec, control: ControlKind, phase: PhaseSpec) -> list[Feed]:
        return [Feed(table=self.tables(run, control)[0])]

    def build(self, context: Context) -> "Clear":
        return Clear(self, context)

    def _table(self, run: RunSpec, control: ControlKind) -> TableSpec:
        acted = {DISTRIBUTION: parameters_column(run.action)} if Capability.POLICY_NETWORK in control.provides() else {}
        columns = control.columns(run) | acted
        return TableSpec(
            name=TABLE, capacity=0, columns=columns, removal="reservoir", piece=control.sample_length, persistent=True
        )


def _in_unrolls(control: ControlKind) -> bool:
    return Capability.ON_POLICY in control.provides()


def _piece_bytes(table: TableSpec) -> int:
    return table.piece * table.row_bytes + table.final_bytes


class Clear(Retainer):
    def __init__(self, config: ClearConfig, context: Context) -> None:
        super().__init__(context)
        self._config, control = config, context.control
        self._appends = _in_unrolls(control)
        share = config.replayed / (1 - config.replayed) if self._appends else config.replayed
        # Each learner gets whole unrolls.
        size = max(1, round(share * control.batch_size / context.group.size)) * context.group.size
        discount = control.action_discount(context.run)
        view = Stream(discount) if self._appends else Transitions(1, discount)
        self._request = Request(TABLE, view, size * control.sample_length, for_control=True)

    def needs(self, moment: Moment) -> Needs:
        return Needs({"old": self._request}) if moment.rows[TABLE] else Needs()

    def mix(self, step: Step, batch: Batch) -> Batch:
        return batch.mixed(step.batches["old"], self._appends)

    def policy_loss(self, step: Step, batch: Batch, policy: Distribution) -> Tensor | None:
        if batch.replayed is None or DISTRIBUTION not in batch.columns:
            return None
        weights = batch.replayed / batch.replayed.sum()
        kl = (weights * distribution_over(self._context.run.action, batch[DISTRIBUTION]).kl(policy)).sum()
        step.log("cloning_loss", kl)
        change = (weights * (batch[ESTIMATE] - batch[VALUE]).square()).sum() if VALUE in batch.columns else 0
        return self._config.policy_cloning * kl + self._config.value_cloning * change

    def consolidate(self, boundary: Boundary) -> Iterator[Metrics]:
        (table,) = self._config.tables(self._context.run, self._context.control)
        self.memory_bytes = boundary.moment.rows[TABLE] * _piece_bytes(table) // table.piece
        yield from ()
