"""Named sites with made-up patients, each a process of its own."""

import json
import subprocess
import time

from cohorts import COLUMNS, TARGETS, patients
from programs import BIN, federate, free_address
from safetensors.numpy import load_file


class Consortium:
    def __init__(self, study, task="classification", names=("basel", "bern", "chur"), table=None, **keys):
        self.study, self.names = study, list(names)
        table = patients(600) if table is None else table
        self.tables = {name: table.iloc[i :: len(names)].drop(columns="site") for i, name in enumerate(names)}
        for name, rows in self.tables.items():
            rows.to_csv(study.path(f"files/{name}.csv"), index=False)
        usual = {"rounds": 2, "method__name": "commons", "model__list": ["linear"], "sites__names": self.names}
        keys = {key: value for key, value in (usual | COLUMNS | TARGETS[task] | keys).items() if value is not None}
        self.config = study.config(keys.pop("path", "files"), natural=True, **keys)
        study("provision", self.config, "--address", free_address(), "--out", "kits")

    def set_policy(self, text, *names):
        for name in names or self.names:
            self.study.path(f"kits/{name}/policy.toml").write_text(text)

    def joining(self, name):
        return [f"kits/{name}", "--data", f"files/{name}.csv"]

    def propose(self, name, *flags, sites=None):
        self.study("propose", "kits/server", name, *flags)
        for site in sites or self.names:
            self.study("approve", f"kits/{site}", f"kits/server/studies/{name}", *self.joining(site)[1:], "--yes")

    def run(self, name=None, sites=None):
        """Returns the server's folder."""
        chosen = ["--study", name] if name else []
        parties = [[*self.joining(site), "--keep-sent", *chosen] for site in sites or self.names]
        federate(self.study.folder, ["kits/server", *chosen], parties)
        return self.folder("server", name)

    def folder(self, party, name=None):
        return self.study.folder / "kits" / party / (f"runs/{name}" if name else "run")

    def start(self, stack, *arguments):
        command = [BIN / "medley", *arguments]
        process = subprocess.Popen(
            command, cwd=self.study.folder, text=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        )
        stack.enter_context(process)
        stack.callback(process.kill)
        if arguments[0] == "serve":
            assert any("listening" in line for line in process.stderr)
        return process

    def status_once(self, condition):
        """The status of each site by its name, as soon as it meets the condition."""
        for _ in range(300):
            status = json.loads(self.study("status", "kits/server", "--json").stdout)
            sites = {site["name"]: site for site in status["sites"]}
            if condition(sites):
                return sites
            time.sleep(0.1)
        raise AssertionError(status)


def received(consortium, name=None):
    """Every message that is in the server's ledger, from the copies that the sites kept."""
    ledger = (consortium.folder("server", name) / "sites/ledger.jsonl").read_text()
    for line in map(json.loads, ledger.splitlines()):
        if line["way"] == "received":
            file = consortium.folder(line["peer"], name) / "sent" / f"{line['sha256']}.safetensors"
            yield line["peer"], line["label"], load_file(file)
