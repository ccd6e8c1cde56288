"""The watcher role: shows a change detector every step, whether or not the learners are making updates."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from habitus.core import codec
from habitus.core.errors import PeerLostError, RunError
from habitus.core.messages import Peer
from habitus.core.seeds import derive_seed
from habitus.core.spaces import concatenate
from habitus.core.specs import STEP, WATCHED, RunSpec
from habitus.learners.engine.batches import Batch
from habitus.learners.engine.boundaries import DetectorKind
from habitus.learners.engine.parts import Scalars
from habitus.learners.engine.state import export_state, import_state
from habitus.networks.preprocessor import InputSpec, Preprocessor
from habitus.networks.snapshots import tensors
from habitus.networks.threads import threads
from habitus.replay.shard import Draw, ReplayShard
from habitus.replay.views import Stream


@dataclass(frozen=True)
class Belief:
    context: int
    metrics: Scalars


class Watcher:
    def __init__(self, run: RunSpec, kind: DetectorKind, state: bytes | None) -> None:
        """`state` is from `save`."""
        self._run, self._kind = run, kind
        self._preprocessor = Preprocessor(InputSpec.of(run).unscaled())
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(derive_seed(run.seed, "detector"))
            self._detector = kind.detector(run)
            if state:
                import_state(self._detector, codec.decode(state))

    def watch(self, shards: Sequence[Peer[ReplayShard]]) -> Belief | None:
        """None if there is no new step, or a shard is lost."""
        try:
            counts = [reply.result() for reply in [shard.call(ReplayShard.unread, WATCHED) for shard in shards]]
            asked = [(shard, Draw(WATCHED, Stream(1), count)) for shard, count in zip(shards, counts, strict=True)]
            replies = [shard.call(ReplayShard.sample, [draw]) for shard, draw in asked if draw.count]
            if not (parts := [reply.result()[0] for reply in replies]):
                return None
        except PeerLostError:
            return None
        columns = concatenate(parts)
        order = columns[STEP].argsort(kind="stable")
        steps = tensors({name: column[order] for name, column in columns.items() if name != "last"})
        with threads(1), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(derive_seed(self._run.seed, "watch", int(steps[STEP][-1])))
            context = self._detector.watch(Batch.encode(steps, self._preprocessor))
        if context not in range(self._kind.contexts):
            raise RunError(f"the detector gave the context {context!r}, and those are 0 to {self._kind.contexts - 1}.")
        return Belief(int(context), {name: float(value) for name, value in self._detector.measure().items()})

    def save(self) -> bytes:
        return codec.encode(export_state(self._detector))
