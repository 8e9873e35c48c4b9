"""Damaged checkpoints, an export that is killed, and a download that fails for a while."""

import http.server
import json
import os
import subprocess
import threading

import pytest
from programs import BIN
from studies import line_with


@pytest.fixture
def trained(study):
    study.clinic("t.csv")
    return study.run("t.csv", rounds=3, runtime__checkpoint_seconds=0)


def test_an_export_appears_whole_or_not_at_all(study, trained):
    """It is killed as soon as any folder has its first file."""
    before = set(study.folder.iterdir())
    command = [BIN / "medley", "export", "run1", "--client", "0", "--out", "model"]
    with subprocess.Popen(command, cwd=study.folder) as export:
        while export.poll() is None and not any(
            (new / "graph.json").exists() for new in set(study.folder.iterdir()) - before
        ):
            continue
        export.kill()
    if not (study.folder / "model/model.json").exists():
        study(*command[1:])
    study("predict", "model", "t.csv")
    assert set(study.folder.iterdir()) - before == {study.path("model")}


@pytest.mark.parametrize(
    "command", [["export", "run1", "--client", 0, "--out", "model"], ["audit", "run1"], ["resume", "run1"]]
)
def test_every_command_falls_back_from_a_damaged_checkpoint(study, trained, command):
    state = json.loads(study.path("run1/checkpoints/round-0000003.json").read_text())["parties"][1]["file"]
    study.path(f"run1/checkpoints/{state}").write_text("damaged")
    assert line_with(study(*command).stderr, "warning", state, "going back to round 2")


@pytest.mark.parametrize("change", [-7, 7, 10**9, "a round"])
def test_a_manifest_with_the_wrong_length_is_named(study, trained, change):
    path = study.path("run1/checkpoints/round-0000003.json")
    manifest = json.loads(path.read_text())
    last = study.path("run1/metrics.jsonl").read_bytes().splitlines(keepends=True)[-1]
    manifest["metrics_bytes"] += -len(last) if change == "a round" else change
    path.write_text(json.dumps(manifest))
    assert line_with(study("resume", "run1").stderr, "round-0000003.json", "metrics_bytes", "going back to round 2")
    assert json.loads(study.path("run1/summary.json").read_text())["digest"] == trained.summary["digest"]


@pytest.mark.parametrize(("answers", "status", "tries"), [([429, 503, 404], 2, 3), ([503], 1, 4)])
def test_a_download_waits_out_a_passing_fault(study, answers, status, tries):
    asked = []

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(answers[min(len(asked), len(answers) - 1)])
            asked.append((self.requestline.split()[1], self.headers["Authorization"]))

    study.clinic("t.csv")
    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        variables = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}/",
            "HF_TOKEN": "made-up",
            "no_proxy": "127.0.0.1",
        }
        config = study.config("t.csv", model__list=["mlp-64"], model__weights=["ward/net"])
        study("check", config, status=status, env=os.environ | variables | {"MEDLEY_DATA": str(study.folder)})
        hub.shutdown()
    assert asked == [("/ward/net/resolve/main/model.safetensors", "Bearer made-up")] * tries
