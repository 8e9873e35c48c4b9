"""How time and memory grow with ten times the rows, columns, classes or clients. Usage: growth.py [AXIS]..."""

import random
import statistics
import sys
import tempfile
from pathlib import Path

from limits import MEDLEY, measure

USUAL = {"rows": 10_000, "columns": 20, "classes": 5, "clients": 10}
SMALLER = {"rows": 20_000, "columns": 200, "classes": 500, "clients": 100}
METHODS = ("commons", "quilt", "fedre")


def write_study(folder: Path, size: dict[str, int]) -> Path:
    draw = random.Random(1)
    with (folder / "t.csv").open("w") as file:
        file.write("".join(f"x{column}," for column in range(size["columns"])) + "label\n")
        for row in range(size["rows"]):
            label = row % size["classes"]
            cells = (draw.gauss(label >> column % 13 & 1, 1) for column in range(size["columns"]))
            file.write("".join(f"{cell:.3f}," for cell in cells) + f"c{label}\n")
    config = folder / "study.toml"
    config.write_text(f'rounds = 3\ndata.path = "t.csv"\nsplit.scheme = "iid"\nsplit.clients = {size["clients"]}\n')
    return config


def cost_of(config: Path, method: str) -> tuple[float, float]:
    """The medians of three whole runs, in seconds and peak megabytes."""
    trials = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as out:
            trials.append(measure([MEDLEY, "run", str(config), "--set", f"method.name={method}", "--out", out]))
    if any(status != 0 for _, _, status in trials):
        raise SystemExit(f"{method} failed on {config}")
    return statistics.median(trial[0] for trial in trials), statistics.median(trial[1] for trial in trials)


def main() -> None:
    for axis in sys.argv[1:] or SMALLER:
        smaller = SMALLER[axis]
        costs = []
        for count in (smaller, 10 * smaller):
            with tempfile.TemporaryDirectory() as folder:
                config = write_study(Path(folder), USUAL | {axis: count})
                costs.append([cost_of(config, method) for method in METHODS])
        for method, (time, peak), (later_time, later_peak) in zip(METHODS, *costs, strict=True):
            print(
                f"{smaller:,} to {10 * smaller:,} {axis}, {method}: {time:.1f} to {later_time:.1f} s "
                f"({later_time / time:.1f}x), {peak:.0f} to {later_peak:.0f} MB ({later_peak / peak:.1f}x)",
                flush=True,
            )


if __name__ == "__main__":
    main()
