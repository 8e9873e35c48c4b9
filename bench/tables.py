"""The records as Markdown."""

import statistics
import tomllib
from collections.abc import Sequence

import machine
from pages import paragraph, table_of
from sides import MEDLEY, Side, sides_of
from timing import Result

from records import Records


def spread(seconds: Sequence[float]) -> str:
    """The median, and the range if there is one."""
    median = statistics.median(seconds)
    digits = 1 if median >= 10 else 2 if median >= 0.5 else 3
    extent = f" ({min(seconds):.{digits}f}–{max(seconds):.{digits}f})" if len(seconds) > 1 else ""
    return f"{median:.{digits}f} s{extent}"


def block_means(result: Result, block: int) -> list[float]:
    """The mean round in each whole block of rounds from one evaluation to the next, or in the only part of one."""
    starts = range(0, max(1, len(result.seconds) - block + 1), block)
    return [statistics.mean(result.seconds[start : start + block]) for start in starts]


class Table:
    """One workload's. It needs medley's own measurement, and has a row for each other that is kept."""

    def __init__(self, workload: str, records: Records) -> None:
        self.workload, self.records = workload, records
        self.own = records.read(MEDLEY.key)
        self.block: int = tomllib.loads((records.run / "config.toml").read_text())["evaluate"]["every"]

    def pace(self, result: Result) -> float:
        return statistics.median(block_means(result, self.block))

    def ratio(self, result: Result, rival: Side) -> str:
        if not self.records.has(rival.key):
            return ""
        other = self.records.result(rival.key)
        whole = f"{self.pace(result) / self.pace(other):.2f} ×"
        return whole if self.block == 1 else f"{result.median / other.median:.2f} ×; {whole}"

    def row(self, title: str, result: Result, peak: float, rival: Side) -> dict[str, str]:
        cells = {"": title, "Median round": spread(result.seconds)}
        if self.block > 1:
            cells[f"Mean over {self.block} rounds"] = spread(block_means(result, self.block))
        cells["Against medley"] = self.ratio(result, rival)
        if self.records.has(MEDLEY.in_bfloat16().key):
            cells["Against medley, bfloat16"] = "" if rival.avx2 else self.ratio(result, MEDLEY.in_bfloat16())
        return cells | {
            "Share of peak": f"{self.own['gflop'] / self.pace(result) / peak:.0%}",
            "Peak memory": f"{result.peak_bytes / 1e6:,.0f} MB",
            "Accuracy %": ", ".join(f"{100 * accuracy:.1f}" for accuracy in result.accuracies),
        }

    def rows(self) -> list[dict[str, str]]:
        rows = []
        for side in sides_of(self.workload):
            if self.records.has(side.key):
                rival = MEDLEY.without_avx512() if side.avx2 else MEDLEY
                peak = self.records.read(side.key)["peak_gflops"] if side.avx2 else self.own["peak_gflops"]
                rows.append(self.row(side.title, self.records.result(side.key), peak, rival))
        for result in self.records.hand_timed():
            rounds = f"{len(result.seconds)} round{'s' if len(result.seconds) > 1 else ''}"
            rows.append(self.row(f"{result.name} (hand-timed, {rounds})", result, self.own["peak_gflops"], MEDLEY))
        return rows

    def caption(self) -> str:
        rounds = len(self.own["result"]["seconds"])
        sentences = [
            f"On {machine.description()}, whose measured float32 peak is {self.own['peak_gflops']:.0f} GFLOP/s.",
            f"Each side ran {rounds} rounds; their range is in brackets." if rounds > 1 else "Each side ran one round.",
            "Accuracy is after each evaluation.",
            f"The share of peak takes a round as {self.own['gflop']:,.0f} GFLOP by dense count, whatever a side skips.",
        ]
        if self.block > 1:
            sentences.append(
                f"The mean over {self.block} rounds includes their evaluation, and is that of the median block. The "
                "first ratio is of median rounds; the second, and the share, are of those means."
            )
        if profile := self.own.get("profile"):
            share = profile["checkpoint_seconds"] / profile["round_seconds"]
            sentences.append(f"Checkpoints take {share:.1%} of medley's rounds.")
        if not machine.HAS_BFLOAT16:
            sentences.append("This CPU has no bfloat16, so that was not timed.")
        if self.records.has(MEDLEY.without_avx512().key):
            sentences.append("With AVX-512 off, ratios and shares are against medley and the peak with it off.")
        if missing := [side.title for side in sides_of(self.workload) if not self.records.has(side.key)]:
            sentences.append(f"Not timed: {'; '.join(missing)}.")
        return paragraph(*sentences)

    def markdown(self) -> str:
        return f"{table_of(self.rows())}\n\n{self.caption()}"


def startup_sentence(records: Records) -> str:
    seconds = records.read(MEDLEY.key)["seconds"]
    return paragraph(
        f"From the start of the process to its first training step, `examples/fedre.toml` takes {spread(seconds)}:",
        f"the median and range of {len(seconds)} starts on {machine.description()}.",
    )
