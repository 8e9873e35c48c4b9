"""A study's figures as Markdown, with a verdict on each claim."""

import math
import statistics
from collections.abc import Sequence

from pages import paragraph, table_of
from study import Claim, Figures, Study

# Student's t for a 95% interval, by the number of seeds. More seeds take the last, which errs towards "unclear".
T_95 = {2: 12.706, 3: 4.303, 4: 3.182, 5: 2.776, 6: 2.571, 7: 2.447, 8: 2.365, 9: 2.306, 10: 2.262}
STILL_RISING = 0.02


def half_interval(values: Sequence[float]) -> float:
    if len(values) < 2:
        return math.inf
    return T_95[min(len(values), max(T_95))] * statistics.stdev(values) / math.sqrt(len(values))


def verdict_on(differences: Sequence[float], rise: float) -> str:
    """`differences` are by seed. `rise` is the more that either arm gained in the last quarter of its rounds."""
    mean = statistics.mean(differences)
    if abs(mean) <= half_interval(differences):
        return "unclear: within the noise"
    if rise > STILL_RISING:
        return "unclear: not converged"
    return "**holds**" if mean > 0 else "**does not hold**"


def cell(path: str, values: Sequence[float]) -> str:
    if not values:
        return ""
    if path.startswith(("scalars", "bytes")):
        return f"{statistics.mean(values):,.0f}"
    deviation = f" ± {100 * statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return f"{100 * statistics.mean(values):.1f}{deviation}"


class Findings:
    """Of the seeds that all arms have finished, of which there must be one."""

    def __init__(self, study: Study, kept: dict[str, Figures]) -> None:
        self.study = study
        by_arm = {arm: [kept.get(run.name) for run in study.runs() if run.arm == arm] for arm in study.arms}
        whole = [all(runs) for runs in zip(*by_arm.values(), strict=True)]
        self.seeds = [seed for seed, done in zip(study.seeds, whole, strict=True) if done]
        self.runs = {
            arm: [run for run, done in zip(runs, whole, strict=True) if run and done] for arm, runs in by_arm.items()
        }

    def values(self, arm: str, path: str, kind: str = "figures") -> list[float]:
        return [run[kind][path] for run in self.runs[arm] if run[kind].get(path) is not None]

    def arm_row(self, arm: str) -> dict[str, str]:
        cells = {heading: cell(path, self.values(arm, path)) for heading, path in self.study.columns.items()}
        return {"": arm, **cells, "Settings": " ".join(f"`{setting}`" for setting in self.study.arms[arm])}

    def claim_row(self, claim: Claim) -> dict[str, str]:
        path = self.study.columns[claim.figure]
        gaps = [a - b for a, b in zip(self.values(claim.arm, path), self.values(claim.than, path), strict=True)]
        rise = max(statistics.mean(self.values(arm, path, "rises") or [0]) for arm in (claim.arm, claim.than))
        interval = f" ± {100 * half_interval(gaps):.1f}" if len(gaps) > 1 else ""
        return {
            "Claim": claim.text,
            "Published": claim.published,
            "Ours": f"{100 * statistics.mean(gaps):+.1f}{interval} ({claim.figure}: {claim.arm} less {claim.than})",
            "Verdict": verdict_on(gaps, rise),
        }

    def caption(self) -> str:
        study, first = self.study, next(iter(self.runs.values()))[0]
        command = " ".join([f"medley run {study.config}", *(f"--set {setting}" for setting in study.settings)])
        return paragraph(
            f"{first['clients']} clients with {first['samples']:,} training samples in all, from",
            f"{' and '.join(study.data.values())}; {first['rounds']} rounds;",
            f"seed{'s' if len(self.seeds) > 1 else ''} {', '.join(map(str, self.seeds))}.",
            f"`./dev results {study.name}` makes each row as `{command}`, with the seed and the row's settings.",
        )

    def markdown(self) -> str:
        parts = [table_of([self.arm_row(arm) for arm in self.study.arms]), self.caption()]
        if self.study.claims:
            parts.append(table_of([self.claim_row(claim) for claim in self.study.claims]))
        return "\n\n".join(parts)
