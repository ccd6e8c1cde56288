"""The command that trains a run at a URL, each time as on a node with an empty disk."""

import contextlib
import tempfile
import threading
from pathlib import Path

from runs import Training, environment, eventually


class Head(Training):
    def __init__(self, config, run, folder, address):
        disk = Path(tempfile.mkdtemp(dir=folder))
        self._earlier = self._lease(run)
        variables = environment(TMPDIR=str(disk), XDG_CACHE_HOME=str(disk))
        super().__init__(config, disk / "run", "--out", str(run), "--address", address, env=variables, cwd=disk)
        self.out = run

    def until(self, condition, seconds=240):
        """A status says nothing of this head until it has the lease, and has written one of its own."""
        if self._earlier is not None:
            eventually(lambda: self.process.poll() is not None or self._lease(self.out) > self._earlier, seconds)
            stale, self._earlier = self._status(), None
            eventually(lambda: self.process.poll() is not None or self._status() != stale, seconds)
        return super().until(condition, seconds)

    def _status(self):
        with contextlib.suppress(FileNotFoundError):
            return (self.out / "status.json").read_bytes()

    @staticmethod
    def _lease(run):
        return len([*(run / "leases").glob("0*")])


@contextlib.contextmanager
def hold_a_checkpoint(s3):
    """Its pages are written, and the request that would commit it has reached the server, which then refuses it."""
    reached, done = threading.Event(), threading.Event()

    def fault(method, path):
        if method == "PUT" and "/checkpoints/0" in path and not reached.is_set():
            reached.set()
            done.wait()
            return "refused"
        return None

    s3.fault = fault
    try:
        assert reached.wait(240)
        yield
    finally:
        done.set()
