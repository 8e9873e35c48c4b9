"""Whether a difference between two arms bears a claim out."""

import math
import statistics
from collections.abc import Sequence

# Student's t for a 95% interval, by the number of seeds. More seeds take the last, which errs towards "unclear".
T_95 = {2: 12.706, 3: 4.303, 4: 3.182, 5: 2.776, 6: 2.571, 7: 2.447, 8: 2.365, 9: 2.306, 10: 2.262}
STILL_RISING = 0.02


def half_interval(values: Sequence[float]) -> float:
    if len(values) < 2:
        return math.inf
    return T_95[min(len(values), max(T_95))] * statistics.stdev(values) / math.sqrt(len(values))


def verdict_on(differences: Sequence[float], rise: float, published: float | None = None) -> str:
    """`differences` are by seed. `rise` is the more that either arm gained late in its runs."""
    if len(differences) < 2:
        return "unclear: one seed"
    mean, half = statistics.mean(differences), half_interval(differences)
    less = ", and less than published" if published is not None and mean + half < published else ""
    if abs(mean) <= half:
        return f"unclear: within the noise{less}"
    if rise > STILL_RISING:
        return "unclear: not converged"
    return f"**holds**{less.replace('and', 'by')}" if mean > 0 else "**does not hold**"
