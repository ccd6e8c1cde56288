"""Stores a tiny run of each config in tests/api/stored/configs that the installed format has none of yet.

Run it with the release that is to be kept opening. Usage: python scripts/store_runs.py OUT
"""

import json
import sys
from pathlib import Path

import habitus

CONFIGS = Path(__file__).parent.parent / "tests" / "api" / "stored" / "configs"
STOPPED_AFTER = {
    "ddpg-aps": 40,
    "ddpg-manual-progressive": 110,
    "dqn-codes-rehearsal": 110,
    "dqn-priorities-shared": 110,
    "hypercrl": 110,
    "impala-clear": 110,
    "ppo-distral-progressive": 110,
    "ppo-drac": 110,
    "sac-auto-distillation": 110,
    "sac-lambda-plasticity": 110,
    "sac-mbcd": 110,
    "sac-packnet": 110,
    "sac-rpo-compose": 110,
    "sac-spaces-clear": 40,
    "sac-vdo-laplacian": 40,
}


class StopAfter(habitus.Callback):
    def __init__(self, step):
        self.step = step

    def on_episode(self, event):
        if event.step >= self.step:
            self.stop()


def store(config, out):
    """`latest.json` has what the latest policies earn, which a run that was stopped has not logged."""
    step = STOPPED_AFTER.get(config.stem)
    run = habitus.train(config, out=out, in_process=True, quiet=True, callbacks=[StopAfter(step)] if step else [])
    assert run.summary["finished"] == (step is None), "it ended before it could be stopped"
    (out / "latest.json").write_text(json.dumps({name: run.evaluate(policy=name) for name in run.policies}) + "\n")
    (out / "writer.lock").unlink(missing_ok=True)


if __name__ == "__main__":
    for config in sorted(CONFIGS.glob("*.yaml")):
        if not (out := Path(sys.argv[1], config.stem).absolute()).exists():
            store(config, out)
