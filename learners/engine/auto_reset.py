"""`control.reset: auto`: keeps the controls of earlier phases, and puts the one that is to learn in the agent's place.

Controls change places by exchanging their values. So the other parts, and compiled updates, see one control throughout.
"""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, cast

import torch
from torch import nn

from habitus.core.numbers import readable
from habitus.core.specs import ActingSpan, PhaseSpec
from habitus.learners.engine.capabilities import Capability
from habitus.learners.engine.kinds import Context
from habitus.learners.engine.parts import Control, Metrics, Moment
from habitus.learners.engine.race import INHERITED, NEW, Choice, Course, Race, episode_returns
from habitus.networks.policies import ActingPolicy

_LAPS_TO_DROP = {True: 2, False: 1}
"""By whether the two learn from each other's steps. If not, every turn of the loser is lost to the winner."""


@dataclass
class _State:
    phase: int = 0
    kept: list[int] = field(default_factory=list)
    """The phase that trained each control of the library. The one that was used longest ago is first."""
    on_trial: list[int] = field(default_factory=list)
    """Those of them that are being tried."""
    origin: int | None = None
    """The one that is inherited."""
    in_place: str = NEW
    """Which control the agent has."""
    extra_updates: int = 0


class AutoReset(nn.Module):
    def __init__(self, context: Context, control: Callable[[], Control], settle: Callable[[], None]) -> None:
        """`settle` readies the agent's control once it has been started."""
        super().__init__()
        self._context, self._control, self._settle = context, control, settle
        self._shares_steps = Capability.REPLAYED_STEPS in context.control.provides()
        self.library = nn.ModuleDict()
        """By the phase that trained it."""
        self.rival: Control | None = None
        """Until the phase is decided, the one of the two controls that the agent does not have."""
        self._state = _State()
        self._race: Race | None = None
        self._choices: list[Choice] = []

    @property
    def controls(self) -> list[Control]:
        """Those that are learning this phase's tasks."""
        return [self._control()] if self.rival is None else [self._control(), self.rival]

    @property
    def inherited(self) -> bool:
        return self._state.in_place == INHERITED

    def keep_control(self) -> None:
        """At the end of a phase. It takes the place of any control of the same tasks."""
        state = self._state
        if self.rival is not None:
            self._decide("was ahead when the phase ended")
        kept = [phase for phase in state.kept if self._tasks(phase) != self._tasks(state.phase)]
        state.kept = [*kept, state.phase][-self._context.control.auto_reset.library :]
        self.library[str(state.phase)] = self._control()
        for phase in set(self.library) - set(map(str, state.kept)):
            del self.library[phase]

    def start_phase(self, phase: PhaseSpec) -> None:
        """The agent has a new control."""
        state, tasks = self._state, self._context.run.tasks
        state.phase, state.origin, state.in_place = phase.index, None, NEW
        spaces = {tasks[task].space for task in phase.weights}
        fitting = [old for old in state.kept if spaces & {tasks[task].space for task in self._tasks(old)}]
        same = [old for old in fitting if self._tasks(old) == phase.weights.keys()]
        if same and not any(tasks[task].drifts for task in phase.weights):
            self._inherit(same[0])
            self._decide("has learned these tasks")
        elif fitting:
            self.rival, state.on_trial = self._spare(), fitting
            self.rival.load_state_dict(self._control().state_dict())
            self._inherit(max(same or fitting))  # The best guess, for evaluations during the trial.
        else:
            self._decide("is the only one for these spaces")

    def acting_spans(self, others: Sequence[ActingSpan]) -> list[ActingSpan]:
        """With those of the other parts. What they would measure in the warm-up becomes a part of the trial."""
        course = self._course
        joining = [span for span in others if span.name and span.stop <= course.trial_steps and self._state.phase]
        spans = [span for span in others if span not in joining]
        if self._state.on_trial:
            players = [(_tried(phase), _tried(phase)) for phase in self._state.on_trial]
            players += [(NEW if span.policy == "control" else span.policy, str(span.name)) for span in joining]
            return [*spans, *course.trial([(NEW, NEW), *players]), *course.lap(0)[:1] * bool(course.laps)]
        return [*spans, *self._turns_to_come()] if self._race or self.inherited else [*others]

    def players(self) -> dict[str, ActingPolicy]:
        if self.rival is None:
            return {}
        controls = {_tried(phase): cast(Control, self.library[str(phase)]) for phase in self._state.on_trial}
        controls |= {self._state.in_place: self._control(), _other(self._state.in_place): self.rival}
        return {name: control.policies()["control"] for name, control in controls.items()}

    def each_learner(self, moment: Moment, updates: int) -> Iterator[bool]:
        """Puts each control that learns from this block in the agent's place, and says whether it is the first."""
        if self._shares_steps:
            self._judge(moment)
        learning = self._learners(moment)
        self._state.extra_updates += updates * len(learning[1:])
        for place, who in enumerate(learning):
            visiting = who != self._state.in_place
            if visiting:
                self._exchange()
            yield not place
            if visiting:
                self._exchange()
        if not self._shares_steps:
            self._judge(moment)

    def measure(self) -> Metrics:
        return {"auto_reset/inherited": float(self.inherited), "auto_reset/extra_updates": self._state.extra_updates}

    def take_choices(self) -> list[Choice]:
        choices, self._choices = self._choices, []
        return choices

    def get_extra_state(self) -> dict[str, Any]:
        return {**asdict(self._state), "race": self._race and asdict(self._race)}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        """Torch calls this before it loads the controls."""
        own = copy.deepcopy(state)
        race = own.pop("race")
        self._state, self._race = _State(**own), race and Race(**race)
        names = [*map(str, self._state.kept)]
        self.library = nn.ModuleDict({n: self.library[n] if n in self.library else self._spare() for n in names})
        self.rival = (self.rival or self._spare()) if self._race or self._state.on_trial else None

    @property
    def _course(self) -> Course:
        run, phase = self._context.run, self._context.run.phases[self._state.phase]
        return Course.of(self._context.control.auto_reset, run, phase, self._context.control.pacing(run, phase))

    def _tasks(self, phase: int) -> set[int]:
        return set(self._context.run.phases[phase].weights)

    def _turns_to_come(self) -> list[ActingSpan]:
        course = self._course
        laps = range(len(self._race.laps), course.laps) if self._race else ()
        return [span for lap in laps for span in course.lap(lap)]

    def _learners(self, moment: Moment) -> list[str]:
        """A control that cannot learn from another's steps learns only from the rounds that it has played."""
        ours = self._state.in_place
        if self._state.on_trial:
            return []
        if self._race and self._shares_steps:
            return [ours, _other(ours)]
        return [span.policy for span in self._turns_to_come() if span.start < moment.position <= span.stop] or [ours]

    def _judge(self, moment: Moment) -> None:
        """Draws the conclusions of the spans that are over."""
        if self._state.on_trial and moment.position >= self._course.trial_steps:
            self._judge_trial(moment)
        while race := self._race:
            lap = self._turns_to_come()[:2]
            if race.leader != self._state.in_place:
                self._exchange()
            if (clear := race.clear(_LAPS_TO_DROP[self._shares_steps])) or not lap:
                self._decide("was far ahead" if clear else "was ahead")
            elif moment.position >= lap[-1].stop:
                new, inherited = self._earned(moment, [str(span.name) for span in lap])
                # A turn whose steps were lost says nothing.
                race.laps.append((race.untrained,) * 2 if math.isnan(new + inherited) else (new, inherited))
            else:
                return

    def _judge_trial(self, moment: Moment) -> None:
        state = self._state
        untrained, *earned = self._earned(moment, [NEW, *map(_tried, state.on_trial)])
        tried = {phase: its for phase, its in zip(state.on_trial, earned, strict=True) if not math.isnan(its)}
        best = max(tried or state.on_trial, key=lambda phase: (tried.get(phase, 0), phase))
        if math.isnan(untrained):
            untrained = min(tried.values(), default=0.0)
        self._inherit(best)
        self._control().explore_afresh()
        state.on_trial, self._race = [], Race(untrained, tried.get(best, untrained))
        listed = ", ".join(f"that of phase {phase} {readable(its)}" for phase, its in sorted(tried.items()))
        self._choices.append(
            Choice(
                f"In the trial, a new control earned {readable(untrained)}, {listed}.",
                {
                    "phase": state.phase,
                    "stage": "trial",
                    "origin": best,
                    "untrained": untrained,
                    "earned": [*tried.items()],
                },
            )
        )
        if not self._shares_steps and self._race.leader == NEW:
            self._exchange()
            self._decide("earned as much in the trial as any of the library")

    def _earned(self, moment: Moment, names: Sequence[str]) -> list[float]:
        spans = [moment.played.get(name, {}) for name in names]
        return episode_returns(spans, self._context.run, self._context.reward_units.units.tolist())

    def _inherit(self, phase: int) -> None:
        control, state = self._control(), self._state
        control.load_state_dict(self.library[str(phase)].state_dict())
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self._context.seed("start control", state.phase))
            control.start_phase(self._context.run.phases[state.phase])
        self._settle()
        state.origin, state.in_place = phase, INHERITED

    def _decide(self, reason: str) -> None:
        state, laps = self._state, self._race.laps if self._race else []
        who = f"that of phase {state.origin}" if self.inherited else "a new one"
        last = (
            f" In their last lap, the new one earned {readable(laps[-1][0])}, and the other {readable(laps[-1][1])}."
            if laps
            else ""
        )
        if self.inherited and state.origin is not None:
            state.kept = sorted(state.kept, key=lambda phase: phase == state.origin)
        facts = {"phase": state.phase, "stage": "decision", "origin": state.origin if self.inherited else None}
        self._choices.append(
            Choice(
                f"The control of phase {state.phase} is {who}, which {reason}.{last}",
                facts | {"laps": laps, "extra_updates": state.extra_updates},
            )
        )
        self.rival, self._race, state.on_trial = None, None, []

    def _exchange(self) -> None:
        assert self.rival is not None
        ours = copy.deepcopy(self._control().state_dict())
        self._control().load_state_dict(self.rival.state_dict())
        self.rival.load_state_dict(ours)
        self._state.in_place = _other(self._state.in_place)

    def _spare(self) -> Control:
        with torch.random.fork_rng(devices=[]):
            return self._context.control.build(self._context).to(self._context.group.device)


def _tried(phase: int) -> str:
    return f"control of phase {phase}"


def _other(who: str) -> str:
    return NEW if who == INHERITED else INHERITED
