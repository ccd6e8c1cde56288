"""A runtime in one thread whose calls run late, in a random order, and whose roles die at random.

It reaches in seconds the interleavings that a real cluster would take hours to.
"""

import random
from collections import Counter, deque

from habitus.core.errors import PeerLostError
from habitus.orchestration.runtime.hosts import Host, LocalRuntime


class Call:
    def __init__(self, peer, method, arguments):
        self.peer, self.method, self.arguments = peer, method, arguments
        self.done, self.value, self.error = False, None, None

    def result(self):
        while not self.done:
            self.peer.work()
        if self.error:
            raise self.error
        return self.value


class Peer:
    def __init__(self, runtime):
        self.runtime, self.host, self.queue, self.dead, self.role = runtime, Host(), deque(), False, None

    def call(self, method, *arguments):
        method = method.__name__
        if method == "build":
            self.role = arguments[0].func.__name__
        self.queue.append(call := Call(self, method, arguments))
        return call

    def work(self):
        call = self.queue.popleft()
        self.runtime.maybe_kill(self, call.method)
        try:
            if not self.dead:
                call.value = self.host.dispatch(call.method, *call.arguments)
        except PeerLostError as error:
            call.error = error
        self.runtime.maybe_kill(self, call.method)  # The work is done, but nobody hears of it.
        call.done, call.error = True, PeerLostError("killed") if self.dead else call.error


class FlakyRuntime(LocalRuntime):
    serial = False

    def __init__(self, seed, chances):
        """`chances` gives, by method, how likely a role is to die just before a call, and just after."""
        self.rng, self.chances, self.peers, self.kills = random.Random(seed), chances, [], Counter()
        self.now = 0.0
        """A clock that only waiting moves. With it in place of the real one, a seed fixes every interleaving."""

    def sleep(self, seconds):
        self.now += seconds

    def maybe_kill(self, peer, method):
        if not peer.dead and self.rng.random() < self.chances.get(method, 0):
            peer.dead = True
            self.kills[peer.role] += 1

    def start(self, needs):
        self.peers.append(Peer(self))
        return self.peers[-1]

    def kill(self, peer, suspect=None):
        peer.dead = True
        self.peers.remove(peer)

    def wait(self, futures, seconds):
        self.sleep(0.001)
        for _ in range(self.rng.randrange(1, 4)):
            if busy := [peer for peer in self.peers if peer.queue]:
                self.rng.choice(busy).work()
        return [future for future in futures if future.done and self.rng.random() < 0.7]
