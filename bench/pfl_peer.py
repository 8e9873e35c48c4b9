"""Repeats a medley run of FedAvg in pfl-research, with one single-threaded worker process for each core."""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack

from machine import CORES
from timing import HERE


def main() -> None:
    with ExitStack() as stack:
        meeting = stack.enter_context(tempfile.TemporaryDirectory())
        environment = os.environ | {
            "PFL_WORKER_ADDRESSES": ",".join([f"{meeting}/store"] * CORES),
            "PFL_PYTORCH_DEVICE": "cpu",
            "GLOO_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": "1",
        }
        for rank in range(CORES):
            worker = subprocess.Popen(
                [sys.executable, "-W", "ignore::FutureWarning", HERE / "pfl_worker.py", sys.argv[1]],
                env=environment | {"PFL_WORKER_RANK": str(rank)},
                stdout=subprocess.DEVNULL if rank else None,
            )
            stack.callback(worker.kill)  # It would wait for one that has failed.
        if any(os.wait()[1] for _ in range(CORES)):
            sys.exit("a worker of pfl-research has failed")


if __name__ == "__main__":
    main()
