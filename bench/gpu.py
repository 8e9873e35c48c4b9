"""Times medley and the PyTorch baseline on a GPU, on the same split. It needs PyTorch with CUDA."""

import argparse
import statistics
import sys
from pathlib import Path

from timing import BUILD, HERE, Command, Result, scratch_folder, time_medley, watch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=["small", "deep"])
    parser.add_argument("data", type=Path, help="the folder of Fashion-MNIST for small, or of CIFAR-10 for deep")
    parser.add_argument("--rounds", type=int, default=4, help="the first is left out of the median (default 4)")
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 8], help="counts to try on both sides")
    arguments = parser.parse_args()

    print("| | Median round | First round | Accuracy % by round |\n|---|---|---|---|")

    def show(result: Result) -> None:
        accuracies = ", ".join(f"{100 * accuracy:.1f}" for accuracy in result.accuracies)
        median = statistics.median(result.seconds[1:])
        print(f"| {result.name} | {median:.2f} s | {result.seconds[0]:.1f} s | {accuracies} |", flush=True)

    for workers in map(str, arguments.workers):
        with scratch_folder() as scratch:
            medley: Command = [BUILD / "cuda/bin/medley", "run", "--device", "cuda", "--workers", workers]
            for precision in ("bf16", "fp32"):
                run = Path(scratch) / precision
                settings = [
                    f"rounds={arguments.rounds}",
                    f"data.path={arguments.data.resolve()}",
                    f"runtime.precision={precision}",
                ]
                show(time_medley(f"medley, {precision}, {workers} workers", medley, arguments.workload, run, *settings))
            baseline: Command = [sys.executable, HERE / "baseline.py", run, "--device", "cuda", "--workers", workers]
            show(Result.of_lines(f"PyTorch, fp32, {workers} processes", *watch(baseline)))


if __name__ == "__main__":
    main()
