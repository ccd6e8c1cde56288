"""Makes a checkpoint suit a run whose appended phases bring new spaces."""

import contextlib
from dataclasses import replace

import numpy as np
import torch

from habitus.core import codec
from habitus.core.actions import ActionSpec
from habitus.core.errors import DamagedDataError, InputError
from habitus.core.spaces import Arrays, ArraySpec, Leaf
from habitus.core.specs import RunSpec, TableSpec
from habitus.core.trajectories import Trajectories
from habitus.learners.engine.growth import grown, parameter_segments, places
from habitus.networks.heads import distribution_over
from habitus.networks.policies import DISTRIBUTION
from habitus.orchestration.config.plan import Plan
from habitus.orchestration.storage.checkpoints import Checkpoint, CheckpointStore


def check_room(old: RunSpec, plan: Plan) -> None:
    """Refuses what would change the kind of a network, and not only its width."""
    run = plan.run

    def form(action: ActionSpec) -> object:
        return bool(action.choices), action.sizes, action.sizes and action.numbers

    reasons = {
        "its actions are of another type": form(old.action) != form(run.action),
        "its images have other shapes": [*map(_stored_form, old.observation.images.values())]
        != [*map(_stored_form, run.observation.images.values())],
        "habitus cannot widen networks that read a history": bool(run.history_size),
        "habitus cannot widen a network of your own": not all(
            network.layered for network in plan.config.control.networks().values()
        ),
    }
    for reason in (reason for reason, holds in reasons.items() if holds):
        raise InputError(reason)


def widened_learner(state: bytes, old: RunSpec, plan: Plan, phase: int) -> bytes:
    check_room(old, plan)
    return codec.encode(grown(codec.decode(state), old, plan.run, plan.in_phase(phase).kinds))


def widened(checkpoint: Checkpoint, old: RunSpec, plan: Plan, store: CheckpointStore) -> Checkpoint:
    """It writes the new pages of replay to the store."""
    tables = {table.name: table for table in plan.tables}
    pages = [*checkpoint.pages]
    for at, page in enumerate(pages):
        with contextlib.suppress(DamagedDataError):  # The resume says that it is lost.
            data = widened_page(store.read_page(page.digest), tables[page.table], old, plan.run)
            pages[at] = page._replace(digest=store.write_page(data))
    learner = widened_learner(checkpoint.learner, old, plan, checkpoint.phase)
    return replace(checkpoint, learner=learner, pages=pages, tasks=[task.model_dump() for task in plan.run.tasks])


def widened_page(page: bytes, table: TableSpec, old: RunSpec, run: RunSpec) -> bytes:
    """With the table's columns, and no others."""
    if table.removal == "budget":  # Its rows may be as narrow as they like.
        return page
    rows = Trajectories.decode(page)
    steps = dict(rows.steps)
    if DISTRIBUTION in steps and old.action.width != run.action.width:
        parameters = torch.zeros(len(rows), sum(parameter_segments(run.action)))
        parameters[:, places(*map(parameter_segments, (old.action, run.action)))] = torch.tensor(steps[DISTRIBUTION])
        had = torch.arange(run.action.width) < old.action.width
        steps[DISTRIBUTION] = distribution_over(run.action, parameters).masked(had).parameters.numpy()
    final = _padded(rows.final, table.final_columns, len(rows.header["length"]))
    return Trajectories(_padded(steps, table.step_columns, len(rows)), final, rows.header).encode()


def _padded(arrays: Arrays, columns: dict[str, ArraySpec], rows: int) -> Arrays:
    padded = {name: np.zeros((rows, *column.shape), column.dtype) for name, column in columns.items()}
    for name in padded.keys() & arrays.keys():
        padded[name][tuple(map(slice, arrays[name].shape))] = arrays[name]
    return padded


def _stored_form(image: Leaf) -> object:
    return image.shape, image.floats, image.channels_last
