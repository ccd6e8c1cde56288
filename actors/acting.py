"""Runs a policy on arrays: eagerly, and once it has been called often enough, as compiled code."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from habitus.compilation.c.program import CProgram
from habitus.compilation.cache import CompileError
from habitus.compilation.recorder import NotRepeatableError, record
from habitus.core.spaces import Arrays
from habitus.networks.policies import ActingPolicy, Decision
from habitus.networks.snapshots import Reloader, deserialise, tensors

_CALLS_BEFORE_COMPILING = 100

Decide = Callable[[Arrays, np.ndarray, np.ndarray], tuple[Arrays, np.ndarray]]
"""From observations, tasks and recurrent states to the actions with their extras, and the next states."""


class Acting:
    """One policy at a time. Its code lasts while new weights can be loaded into the same network."""

    def __init__(self, generator: torch.Generator | None, compiles: bool, threads: int) -> None:
        self._generator, self._compiles, self._threads = generator, compiles, threads
        self._policy: ActingPolicy | None = None
        self._compiled: dict[int, Decide] = {}
        self._reloader: Reloader | None = None
        self._calls = 0
        self.usual_rows = 0
        """The size of batch that is worth compiling for."""

    def load(self, snapshot: bytes) -> None:
        if self._reloader and self._reloader.load(snapshot):
            return
        policy = deserialise(snapshot, ActingPolicy, self._policy)
        if policy is not self._policy:
            self._policy, self._compiled, self._calls = policy, {}, 0
            self._reloader = Reloader(policy) if _is_built_in(policy) else None
        self.initial_state = policy.initial_state().numpy(force=True)

    def decide(self, observation: Arrays, task: np.ndarray, state: np.ndarray) -> tuple[Arrays, np.ndarray]:
        """What it returns is the caller's to keep."""
        if compiled := self._compiled.get(len(task)):
            return compiled(observation, task, state)
        if self._compiles and len(task) == self.usual_rows:
            self._calls += 1
            if self._calls > _CALLS_BEFORE_COMPILING:
                self._compiled[len(task)] = self._compile(observation, task, state)
        return self._eagerly(observation, task, state)

    def _eagerly(self, observation: Arrays, task: np.ndarray, state: np.ndarray) -> tuple[Arrays, np.ndarray]:
        with torch.inference_mode():
            decision = self._forward(tensors(observation), torch.from_numpy(task), torch.from_numpy(state))
        outputs = {**decision.extras, "action": decision.action}
        return {name: output.numpy().copy() for name, output in outputs.items()}, decision.state.numpy().copy()

    def _forward(self, observation: dict[str, Tensor], task: Tensor, state: Tensor) -> Decision:
        assert self._policy
        decision: Decision = self._policy(observation, task, state, self._generator)
        return decision

    def _compile(self, observation: Arrays, task: np.ndarray, state: np.ndarray) -> Decide:
        if not (self._policy and _is_built_in(self._policy)):
            return self._eagerly
        columns, names = [*observation], list[str]()
        arguments = [torch.tensor(array) for array in (*observation.values(), task, state)]

        @torch.no_grad()
        def forward() -> list[Tensor]:
            decision = self._forward(dict(zip(columns, arguments, strict=False)), *arguments[-2:])
            names.extend([*decision.extras, "action"])
            return [*decision.extras.values(), decision.action, decision.state]

        try:
            recording = record(forward, arguments, self._generator)
            program = CProgram(recording, arguments, self._threads)
        except (NotRepeatableError, CompileError):  # Where there is no compiler, the learner says so.
            return self._eagerly
        places = [(index, place.numpy()) for index, place in zip(recording.used, program.arguments, strict=True)]
        *results, next_state = (result.numpy() for result in program.results)
        outputs = [*zip(names, results, strict=True)]

        def decide(observation: Arrays, task: np.ndarray, state: np.ndarray) -> tuple[Arrays, np.ndarray]:
            given = [*map(observation.__getitem__, columns), task, state]
            for index, place in places:
                place[...] = given[index]
            program.run()
            return {name: output.copy() for name, output in outputs}, next_state.copy()

        return decide


def _is_built_in(policy: ActingPolicy) -> bool:
    """A user's module may keep a count in Python, or leave torch where no recording follows, or hook its loading."""
    return all(type(module).__module__.startswith(("habitus.", "torch.")) for module in policy.modules())
