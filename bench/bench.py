"""Times medley and the PyTorch baseline on one workload, one after the other, on the same split and cores."""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from workload import Workload

HERE = Path(__file__).resolve().parent
BIN = HERE.parent / "build" / "bin"


@dataclass(frozen=True)
class Result:
    name: str
    seconds: list[float]
    accuracies: list[float]
    peak_bytes: int

    @staticmethod
    def of_lines(name: str, lines: str, peak_bytes: int) -> "Result":
        rounds = [json.loads(line) for line in lines.splitlines()]
        return Result(name, [r["seconds"] for r in rounds], [r["accuracy"] for r in rounds], peak_bytes)

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


def family_memory(pid: int) -> int:
    """The bytes that a process and its children hold, a page that they share counting once."""
    total = 0
    with contextlib.suppress(OSError):  # it has just ended
        for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines():
            total += int(line.split()[1]) * 1024 if line.startswith("Pss:") else 0
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        total += sum(family_memory(int(child)) for child in children)
    return total


def watch(command: list[str | Path]) -> tuple[str, int]:
    """Runs a command, and returns its output and its peak memory."""
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(command, stdout=output)
        peak = 0
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            peak = max(peak, family_memory(process.pid))
            time.sleep(1)
        process.returncode = os.waitstatus_to_exitcode(ended[1])
        if process.returncode != 0:
            sys.exit(f"bench: {command[0]} failed with status {process.returncode}")
        output.seek(0)
        return output.read(), max(peak, ended[2].ru_maxrss * 1024)  # The kernel's figure misses no brief peak.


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
    # Under build/, since the system's temporary folder may be in memory and make checkpoints free.
    with tempfile.TemporaryDirectory(dir=BIN.parent) as scratch:
        run = Path(scratch) / "run"
        settings = ["--set", f"rounds={arguments.rounds}", "--set", f"seed={arguments.seed}"]
        _, memory = watch([BIN / "medley", "run", HERE / f"{arguments.workload}.toml", "--out", run, *settings])
        results = [Result.of_lines("medley", (run / "metrics.jsonl").read_text(), memory)]
        print("Timing the PyTorch baseline", file=sys.stderr)
        results.append(Result.of_lines("PyTorch baseline", *watch([sys.executable, HERE / "baseline.py", run, data])))
        work = Workload.of_run(run)
    report(results, sum(map(work.client_flops, range(len(work.shares)))) / 1e9, peak)


if __name__ == "__main__":
    main()
