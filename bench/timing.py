"""Running a program, and reading its time and memory."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent / "build"
BIN = BUILD / "bin"

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Result:
    name: str
    seconds: list[float]
    accuracies: list[float]
    peak_bytes: int

    @staticmethod
    def of_lines(name: str, lines: str, peak_bytes: int) -> "Result":
        rounds = [json.loads(line) for line in lines.splitlines()]
        return Result(
            name, [r["seconds"] for r in rounds], [r["accuracy"] for r in rounds if "accuracy" in r], peak_bytes
        )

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


def watch(command: Command) -> tuple[str, int]:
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


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """Under build/, since the system's temporary folder may be in memory and make checkpoints free."""
    return tempfile.TemporaryDirectory(dir=BUILD)


def time_medley(name: str, program: Command, workload: str, run: Path, *settings: str) -> Result:
    """`program` is the command up to the config; `settings` are KEY=VALUE."""
    assignments = [word for setting in settings for word in ("--set", setting)]
    _, memory = watch([*program, HERE / f"{workload}.toml", "--out", run, *assignments])
    return Result.of_lines(name, (run / "metrics.jsonl").read_text(), memory)
