"""A paper's work, on budgets of seconds: pre-train, branch, search, compare, report and export.

It needs the extras search and onnx, and onnxruntime.
"""

from pathlib import Path

import numpy as np
import onnxruntime

import habitus

config, home = Path(__file__).with_suffix(".yaml"), Path("runs/paper")


class AfterOnePhase(habitus.Callback):
    def on_phase_end(self, event):
        self.end_run()


# Pre-train on the first task.
trunk = habitus.train(config, out=home / "trunk", callbacks=AfterOnePhase(), in_process=True)

# Try an idea on a branch, which trains only the second.
idea = [f"branch_from={trunk.path}", "retention=rehearsal"]
print(habitus.train(config, idea, out=home / "idea", in_process=True).summary["final_return"])

# Tune it, on branches too.
space = (
    "search={space: {retention.weight: {low: 0.1, high: 10, log: true}}, trials: 3, objective: final, final_seeds: 1}"
)
tuned = habitus.search(config, [*idea, space], out=home / "search")["overrides"]

# Compare it on new seeds, each of which pre-trains once.
variants = {"fine-tuning": [], "rehearsal": ["retention=rehearsal", *tuned]}
runs = habitus.compare(config, ["seed=10"], variants=variants, seeds=2, share=1, out=home / "comparison")

# The figures and tables are in runs/paper/comparison/report, as PDF and LaTeX too.
rows = habitus.report(runs, band="range")
forgetting = {row["variant"]: row["value"] for row in rows if row["metric"] == "forgetting"}
print("forgetting:", forgetting)
assert forgetting["rehearsal"] < forgetting["fine-tuning"]

# Ship the best policy.
best = habitus.load(runs / "rehearsal" / "seed-10", best=True)
best.export(home / "west.onnx", "west", batched=True)
positions = np.random.default_rng(0).uniform(-1, 1, (100, 2)).astype(np.float32)
(actions,) = onnxruntime.InferenceSession(home / "west.onnx").run(["action"], {"observation": positions})
np.testing.assert_allclose(actions, best.act_batch(positions, "west"), atol=1e-5)
