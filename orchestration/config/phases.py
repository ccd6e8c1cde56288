"""What a config says of its phases beyond their tasks: their cycles, their order, and the settings of each."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from habitus.core.errors import InputError
from habitus.core.seeds import derive_seed
from habitus.orchestration.config.files import labelled
from habitus.orchestration.config.overrides import Override, overridden
from habitus.orchestration.config.schema import ROLES, Config, Cycles

MOST_PHASES = 10_000


def with_stored_cycles(config: Config, stored: Config) -> Config:
    """A `repeat` or `shuffle` that it leaves out is the stored run's, if it has as many phases as a cycle had."""
    if not (cycles := stored.expanded_from) or cycles.phases != len(config.phases):
        return config
    return config.model_copy(update=cycles.model_dump(include={"repeat", "shuffle"} - config.model_fields_set))


def expanded(config: Config, seed: int) -> Config:
    """With every cycle written out, in the order that `seed` draws. More cycles leave the first as they were."""
    if config.repeat == 1 and config.shuffle == "none":
        return config
    count = len(config.phases)
    if count * config.repeat > MOST_PHASES:
        raise InputError(f"repeat makes {count * config.repeat:,} phases, and the limit is {MOST_PHASES:,}.")

    def order(cycle: int) -> list[int]:
        rng = np.random.default_rng(derive_seed(seed, "order", cycle * (config.shuffle == "each_cycle")))
        return [*range(count)] if config.shuffle == "none" else rng.permutation(count).tolist()

    cycles = Cycles(phases=count, repeat=config.repeat, shuffle=config.shuffle)
    phases = tuple(config.phases[at] for cycle in range(config.repeat) for at in order(cycle))
    return config.model_copy(update={"phases": phases, "repeat": 1, "shuffle": "none", "expanded_from": cycles})


def phase_config(config: Config, index: int) -> Config:
    """With that phase's `settings` in its kinds."""
    if not (overrides := [*_overrides(config.phases[index].settings, ())]):
        return config
    with labelled(f"phases.{index}.settings"):
        for override in overrides:
            if override.path[0] not in (*ROLES, "addons") or override.path[-1] in (
                "kind",
                "start_from",
                *ROLES,
                "addons",
            ):
                raise InputError(
                    f"{override.key} holds for the whole run. A phase can change the settings of the control and of "
                    "the other methods, but not their kinds or how they start."
                )
        tree = config.model_dump(mode="json", include={*ROLES, "addons"}) | {"phases": config.phases[:1]}
        changed = Config.model_validate(overridden(tree, overrides)[0])
    return config.model_copy(update={section: getattr(changed, section) for section in (*ROLES, "addons")})


def _overrides(settings: Mapping[str, Any], path: tuple[str, ...]) -> Iterator[Override]:
    for key, value in settings.items():
        whole = (*path, *key.split("."))
        yield from _overrides(value, whole) if isinstance(value, Mapping) else [Override(whole, value)]
