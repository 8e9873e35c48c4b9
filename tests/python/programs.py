"""Where the programs are, and a federation of real sites on this machine."""

import os
import socket
import subprocess
from pathlib import Path

# Another build can stand in, to see that a test fails on an earlier release.
BIN = Path(os.environ.get("MEDLEY_TEST_BIN", Path(__file__).resolve().parents[2] / "build/bin"))


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"localhost:{probe.getsockname()[1]}"


def federate(folder, server, sites):
    """Runs `medley serve` and `medley join` with these arguments until all have ended well."""
    commands = [["serve", *server], *(["join", *site] for site in sites)]
    parties = [
        subprocess.Popen(
            [BIN / "medley", *each], cwd=folder, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        for each in commands
    ]
    try:
        for party in reversed(parties):
            output = party.communicate(timeout=60)[0]
            assert party.returncode == 0, output
    finally:
        for party in parties:
            party.kill()
