import math
from fractions import Fraction

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from habitus.core import codec
from habitus.core.specs import ActingSpan, Pacing, PhaseSpec
from habitus.orchestration.coordinator.ledger import Ledger


class Accounts(RuleBasedStateMachine):
    """Grants, deliveries, losses and restarts in any order, beside a plain list of the stored steps."""

    @initialize(
        steps=st.integers(1, 200),
        warmup=st.integers(0, 60),
        ratio=st.sampled_from([None, "0.01", "0.3", "1", "256"]),
        lag=st.sampled_from([0, 1, 7, 100]),
    )
    def begin(self, steps, warmup, ratio, lag):
        self.phase = PhaseSpec(index=1, start=50, stop=50 + steps, weights={0: 1})
        self.pacing = Pacing(warmup_steps=warmup, updates_per_step=ratio and float(ratio))
        self.ledger = Ledger(self.phase, self.pacing, epoch=0, updates=9)
        self.ratio, self.lag = ratio and Fraction(ratio), lag
        self.stored, self.grants, self.old, self.blocks = [], [], [], []

    def due(self, steps):
        return 9 + math.floor(max(0, steps - self.pacing.warmup_steps) * self.ratio)

    @rule(most=st.integers(1, 40))
    def grant_steps(self, most):
        ahead = len(self.stored) + sum(grant.stop - grant.start for grant in self.grants)
        if grant := self.ledger.grant_steps(most, self.lag):
            assert 0 < grant.stop - grant.start <= most
            assert set(range(50, grant.floor)) <= set(self.stored)
            assert self.ratio is None or self.due(ahead - self.lag) <= self.ledger.updates
            self.grants.append(grant)

    @precondition(lambda self: self.grants)
    @rule(which=st.integers(0, 9), share=st.sampled_from([0, 0.5, 1, 1]))
    def deliver(self, which, share):
        grant = self.grants.pop(which % len(self.grants))
        count = int(share * (grant.stop - grant.start))
        assert self.ledger.settle(grant, count)
        self.stored += range(grant.start, grant.start + count)
        self.old.append(grant)

    @precondition(lambda self: self.old)
    @rule(which=st.integers(0, 99))
    def a_zombie_delivers(self, which):
        assert not self.ledger.settle(self.old[which % len(self.old)], 1)

    @rule(most=st.integers(1, 3000))
    def grant_updates(self, most):
        if count := self.ledger.grant_updates(most):
            self.blocks.append(count)

    @precondition(lambda self: self.blocks)
    @rule(made=st.booleans())
    def finish_updates(self, made):
        count = self.blocks.pop(0)
        self.ledger.settle_updates(count, count * made)

    @rule()
    def restart(self):
        state = codec.decode(codec.encode(self.ledger.state_dict()))
        self.old, self.grants, self.blocks = self.old + self.grants, [], []
        self.ledger = Ledger(self.phase, self.pacing, epoch=1 + max((grant.epoch for grant in self.old), default=0))
        self.ledger.load_state_dict(state)

    @invariant()
    def nothing_is_counted_twice_or_updated_early(self):
        assert self.ledger.steps - 50 == len(self.stored) == len(set(self.stored))
        assert self.ratio is None or self.ledger.updates + sum(self.blocks) <= self.due(len(self.stored))

    def teardown(self):
        """However it stands, it can be finished, on its exact budgets."""
        if not hasattr(self, "ledger"):
            return
        while not self.ledger.done:
            self.grant_steps(16), self.grant_updates(3000)
            assert self.grants or self.blocks, "deadlock"
            while self.grants:
                self.deliver(0, 1)
            while self.blocks:
                self.finish_updates(True)
        assert sorted(self.stored) == list(range(50, self.phase.stop))
        assert self.ratio is None or self.ledger.updates == self.due(self.phase.steps)


TestAccounts = Accounts.TestCase


def test_a_new_warm_up_writes_off_what_is_owed():
    ledger = Ledger(PhaseSpec(index=0, start=0, stop=1000, weights={0: 1}), Pacing(warmup_steps=100), 0)
    ledger.settle(ledger.grant_steps(500, lag=1000), 500)
    assert ledger.owed_updates == 400
    ledger.warm_up()
    assert (ledger.owed_updates, ledger.next_span([span := ActingSpan("a", 0, 30)])) == (0, (span, 30))
    ledger.settle(ledger.grant_steps(130, lag=0), 130)
    assert ledger.owed_updates == 30


def test_the_later_of_two_spans_counts_and_what_each_named_one_earned_survives_a_restart():
    phase, pacing = PhaseSpec(index=0, start=0, stop=50, weights={0: 1}), Pacing(warmup_steps=20, updates_per_step=None)
    ledger, restarted = Ledger(phase, pacing, epoch=0), Ledger(phase, pacing, epoch=1)
    spans = [ActingSpan("a", 0, 20, "first"), ActingSpan("b", 10, 20, "second"), ActingSpan("c", 20)]
    for reward in range(10):
        ledger.earn(ledger.next_span(spans)[0].name or "", {0: (5, 5 * reward)})
        ledger.grant_steps(5, lag=0)
    restarted.load_state_dict(codec.decode(codec.encode(ledger.state_dict())))
    assert restarted.earnings == {"first": {0: 0.5}, "second": {0: 2.5}}


def test_earnings_are_kept_by_task_and_the_pooled_ones_of_the_first_release_load():
    phase, pacing = PhaseSpec(index=0, start=0, stop=50, weights={0: 0.5, 3: 0.5}), Pacing(warmup_steps=20)
    ledger = Ledger(phase, pacing, epoch=0)
    ledger.earn("trial", {0: (4, 4), 3: (1, 100)})
    ledger.earn("trial", {3: (3, 0)})
    assert ledger.earnings == {"trial": {0: 1, 3: 25}}
    ledger.load_state_dict(ledger.state_dict() | {"task_earned": [], "earned": {"trial": (8, 104)}})
    assert ledger.earnings == {"trial": {0: 13, 3: 13}}
