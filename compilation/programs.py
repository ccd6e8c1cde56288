"""Runs each kind of update in the fastest way that is allowed: eagerly, compiled, or as a CUDA graph."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial

import torch
from torch import Tensor

from habitus.compilation.c.program import CProgram
from habitus.compilation.cache import CompileError
from habitus.compilation.cuda_graphs import CudaGraph, Function
from habitus.compilation.execution import Execution
from habitus.compilation.inductor import Compilation
from habitus.compilation.recorder import NotRepeatableError, Recording, define, record

Update = Callable[[], dict[str, Tensor]]
"""Makes one update, and returns what it logs."""
Logged = tuple[tuple[str, ...], Tensor]
"""Names, and a vector of their means."""


def run_eagerly(update: Update) -> Logged:
    logs = update()
    return tuple(logs), torch.stack([value.detach().float().mean() for value in logs.values()] or [torch.zeros(())])


class Programs:
    """Updates with one mode and key must be the same operations on the same state, whatever their arguments."""

    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        self._programs: defaultdict[Hashable, dict[Hashable, _Program]] = defaultdict(dict)
        self._compilations: dict[tuple[str, str], Compilation] = {}
        self._may_compile = execution.compile
        self._replaced: list[Function | None] = []
        """To free one CUDA graph frees cuBLAS's workspace, which the others still use. So all are freed together."""
        self.problems: list[str] = []
        """Why updates are slower than they could be."""

    def for_mode(
        self, mode: Hashable, verify: bool = False
    ) -> Callable[[Hashable, Update, Sequence[Tensor]], Logged] | None:
        """What makes an update, given its key and the tensors that it reads. None if all run eagerly.

        With `verify`, it records each key's next update again, to see that it is still the same operations.
        """
        if not (self._may_compile or self._execution.cuda_graphs):
            return None
        for program in self._programs[mode].values() if verify else ():
            program.trusted = False
        return partial(self._run, self._programs[mode], verify)

    def forget(self) -> None:
        """Must follow any change in which tensors the updates work on."""
        self._programs.clear()
        self._replaced.clear()

    def take_problems(self) -> list[str]:
        problems = self.problems.copy()
        self.problems.clear()
        return problems

    def close(self) -> None:
        self.forget()
        while self._compilations:
            self._compilations.popitem()[1].close()

    def _run(
        self,
        programs: dict[Hashable, "_Program"],
        verify: bool,
        key: Hashable,
        update: Update,
        arguments: Sequence[Tensor],
    ) -> Logged:
        if key not in programs:
            programs[key] = self._prepare(update, arguments)
            programs[key].trusted = not verify
        program = programs[key]
        if not program.trusted and program.recording.source:
            program.trusted = True
            if not program.recording.equals(self._record(update, arguments)[0]):
                self.problems.append(
                    "an update runs eagerly, because a number in it has changed although its part is repeatable. "
                    "Keep such a number in a buffer, and change that in place"
                )
                self._replaced.append(program.function)
                programs[key] = program = _Program(Recording("", [], []), ())
        if program.compilation and (self._execution.wait_for_compiler or program.compilation.done):
            self._install(program, program.compilation.result)
        if program.function is None:
            return run_eagerly(update)
        try:
            values = program.function(program.recording.inputs(arguments))
        except RuntimeError as error:
            if program.proven:
                raise
            self.problems.append(f"an update runs eagerly, because its compiled code failed ({error})")
            self._replaced.append(program.function)
            program.function = None
            return run_eagerly(update)
        program.proven = True
        return program.names, values

    def _record(self, update: Update, arguments: Sequence[Tensor]) -> tuple[Recording, tuple[str, ...]]:
        """With the names of what it logs. The recording is empty if the update cannot be repeated."""
        logged: list[Logged] = []

        def once() -> Tensor:
            logged.append(run_eagerly(update))
            return logged[0][1]

        try:
            return record(once, arguments), logged[0][0]
        except NotRepeatableError as error:
            self.problems.append(f"an update runs eagerly, because {error}")
            return Recording("", [], []), ()

    def _prepare(self, update: Update, arguments: Sequence[Tensor]) -> "_Program":
        recording, names = self._record(update, arguments)
        if not recording.source:
            return _Program(recording, names)
        program, inputs = _Program(recording, names), recording.inputs(arguments)
        if self._execution.cuda_graphs:
            replay = define(recording.source)
            program.function = CudaGraph(lambda inputs: replay(*inputs), len(recording.used), self.problems)
        if self._may_compile and not inputs[0].is_cuda:
            self._install(program, lambda: CProgram(recording, arguments, self._execution.threads))
        elif self._may_compile:
            # A control that is reset has new tensors, but its code may still be on its way.
            work = recording.source, str([tensor.shape for tensor in inputs])
            if work not in self._compilations:
                self._compilations[work] = Compilation(recording.source, inputs)
            program.compilation = self._compilations[work]
        return program

    def _install(self, program: "_Program", compiled: Callable[[], Function]) -> None:
        program.compilation = None
        try:
            function = compiled()
        except CompileError as error:
            if self._may_compile:
                self.problems.append(f"updates run uncompiled, because compiling failed ({error})")
            self._may_compile = False
        else:
            captured, program.proven = self._execution.cuda_graphs, False
            self._replaced.append(program.function)
            program.function = CudaGraph(function, len(program.recording.used), self.problems) if captured else function


class _Program:
    def __init__(self, recording: Recording, names: tuple[str, ...]) -> None:
        self.recording, self.names = recording, names
        self.function: Function | None = None
        self.compilation: Compilation | None = None
        self.trusted = True
        """Whether the update is known to be what was recorded."""
        self.proven = False
        """Whether `function` has run."""
