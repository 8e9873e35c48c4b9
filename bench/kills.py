"""Kills the sites and the server of a masked Commons study at random, and compares its end with an unbroken run's."""

import argparse
import collections
import contextlib
import csv
import json
import random
import socket
import subprocess
import sys
import time
from pathlib import Path

from timing import BIN, Command, scratch_folder

MEDLEY = BIN / "medley"
SERVER = "server"
PATIENCE = 3600  # seconds, for one run
CONFIG = """rounds = {rounds}
data.path = "elsewhere"
data.label = "ill"
data.classes = ["0", "1"]
data.numeric = ["age", "dose"]
data.categorical = ["ward"]
split.clients = {sites}
model.list = ["linear"]
method.name = "commons"
sites.heartbeat_seconds = 120
"""

Moment = tuple[int, int]  # a round, and the number of its answers that the server has had


def write_tables(folder: Path, sites: int, dice: random.Random) -> None:
    for site in range(sites):
        with (folder / f"site-{site}.csv").open("w", newline="") as file:
            rows = csv.writer(file)
            rows.writerow(["age", "dose", "ward", "ill"])
            for _ in range(40):
                age, dose, ward = dice.gauss(60, 12), dice.gauss(5, 2), dice.choice("xyz")
                risk = (age - 60) / 12 - (dose - 5) / 4 + (ward == "y") + dice.gauss(0, 1.5)
                rows.writerow([f"{age:.1f}", f"{dose:.2f}", ward, int(risk > 0)])


class Run:
    """One run of the study, with a process for each party."""

    def __init__(self, folder: Path, name: str, sites: int, stack: contextlib.ExitStack) -> None:
        self.folder, self.out = folder, folder / name
        self.out.mkdir()
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.answers: collections.Counter[int] = collections.Counter()
        self.read = 0
        self.began = time.monotonic()
        for party in [SERVER, *(f"site-{site}" for site in range(sites))]:
            self.start(party)
            stack.callback(self.stop, party)

    def start(self, party: str) -> None:
        role = ["serve"] if party == SERVER else ["join", "--data", f"{party}.csv"]
        command: Command = [MEDLEY, *role, f"kits/{party}", "--out", self.out / party]
        with (self.out / f"{party}.log").open("a") as log:
            self.processes[party] = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)

    def stop(self, party: str) -> None:
        self.processes[party].kill()
        self.processes[party].wait()

    def kill(self, party: str) -> None:
        self.stop(party)
        if party == SERVER:
            self.moment()
            self.answers.clear()
        self.start(party)

    def moment(self) -> Moment:
        with contextlib.suppress(FileNotFoundError), (self.out / SERVER / "sites/ledger.jsonl").open("rb") as ledger:
            ledger.seek(self.read)
            for line in ledger:
                if not line.endswith(b"\n"):
                    break
                self.read += len(line)
                entry = json.loads(line)
                if entry["way"] == "received":
                    self.answers[int(entry["label"].split()[1])] += 1
        return max(self.answers.items(), default=(0, 0))

    def is_running(self) -> bool:
        late = time.monotonic() - self.began > PATIENCE
        for party, process in self.processes.items():
            if process.poll() or late:
                sys.exit(f"bench: {party} failed:\n" + (self.out / f"{party}.log").read_text()[-2000:])
        return self.processes[SERVER].poll() is None

    def finish(self) -> tuple[bytes, bytes, str]:
        """The common model's weights, its coefficients and the digest."""
        while self.is_running():
            time.sleep(0.2)
        self.seconds = time.monotonic() - self.began
        server, model = self.out / SERVER, self.out / "model"
        subprocess.run([MEDLEY, "export", server, "--common", "--out", model], check=True, capture_output=True)
        digest = json.loads((server / "summary.json").read_text())["digest"]
        return (model / "weights.safetensors").read_bytes(), (server / "coefficients.csv").read_bytes(), digest


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench kills", description=__doc__)
    parser.add_argument("--sites", type=int, default=200)
    parser.add_argument("--kills", type=int, default=100, help="of which one in ten is of the server")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    dice = random.Random(arguments.seed)
    with scratch_folder() as scratch, contextlib.ExitStack() as stack:
        folder = Path(scratch)
        write_tables(folder, arguments.sites, dice)
        (folder / "study.toml").write_text(CONFIG.format(rounds=arguments.rounds, sites=arguments.sites))
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        provision: Command = [MEDLEY, "provision", "study.toml", "--address", address, "--out", "kits"]
        subprocess.run(provision, cwd=folder, check=True, capture_output=True)

        unbroken = Run(folder, "unbroken", arguments.sites, stack)
        expected = unbroken.finish()
        unbroken.moment()
        print(f"Unbroken: {unbroken.seconds:.0f} s, and {unbroken.answers.total():,} answers.", flush=True)

        # Each kill falls after a random answer, from the survey on. The last few are left for the kills to catch up in.
        moments = [(number, count) for number, total in sorted(unbroken.answers.items()) for count in range(total)]
        victims = [f"site-{dice.randrange(arguments.sites)}" for _ in range(arguments.kills)]
        victims[: arguments.kills // 10] = [SERVER] * (arguments.kills // 10)
        dice.shuffle(victims)
        killed = Run(folder, "killed", arguments.sites, stack)
        done: collections.Counter[int] = collections.Counter()
        times = sorted(dice.choices(moments[: -5 * arguments.sites], k=arguments.kills))
        for victim, moment in zip(victims, times, strict=True):
            while killed.is_running() and killed.moment() < moment:
                time.sleep(0.01)
            if killed.is_running():
                killed.kill(victim)
                done[moment[0]] += 1
        same = [a == b for a, b in zip(expected, killed.finish(), strict=True)]
        rounds = ", ".join(f"{count} in round {number}" for number, count in done.items())
        print(f"With {done.total()} kills ({rounds}): {killed.seconds:.0f} s.")
        for what, equal in zip(("common model", "coefficients", "digest"), same, strict=True):
            print(f"The {what}: {'the same to the bit' if equal else 'DIFFERENT'}")
        sys.exit(0 if all(same) and done.total() == arguments.kills else 1)


if __name__ == "__main__":
    main()
