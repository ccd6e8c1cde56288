"""Tables for a paper."""

from collections.abc import Sequence

from habitus.analysis.escapes import visible

FIRST_LINE = "% habitus report. These tables need the packages booktabs and graphicx."

_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
    }
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "→": r"$\rightarrow$", "\n": " "}
)


def table(caption: str, rows: Sequence[Sequence[str]]) -> str:
    """The first row is the head."""
    head, *body = (" & ".join(map(_text, row)) + r" \\" for row in rows)
    lines = [
        r"\begin{table}\centering\small",
        rf"\caption{{{_text(caption)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}",
        *(r"\toprule", head, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _text(text: str) -> str:
    return visible(text).translate(_ESCAPES)
