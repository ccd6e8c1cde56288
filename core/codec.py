"""The one byte format: msgpack with arrays, tuples and large integers. Decoding never runs code."""

import hashlib
from typing import Any

import msgpack
import numpy as np

from habitus.core.errors import DamagedDataError

_ARRAY, _TUPLE, _LARGE_INTEGER = 1, 2, 3
_DIGEST_BYTES = hashlib.sha256().digest_size


def encode(value: Any) -> bytes:
    """Bytes for plain Python values and numeric arrays, nested in any way."""
    packed: bytes = msgpack.packb(value, default=_extend, strict_types=True)
    return packed


def decode(data: bytes) -> Any:
    """The inverse of `encode`. Arrays are read-only."""
    try:
        return _unpack(data)
    except (ValueError, TypeError, RecursionError, msgpack.UnpackException) as error:
        raise DamagedDataError(f"the bytes do not decode ({type(error).__name__}: {error})") from None


def seal(value: Any) -> bytes:
    """`encode`, followed by a SHA-256 checksum: the form of every binary file in a run directory."""
    data = encode(value)
    return data + hashlib.sha256(data).digest()


def unseal(data: bytes) -> Any:
    """The inverse of `seal`."""
    body, digest = data[:-_DIGEST_BYTES], data[-_DIGEST_BYTES:]
    if hashlib.sha256(body).digest() != digest:
        raise DamagedDataError("the checksum does not match")
    return decode(body)


def _extend(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return msgpack.ExtType(_ARRAY, msgpack.packb([value.dtype.str, value.shape, value.tobytes()]))
    if isinstance(value, np.number | np.bool_):
        return value.item()
    if isinstance(value, tuple):
        # A marker in the list, because nested extensions would recurse on the C stack without limit.
        return [msgpack.ExtType(_TUPLE, b""), *value]
    if isinstance(value, dict):
        return dict(value)
    if type(value) is int:
        return msgpack.ExtType(_LARGE_INTEGER, hex(value).encode())
    raise TypeError(f"{type(value).__name__} cannot be stored; use numbers, text, containers or arrays")


def _unpack(data: bytes) -> Any:
    return msgpack.unpackb(data, ext_hook=_restore, list_hook=_restore_tuple, strict_map_key=False)


def _restore(code: int, data: bytes) -> Any:
    if code == _ARRAY:
        dtype, shape, raw = msgpack.unpackb(data)
        if not (isinstance(dtype, str) and dtype[1:2] in tuple("biuf") and dtype[2:].isdigit()):
            raise ValueError("an array is not numeric")
        return np.frombuffer(raw, dtype).reshape(shape)
    if code == _TUPLE:
        return tuple
    if code == _LARGE_INTEGER:
        return int(data, 16)
    raise ValueError(f"extension {code} is unknown")


def _restore_tuple(items: list[Any]) -> Any:
    return tuple(items[1:]) if items and items[0] is tuple else items
