"""The process of one run of a comparison. Its plan comes pickled from its parent, so that it can hold tasks and kinds
that a script or a notebook defined."""

import gc
import pickle
import sys
import time

from habitus.core.errors import exiting


def main() -> None:
    began = time.monotonic()
    gc.disable()  # As the `train` command does, while it imports.
    from habitus.orchestration.training import train

    plan, out, address = pickle.load(sys.stdin.buffer)
    gc.freeze()
    gc.enable()
    with exiting():
        train(plan, out, address, in_process=address is None, quiet=False, began=began)


if __name__ == "__main__":
    main()
