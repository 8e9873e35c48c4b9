"""Sweeps, the table for a paper, and comparisons that go on."""

import csv
import json
import shutil
import statistics
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests
from studies import Study

METHODS = ["local", "fedavg", "fedproto", "fedper"]
ALPHAS, RATES, SEEDS = ["0.3", "1", "10"], ["0.003", "0.1"], [1, 2, 3]


def config_in(study, **keys):
    x = study.random.normal(size=(900, 8))
    np.savez(study.path("rows_1%.npz"), x=x.astype("f"), y=(x[:, :3] + study.random.normal(size=(900, 3))).argmax(1))
    usual = {"seed": 1, "rounds": 3, "model__list": ["mlp-64"], "model__features": 16, "split__scheme": "dirichlet"}
    return study.config("rows_1%.npz", **usual | {"split__clients": 3} | keys)


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def summary_of(run):
    return json.loads((run / "summary.json").read_text())


@pytest.fixture(scope="module")
def sweep(medley, tmp_path_factory):
    study = Study(medley, tmp_path_factory.mktemp("sweep"))
    design = ["--methods", ",".join(METHODS), "--seeds", len(SEEDS), "--baseline", "fedavg"]
    design += ["--vary", "split.alpha=" + ",".join(ALPHAS), "--tune", "train.rate=" + ",".join(RATES)]
    study("compare", config_in(study, split__validation_fraction=0.2), *design, "--out", "sweep")
    return study.folder / "sweep"


def test_validation_chooses_and_the_table_has_deviations_and_paired_tests(sweep):
    table = {(row["setting"], row["method"]): row for row in rows_of(sweep / "table.csv")}
    assert len(table) == 12
    latex = (sweep / "table.tex").read_text()
    misled = 0
    for alpha in ALPHAS:
        scores = {}
        for method in METHODS:
            runs = [
                [summary_of(sweep / f"{method}-split.alpha={alpha}-train.rate={rate}-seed{seed}") for rate in RATES]
                for seed in SEEDS
            ]
            scores[method] = [max(own, key=lambda run: run["validation_accuracy"])["accuracy"] for own in runs]
            misled += scores[method] != [max(run["accuracy"] for run in own) for own in runs]
        others = [method for method in METHODS if method != "fedavg"]
        p_values = [stats.ttest_rel(scores[method], scores["fedavg"]).pvalue for method in others]
        adjusted = dict(zip(others, multipletests(p_values, method="holm")[1], strict=True))
        for method, values in scores.items():
            row = table[f"split.alpha = {alpha}", method]
            assert float(row["holm_p"] or 1) == pytest.approx(adjusted.get(method, 1))
            cell = f"{100 * statistics.mean(values):.2f} $\\pm$ {100 * statistics.stdev(values):.2f}"
            assert cell in latex
            assert (f"\\textbf{{{cell}" in latex) == (values is max(scores.values(), key=sum))
    assert misled > 0, "test data would have chosen alike, so this shows nothing"
    for text in (latex, (sweep / "results.tex").read_text()):
        assert "standard deviation" in text


def test_the_verdict_names_no_setting_and_keeps_its_warning(sweep):
    verdict = (sweep / "report.html").read_text().partition("Methods by settings")[0]
    assert "rate =" not in verdict
    assert "fedproto also has its own default for model.common_start" in verdict


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="it needs pdflatex")
def test_the_latex_compiles_with_its_figures(sweep, tmp_path):
    figures = sorted((sweep / "figures").glob("*.pdf"))
    assert len(figures) == 9
    for figure in figures:
        assert "fedper (tuned)" in "".join(ElementTree.parse(figure.with_suffix(".svg")).getroot().itertext())
    parts = [f"\\input{{{sweep / name}}}" for name in ("table.tex", "results.tex")]
    parts += [f"\\includegraphics{{{figure}}}" for figure in figures]
    start = "\\documentclass{article}\\usepackage{booktabs,graphicx}\\begin{document}"
    (tmp_path / "paper.tex").write_text("\n\n".join([start, *parts, "\\end{document}"]))
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)


def test_the_best_round_is_shown_with_its_own_validation_score(study):
    config = config_in(study, split__validation_fraction=0.2, rounds=12, train__rate=0.5)
    study("compare", config, "--methods", "local", "--best-round", "--out", "out")
    summary = summary_of(study.folder / "out/local-seed1")
    shown = float(rows_of(study.folder / "out/results.csv")[0]["validation_accuracy"])
    assert shown == pytest.approx(summary["best_round"]["validation"])
    assert shown > summary["validation_accuracy"]


def test_without_validation_data_nothing_is_chosen(study):
    compare = ["compare", config_in(study), "--methods", "fedprox", "--out", "out"]
    assert "--tune needs validation data" in study(*compare, "--tune", "train.rate=0.1,0.2", status=2).stderr
    assert "Use --vary" in study(*compare, "--tune", "split.alpha=1,2", status=2).stderr
    assert "not among the methods" in study(*compare, "--baseline", "fedavg", status=2).stderr
    assert not (study.folder / "out").exists()
    assert "No setting of fedprox is chosen" in study(*compare, "--vary", "method.fedprox.mu=0.1,1").stdout
    assert "ahead of training alone" not in (study.folder / "out/report.html").read_text()


def test_a_finished_comparison_takes_more_rounds_seeds_and_methods(study):
    config = config_in(study)
    study("compare", config, "--methods", "fedavg", "--out", "out")
    more = ["--methods", "fedavg,commons", "--seeds", 2, "--set", "rounds=5"]
    said = study("compare", config, *more, "--out", "out").stderr
    assert said.count("resuming after round 3") == 2
    study("compare", config, "--methods", "fedavg", "--set", "rounds=5", "--out", "whole")
    for run in ("local-seed1", "fedavg-seed1"):
        assert summary_of(study.folder / "out" / run)["digest"] == summary_of(study.folder / "whole" / run)["digest"]
    assert [row["seeds"] for row in rows_of(study.folder / "out/table.csv")] == ["2"] * 3
    assert study("compare", config, *more, "--out", "out").stderr.count("is finished already") == 6
    assert "other settings (rounds)" in study("compare", config, "--methods", "fedavg", "--out", "out", status=2).stderr


def test_a_comparison_keeps_one_checkpoint_and_clean_frees_the_rest(study):
    def kept(run):
        return len(list((study.folder / run / "checkpoints").glob("round-*")))

    config = config_in(study, runtime__checkpoint_seconds=0)
    study("compare", config, "--methods", "local", "--out", "out")
    digest = study.run_config(config).summary["digest"]
    assert (kept("out/local-seed1"), kept("run1")) == (1, 2)
    assert "KiB" in study("clean", "run1").stdout
    assert kept("run1") == 1
    study("export", "run1", "--client", 0, "--out", "model")
    table = study("report", "out").stdout
    study("clean", "out", "--all")
    assert not list((study.folder / "out/local-seed1/checkpoints").iterdir())
    assert study("report", "out").stdout == table
    assert "medley resume" in study("export", "out/local-seed1", "--client", 0, "--out", "none", status=2).stderr
    study("resume", "out/local-seed1")
    assert summary_of(study.folder / "out/local-seed1")["digest"] == digest
    assert "neither a run nor a comparison" in study("clean", "model", status=2).stderr
