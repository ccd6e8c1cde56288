"""The files that hold pages of replay. Each is called after its SHA-256, so it never changes."""

import hashlib

from habitus.core.errors import DamagedDataError
from habitus.core.paths import Location


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def read_page(folder: Location, digest: str) -> bytes:
    try:
        data = (folder / digest).read_bytes()
    except FileNotFoundError:
        raise DamagedDataError(f"replay page {digest} is missing") from None
    if digest_of(data) != digest:
        raise DamagedDataError(f"replay page {digest} is damaged")
    return data
