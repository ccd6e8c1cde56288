"""CLEAR (Rolnick et al., 2019): the control also learns from a reservoir of all its experience, and clones it."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field
from torch import Tensor

from habitus.core.errors import InputError
from habitus.core.settings import Count, NonNegative, Share
from habitus.core.specs import Feed, PhaseSpec, RunSpec, TableSpec
from habitus.learners.bases.on_policy import ESTIMATE, REPLAYED
from habitus.learners.bases.retainer import Retainer, RetentionKind, check_lasting, check_replayable, mixed
from habitus.learners.control.impala import ImpalaConfig
from habitus.learners.engine.batches import Batch, Request
from habitus.learners.engine.kinds import ControlKind
from habitus.learners.engine.parts import Boundary, Context, Metrics, Moment, Needs, Step
from habitus.networks.distributions import Distribution, distribution_over, parameters_column
from habitus.networks.policies import DISTRIBUTION, VALUE, PolicySpec
from habitus.replay.views import Stream, Transitions

TABLE = "reservoir"


class ClearConfig(RetentionKind):
    """CLEAR: replays a uniform sample of all experience through the control's loss, and clones what was done there."""

    bytes: Count = 100_000_000
    """The size of the reservoir, over all shards."""
    replayed: Annotated[Share, Field(gt=0, lt=1)] = 0.5
    """The share of each batch that comes from it. impala's batches grow by that, and the others' keep their size."""
    policy_cloning: NonNegative = 0.01
    """The weight of the KL from the policy that took a replayed step."""
    value_cloning: NonNegative = 0.005
    """For impala, that of the squared change in the step's value."""

    def check(self, run: RunSpec, control: ControlKind) -> None:
        super().check(run, control)
        if not isinstance(control, ImpalaConfig):
            check_replayable(control)
        check_lasting(control)
        if self.bytes < (least := _piece_bytes(self._table(run, control))):
            raise InputError(f"bytes is {self.bytes:,}, and one piece of experience takes {least:,}.")

    def inert(self, run: RunSpec, control: ControlKind) -> dict[str, bool]:
        return {"policy_cloning": not control.policy_spec(run), "value_cloning": not isinstance(control, ImpalaConfig)}

    def reshape(self, run: RunSpec, policy: PolicySpec) -> PolicySpec:
        if policy.variational and policy.valued:
            raise InputError(
                "replayed steps have no samples of variational weights. Choose a default_policy other than vdo."
            )
        return policy

    def tables(self, run: RunSpec, control: ControlKind) -> list[TableSpec]:
        table = self._table(run, control)
        return [table.model_copy(update={"capacity": self.bytes // _piece_bytes(table) * table.piece})]

    def feeds(self, run: RunSpec, control: ControlKind, phase: PhaseSpec) -> list[Feed]:
        return [Feed(table=self.tables(run, control)[0])]

    def build(self, context: Context) -> "Clear":
        return Clear(self, context)

    def _table(self, run: RunSpec, control: ControlKind) -> TableSpec:
        acted = {DISTRIBUTION: parameters_column(run.action)} if control.policy_spec(run) else {}
        columns = control.columns(run) | acted
        return TableSpec(
            name=TABLE, capacity=0, columns=columns, removal="reservoir", piece=control.sample_length, persistent=True
        )


def _piece_bytes(table: TableSpec) -> int:
    return table.piece * table.row_bytes + table.final_bytes


class Clear(Retainer):
    def __init__(self, config: ClearConfig, context: Context) -> None:
        super().__init__(context)
        self._config, control = config, context.control
        self._appends = isinstance(control, ImpalaConfig)
        share = config.replayed / (1 - config.replayed) if self._appends else config.replayed
        # Each learner gets whole unrolls.
        size = max(1, round(share * control.batch_size / context.group.size)) * context.group.size
        discount = control.action_discount(context.run)
        view = Stream(discount) if self._appends else Transitions(1, discount)
        self._request = Request(TABLE, view, size * control.sample_length, for_control=True)

    def needs(self, moment: Moment) -> Needs:
        return Needs({"old": self._request}) if moment.rows[TABLE] else Needs()

    def mix(self, step: Step, batch: Batch) -> Batch:
        return mixed(batch, step.batches["old"], self._appends)

    def policy_loss(self, step: Step, batch: Batch, policy: Distribution) -> Tensor | None:
        if REPLAYED not in batch.columns or DISTRIBUTION not in batch.columns:
            return None
        weights = batch[REPLAYED] / batch[REPLAYED].sum()
        kl = (weights * distribution_over(self._context.run.action, batch[DISTRIBUTION]).kl(policy)).sum()
        step.log("cloning_loss", kl)
        change = (weights * (batch[ESTIMATE] - batch[VALUE]).square()).sum() if self._appends else 0
        return self._config.policy_cloning * kl + self._config.value_cloning * change

    def consolidate(self, boundary: Boundary) -> Iterator[Metrics]:
        (table,) = self._config.tables(self._context.run, self._context.control)
        self.memory_bytes = boundary.moment.rows[TABLE] * _piece_bytes(table) // table.piece
        yield from ()
