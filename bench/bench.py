"""Times medley and the PyTorch baseline on one workload, one after the other, on the same split and cores."""

import argparse
import os
import sys
from pathlib import Path

from timing import BIN, HERE, Result, scratch_folder, time_medley, watch
from workload import Workload


def report(results: list[Result], gflop: float, peak: float) -> None:
    print(f"{len(os.sched_getaffinity(0))} cores, float32 peak {peak:.0f} GFLOP/s; a round is {gflop:,.0f} GFLOP dense")
    print("\n| | Median round | Each round | Against medley | Share of peak | Peak memory | Accuracy % by round |")
    print("|---|---|---|---|---|---|---|")
    for result in results:
        cells = [
            result.name,
            f"{result.median:.1f} s",
            ", ".join(f"{seconds:.1f}" for seconds in result.seconds),
            f"{result.median / results[0].median:.2f} ×",
            f"{gflop / result.median / peak:.0%}",
            f"{result.peak_bytes / 1e6:,.0f} MB",
            ", ".join(f"{100 * accuracy:.1f}" for accuracy in result.accuracies),
        ]
        print(f"| {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("workload", nargs="?", default="small", choices=["small"])
    parser.add_argument("--rounds", type=int, default=3, help="rounds for each side (default 3)")
    parser.add_argument("--seed", type=int, default=1, help="chooses the split and the weights (default 1)")
    arguments = parser.parse_args()

    data = watch([BIN / "medley", "data", "get", "fashion-mnist"])[0].strip()
    peak = float(watch([BIN / "medley_peak"])[0])
    with scratch_folder() as scratch:
        run = Path(scratch) / "run"
        settings = [f"rounds={arguments.rounds}", f"seed={arguments.seed}"]
        results = [time_medley("medley", [BIN / "medley", "run"], arguments.workload, run, *settings)]
        print("Timing the PyTorch baseline", file=sys.stderr)
        results.append(Result.of_lines("PyTorch baseline", *watch([sys.executable, HERE / "baseline.py", run, data])))
        work = Workload.of_run(run)
    report(results, sum(map(work.client_flops, range(len(work.shares)))) / 1e9, peak)


if __name__ == "__main__":
    main()
