"""Behavioural cloning on a reservoir of old states (Wołczyk et al., 2022)."""

from collections.abc import Iterator

from habitus.extend import Boundary, Context, ControlKind, Feed, PhaseSpec, Recalled, Request, RunSpec, Stream
from habitus.learners.retention.cloning import MEMORY, RECENT, Arrays, Cloner, CloningKind
from habitus.networks.policies import DISTRIBUTION

_AT_ONCE = 512


class RehearsalConfig(CloningKind):
    """Keeps a fixed number of bytes of old states, with the policy's outputs there, and clones those."""

    def feeds(self, run: RunSpec, control: ControlKind, phase: PhaseSpec) -> list[Feed]:
        return [Feed(table=self.tables(run, control)[0])]

    def build(self, context: Context) -> "Rehearsal":
        return Rehearsal(self, context, Request(MEMORY, Recalled(), self.batch_size, balanced=True, for_control=True))


class Rehearsal(Cloner):
    def _recollect(self, boundary: Boundary) -> Iterator[tuple[int, Arrays]]:
        total = boundary.moment.rows[RECENT]
        for done in range(0, total, _AT_ONCE):
            batch = boundary.sample(Request(RECENT, Stream(1), min(_AT_ONCE, total - done)))
            columns = {name: batch[name] for name in self._context.run.observation.columns}
            columns[DISTRIBUTION] = self._labels(batch.inputs)
            for task in batch.task.unique().tolist():
                task_rows = {name: column[batch.task == task] for name, column in columns.items()}
                yield task, self._stored(self._narrowed(task, task_rows))
