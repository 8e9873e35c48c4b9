"""Times a large population against a small one, and two MPI ranks against one."""

import argparse
import json
import shutil
from pathlib import Path

from timing import BIN, Command, scratch_folder, time_medley

MEDLEY: Command = [BIN / "medley", "run"]


def crowd(scratch: Path) -> None:
    print("| Clients | Median round | Last round | Peak memory | On disk | Bytes up, down in a round |")
    print("|---|---|---|---|---|---|")
    medians = []
    for clients in (1000, 10000):
        run = scratch / "run"
        settings = [f"split.clients={clients}", f"data.limit={7 * clients}", f"train.participation={100 / clients}"]
        result = time_medley("", MEDLEY, "crowd", run, *settings)
        summary = json.loads((run / "summary.json").read_text())
        disk = sum(file.stat().st_size for file in (run / "checkpoints").iterdir())
        shutil.rmtree(run)
        medians.append(result.median)
        print(
            f"| {clients:,} | {result.median:.2f} s | {result.seconds[-1]:.1f} s | {result.peak_bytes / 2**30:.2f} GiB "
            f"| {disk / 1e9:.1f} GB | {summary['bytes_up']:,}, {summary['bytes_down']:,} |"
        )
    print(f"\nRatio of the medians: {medians[1] / medians[0]:.2f}")


def ranks(scratch: Path) -> None:
    print("| Ranks, one worker each | Median round | Each round | Against one rank |\n|---|---|---|---|")
    medians, digests = [], set()
    for count in (1, 2):
        run = scratch / str(count)
        mpirun = ["mpirun", "--allow-run-as-root", "--map-by", ":hwtcpus", "-n", str(count)]
        result = time_medley("", [*mpirun, *MEDLEY, "--workers", "1"], "small", run)
        digests.add(json.loads((run / "summary.json").read_text())["digest"])
        medians.append(result.median)
        each = ", ".join(f"{seconds:.1f}" for seconds in result.seconds)
        print(f"| {count} | {result.median:.1f} s | {each} | {medians[0] / result.median:.2f} × |")
    print("\nThe digests", "agree." if len(digests) == 1 else "DIFFER.")


def main() -> None:
    benchmarks = {"crowd": crowd, "ranks": ranks}
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    benchmark = benchmarks[parser.parse_args().benchmark]
    with scratch_folder() as scratch:
        benchmark(Path(scratch))


if __name__ == "__main__":
    main()
