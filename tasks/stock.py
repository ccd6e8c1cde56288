"""The environments that one role has open."""

from collections import defaultdict

from habitus.tasks.copies import Copy
from habitus.tasks.pools import Slot

Env = Copy | Slot

MOST_IDLE = 64


class Stock:
    """Keeps environments between episodes. Beyond `MOST_IDLE`, the one that has waited longest is closed."""

    def __init__(self) -> None:
        self._open: dict[Copy, None] = {}
        self._idle: defaultdict[int, list[Env]] = defaultdict(list)
        self._waiting: dict[Copy, int] = {}
        """The task of each idle copy, oldest first. A pool is freed only as a whole, so its slots do not count."""

    def add(self, copy: Copy) -> Copy:
        self._open[copy] = None
        return copy

    def take(self, task: int) -> Env | None:
        while self._idle[task]:
            env = self._idle[task].pop()
            if isinstance(env, Slot):
                return env
            del self._waiting[env]
            if not env.closed:
                return env
            self.discard(env)
        return None

    def put(self, task: int, env: Env) -> None:
        self._idle[task].append(env)
        if isinstance(env, Copy):
            self._waiting[env] = task
        if len(self._waiting) > MOST_IDLE:
            oldest = next(iter(self._waiting))
            self._idle[self._waiting.pop(oldest)].remove(oldest)
            self.discard(oldest)

    def discard(self, env: Env) -> None:
        """Closes one that is not idle."""
        env.close()
        if isinstance(env, Copy):
            self._open.pop(env, None)

    def close(self) -> None:
        """Closes all, whether in use or not."""
        self._idle.clear()
        self._waiting.clear()
        for copy in list(self._open):
            self.discard(copy)
