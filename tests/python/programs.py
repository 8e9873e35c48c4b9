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
    parties = []

    def start(*arguments):
        command = [BIN / "medley", *arguments]
        parties.append(
            subprocess.Popen(command, cwd=folder, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        )

    try:
        start("serve", *server)
        # A site that has finished once dials only once.
        assert any("listening" in line for line in parties[0].stdout), "the server did not start"
        for site in sites:
            start("join", *site)
        for party in reversed(parties):
            output = party.communicate(timeout=60)[0]
            assert party.returncode == 0, output
    finally:
        for party in parties:
            party.kill()
