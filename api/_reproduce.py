"""`habitus.reproduce`."""

import importlib
import json
import time
from pathlib import Path
from types import ModuleType
from typing import Any

from habitus._train import check_address
from habitus.analysis.figures import draw
from habitus.core.errors import InputError, suggest
from habitus.core.paths import Location, Where, location
from habitus.orchestration.storage.run_directory import RunDirectory
from habitus.orchestration.storage.writing import write_atomically
from habitus.studies.bench import Bench

_DUAL_PROCESS = ("navigation", "stroop", "two-step", "perseveration", "omission", "heuristics")
STUDIES = (
    *("tvpo-tree", "mdlc-fourrooms", "mdlc-sequential", "mdlc-parallel"),
    *("exploration", "deep-sea", "fr-planning", "escape", "mountain-car", "apf-jaco"),
    *("lambda-evaluation", "lambda-control", "lambda-gpi", "foraging", "lambda-sac"),
    *("retention", "hippo-memory", "drift"),
    *("hidden-changes", "forecasting", "maml", "reward-encodings", "hypernetworks"),
    *_DUAL_PROCESS,
)


def reproduce(
    study: str,
    *,
    full: bool = False,
    decisive: bool = False,
    out: Where | None = None,
    address: str | None = None,
    jobs: int | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Runs a published experiment, writes `result.json` and `figure.svg`, and returns what the first holds.

    Args:
        study: A name from `habitus list`.
        full: Run it at the paper's scale, and not in minutes.
        decisive: Run it at a scale that is meant to decide its claims, which may take hours.
        out: Where its runs and results go. By default, `runs/`, its name, and `-full` or `-decisive`. Runs there go on.
        address: As for `compare`.
        jobs: As for `compare`.
        quiet: Show no progress.
    """
    check_address(address)
    if full and decisive:
        raise InputError("full and decisive are two scales. Take one of them.")
    module, folder = find_study(study), study_folder(study, full, decisive, out)
    scale = module.FULL if full else module.DECISIVE if decisive else module.QUICK
    return run_study(study, Bench(folder, address, jobs, quiet), scale, full=full, decisive=decisive)


def run_study(study: str, bench: Bench, scale: Any, **labels: Any) -> dict[str, Any]:
    """`labels` go into the result."""
    with RunDirectory(bench.out).writing():
        began = time.process_time()
        findings = find_study(study).run(bench, scale)
        hours = (time.process_time() - began + sum(bench.seconds.values())) / 3600
        result = {"study": study.lower(), **labels, "scale": vars(scale), **findings.as_json(hours)}
        write_atomically(bench.out / "result.json", json.dumps(result, indent=2, ensure_ascii=False).encode() + b"\n")
        write_atomically(bench.out / "figure.svg", draw(findings.panels, findings.columns).encode())
    return result


def find_study(name: str) -> ModuleType:
    if name.lower() not in STUDIES:
        raise InputError(f"there is no study {name}. {suggest(name.lower(), STUDIES)}")
    package = "habitus.studies" + ".dual_process" * (name.lower() in _DUAL_PROCESS)
    return importlib.import_module(f"{package}.{name.lower().replace('-', '_')}")


def study_folder(name: str, full: bool, decisive: bool, out: Where | None) -> Location:
    return location(
        Path("runs", name.lower() + "-full" * full + "-decisive" * decisive) if out is None else out
    ).absolute()
