"""The command line. Each command imports what it needs when it runs, so that `--help` and `status` are quick."""

import faulthandler
import gc
import io
import json
import shlex
import sys
import time
from collections.abc import Callable
from typing import Annotated, Any

import typer

from habitus.core.errors import InputError, RunError, exiting
from habitus.core.numbers import readable
from habitus.orchestration.telemetry.terminal import lasting_output

_BEGAN = time.monotonic()

app = typer.Typer(
    help="Continual multitask reinforcement learning, from a laptop to a Ray cluster.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Directory = Annotated[str, typer.Argument(metavar="DIR", help="The run's directory or URL.")]
Config = Annotated[str, typer.Argument(help="A preset's name or a YAML file.")]
Overrides = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Settings to replace.")]
Address = Annotated[str | None, typer.Option(metavar="RAY", help="A Ray cluster's address, or auto.")]
Jobs = Annotated[int | None, typer.Option(metavar="N", help="Runs at a time. Default: as many as fit.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@app.command()
@lasting_output()
def train(
    config: Config,
    overrides: Overrides = None,
    out: Annotated[str | None, typer.Option(metavar="DIR", help="The run's directory. Default: runs/CONFIG.")] = None,
    address: Address = None,
    in_process: Annotated[
        bool, typer.Option("--in-process", help="Run in one thread; on a CPU, the same each time.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the config, print it in full, and end.")] = False,
) -> None:
    """Train, or resume the run that DIR holds."""
    gc.disable()  # Imports leave no garbage, and to look for it takes a fifth of their time.
    from habitus import _printing
    from habitus._train import prepare
    from habitus.orchestration.coordinator import training

    plan, directory = prepare(config, overrides or (), out, address, in_process)
    gc.freeze()
    gc.enable()
    if dry_run:
        _printing.plan(plan, directory)
        return
    training.train(plan, directory, address, in_process, quiet=False, began=_BEGAN)
    _printing.matrix(directory)


@app.command()
@lasting_output()
def compare(
    config: Config,
    overrides: Overrides = None,
    vary: Annotated[list[str] | None, typer.Option(metavar="KEY=A,B", help="Values to try. Repeat for a grid.")] = None,
    variant: Annotated[
        list[str] | None, typer.Option(metavar="'NAME: KEY=VALUE ...'", help="A named variant. Repeat for each.")
    ] = None,
    seeds: Annotated[int, typer.Option(metavar="N", help="How many, counting up from the config's.")] = 3,
    orders: Annotated[bool, typer.Option("--orders", help="Run every order of the phases.")] = False,
    share: Annotated[int, typer.Option(metavar="N", help="Train the first N phases once for each seed.")] = 0,
    out: Annotated[str | None, typer.Option(metavar="DIR", help="Default: runs/CONFIG-compare.")] = None,
    address: Address = None,
    jobs: Jobs = None,
) -> None:
    """Train every variant with every seed, or resume the runs that DIR holds."""
    from habitus import _compare
    from habitus.orchestration.config.files import read_values

    folder = _compare.compare(
        config,
        overrides or (),
        vary=_pairs("--vary", vary, "=", read_values),
        variants=_pairs("--variant", variant, ":", shlex.split),
        seeds=seeds,
        orders=orders,
        share=share,
        out=out,
        address=address,
        jobs=jobs,
    )
    print(f"All runs are finished. Next: habitus report {shlex.quote(str(folder))}")


@app.command()
@lasting_output()
def search(
    config: Config,
    overrides: Overrides = None,
    out: Annotated[str | None, typer.Option(metavar="DIR", help="Default: runs/CONFIG-search.")] = None,
    address: Address = None,
    jobs: Jobs = None,
) -> None:
    """Try settings from the config's search.space, and run the best again on fresh seeds."""
    from habitus import _printing, _search

    _printing.search(_search.search(config, overrides or (), out=out, address=address, jobs=jobs))


@app.command()
def report(
    directories: Annotated[list[str], typer.Argument(metavar="DIR...", help="Runs, or folders of runs.")],
    reference: Annotated[
        list[str] | None, typer.Option(metavar="DIR", help="Runs from scratch, for forward transfer.")
    ] = None,
    out: Annotated[str | None, typer.Option(metavar="DIR", help="Default: report in the first DIR.")] = None,
    window: Annotated[int, typer.Option(metavar="N", help="Evaluations averaged at the end of a phase.")] = 1,
    band: Annotated[str, typer.Option(help="How figures show seeds: ci, se, range, seeds or none.")] = "ci",
) -> None:
    """Print the measures of runs, and write them as CSV, as LaTeX and as a page with figures."""
    from habitus import _printing, _report

    _printing.report(*_report.write(directories, reference or (), out, window, band))


@app.command()
@lasting_output()
def reproduce(
    study: Annotated[str, typer.Argument(help="A name from `habitus list`.")],
    full: Annotated[bool, typer.Option("--full", help="At the paper's scale, and not in minutes.")] = False,
    decisive: Annotated[bool, typer.Option("--decisive", help="At a scale that is meant to decide, in hours.")] = False,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="Default: runs/STUDY, with -full or -decisive.")
    ] = None,
    address: Address = None,
    jobs: Jobs = None,
) -> None:
    """Run a published experiment again, and say which of its claims hold."""
    from habitus import _printing, _reproduce

    result = _reproduce.reproduce(study, full=full, decisive=decisive, out=out, address=address, jobs=jobs)
    _printing.claims(result, _reproduce.study_folder(study, full, decisive, out))


@app.command("eval")
def evaluate(
    directory: Directory,
    task: Annotated[
        str | None,
        typer.Option(metavar="ID", help="One task, by its name or id, or as a mapping in YAML. Default: all."),
    ] = None,
    episodes: Annotated[int | None, typer.Option(metavar="N", help="For each task. Default: as in training.")] = None,
    policy: Annotated[str, typer.Option(help="control, or one that a kind adds, such as default or gpi.")] = "control",
    phase: Annotated[int | None, typer.Option(metavar="N", help="Use the policy that ended this phase.")] = None,
    best: Annotated[bool, typer.Option("--best", help="Use the control that was evaluated best in the phase.")] = False,
    video: Annotated[
        str | None, typer.Option(metavar="FILE", help="Also film an episode of each task, as .mp4 or .gif.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print the mean return of a run's latest policy on each task."""
    from habitus import _printing, load
    from habitus.orchestration.config.files import read_values

    wanted = read_values(task)[0] if task and task.lstrip().startswith("{") else task
    returns = load(directory, phase=phase, best=best).evaluate(wanted, episodes=episodes, policy=policy, video=video)
    if as_json:
        print(json.dumps(returns))
    else:
        _printing.table(["task", "return"], [[name, readable(value)] for name, value in returns.items()])


@app.command()
def status(directory: Directory, as_json: AsJson = False) -> None:
    """Print a run's state, counts and processes."""
    from habitus import _printing
    from habitus.orchestration.storage import requests

    found = requests.status(directory)
    if as_json:
        print(json.dumps(found))
    else:
        _printing.status(found)


@app.command()
def scale(
    directory: Directory, actors: Annotated[str, typer.Option(metavar="N", help="How many actors, or auto.")]
) -> None:
    """Change the number of actors of a run while it trains."""
    from habitus.orchestration.storage import requests

    requests.scale(directory, int(actors) if actors.isdecimal() else actors.lower())
    print(f"Asked for {actors} actors. `habitus status` shows those that run.")


@app.command()
def stop(directory: Directory) -> None:
    """Checkpoint a run and end it. The same train command resumes it."""
    from habitus.orchestration.storage import requests

    print("Waiting for the run to checkpoint and end.", file=sys.stderr)
    if not requests.stop(directory):
        raise RunError(f"the run has not ended yet. It waits for {requests.status(directory)['waiting_for']}.")
    found = requests.status(directory)
    print(f"The run is {found['state']} at step {found['steps']:,}.")


@app.command("check-gpu")
def check_gpu() -> None:
    """Compare this machine's GPU with its CPU, in each way that updates can run, and print their rates."""
    from habitus import _check_gpu

    names, faults = _check_gpu.working_gpus(), 0
    print(f"On {', '.join(names)}. To compile takes some minutes.\nway | updates a second | distance | result")
    for outcome in _check_gpu.check("cuda", pair=len(names) > 1):
        print(f"{outcome.way} | {outcome.rate:,.0f} | {outcome.distance:.1e} | {outcome.fault or 'right'}", flush=True)
        faults += bool(outcome.fault)
    if faults:
        raise RunError(f"{faults} of these ways failed. The keys of `learners` turn each of them off.")


@app.command("list")
def list_choices() -> None:
    """List the presets, kinds and tasks that a config can name, and the studies."""
    from habitus import _printing

    _printing.choices()


def _pairs(option: str, texts: list[str] | None, mark: str, read: Callable[[str], list[Any]]) -> dict[str, list[Any]]:
    pairs = {}
    for text in texts or ():
        name, _, rest = (part.strip() for part in text.partition(mark))
        if not name or name in pairs or "=" in name:
            raise InputError(f"{option} {text} should begin with a name of its own, and then `{mark}`.")
        try:
            pairs[name] = read(rest)
        except (InputError, ValueError) as error:
            raise InputError(f"{option} {name}: {error}") from None
    return pairs


def main() -> None:
    if sys.stderr:
        faulthandler.enable()  # A simulator that crashes in native code would leave no word of where.
    if isinstance(sys.stdout, io.TextIOWrapper):  # Names need not fit the locale, and YAML is read as UTF-8.
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    with exiting():
        app()
