"""Writes the tables of docs/studies.md and docs/dual-process.md from the results in docs/studies.

Each fills the space from a line `<!-- STUDY -->`, or `<!-- overview -->`, to the next `<!-- end -->`.
"""

import json
import re
from collections import Counter
from pathlib import Path

from habitus._reproduce import STUDIES
from habitus.core.numbers import readable

DOCS = Path(__file__).parents[1] / "docs"
PAGES = DOCS / "studies.md", DOCS / "dual-process.md"
VERDICTS = "held", "failed", "absent", "unclear"


def results():
    return {path.stem: json.loads(path.read_bytes()) for path in (DOCS / "studies").glob("*.json")}


def table(*rows):
    head, *body = ("| " + " | ".join(map(str, row)) + " |" for row in rows)
    return "\n".join([head, "|---" * len(rows[0]) + "|", *body])


def overview(found):
    """A study's subject is the first sentence of its section."""
    sections = {
        name: (page, subject)
        for page in PAGES
        for name, subject in re.findall(r"^## `(.*)`\n\n(.*?)(?: \(.*?\))?\.\s", page.read_text("utf-8"), re.MULTILINE)
    }

    def row(name):
        (page, subject), result = sections[name], found.get(name)
        link = f"[`{name}`]({page.name * (page != PAGES[0])}#{name})"
        if not result:
            return link, subject, *[""] * len(VERDICTS), "Not yet run"
        counts = Counter(claim["verdict"] for claim in result["claims"])
        passed = all(control["verdict"] == "held" for control in result["controls"])
        return link, subject, *(counts[its] or "" for its in VERDICTS), "Passed" if passed else "**Not passed**"

    return table(["Study", "Subject", *map(str.capitalize, VERDICTS), "Positive controls"], *map(row, STUDIES))


def setting(value):
    if isinstance(value, dict):
        return " and ".join(f"{setting(its)} for {name}" for name, its in value.items())
    return f"[{', '.join(map(str, value))}]" if isinstance(value, list) else str(value)


def section(result):
    def verdict(claim):
        hours = claim.get("core_hours_to_decide")
        return claim["verdict"] + (f": about {readable(hours)} core-hours would decide it" if hours else "")

    claims = ([claim["claim"], claim["published"], claim["ours"], verdict(claim)] for claim in result["claims"])
    controls = (
        [f"*Positive control:* {own['claim']}", "", own["ours"], "passed" if own["verdict"] == "held" else "not passed"]
        for own in result["controls"]
    )
    name, scale = result["study"], ", ".join(f"`{key}` {setting(value)}" for key, value in result["scale"].items())
    return "\n\n".join(
        [
            table(["Claim", "Source", "Ours", "Verdict"], *claims, *controls),
            f"![The figure of {name}](studies/{name}.svg)",
            f"[All measures](studies/{name}.json), from commit {result['commit']}, in {readable(result['core_hours'])} "
            f"core-hours, with {scale}.",
        ]
    )


def filled(page):
    found = results()

    def block(match):
        name = match[1]
        text = overview(found) if name == "overview" else section(found[name]) if name in found else ""
        return f"<!-- {name} -->\n{text or 'It has not yet been run at a scale that decides.'}\n<!-- end -->"

    return re.sub(r"<!-- ([\w-]+) -->\n.*?<!-- end -->", block, page.read_text("utf-8"), flags=re.DOTALL)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(filled(page), "utf-8")
