"""Independent seeds for every user of randomness, all derived from the run's seed."""

import zlib

import numpy as np


def derive_seed(seed: int, purpose: str, *indices: int) -> int:
    """A 31-bit seed, which every simulator accepts, for one purpose and one place in the run."""
    sequence = np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), *indices))
    return int(sequence.generate_state(1)[0] >> 1)
