"""Imported only by the server from which a queue's runs are forked.

A hang-up or a scheduler signals the whole process group. The server has to outlive that, as it is the one that tells
the queue when a run has ended. It ends by itself once the queue and the runs have.
"""

import os
import signal

_blocked = {signal.SIGHUP, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, _blocked)


def _unblock() -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _blocked)
    _blocked.clear()  # What a run's own children block is for that run to say.


os.register_at_fork(after_in_child=_unblock)
