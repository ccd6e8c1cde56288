"""The errors that habitus shows to people: each names the thing, the cause and the remedy."""

import contextlib
import difflib
import importlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from types import ModuleType


class HabitusError(Exception):
    """An error whose message says enough without a traceback."""


class InputError(HabitusError):
    """A config, task, argument or run directory cannot be used. Commands exit with status 2."""


class DamagedDataError(InputError):
    """Stored or transmitted bytes do not decode to what they should hold."""


class RunError(HabitusError):
    """A run that had started cannot go on. Commands exit with status 1."""


class PeerLostError(RunError):
    """The process that should have answered a call is gone."""


class StoppedError(Exception):
    """The run was asked to stop."""


@contextlib.contextmanager
def exiting() -> Iterator[None]:
    """Ends the process as a command does on one of these errors."""
    try:
        yield
    except HabitusError as error:
        with contextlib.suppress(OSError):  # The status tells even if the terminal is gone.
            print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)


@contextlib.contextmanager
def reading(path: object) -> Iterator[None]:
    """Explains why a file of `path` cannot be read. That is no sign that it is damaged."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{error.filename or path} cannot be read ({error.strerror}). Put that right, and try again."
        ) from None


def optional_module(name: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        package = name.partition(".")[0]
        raise InputError(f"{package} does not load ({error}). Install habitus with its extra {extra}.") from error


def listed(names: Sequence[str], most: int = 4) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to `word`, or else all of them."""
    known = sorted(choices)
    if nearest := difflib.get_close_matches(word, known, n=1):
        return f"Did you mean {nearest[0]}?"
    if len(known) > 30:
        return f"Choose from {', '.join(known[:20])} and {len(known) - 20} more."
    return f"Choose from {', '.join(known)}." if known else "There is none to choose from."
