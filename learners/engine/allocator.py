"""Keeps the memory of large tensors from one update to the next."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4
"""As glibc's malloc.h numbers its parameters."""


def keep_freed_memory() -> None:
    """glibc would give each large block back, and with images, to fault it in again takes a fifth of an update."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_MAX, 0)
        mallopt(_TRIM_THRESHOLD, 2**30)
