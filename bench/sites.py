"""Measures a federation's server over loopback: what the transport adds to a round, many sites, and many rounds."""

import argparse
import contextlib
import itertools
import json
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from timing import BIN, HERE, Command, scratch_folder, time_medley

MEDLEY = BIN / "medley"
PATIENCE = 900  # seconds, for one federation


class Federation:
    """The kits of bench/sites.toml under further settings, and the processes that are started with them."""

    def __init__(self, folder: Path, stack: contextlib.ExitStack, *settings: str) -> None:
        self.folder = folder
        self.stack = stack
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        assignments = [word for setting in settings for word in ("--set", setting)]
        provision: Command = [MEDLEY, "provision", HERE / "sites.toml", "--address", address, "--out", folder]
        subprocess.run([*provision, *assignments], check=True, stdout=subprocess.DEVNULL)
        self.sites = sorted(folder.glob("site-*"))
        self.run = folder / "server" / "run"
        self.server = self.start([MEDLEY, "serve", folder / "server"])

    def start(self, command: Command) -> subprocess.Popen[bytes]:
        with (self.folder / "log").open("a") as log:
            process = self.stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
        self.stack.callback(process.kill)
        return process

    def rounds_done(self) -> int:
        return max((int(path.stem[6:]) for path in self.run.glob("checkpoints/round-*.json")), default=0)

    def watch(self) -> Iterator[int]:
        """The number of finished rounds, again and again until the server ends."""
        deadline = time.monotonic() + PATIENCE
        while self.server.poll() is None and time.monotonic() < deadline:
            yield self.rounds_done()
            time.sleep(0.2)
        if self.server.poll() != 0:
            sys.exit("bench: the server failed:\n" + (self.folder / "log").read_text()[-2000:])

    def events(self, name: str) -> list[datetime]:
        lines = map(json.loads, (self.run / "sites" / "events.jsonl").read_text().splitlines())
        return [datetime.fromisoformat(line["time"]) for line in lines if line["event"] == name]

    def median_round(self) -> float:
        """From the end of one round to the end of the next, so with every party's checkpoint on the disk."""
        return statistics.median((b - a).total_seconds() for a, b in itertools.pairwise(self.events("round")))


def footprint(process: subprocess.Popen[bytes]) -> tuple[float, int, int]:
    """MiB of its own memory, threads and open files."""
    proc = Path(f"/proc/{process.pid}")
    status = dict(line.split(":", 1) for line in (proc / "status").read_text().splitlines())
    return int(status["RssAnon"].split()[0]) / 1024, int(status["Threads"]), len(list((proc / "fd").iterdir()))


def digest_in(run: Path) -> str:
    return str(json.loads((run / "summary.json").read_text())["digest"])


def overhead(folder: Path, stack: contextlib.ExitStack, rounds: int) -> None:
    setting = f"rounds={rounds}"
    simulated = time_medley("", [MEDLEY, "run", "--workers", "4"], "sites", folder / "simulated", setting).median
    federation = Federation(folder / "four", stack, setting)
    for kit in federation.sites:
        federation.start([MEDLEY, "join", kit])
    list(federation.watch())
    served = federation.median_round()
    agree = "agree" if digest_in(federation.run) == digest_in(folder / "simulated") else "DIFFER"
    print(
        f"Four sites: a round takes {1000 * served:.0f} ms, and {1000 * simulated:.0f} ms in simulation, so the "
        f"transport adds {1000 * (served - simulated):.0f} ms. The digests {agree}."
    )


def crowd(folder: Path, stack: contextlib.ExitStack, sites: int) -> None:
    settings = [f"split.clients={sites}", f"data.limit={8 * sites}", "model.group=resnet4", "rounds=5"]
    federation = Federation(folder / "crowd", stack, *settings)
    federation.start([BIN / "medley_many_sites", *federation.sites])
    samples = []
    for _ in federation.watch():
        with contextlib.suppress(OSError, KeyError):  # it has just ended
            samples.append(footprint(federation.server))
    memory, threads, files = (max(column) for column in zip(*samples, strict=True))
    rounds = map(json.loads, (federation.run / "sites" / "attendance.jsonl").read_text().splitlines())
    print(
        f"{sites} sites: at least {min(len(line['present']) for line in rounds)} were in every round, which took "
        f"{federation.median_round():.2f} s. The server had {memory:.0f} MiB, {threads} threads and {files} open files."
    )


def endurance(folder: Path, stack: contextlib.ExitStack, rounds: int) -> None:
    # The further rounds keep the processes there for the last look.
    settings = ["split.clients=2", "data.limit=16", "model.group=resnet4", f"rounds={2 * rounds}"]
    federation = Federation(folder / "long", stack, *settings)
    steady, restarted = (federation.start([MEDLEY, "join", kit]) for kit in federation.sites)
    print("\n| Round | Server: MiB, threads, files | Site: MiB, threads, files |\n|---|---|---|")
    due = rounds // 10
    for done in federation.watch():
        if done < due:
            continue
        cells = ("{:.1f}, {}, {}".format(*footprint(process)) for process in (federation.server, steady))
        print(f"| {done:,} | {' | '.join(cells)} |", flush=True)
        if done >= rounds:
            break
        restarted.kill()
        restarted.wait()
        restarted = federation.start([MEDLEY, "join", federation.sites[1]])
        due += rounds // 10
    print(f"\nThe other site was killed and joined again {len(federation.events('joined')) - 2} times.")


def main() -> None:
    parts = {"overhead": (overhead, 60), "crowd": (crowd, 200), "endurance": (endurance, 2000)}
    parser = argparse.ArgumentParser(prog="./dev bench sites", description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, help="by default all")
    parser.add_argument("--size", type=int, help="rounds, or for the crowd sites")
    arguments = parser.parse_args()
    for name in [arguments.part] if arguments.part else parts:
        measure, size = parts[name]
        with scratch_folder() as scratch, contextlib.ExitStack() as stack:
            measure(Path(scratch), stack, arguments.size or size)


if __name__ == "__main__":
    main()
