"""Running a program, and reading its time and memory."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from memory import PeakMemory

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent / "build"
BIN = BUILD / "bin"
SAMPLE_SECONDS = 0.05

Command = Sequence[str | Path]
Environment = Mapping[str, str]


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


class Failure(SystemExit):
    """A program failed. Uncaught, it ends this one with its message."""


class RoundClock:
    """Prints a peer's rounds as `Result.of_lines` reads them. Each round starts where the one before it ended."""

    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self.start = time.perf_counter()

    def end_round(self, accuracy: float | None) -> None:
        end = time.perf_counter()
        print(
            json.dumps({"seconds": end - self.start} | ({} if accuracy is None else {"accuracy": accuracy})), flush=True
        )
        self.start = end


def watch(command: Command, environment: Environment | None = None) -> tuple[str, int]:
    """Runs a command with these further variables, and returns its output and its peak memory."""
    with tempfile.TemporaryFile("w+") as output:
        try:
            process = subprocess.Popen(command, stdout=output, env={**os.environ, **(environment or {})})
        except OSError as error:
            raise Failure(f"bench: cannot run {command[0]}: {error.strerror}") from error
        peak = PeakMemory(process.pid)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            time.sleep(SAMPLE_SECONDS)
            peak.sample()
        process.returncode = os.waitstatus_to_exitcode(ended[1])
        if process.returncode != 0:
            raise Failure(f"bench: {' '.join(map(str, command[:2]))} failed with status {process.returncode}")
        output.seek(0)
        # The kernel's figure is of the largest process alone, but misses no brief peak.
        return output.read(), max(peak.bytes, ended[2].ru_maxrss * 1024)


def scratch_folder(parent: Path = BUILD) -> tempfile.TemporaryDirectory[str]:
    """By default under build/, since the system's temporary folder may be in memory and make checkpoints free."""
    return tempfile.TemporaryDirectory(dir=parent)


def assignments(settings: Sequence[str]) -> list[str]:
    """medley's arguments for settings of the form KEY=VALUE."""
    return [word for setting in settings for word in ("--set", setting)]


def time_medley(
    name: str, program: Command, workload: str, run: Path, *settings: str, environment: Environment | None = None
) -> Result:
    """`program` is the command up to the config."""
    _, memory = watch([*program, HERE / f"{workload}.toml", "--out", run, *assignments(settings)], environment)
    return Result.of_lines(name, (run / "metrics.jsonl").read_text(), memory)
