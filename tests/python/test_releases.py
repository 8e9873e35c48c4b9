"""What earlier releases stored still opens. tests/releases/README.md lists the files."""

import io
import json
import shutil
import tarfile

import numpy as np
import pytest
from programs import federate, free_address


@pytest.fixture
def stored(root, tmp_path):
    return shutil.copytree(root / "tests/releases/d14cff8", tmp_path / "stored")


@pytest.fixture
def misread(root, tmp_path):
    """What d14cff8 made of files that are now read in another way."""
    with tarfile.open(root / "tests/releases/d14cff8-misread.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    for file in [*tmp_path.rglob("config.toml"), *tmp_path.rglob("run.json")]:
        file.write_text(file.read_text().replace("@HERE@", str(tmp_path)))
    return tmp_path


def probabilities(text):
    columns = [i for i, name in enumerate(text.split("\n")[0].split(",")) if name.startswith("p(")]
    return np.loadtxt(io.StringIO(text), delimiter=",", skiprows=1, usecols=columns)


def summary_in(run):
    return json.loads((run / "summary.json").read_text())


@pytest.mark.parametrize("name", ["run", "private"])
def test_a_run_opens_whole_and_goes_on(medley, stored, name):
    before = summary_in(stored / name)
    medley("resume", stored / name)
    after = summary_in(stored / name)
    assert after["digest"] == before["digest"]
    assert after.get("privacy") == (before.get("privacy") and before["privacy"] | {"unit": "site"})
    medley("resume", stored / name, "--rounds", 3)
    assert summary_in(stored / name)["rounds"] == 3


def test_an_audit_and_a_comparison_are_reported(medley, stored):
    medley("report", stored / "run")
    assert "whether a sample was trained on" in (stored / "run/report.html").read_text()
    accuracy = summary_in(stored / "comparison/local-seed1")["accuracy"]
    assert f"{100 * accuracy:.2f}" in medley("report", stored / "comparison").stdout


def test_an_export_predicts_what_it_did(medley, stored):
    now = medley("predict", "export", "wards.csv", cwd=stored).stdout
    np.testing.assert_allclose(probabilities(now), probabilities((stored / "predictions.csv").read_text()), atol=1e-5)


def test_a_served_run_is_replayed_and_its_ledgers_hold(medley, stored):
    for party in ("served", "site-0"):
        assert "The chain is whole" in medley("ledger", stored / party).stdout
    medley("replay", "served", "--out", "again", cwd=stored)
    assert summary_in(stored / "again")["bytes_up"] == summary_in(stored / "served")["bytes_up"]


def test_a_kit_opens_and_its_config_runs(medley, stored):
    assert "request.pem" in medley("certificate", "request", stored / "kits/site-0").stdout
    assert "Messages of quilt" in medley("check", stored / "kits/site-0/config.toml").stdout


@pytest.mark.parametrize(("kind", "client", "data"), [("tables", "Lyon", "sites/Nice.csv"), ("images", "0", "scans")])
def test_a_misread_run_exports_predicts_and_resumes_as_it_was_read(medley, misread, kind, client, data):
    then = probabilities((misread / f"{kind}.csv").read_text())
    medley("export", f"{kind}-run", "--client", client, "--out", "again", cwd=misread)
    for model in (f"{kind}-model", "again"):
        np.testing.assert_allclose(probabilities(medley("predict", model, data, cwd=misread).stdout), then, atol=1e-5)
    before = summary_in(misread / f"{kind}-run")
    assert "data.rules = 1" in medley("resume", f"{kind}-run", "--rounds", 3, cwd=misread).stderr
    after = summary_in(misread / f"{kind}-run")
    assert after["rounds"] == 3
    assert [each["name"] for each in after["clients"]] == [each["name"] for each in before["clients"]]


def test_a_misread_comparison_takes_another_seed_under_its_own_rules(medley, misread):
    medley("compare", "tables.toml", "--methods", "local,fedavg", "--seeds", 2, "--out", "comparison", cwd=misread)
    origins = [json.loads((misread / f"comparison/fedavg-seed{seed}/run.json").read_text()) for seed in (1, 2)]
    assert origins[0]["data_sha256"] == origins[1]["data_sha256"]


def test_an_old_kit_that_requires_masks_is_warned_of_what_they_leave_out(medley, misread):
    address = free_address()
    masked = ["--set", "privacy.secure_aggregation=true", "--set", "method.name=fedproto"]
    medley(
        "provision",
        misread / "tables.toml",
        *masked,
        "--set=data.rules=1",
        "--address",
        address,
        "--out",
        misread / "new",
    )
    kit = misread / "new/site-0"
    shutil.copy(misread / "kits/site-0/config.toml", kit)
    (kit / "kit.json").write_text(json.dumps(json.loads((kit / "kit.json").read_text()) | {"format": 1}))
    (kit / "policy.toml").write_text("require_secure_aggregation = true")
    checked = medley("join", kit, *masked, "--check", status=1)
    assert "allows all of this" in checked.stdout
    assert "survey, numbers of samples, losses and scores leave unmasked" in checked.stderr


@pytest.mark.parametrize("goes_on", [False, True])
def test_a_misread_kit_is_served_as_it_was(medley, misread, goes_on):
    """No private key is kept, so new certificates stand in for those of the stored kits and folders."""
    address = free_address()
    medley(
        "provision", misread / "tables.toml", "--set", "data.rules=1", "--address", address, "--out", misread / "new"
    )
    parties = {"server": "served", "site-0": "site-0", "site-1": "site-1", "site-2": "site-2"}
    federation = json.loads((misread / "new/server/kit.json").read_text())["federation"]
    for party, out in parties.items():
        for file in (misread / "kits" / party).glob("*.toml"):
            shutil.copy(file, misread / "new" / party)
        owner = next((misread / out).rglob("party.json"))
        owner.write_text(json.dumps(json.loads(owner.read_text()) | {"party": f"{party}.{federation}"}))
    before = summary_in(misread / "served")
    suffix = "" if goes_on else "-again"
    commands = [[f"new/{party}", "--out", out + suffix] for party, out in parties.items()]
    federate(misread, [*commands[0], "--set", "rounds=3"], commands[1:])
    after = summary_in(misread / f"served{suffix}")
    assert after["rounds"] == 3
    assert [each["test_samples"] for each in after["clients"]] == [each["test_samples"] for each in before["clients"]]
