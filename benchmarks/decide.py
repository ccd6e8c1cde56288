"""Runs a study at its decisive scale, and keeps its result and figure in docs/studies, with this commit.

With --pilot, it runs on other seeds, with any fields of that scale changed, and keeps nothing. An unclear claim then
says how much more would decide it. Afterwards run scripts/study_tables.py.

Usage: python benchmarks/decide.py OUT STUDY [--jobs N] [--pilot [FIELD=VALUE ...]]
"""

import argparse
import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import yaml

from habitus import _printing
from habitus._reproduce import find_study, run_study
from habitus.studies.bench import Bench

ROOT = Path(__file__).parents[1]
PILOT_SEEDS = 1000


def git(*arguments):
    return subprocess.run(["git", "-C", ROOT, *arguments], check=True, capture_output=True, text=True).stdout.strip()


def rounded(result):
    return json.loads(json.dumps(result), parse_float=lambda text: float(f"{float(text):.4g}"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("study")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--pilot", nargs="*")
    given = parser.parse_args()
    pilot, changes = given.pilot is not None, dict(change.split("=", 1) for change in given.pilot or ())
    if not pilot and git("status", "--porcelain", "--", ".", ":!docs"):
        parser.error("the result would name a commit that did not make it. Commit first.")
    scale = replace(find_study(given.study).DECISIVE, **{key: yaml.safe_load(text) for key, text in changes.items()})
    folder = (given.out / (given.study + "-pilot" * pilot)).absolute()
    bench = Bench(folder, jobs=given.jobs, offset=PILOT_SEEDS * pilot)
    result = run_study(given.study, bench, scale, full=False, decisive=True, commit=git("rev-parse", "--short", "HEAD"))
    _printing.claims(result, folder)
    if not pilot:
        (kept := ROOT / "docs" / "studies").mkdir(exist_ok=True)
        (kept / f"{result['study']}.json").write_text(json.dumps(rounded(result), ensure_ascii=False) + "\n", "utf-8")
        shutil.copyfile(folder / "figure.svg", kept / f"{result['study']}.svg")


if __name__ == "__main__":
    main()
