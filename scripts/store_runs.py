"""Stores a tiny run of each config in tests/api/stored/configs that the installed format has none of yet.

Run it with the release that is to be kept opening. Usage: python scripts/store_runs.py OUT
"""

import json
import sys
import threading
import time
from pathlib import Path

import habitus

CONFIGS = Path(__file__).parent.parent / "tests" / "api" / "stored" / "configs"
STOPPED_AFTER = {
    "ddpg-aps": 40,
    "ddpg-manual-progressive": 110,
    "dqn-codes-rehearsal": 110,
    "impala-clear": 110,
    "ppo-distral-progressive": 110,
    "sac-rpo-compose": 110,
    "sac-spaces-clear": 40,
    "sac-vdo-laplacian": 40,
}


def stop_after(out, step):
    episodes = out / "episodes.csv"
    while not (episodes.exists() and any(int(row.split(",")[0]) >= step for row in episodes.read_text().split()[1:])):
        time.sleep(1e-4)
    (out / "stop.request").touch()


def store(config, out):
    """`latest.json` has what the latest policies earn, which a run that was stopped has not logged."""
    if step := STOPPED_AFTER.get(config.stem):
        threading.Thread(target=stop_after, args=(out, step), daemon=True).start()
    run = habitus.train(config, out=out, in_process=True, quiet=True)
    assert run.summary["finished"] == (step is None), "it ended before it could be stopped"
    (out / "latest.json").write_text(json.dumps({name: run.evaluate(policy=name) for name in run.policies}) + "\n")
    (out / "writer.lock").unlink(missing_ok=True)


if __name__ == "__main__":
    sys.setswitchinterval(1e-4)
    for config in sorted(CONFIGS.glob("*.yaml")):
        if not (out := Path(sys.argv[1], config.stem).absolute()).exists():
            store(config, out)
