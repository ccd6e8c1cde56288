"""A signal of any length as a fixed number of coefficients: by HiPPO-LegS (Gu et al., 2020), or by plain samples."""

from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.polynomial import legendre

Basis = Literal["legendre", "samples"]


def compress(signal: np.ndarray, count: int, basis: Basis) -> np.ndarray:
    """[count, ...] coefficients of a [time, ...] signal."""
    if basis == "samples":
        return signal[_kept(np.arange(count), len(signal), count)]
    coefficients = np.zeros((count, signal[0].size))
    for seen, value in enumerate(signal.reshape(len(signal), -1)):
        coefficients = absorb(coefficients, seen, value)
    return coefficients.reshape(count, *signal.shape[1:])


def absorb(coefficients: np.ndarray, seen: int, value: np.ndarray) -> np.ndarray:
    """From the [count, width] coefficients of `seen` steps, those of one step more.

    This solves dc/dt = (B f - A c) / t exactly while f stays at `value`. So the result is the projection of the
    signal's staircase on the first Legendre polynomials, with no error from the size of the step.
    """
    steady = np.zeros_like(coefficients)
    steady[0] = value
    return steady + _stretch(len(coefficients), seen) @ (coefficients - steady) if seen else steady


def decoder(times: np.ndarray, lengths: np.ndarray, count: int, basis: Basis) -> np.ndarray:
    """[n, count] weights of the coefficients, for step `times[i]` of a signal of `lengths[i]` steps."""
    if basis == "legendre":
        values: np.ndarray = legendre.legvander((2 * times + 1) / lengths - 1, count - 1)
        return values * np.sqrt(2 * np.arange(count) + 1)
    kept, rows = _kept(np.arange(count), lengths[:, None], count), np.arange(len(times))
    before = np.minimum((kept <= times[:, None]).sum(1) - 1, count - 2)
    share = (times - kept[rows, before]) / np.maximum(1, kept[rows, before + 1] - kept[rows, before])
    weights = np.zeros(kept.shape)
    weights[rows, before], weights[rows, before + 1] = 1 - share, share
    return weights


def expand(coefficients: np.ndarray, length: int, basis: Basis) -> np.ndarray:
    """The whole signal, as well as it can be told."""
    weights = decoder(np.arange(length), np.full(length, length), len(coefficients), basis)
    return np.tensordot(weights, coefficients, 1)


def _kept(index: np.ndarray, length: np.ndarray | int, count: int) -> np.ndarray:
    """The times of evenly spread samples, which include the first step and the last."""
    times: np.ndarray = np.rint(index * (length - 1) / (count - 1)).astype(int)
    return times


@lru_cache(maxsize=1024)
def _stretch(count: int, seen: int) -> np.ndarray:
    from scipy.linalg import expm  # Shards only decode, and start sooner without it.

    scales = np.sqrt(2 * np.arange(count) + 1)
    hippo = np.tril(np.outer(scales, scales), -1) + np.diag(np.arange(count) + 1)
    stretch: np.ndarray = expm(hippo * np.log(seen / (seen + 1)))
    return stretch
