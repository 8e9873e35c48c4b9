"""The tool that makes docs/results.md."""

import json
import sys
from argparse import Namespace
from pathlib import Path

import pytest
from scipy import stats

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))

import results  # noqa: E402
import study  # noqa: E402
import verdicts  # noqa: E402


def test_intervals_are_students():
    for seeds, t in verdicts.T_95.items():
        assert t == pytest.approx(stats.t.ppf(0.975, seeds - 1), abs=1e-3)


@pytest.mark.parametrize(
    ("differences", "rise", "verdict"),
    [
        ([0.05, 0.06, 0.07], 0, "**holds**"),
        ([-0.05, -0.06, -0.07], 0, "**does not hold**"),
        ([0.01, 0.06, 0.11], 0, "unclear: within the noise"),
        ([0.5], 0, "unclear: within the noise"),
        ([0.05, 0.06, 0.07], 0.03, "unclear: not converged"),
    ],
)
def test_verdicts(differences, rise, verdict):
    assert verdicts.verdict_on(differences, rise) == verdict


def test_figures_are_found_by_their_paths():
    scores = [(0.5, 0.6), (0.6, 0.6), (0.9, 0.1), (0.2, 0.3), (None, None)]
    summary = {"a": {"b": 0.25}, "clients": [{"accuracies": {"kept": k, "alone": a}} for k, a in scores]}
    assert study.figure_in(summary, "a.c|x.y|a.b") == 0.25
    assert study.figure_in(summary, "a.b.c") is None
    assert study.figure_in(summary, "worse_than_alone.kept") == 0.5


def test_the_page_is_that_of_the_kept_figures(root):
    page = (root / "docs/results.md").read_text()
    for file in study.STUDIES.glob("*.toml"):
        kept = json.loads(file.with_suffix(".json").read_text())["runs"]
        assert verdicts.Findings(study.Study.named(file.stem), kept).markdown() in page, file.stem


def test_a_study_goes_on_where_it_stopped(root, tmp_path, monkeypatch):
    (tmp_path / "docs").mkdir()
    page = tmp_path / "docs/results.md"
    page.write_text("before\n<!-- results tiny --><!-- /results tiny -->\nafter\n")
    config = tmp_path / "tiny.toml"
    config.write_text('rounds = 2\ndata.limit = 200\nsplit.clients = 2\nmodel.group = "mlp4"\n')
    monkeypatch.setattr(results, "ROOT", tmp_path)
    monkeypatch.setattr(results, "STUDIES", tmp_path)
    arms = {"Local": ["method.name=local"], "FedRE": ["method.name=fedre"]}
    tiny = study.Study("tiny", str(config), [1], {"data.path": "sample"}, {"Accuracy": "accuracy"}, arms)
    arguments = Namespace(out=tmp_path / "runs", data={"sample": str(root / "data/fashion-sample")}, afresh=False)

    results.conduct(tiny, arguments)
    whole = page.read_text()
    summary = arguments.out / "tiny" / tiny.runs()[1].name / "summary.json"
    assert f"| FedRE | {100 * json.loads(summary.read_text())['accuracy']:.1f} |" in whole

    summary.unlink()
    results.conduct(tiny, arguments)
    assert not summary.exists()  # Its figures were kept.
    (tmp_path / "tiny.json").unlink()
    results.conduct(tiny, arguments)
    assert "resuming after round 2" in summary.with_name("run.log").read_text()
    assert page.read_text() == whole
