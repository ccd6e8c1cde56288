"""The errors that habitus shows to people: each names the thing, the cause and the remedy."""

import contextlib
import difflib
import sys
from collections.abc import Iterable, Iterator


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


@contextlib.contextmanager
def exiting() -> Iterator[None]:
    """Ends the process as a command does on one of these errors."""
    try:
        yield
    except HabitusError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to `word`, or else all of them."""
    known = sorted(choices)
    if nearest := difflib.get_close_matches(word, known, n=1):
        return f"Did you mean {nearest[0]}?"
    if len(known) > 16:
        return f"Choose from {', '.join(known[:16])} and {len(known) - 16} more."
    return f"Choose from {', '.join(known)}." if known else "There is none to choose from."
