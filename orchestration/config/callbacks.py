"""The callbacks that a config names."""

import importlib.util
import inspect
from collections.abc import Callable
from functools import partial

from habitus.core.errors import InputError
from habitus.core.events import Callback
from habitus.core.registry import Registry
from habitus.orchestration.config.schema import Config


def callback_makers(config: Config) -> list[Callable[[], Callback]]:
    """Checks their names and arguments, and that the loggers are installed. It runs no constructor."""
    for logger in config.loggers:
        if not importlib.util.find_spec(logger.kind):
            raise InputError(f"loggers: {logger.kind} is not installed. Install habitus with its extra {logger.kind}.")
    makers: list[Callable[[], Callback]] = []
    for at, section in enumerate(config.callbacks):
        name, arguments = str(section["kind"]), {key: value for key, value in section.items() if key != "kind"}
        try:
            cls = Registry("callback", {}).find(name, Callback)
            inspect.signature(cls).bind(**arguments)
        except InputError as error:
            raise InputError(f"callbacks.{at}: {error}") from error
        except TypeError as error:
            raise InputError(f"callbacks.{at}: the arguments do not suit {name} ({error}).") from None
        makers.append(partial(cls, **arguments))
    return makers
