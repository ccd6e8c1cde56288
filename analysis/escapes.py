"""Keeps the names in another's run from acting on whatever shows them."""

import re


def visible(text: str) -> str:
    """With escapes for the control characters that a terminal obeys, that end a CSV row, or that SVG forbids."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], text)


def not_a_formula(text: str) -> str:
    """With an apostrophe before text that a spreadsheet would compute. A negative number stays as it is."""
    return f"'{text}" if re.match(r"(?!-\d+(\.\d+)?(e[-+]\d+)?\Z)\s*[-=+@]", text) else text
