"""Each method's record against training alone, over all studies that name a column for it."""

import statistics
from collections import defaultdict
from collections.abc import Iterator

from findings import Findings
from pages import table_of
from verdicts import half_interval


def contests(findings: Findings) -> Iterator[tuple[str, list[float]]]:
    """A method and its gaps to Local by seed, for each variant. A method's first arm stands for it."""
    study = findings.study
    first_arms: dict[str, str] = {}
    for run, figures in findings.runs:
        first_arms.setdefault(figures["method"], run.arm)
    local = first_arms.pop("local")
    for heading, (_, path) in study.headings().items():
        if path == study.columns[study.record]:
            yield from ((method, findings.gaps(arm, local, heading)) for method, arm in first_arms.items())


def standings(studies: list[Findings]) -> str:
    by_method: dict[str, list[list[float]]] = defaultdict(list)
    for findings in studies:
        for method, gaps in contests(findings) if findings.study.record and findings.seeds else ():
            by_method[method].append(gaps)

    def lead(method: str) -> tuple[int, float]:
        means = [statistics.mean(gaps) for gaps in by_method[method]]
        return sum((mean > 0) - (mean < 0) for mean in means), statistics.median(means)

    def row(method: str) -> dict[str, str]:
        results = [(statistics.mean(gaps), half_interval(gaps)) for gaps in by_method[method]]
        means = [mean for mean, _ in results]
        return {
            "Method": f"`{method}`",
            "Ahead (beyond the noise)": f"{sum(m > 0 for m in means)} ({sum(m > half for m, half in results)})",
            "Behind (beyond the noise)": f"{sum(m < 0 for m in means)} ({sum(m < -half for m, half in results)})",
            "Median gap": f"{100 * statistics.median(means):+.1f}",
            "Worst gap": f"{100 * min(means):+.1f}",
        }

    return table_of([row(method) for method in sorted(by_method, key=lead, reverse=True)]) if by_method else ""
