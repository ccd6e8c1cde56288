"""The command line. Each command imports what it needs when it runs, so that `--help` and `status` are quick."""

import gc
import json
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from habitus.core.errors import HabitusError, InputError, RunError

_BEGAN = time.monotonic()

app = typer.Typer(
    help="Continual multitask reinforcement learning, from a laptop to a Ray cluster.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Directory = Annotated[Path, typer.Argument(metavar="DIR", help="The run's directory.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@app.command()
def train(
    config: Annotated[str, typer.Argument(help="A preset's name or a YAML file.")],
    overrides: Annotated[
        list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Settings to replace.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The run's directory. Default: runs/CONFIG.")] = None,
    address: Annotated[str | None, typer.Option(metavar="RAY", help="A Ray cluster's address, or auto.")] = None,
    in_process: Annotated[bool, typer.Option("--in-process", help="Run in one thread, the same each time.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the config, print it in full, and end.")] = False,
) -> None:
    """Train, or resume the run that DIR holds."""
    gc.disable()  # Imports leave no garbage, and to look for it takes a fifth of their time.
    from habitus import _printing
    from habitus._train import prepare
    from habitus.orchestration import training

    plan, directory = prepare(config, overrides or (), out, address, in_process)
    gc.freeze()
    gc.enable()
    if dry_run:
        _printing.plan(plan, directory)
        return
    training.train(plan, directory, address, in_process, quiet=False, began=_BEGAN)
    _printing.matrix(directory)


@app.command("eval")
def evaluate(
    directory: Directory,
    task: Annotated[str | None, typer.Option(metavar="ID", help="One task. Default: all of the run's.")] = None,
    episodes: Annotated[int | None, typer.Option(metavar="N", help="For each task. Default: as in training.")] = None,
    policy: Annotated[str, typer.Option(help="control or default.")] = "control",
    phase: Annotated[int | None, typer.Option(metavar="N", help="Use the policy that ended this phase.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print the mean return of a run's latest policy on each task."""
    from habitus import _printing, load

    returns = load(directory, phase=phase).evaluate(task, episodes=episodes, policy=policy)
    if as_json:
        print(json.dumps(returns))
    else:
        _printing.table(["task", "return"], [[name, f"{value:.1f}"] for name, value in returns.items()])


@app.command()
def status(directory: Directory, as_json: AsJson = False) -> None:
    """Print a run's state, counts and processes."""
    from habitus import _printing
    from habitus.orchestration import control

    found = control.status(directory)
    if as_json:
        print(json.dumps(found))
    else:
        _printing.status(found)


@app.command()
def scale(
    directory: Directory, actors: Annotated[str, typer.Option(metavar="N", help="How many actors, or auto.")]
) -> None:
    """Change the number of actors of a run while it trains."""
    from habitus.orchestration import control

    control.scale(directory, int(actors) if actors.isdecimal() else actors.lower())
    print(f"Asked for {actors} actors. `habitus status` shows those that run.")


@app.command()
def stop(directory: Directory) -> None:
    """Checkpoint a run and end it. The same train command resumes it."""
    from habitus.orchestration import control

    print("Waiting for the run to checkpoint and end.", file=sys.stderr)
    if not control.stop(directory):
        raise RunError(f"the run has not ended yet. It waits for {control.status(directory)['waiting_for']}.")
    found = control.status(directory)
    print(f"The run is {found['state']} at step {found['steps']:,}.")


@app.command("list")
def list_choices() -> None:
    """List the presets, kinds and tasks that a config can name."""
    from habitus import _printing

    _printing.choices()


def main() -> None:
    try:
        app()
    except HabitusError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
