"""Private streams of the global random generators of NumPy, `random` and torch, which environments may draw from."""

import pickle
import random
import sys
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from habitus.core.seeds import derive_seed


class _Generator(NamedTuple):
    get_state: Callable[[], Any]
    set_state: Callable[[Any], object]
    seed: Callable[[int], object]


# By the name of the module. Simulators start without torch, so it is used only where it is loaded.
_GENERATORS = {
    "numpy": _Generator(lambda: np.random.get_state(legacy=False), np.random.set_state, np.random.seed),
    "random": _Generator(random.getstate, random.setstate, random.seed),
    "torch": _Generator(
        lambda: sys.modules["torch"].get_rng_state().numpy(),
        lambda state: sys.modules["torch"].set_rng_state(sys.modules["torch"].from_numpy(state)),
        lambda seed: sys.modules["torch"].default_generator.manual_seed(seed),
    ),
}


class Streams:
    """Inside each of its blocks, the global generators go on from where its last block left them.

    Outside, they are as they were.
    """

    def __init__(self, seed: int, names: Collection[str] = tuple(_GENERATORS)) -> None:
        self._generators = {name: _GENERATORS[name] for name in names if name in sys.modules}
        self._seed, self._own, self._outer = seed, dict[str, Any](), dict[str, Any]()

    def __enter__(self) -> None:
        self._outer = self._states()
        if not self._own:
            self.reseed(self._seed)
        for name, state in self._own.items():
            self._generators[name].set_state(state)

    def __exit__(self, *_: object) -> None:
        self._own = self._states()
        for name, state in self._outer.items():
            self._generators[name].set_state(state)

    def reseed(self, seed: int) -> None:
        """Inside a block, starts the streams anew."""
        for name, generator in self._generators.items():
            generator.seed(derive_seed(seed, name))

    def _states(self) -> dict[str, Any]:
        return {name: generator.get_state() for name, generator in self._generators.items()}


class WatchedStreams(Streams):
    """Adds to `used` the name of each generator that is drawn from, or seeded, inside a block."""

    def __init__(self, seed: int, used: set[str]) -> None:
        super().__init__(seed)
        self._used = used

    def __exit__(self, *_: object) -> None:
        before = self._own
        super().__exit__()
        self._used |= {name for name in before if pickle.dumps(before[name]) != pickle.dumps(self._own[name])}

    def reseed(self, seed: int) -> None:
        super().reseed(seed)
        self._own = self._states()
