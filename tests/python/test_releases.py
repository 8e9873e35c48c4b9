"""What earlier releases stored still opens. tests/releases/README.md lists the files."""

import io
import json
import shutil

import numpy as np
import pytest


@pytest.fixture
def stored(root, tmp_path):
    return shutil.copytree(root / "tests/releases/d14cff8", tmp_path / "stored")


def summary_in(run):
    return json.loads((run / "summary.json").read_text())


@pytest.mark.parametrize("name", ["run", "private"])
def test_a_run_opens_whole_and_goes_on(medley, stored, name):
    before = summary_in(stored / name)
    medley("resume", stored / name)
    after = summary_in(stored / name)
    assert (after["digest"], after.get("privacy")) == (before["digest"], before.get("privacy"))
    medley("resume", stored / name, "--rounds", 3)
    assert summary_in(stored / name)["rounds"] == 3


def test_an_audit_and_a_comparison_are_reported(medley, stored):
    medley("report", stored / "run")
    assert "whether a sample was trained on" in (stored / "run/report.html").read_text()
    accuracy = summary_in(stored / "comparison/local-seed1")["accuracy"]
    assert f"{100 * accuracy:.2f}" in medley("report", stored / "comparison").stdout


def test_an_export_predicts_what_it_did(medley, stored):
    def probabilities(text):
        return np.loadtxt(io.StringIO(text), delimiter=",", skiprows=1, usecols=(3, 4))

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
