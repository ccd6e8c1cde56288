"""Gathers what comes of one grant: the trajectories that its tables take, and its receipt."""

import time
from dataclasses import dataclass, field, replace

import numpy as np

from habitus.actors.orders import Order
from habitus.core.errors import RunError
from habitus.core.messages import Behaviour, EpisodeResult, Receipt
from habitus.core.spaces import Arrays, concatenate
from habitus.core.specs import EPISODE, STEP, TableSpec
from habitus.core.trajectories import HEADER, Trajectories


@dataclass
class Piece:
    """Consecutive steps of one episode. `version` is that of the weights that took the last."""

    task: int
    phase: int
    version: int
    steps: Arrays
    final: Arrays
    terminated: bool = False

    @property
    def length(self) -> int:
        return len(self.steps["reward"])


@dataclass
class History:
    """Of one episode: when it began, and all its steps so far if a table may want them."""

    first_step: int
    pieces: list[Piece] = field(default_factory=list)
    first_action: int | None = None
    """The global step of that, which no other episode has. It is known only if a table wants it."""


class Harvest:
    def __init__(self, order: Order) -> None:
        self.order, self._deadline = order, time.monotonic() + order.seconds
        self.step = order.grant.start
        """The next global step."""
        self.transitions = 0
        self.failures: list[str] = []
        self.behaviour: dict[int, Behaviour] = {}
        self._results: list[EpisodeResult] = []
        self._earned: dict[int, tuple[int, float]] = {}
        self._outbox: list[list[Piece]] = [[] for _ in order.feeds]

    @property
    def overdue(self) -> bool:
        return time.monotonic() >= self._deadline

    def earn(self, task: int, steps: int, reward: float) -> None:
        before = self._earned.get(task, (0, 0.0))
        self._earned[task] = before[0] + steps, before[1] + reward
        self.step += steps

    def post(
        self, task: int, steps: Arrays, final: Arrays, terminated: bool, history: History, result: EpisodeResult | None
    ) -> None:
        """Hands the steps, and the episode if it has a `result`, to the tables that want them."""
        order = self.order
        if order.timed:
            history.first_action = int(steps[STEP][0]) if history.first_action is None else history.first_action
            steps[EPISODE] = np.full(len(steps[STEP]), history.first_action)
        piece = Piece(order.known_as(task), order.phase_index, order.version, steps, final, terminated)
        self._results += [result] if result else []
        if any(feed.episodes and history.first_step >= feed.episodes.from_step for feed in order.feeds):
            history.pieces.append(piece)
        for feed, pieces in zip(order.feeds, self._outbox, strict=True):
            if feed.episodes is None:
                pieces.append(piece)
            elif result and feed.episodes.admits(piece.task, history.first_step, result.total):
                pieces.append(replace(piece, steps=concatenate([earlier.steps for earlier in history.pieces])))

    def receipt(self, overlong: frozenset[int]) -> Receipt:
        grant, results, failures = self.order.grant, tuple(self._results), tuple(self.failures)
        steps = self.step - grant.start
        return Receipt(grant, steps, self.transitions, results, failures, self.behaviour, self._earned, overlong)

    def payloads(self) -> dict[str, bytes]:
        fed = zip(self.order.feeds, self._outbox, strict=True)
        return {feed.table.name: join(pieces, feed.table).encode() for feed, pieces in fed if pieces}


def join(pieces: list[Piece], table: TableSpec) -> Trajectories:
    """The columns of `pieces` that `table` keeps."""
    if missing := table.columns.keys() - pieces[0].steps.keys():
        raise RunError(f"table {table.name} has a column {min(missing)}, which the policy's extras lack.")
    stacks = {name for name, column in table.final_columns.items() if column.stacked}
    steps = {
        name: np.concatenate([piece.steps[name][:, 0] if name in stacks else piece.steps[name] for piece in pieces])
        for name in table.step_columns
    }
    return Trajectories(
        steps={name: steps[name].astype(column.dtype, copy=False) for name, column in table.step_columns.items()},
        final={name: np.array([piece.final[name] for piece in pieces]) for name in table.final_columns},
        header={name: np.array([getattr(piece, name) for piece in pieces], t) for name, t in HEADER.items()},
    )
