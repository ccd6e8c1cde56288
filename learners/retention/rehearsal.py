"""Behavioural cloning on a reservoir of old states (Wołczyk et al., 2022)."""

from habitus.extend import Context, Recalled, Request
from habitus.learners.retention.cloning import MEMORY, Cloner, CloningKind


class RehearsalConfig(CloningKind):
    """Keeps a fixed number of bytes of old states, with the policy's outputs there, and clones those."""

    def build(self, context: Context) -> Cloner:
        return Cloner(self, context, Request(MEMORY, Recalled(), self.batch_size, balanced=True, for_control=True))
