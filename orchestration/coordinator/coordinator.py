"""Drives a run through its phases, from its last checkpoint, for as long as the learners last."""

import contextlib
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace

from habitus.core.errors import RunError, StoppedError
from habitus.core.events import Listener, PhaseEvent
from habitus.core.numbers import readable
from habitus.core.specs import EXPERIENCE
from habitus.learners.engine.learner import Learner, Progress
from habitus.learners.engine.parts import Scalars
from habitus.orchestration.config.plan import Plan
from habitus.orchestration.coordinator.actor_pool import ActorPool
from habitus.orchestration.coordinator.autoscaler import Autoscaler
from habitus.orchestration.coordinator.checkpointing import Checkpointer
from habitus.orchestration.coordinator.contexts import Contexts
from habitus.orchestration.coordinator.curriculum import Curriculum
from habitus.orchestration.coordinator.detection import Detection
from habitus.orchestration.coordinator.epoch import Epoch
from habitus.orchestration.coordinator.evaluations import Evaluations
from habitus.orchestration.coordinator.learner_pool import LearnerPool
from habitus.orchestration.coordinator.ledger import Ledger
from habitus.orchestration.coordinator.monitor import Monitor
from habitus.orchestration.coordinator.shard_pool import ShardPool
from habitus.orchestration.runtime.fleet import Fleet
from habitus.orchestration.runtime.hosts import Runtime
from habitus.orchestration.storage.checkpoints import Checkpoint, CheckpointStore
from habitus.orchestration.storage.run_directory import RunDirectory
from habitus.orchestration.storage.start_from import inheritance
from habitus.orchestration.telemetry.callbacks import Callbacks
from habitus.orchestration.telemetry.events import Events
from habitus.orchestration.telemetry.logs import Logs
from habitus.orchestration.telemetry.progress import Display


class Coordinator:
    """One epoch of a run. All its roles start with it and end with it."""

    def __init__(
        self,
        plan: Plan,
        directory: RunDirectory,
        runtime: Runtime,
        events: Events,
        display: Display,
        callbacks: Callbacks,
        stopping: Callable[[], bool],
    ) -> None:
        self._directory, self._events, self._stopping = directory, events, stopping
        self.store = CheckpointStore(directory.checkpoints)
        self._resumed, self._replay_whole = self.store.load(
            lambda problem: events.record("checkpoint_rejected", f"Warning: {problem}.")
        )
        saved = self._resumed
        number = directory.next_epoch()
        not_taken = saved.ledger.get("not_taken", ()) if saved else ()
        hidden = saved.hidden if saved else {}
        if changes := hidden.get("changes"):
            plan = replace(plan, changes=changes)
        ledger = _new_ledger(plan, saved.agent_phase if saved else 0, number, 0, not_taken)
        if saved:
            ledger.load_state_dict(saved.ledger)
        events.step = ledger.steps
        self._closed = bool(saved and saved.closed)
        callbacks.load_state_dict(saved.callbacks if saved else {})
        logs = Logs(directory, events, number, saved)
        hidden_phase = plan.run.phases[saved.phase if saved else 0] if plan.hides_phases else None
        curriculum = Curriculum(plan, hidden_phase or ledger.phase, saved.curriculum if saved else {})
        contexts = Contexts(hidden.get("contexts", {}))
        self.epoch = Epoch(
            number, plan, Fleet(runtime), events, logs, callbacks, curriculum, ledger, hidden_phase, contexts
        )
        self.monitor = Monitor(self.epoch, directory, display)
        self._autoscaler = Autoscaler(self.epoch, directory)
        self._checkpointed_at = time.monotonic()
        self._updates_before_phase = ledger.updates

    @property
    def _plan(self) -> Plan:
        return self.epoch.plan

    def run(self) -> None:
        """Returns when the run is finished. Raises `StoppedError`, after a checkpoint, when it is asked to stop."""
        with contextlib.closing(self.epoch.logs), contextlib.closing(self.epoch.fleet):
            with self.monitor.timing("starting"):
                self._start_roles(self._resumed)
            try:
                self._run_phases()
            except StoppedError:
                saved = self._checkpoint()
                assert saved
                # Steps that came in after the cut will be taken again, so they are not to be reported.
                self.epoch.ledger.load_state_dict(saved.ledger)
                self._events.step = self.epoch.ledger.steps
                self.monitor.summarise(finished=False)
                raise

    def _start_roles(self, saved: Checkpoint | None) -> None:
        epoch = self.epoch
        self._learners = learners = LearnerPool(epoch)
        if not epoch.fleet.runtime.private:  # Learners go first, or actors could take the room that they need.
            self._wait(lambda: all(worker.identity for worker in learners.workers), "room for the learners")
        self._shards = ShardPool(epoch, self.store)
        self._evaluations = Evaluations(epoch, self._directory, saved.evaluations if saved else {})
        self._actors = ActorPool(epoch, self._shards)
        detector, state = self._plan.detector, saved.hidden.get("detection", {}) if saved else {}
        self._detection = detection = Detection(epoch, detector, state) if detector else None
        self._autoscaler.manage(self._actors, learners)
        self.monitor.follow(learners, self._shards, self._actors, self._evaluations, detection)
        self._checkpointer = Checkpointer(
            epoch, self.store, learners, self._shards, self._actors, self._evaluations, detection, self._wait_regardless
        )
        self._wait(lambda: all(worker.ready for worker in learners.workers), "the learners to start")
        learners.connect()
        if saved:
            learners.call(Learner.load, saved.learner)
        elif snapshots := inheritance(self._plan):
            learners.call(Learner.inherit, snapshots)
        learners.refresh()
        self._wait(lambda: learners.idle and self._shards.whole, "the learners and shards to start")
        self._wait(lambda: not detection or detection.idle, "the watcher to start")
        self._evaluations.start()  # Last, since no role waits for it, and its imports would slow theirs.
        self._checkpointed_at = time.monotonic()

        ledger, facts = epoch.ledger, {"epoch": epoch.number, "device": learners.device, **asdict(learners.execution)}
        if saved is None:
            self._events.record("started", None, **facts)
            self._announce_phase()
            return
        message = f"Resumed at step {ledger.steps:,}."
        self._events.record("resumed", message, **facts, updates=ledger.updates, replay=self._shards.counts())
        if not self._replay_whole:
            self._events.record(
                "replay_lost",
                "WARNING: resumed without all of the replay. The experience of earlier phases can never be "
                "collected again, and this phase warms up anew.",
            )
            ledger.warm_up()

    def _run_phases(self) -> None:
        """Where phases are hidden, the true one and the agent's each end when they will, and otherwise together."""
        epoch = self.epoch
        while True:
            ended_before = self._closed and self._evaluations.idle
            if not self._closed:
                self._train()
                with self.monitor.timing("consolidating"):
                    self._close_phase()
            if not ended_before and epoch.ledger.steps == epoch.stop:
                with self.monitor.timing("evaluating"):
                    self._end_phase()
            following, ends = epoch.phase.index + (epoch.ledger.steps == epoch.stop), self._take_ending()
            if following == len(self._plan.run.phases):
                break
            if ends == "run" or epoch.callbacks.stopping or following == self._plan.stop_after:
                raise StoppedError
            self._open_phase(following)
            self._checkpoint()
        self._checkpoint()

    def _take_ending(self, keep: bool = False) -> str | None:
        """What a callback has asked to end."""
        callbacks, hidden = self.epoch.callbacks, self._plan.hides_phases
        ends, callbacks.ends = callbacks.ends, callbacks.ends if keep and not hidden else None
        if ends and hidden:
            raise RunError(f"a callback has called end_{ends}, and a hidden phase cannot end early. Call stop instead.")
        return ends

    def _train(self) -> None:
        ledger = self.epoch.ledger
        while not (ledger.done or ledger.steps == self.epoch.stop < ledger.stop):
            if self._stopping():
                raise StoppedError
            if time.monotonic() - self._checkpointed_at > self._plan.config.checkpoint.every_seconds:
                self._checkpoint(meanwhile=self._advance)
            self._advance()

    def _advance(self) -> None:
        """Grants all that the ledger allows, and acts on the answers that come."""
        ledger, learners = self.epoch.ledger, self._learners
        self._evaluate_when_due()
        if self._detection and self._detection.context != self.epoch.context:
            ledger.end_early()
        if self._take_ending(keep=True) and ledger.end_early():
            cause = "Its return" if self._evaluations.reached else "A callback"
            message = f"{cause} ends phase {ledger.phase.index} at step {ledger.stop:,}."
            self._events.record("phase_shortened", message, phase=ledger.phase.index, stop=ledger.stop)
        if shards := self._shards.view():
            if self._shards.whole and ledger.owed_updates and not shards.rows()[EXPERIENCE]:
                self._events.record("warm_up", "Replay is empty, so the phase warms up again.")
                ledger.warm_up()
            learners.grant(shards)
            if self.epoch.fleet.heard_all and not (self._detection and self._detection.behind):
                self._actors.grant(learners.acting_weights, learners.broadcast.spans)
        self._poll(None)
        self._finish_calls()
        if self._detection and (shards := self._shards.view()):
            self._detection.watch(shards)
            self._finish_calls()

    def _finish_calls(self) -> None:
        while self.epoch.fleet.runtime.serial and any(worker.calls for worker in self.epoch.fleet.workers):
            self._poll(None)

    def _evaluate_when_due(self) -> None:
        self._finish_evaluating()  # What a checkpoint left pending.
        self._evaluations.when_due(self._learners.broadcast)
        self._finish_evaluating()

    def _finish_evaluating(self) -> None:
        """In one thread nothing goes on between an evaluation's slices, since the clock decides where they end."""
        if self.epoch.fleet.runtime.serial and not self._evaluations.idle:
            with self.monitor.timing("evaluating"):
                self._wait(lambda: self._evaluations.idle, f"the evaluation of step {self._evaluations.horizon:,}")

    def _close_phase(self) -> None:
        """No step or update is in flight, and none starts until the next phase is open."""
        ledger, learners, evaluations = self.epoch.ledger, self._learners, self._evaluations
        self._evaluate_when_due()
        learners.refresh()
        self._checkpoint()  # So that a loss during the consolidation costs no steps.
        self._wait(lambda: self._shards.whole, "the shards, to end the phase")

        # From here to `_closed`, the state is not one to checkpoint, so a request to stop has to wait.
        if truly_ends := ledger.steps == self.epoch.stop:
            evaluations.submit(ledger.steps, learners.broadcast, ["control"])
        consolidated = self._consolidate() if ledger.done else {}
        learners.refresh()
        self._shards.refresh()
        self._wait_regardless(lambda: learners.idle and self._shards.idle, "the learners' weights")
        if truly_ends:
            policies = learners.broadcast.policies
            evaluations.submit(ledger.steps, learners.broadcast, [name for name in policies if name != "control"])
            self._save_policies(self.epoch.phase.index)
        self._save_policies(None)
        self.epoch.logs.gather(consolidated)
        self.monitor.log()
        self._closed = True
        self._checkpoint()  # What consolidation wrote to the shards cannot be made again once the control is reset.

    def _end_phase(self) -> None:
        ledger, evaluations = self.epoch.ledger, self._evaluations
        self._wait(lambda: evaluations.idle, "the evaluation that ends the phase")
        returns = ", ".join(f"{name} {readable(value)}" for name, value in evaluations.returns.items())
        self._events.record(
            "phase_ended",
            f"Phase {self.epoch.phase.index} ended at step {ledger.steps:,}. Returns: {returns}.",
            phase=self.epoch.phase.index,
            updates=ledger.updates,
            returns=evaluations.returns,
        )
        self._events.publish(Listener.on_phase_end, self._phase_event())

    def _consolidate(self) -> Scalars:
        """Returns the last value of each metric."""
        metrics: Scalars = {}
        phase, shards = self.epoch.ledger.phase, self._shards.view()
        assert shards
        branch = self._directory.read(self._directory.manifest).get("branch", {})
        done = branch["consolidated"] if branch.get("phase") == phase.index else []
        while True:
            answers: list[Progress | None] = []
            self._learners.call(Learner.consolidate, phase, shards, done, then=answers.append)
            self._wait_regardless(lambda: self._learners.idle, "the learners to consolidate the phase")
            if answers[0] is None:
                return metrics
            self.monitor.advanced()
            self._learners.note(answers[0])
            metrics |= answers[0].report.metrics

    def _open_phase(self, index: int) -> None:
        """`index` is that of the true phase, which may be the present one."""
        epoch, begins = self.epoch, index != self.epoch.phase.index
        self._closed = False
        epoch.logs.forget()
        if epoch.ledger.done:
            self._open_agent_phase()
        if begins:
            epoch.hidden_phase = epoch.hidden_phase and self._plan.run.phases[index]
            epoch.curriculum.start_phase(epoch.phase)
            epoch.contexts.start_phase(epoch.phase)
            self._announce_phase()

    def _open_agent_phase(self) -> None:
        epoch, learners, ended = self.epoch, self._learners, self.epoch.ledger
        if self._detection:
            epoch.plan = replace(self._plan, changes=(*self._plan.changes, (ended.steps, self._detection.context)))
        epoch.ledger = _new_ledger(
            self._plan, ended.phase.index + 1, epoch.number, ended.updates, ended.not_taken.items()
        )
        phase, run, self._updates_before_phase = epoch.ledger.phase, self._plan.agent_run, ended.updates
        self._shards.start_phase()
        learners.call(Learner.start_phase, phase, self._plan.in_phase(phase.index).kinds, run)
        learners.refresh()
        self._wait_regardless(lambda: learners.idle and self._shards.idle, "the roles to begin the phase")
        if (context := epoch.context) is not None:
            known = any(context in earlier.weights for earlier in run.phases[: phase.index])
            message = f"At step {phase.start:,}, the agent {'returns to' if known else 'enters'} context {context}."
            self._events.record("context_entered", message, agent_phase=phase.index, context=context, known=known)

    def _announce_phase(self) -> None:
        event = self._phase_event()
        message = f"Phase {event.phase}: {', '.join(event.tasks)}, for {self.epoch.phase.steps:,} steps."
        self._events.record("phase_started", message, phase=event.phase, tasks=event.tasks)
        self._events.publish(Listener.on_phase_start, event)

    def _phase_event(self) -> PhaseEvent:
        phase, tasks = self.epoch.phase, self._plan.run.tasks
        return PhaseEvent(self.epoch.ledger.steps, phase.index, tuple(tasks[task].name for task in phase.weights))

    def _checkpoint(self, meanwhile: Callable[[], None] | None = None) -> Checkpoint | None:
        """Tries until one is committed, unless there is work to do `meanwhile`."""
        previous = self.store.latest
        while self.store.latest is previous:
            with self.monitor.timing("checkpointing"):
                writing = self._checkpointer.cut(self._closed)
                # A control that was reset and has had no update is no policy to offer as the latest.
                if self.epoch.ledger.updates > self._updates_before_phase:
                    self._save_policies(None)
                for _ in writing or ():
                    if meanwhile:
                        with self.monitor.timing("training"):
                            meanwhile()
                    else:
                        self._poll("the shards to send a checkpoint", evaluating=False)
            if meanwhile and self.store.latest is previous:
                return None
        self._checkpointed_at = time.monotonic()
        self.monitor.summarise(finished=False)
        return self.store.latest

    def _save_policies(self, phase: int | None) -> None:
        ledger, policies = self.epoch.ledger, self._learners.broadcast.policies
        self._directory.save_policies(self.epoch.saved(ledger.steps, policies), phase)

    def _wait(self, condition: Callable[[], bool], what: str) -> None:
        while not condition():
            if self._stopping():
                raise StoppedError
            self._poll(what)

    def _wait_regardless(self, condition: Callable[[], bool], what: str) -> None:
        while not condition():
            self._poll(what, evaluating=False)

    def _poll(self, waiting_for: str | None, evaluating: bool = True) -> None:
        """In one thread, to hear the evaluator is to play its next slice, which a checkpoint is not to wait for."""
        fleet = self.epoch.fleet
        fleet.excuse(self.epoch.callbacks.take_seconds())
        paused = fleet.runtime.serial and not evaluating
        fleet.poll([worker for worker in fleet.workers if worker is not self._evaluations.worker] if paused else None)
        self._autoscaler.tick()
        self.monitor.tick(waiting_for)


def _new_ledger(plan: Plan, index: int, epoch: int, updates: int, not_taken: Iterable[tuple[int, int]]) -> Ledger:
    phase = plan.agent_run.phases[index]
    return Ledger(phase, plan.pacing(phase), epoch, updates, not_taken, plan.run.steps if plan.detector else None)
