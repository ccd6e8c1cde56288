"""`habitus.load`: a stored run, to act with and to evaluate. It needs no Ray."""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from habitus.actors.aiming import aim
from habitus.actors.exporting import Form, export
from habitus.actors.probes import Probe
from habitus.core.errors import InputError, suggest
from habitus.core.manifests import read_json
from habitus.core.paths import Location, Where, location
from habitus.core.settings import composed
from habitus.core.spaces import HISTORY, Arrays, as_array, stack
from habitus.core.task_spec import TaskSpec
from habitus.networks.columns import Columns
from habitus.networks.composition import GPI, Composer
from habitus.networks.policies import ActingPolicy, Aimable
from habitus.networks.preprocessor import Preprocessor
from habitus.networks.snapshots import deserialise, serialise, tensors
from habitus.orchestration.config.files import read_stored_tree
from habitus.orchestration.storage.run_directory import RunDirectory, SavedPolicies
from habitus.orchestration.storage.stored_run import StoredEvaluator, stored_plan, stored_probe, stored_task
from habitus.orchestration.storage.user_modules import UserModules
from habitus.orchestration.storage.writing import write_atomically

_TAKEN = "action"
_OTHER_FORMATS = (".ort", ".safetensors", ".tflite", ".pb", ".h5", ".keras", ".npz", ".mlpackage")


def load(run: Where, *, phase: int | None = None, best: bool = False) -> "Run":
    """The run in a directory, with its latest policies or with those that ended `phase`.

    With `best`, it has the control that was evaluated best in that phase, or in the latest.
    """
    loaded = Run(run, phase=phase, best=best)
    _ = loaded.policies  # Fails now, and not at the first action, if there are none.
    return loaded


class Run:
    """A run's directory, and the policies that it had saved when they were first used."""

    def __init__(self, run: Where, *, phase: int | None = None, best: bool = False) -> None:
        self._directory, self._phase, self._best = RunDirectory.open(run), phase, best
        self._networks: dict[str, ActingPolicy] = {}
        self._states: dict[str, torch.Tensor] = {}
        self._seen: Arrays = {}
        self._batch_states: dict[str, torch.Tensor] = {}
        self._batch_seen: Arrays = {}
        self._generator = torch.Generator()

    @property
    def path(self) -> Location:
        return self._directory.path

    @property
    def summary(self) -> dict[str, Any]:
        """The contents of `summary.json`."""
        return read_json(self._directory.summary)

    @property
    def tasks(self) -> list[str]:
        return [task.name for task in self._saved.tasks]

    @property
    def action_repeat(self) -> int:
        """The steps for which training held each action."""
        return self._action_repeat

    @property
    def policies(self) -> list[str]:
        return list(self._saved.policies)

    def act(
        self,
        observation: Any,
        task: str | None = None,
        *,
        policy: str = "control",
        explore: bool = False,
        mask: Any = None,
        reward: float | None = None,
    ) -> Any:
        """The action for one observation, both as the environment has them.

        `task` is needed if the networks are told the task, have a column for each, or have several spaces.
        Without one, it is taken to be the task that was trained last.
        `mask` is that of the legal actions, if the task has one outside its observations.
        `reward` is that of the last action. A run with `history.steps` needs it, from an episode's second step on.
        In training, each action was held for `action_repeat` steps.
        """
        network, spec, index = self._acting(policy, task, mask is not None)
        seen = spec.take_in(observation, self._seen, mask)
        _remember(spec, seen, self._seen, reward)
        state = self._states.get(policy, network.initial_state()[None])
        action, self._states[policy] = self._decide(network, stack([seen]), index, state, explore)
        self._seen = seen | {_TAKEN: action[0]}
        return spec.action.unpack(action[0])

    def act_batch(
        self,
        observations: Any,
        task: str | None = None,
        *,
        policy: str = "control",
        explore: bool = False,
        masks: Any = None,
        first: Any = None,
        rewards: Any = None,
    ) -> Any:
        """As `act`, for a list of observations or a vector environment's batch. It gives a batch for the latter.

        Each row has its own memory and stack of frames. `first` is true for each row that begins an episode.
        """
        network, spec, index = self._acting(policy, task, masks is not None)
        begun, blank = np.flatnonzero([] if first is None else as_array(first)).tolist(), network.initial_state()
        seen = spec.take_in_batch(observations, self._batch_seen, masks, begun)
        rows = len(next(iter(seen.values())))
        state = self._batch_states.get(policy, blank.repeat(rows, 1))
        if len(state) != rows or (first is not None and np.shape(first) != (rows,)):
            raise InputError(f"this batch has {rows} rows, and first or the last batch had not. Call reset() between.")
        _remember(spec, seen, self._batch_seen, rewards, begun)
        state[begun] = blank
        actions, state = self._decide(network, seen, index, state, explore)
        self._batch_seen = seen | {_TAKEN: actions} if spec.observation.frames > 1 or spec.observation.history else {}
        self._batch_states |= {policy: state} if len(blank) else {}
        return spec.action.unpack_rows(actions)

    def reset(self) -> None:
        """Clears the memory of recurrent policies, the stack of frames and the history, for a new episode."""
        self._states, self._seen, self._batch_states, self._batch_seen = {}, {}, {}, {}

    def evaluate(
        self,
        task: str | Mapping[str, Any] | Callable[..., Any] | None = None,
        *,
        episodes: int | None = None,
        policy: str = "control",
        video: Where | None = None,
    ) -> dict[str, float]:
        """The mean return by task, on the episodes that training evaluated on.

        `task` is the name of one of the run's tasks, or another with the same spaces, as `evaluation.tasks` would
        have it. `video` is a file, ending in .mp4 or .gif, for a film of one episode of each.
        """
        _check_episodes(episodes)
        task = dict(task) if isinstance(task, Mapping) else task
        with self._environments():
            evaluator = StoredEvaluator(self._directory, self._saved, self._snapshot(policy), task)
            if video is not None:
                _save(video, lambda: evaluator.film(Path(str(video))))
            return evaluator.returns(episodes)

    def export(
        self,
        file: Where,
        task: str | None = None,
        *,
        policy: str = "control",
        batched: bool = False,
        mask: bool = False,
    ) -> None:
        """Saves what `act` does on one task: as ONNX if the file's name ends in .onnx, or else for `torch.export.load`.

        A program that is `batched` takes batches of any size. With `mask`, its last input is the legal actions.
        """
        if (suffix := location(file).suffix.lower()) in _OTHER_FORMATS:
            raise InputError(f"{file} should end in .pt2 or .onnx, which are the formats that export writes.")
        network, spec, index = self._acting(policy, task, mask)
        if mask and not spec.mask_source:
            raise InputError(f"{spec.name} was trained without action masks, so it takes none.")
        _save(file, lambda: export(network, spec, index, Form(suffix == ".onnx", batched, mask)))

    def compose(self, reward: Callable[[Any], float], *, episodes: int = 4) -> "Run":
        """A copy whose `gpi` policy seeks another reward, with no more training. The run must have composed.

        `reward` takes an observation as the environment has it. It is fitted on the states that each kept policy
        reaches in `episodes` exploring episodes of the last task.
        """
        if GPI not in self.policies:
            raise InputError(f"{self.path} has no policies to compose. Train with representation.compose.enabled=true.")
        _check_episodes(episodes)
        with self._environments():
            composer, plan = deserialise(self._snapshot(GPI), Composer), stored_plan(self._directory)
            task = stored_task(plan, self._saved, self._saved.last_task)
            aim(composer, task, plan.run.action_repeat, reward, episodes)
        return self._with({GPI: composer})

    def aim(self, observations: Any, rewards: Any, task: str | None = None) -> "Run":
        """A copy whose zero-shot policies seek the reward that some observations are labelled with.

        Those policies are `reward_encodings`, `forward_backward` and `gpi`, as far as the run has them.
        `observations` is a list, or a vector environment's batch, of `task`, which is needed as it is for `act`.
        """
        with self._modules.imported():
            policies = {name: deserialise(snapshot, ActingPolicy) for name, snapshot in self._saved.policies.items()}
        if not (aimable := {name: policy for name, policy in policies.items() if isinstance(policy, Aimable)}):
            raise InputError(f"{self.path} has no zero-shot policy. Train with representation=reward_encodings.")
        index = self._task(task)
        if (spec := self._saved.tasks[index]).observation.history:
            raise InputError("these policies read the rewards in their history, so they cannot be given another.")
        seen, labels = spec.take_in_batch(observations, {}, None, ()), as_array(rewards)
        rows = len(next(iter(seen.values())))
        if labels.shape != (rows,) or labels.dtype.kind not in "biuf" or not np.isfinite(labels).all():
            raise InputError(f"there are {rows} observations, so rewards should be as many finite numbers.")
        with torch.no_grad():
            for policy in aimable.values():
                policy.aim(
                    tensors(seen), torch.full((rows,), self._saved.known_as(index)), torch.tensor(labels).float()
                )
        return self._with(aimable)

    def _with(self, policies: Mapping[str, ActingPolicy]) -> "Run":
        changed = Run(self.path, phase=self._phase)
        snapshots = {name: serialise(policy) for name, policy in policies.items()}
        changed._saved = self._saved.model_copy(update={"policies": self._saved.policies | snapshots})
        return changed

    def probe(self, task: str | None = None) -> Probe:
        """Looks into the control and the default policy on one task, which is needed as it is for `act`."""
        with self._environments():
            return stored_probe(self._directory, self._saved, self._task(task), self._modules)

    @cached_property
    def _saved(self) -> SavedPolicies:
        _ = self._modules  # From now on the program can import them too.
        return self._directory.load_policies(self._phase, self._best)

    @cached_property
    def _modules(self) -> UserModules:
        return UserModules(self._directory)

    @cached_property
    def _action_repeat(self) -> int:
        return int(read_stored_tree(self._directory.config)["action_repeat"])

    @contextlib.contextmanager
    def _environments(self) -> Iterator[None]:
        self._modules.vouch()
        with self._modules.imported():
            yield

    def _snapshot(self, policy: str) -> bytes:
        if policy not in self._saved.policies:
            raise InputError(f"{self.path} has no {policy} policy. {suggest(policy, self.policies)}")
        return self._saved.policies[policy]

    @torch.no_grad()
    def _decide(
        self, network: ActingPolicy, seen: Arrays, task: int, state: torch.Tensor, explore: bool
    ) -> tuple[np.ndarray, torch.Tensor]:
        tasks = torch.full((len(state),), task)
        decision = network(tensors(seen), tasks, state, self._generator if explore else None)
        return decision.action.numpy(), decision.state

    def _acting(self, policy: str, task: str | None, given_mask: bool) -> tuple[ActingPolicy, TaskSpec, int]:
        index = self._task(task)
        if (spec := self._saved.tasks[index]).mask_source and not (spec.shows_mask or given_mask):
            warnings.warn(
                f"{spec.name} was trained with action masks. Without its mask, the policy may take any action, and is "
                "likely to do badly. Give the mask, or train with action_mask: none.",
                stacklevel=3,
            )
        if policy not in self._networks:
            with self._modules.imported():
                self._networks[policy] = deserialise(self._snapshot(policy), ActingPolicy)
        unsure = task is None and not self._saved.contexts
        if unsure and isinstance(self._networks[policy], Columns) and len(self.tasks) > 1:
            raise InputError(f"this policy must be told its task. {suggest('', self.tasks)}")
        if unsure and any(
            module.differs_by_task for module in self._networks[policy].modules() if isinstance(module, Preprocessor)
        ):
            warnings.warn(
                f"Some tasks of this run are normalised apart. No task is given, so it takes {self.tasks[index]}.",
                stacklevel=3,
            )
        return self._networks[policy], spec, self._saved.known_as(index)

    def _task(self, name: str | None) -> int:
        _check_name(name)
        saved, name = self._saved, name and composed(name)
        if name is None and len({task.name if saved.task_input else task.space for task in saved.tasks}) > 1:
            raise InputError(f"this policy must be told its task. {suggest('', self.tasks)}")
        if name is not None and name not in self.tasks:
            raise InputError(f"the policy knows no task {name}. {suggest(name, self.tasks)}")
        return saved.last_task if name is None else self.tasks.index(name)


def _remember(spec: TaskSpec, seen: Arrays, previous: Arrays, reward: Any, first: Sequence[int] = ()) -> None:
    if spec.observation.history and previous:
        rows = previous[HISTORY].shape[:-2]
        if reward is None or np.shape(reward := as_array(reward)) != rows or not np.isfinite(reward).all():
            raise InputError(
                "this policy reads a history, so it needs the finite reward of each last action. Give that, or call "
                "reset() if an episode has begun."
            )
    spec.remember(seen, previous, previous.get(_TAKEN), reward, first)


def _save(file: Where, make: Callable[[], bytes]) -> None:
    path = location(file)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, make())
    except OSError as error:
        raise InputError(f"{file} cannot be written ({error.strerror}).") from None


def _check_name(task: str | None) -> None:
    if not isinstance(task, str | None):
        raise InputError(f"task is {task!r:.60}, but should be the name of one of the run's tasks, as text.")


def _check_episodes(episodes: int | None) -> None:
    if episodes is not None and episodes < 1:
        raise InputError(f"episodes is {episodes}, but should be at least 1.")
