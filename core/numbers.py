"""Numbers as people read them, at any scale."""

import math


def readable(value: float | None) -> str:
    """With at least three significant digits. A value that is not known reads `missing`."""
    if value is None or math.isnan(value):
        return "missing"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:z.3g}"
