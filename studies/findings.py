"""What a study finds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from habitus.analysis.figures import Bars, Picture
from habitus.analysis.intervals import student_mean
from habitus.analysis.report import plain
from habitus.studies.claims import BySeed, Claim


@dataclass(frozen=True)
class Findings:
    measures: Mapping[str, BySeed]
    claims: Sequence[Claim]
    controls: Sequence[Claim]
    """Positive controls: a test of the study's, put to an agent that has to pass it."""
    panels: Sequence[Picture]
    columns: int = 3
    """The most panels in a row of the figure."""

    @classmethod
    def of_bars(cls, claims: Sequence[Claim], controls: Sequence[Claim], *bars: Bars) -> "Findings":
        """Whose measures are what its bars show."""
        measures = {
            _one_line(f"{chart.title}: {chart.x}"): {_one_line(name): values for name, values in chart.values.items()}
            for chart in bars
        }
        return cls(measures, claims, controls, bars)

    @classmethod
    def join(cls, parts: Sequence["Findings"]) -> "Findings":
        return cls(
            {name: values for part in parts for name, values in part.measures.items()},
            [claim for part in parts for claim in part.claims],
            [control for part in parts for control in part.controls],
            [panel for part in parts for panel in part.panels],
            parts[0].columns,
        )

    def as_json(self, core_hours: float) -> dict[str, Any]:
        """`core_hours` are what the study took."""

        def judged(claim: Claim) -> dict[str, Any]:
            needed = {"core_hours_to_decide": round(claim.shortfall * core_hours, 2)} if claim.shortfall else {}
            return {key: value for key, value in vars(claim).items() if key != "shortfall"} | needed

        measures = {
            measure: {name: plain(student_mean(values)) for name, values in by_name.items()}
            for measure, by_name in self.measures.items()
        }
        verdicts = {"claims": [*map(judged, self.claims)], "controls": [*map(judged, self.controls)]}
        return {"core_hours": round(core_hours, 3), **verdicts, "measures": measures}


def _one_line(text: str) -> str:
    return text.replace("\n", " ")
