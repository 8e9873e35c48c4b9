"""Commons on tables, held to statsmodels and scikit-learn on the pooled rows."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from safetensors.numpy import load_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))
import made_tables  # noqa: E402

MASKED = ["privacy.secure_aggregation=true"]


@pytest.fixture
def patients():
    """Five hospitals with rates of their own. The columns' scales are fifteen powers of ten apart."""
    random = np.random.default_rng(0)
    size = 900
    table = pd.DataFrame(
        {
            "hospital": random.choice(list("ABCDE"), size),
            "age": random.normal(60, 10, size).round(1),
            "cells": random.normal(5e9, 1e9, size).round(),
            "trace": random.normal(4e-6, 1e-6, size),
            "pain": random.choice(["dull", "sharp", "=none"], size, p=[0.3, 0.5, 0.2]),
        }
    )
    score = 0.05 * (table.age - 60) + table.cells / 2e9 - 6e5 * table.trace + (table.pain == "dull")
    score += table.hospital.map(dict(zip("ABCDE", [-1, 0, 1, 0.5, -0.5], strict=True))) + random.logistic(size=size)
    return table.assign(label=np.where(score > 0, "poor", "good"))


@pytest.fixture
def study(medley, tmp_path):
    """Runs Commons on a table. Returns its coefficients, the rows that were not for testing, and what it said."""

    def run(table, *settings):
        table.to_csv(tmp_path / "table.csv", index=False)
        (tmp_path / "config.toml").write_text(
            "rounds = 1\ndata.path = 'table.csv'\ndata.client = 'hospital'\n"
            "model.list = ['linear']\nmethod.name = 'commons'\n"
        )
        flags = [word for setting in settings for word in ("--set", setting)]
        said = medley("run", "config.toml", "--out", "run", *flags, cwd=tmp_path).stderr
        file = tmp_path / "run/coefficients.csv"
        return pd.read_csv(file, index_col="term") if file.exists() else None, sides(table, tmp_path / "run")[0], said

    return run


def sides(table, run):
    rows = np.concatenate([rows for name, rows in load_file(run / "split.safetensors").items() if "/test" in name])
    return table.drop(index=rows), table.loc[rows]


def design_for(terms, rows):
    """A column for each term, scaled so that statsmodels can invert it, and the scales. Then one for each hospital."""
    columns = {}
    for term in terms:
        name, _, levels = term.partition(": ")
        columns[term] = rows[name].fillna("(missing)") == levels.split(" vs ")[0] if levels else rows[name]
    design = pd.DataFrame(columns).astype(float)
    return (design / design.std()).join(pd.get_dummies(rows.hospital, dtype=float)), design.std()


def expect_statsmodels(coefficients, rows, outcome="label"):
    design, scales = design_for(coefficients.index, rows)
    fit = sm.Logit(rows[outcome] == "poor", design).fit(disp=False)
    low, high = fit.conf_int().T.values
    for column, expected in {"estimate": fit.params, "std_error": fit.bse, "low": low, "high": high}.items():
        ours = coefficients[column] * scales
        np.testing.assert_allclose(ours, np.asarray(expected)[: len(ours)], atol=1e-5, rtol=0, err_msg=column)


@pytest.mark.parametrize("settings", [[], MASKED, ["train.participation=0.8", "rounds=40"]], ids=str)
def test_coefficients_are_statsmodels_in_the_columns_own_units(study, patients, settings):
    coefficients, rows, said = study(patients, *settings)
    assert list(coefficients.index) == ["age", "cells", "trace", "pain: dull vs sharp", "pain: =none vs sharp"]
    assert "log odds of poor against good" in said
    expect_statsmodels(coefficients, rows)


def test_what_has_no_estimate_is_named_and_spoils_no_other(study, patients):
    patients.loc[patients.hospital == "E", "label"] = "poor"
    more = {"months": 12 * patients.age, "beds": patients.hospital.map(ord), "coma": 0}
    table = patients.assign(**more)
    table.loc[table[table.label == "poor"].index[:30], "coma"] = 1
    coefficients, rows, said = study(table)
    assert list(coefficients.index[coefficients.estimate.isna()]) == ["months", "beds", "coma"]
    assert "for months and beds: each is constant within sites, or follows" in said
    assert "for coma: each separates the classes" in said
    # In the limit, the rows that are predicted for certain count for nothing.
    expect_statsmodels(coefficients.dropna(), rows[(rows.hospital != "E") & (rows.coma == 0)])


def test_the_reference_level_is_never_the_missing_one(study, patients):
    patients.loc[patients.index % 3 > 0, "pain"] = None
    coefficients, rows, _ = study(patients)
    assert list(coefficients.index[3:]) == [f"pain: {level} vs sharp" for level in ("(missing)", "dull", "=none")]
    expect_statsmodels(coefficients, rows)


def test_several_classes_are_a_multinomial_regression(study, patients):
    patients.loc[(patients.age > 60) & (patients.index % 3 == 0) | (patients.index % 11 == 0), "label"] = "worse"
    coefficients, rows, _ = study(patients[["hospital", "age", "cells", "label"]])
    design, scales = design_for(["age", "cells"], rows)
    fit = sm.MNLogit(rows.label, design).fit(disp=False)
    assert list(coefficients.index) == ["age [poor]", "cells [poor]", "age [worse]", "cells [worse]"]
    for column, expected in {"estimate": fit.params, "std_error": fit.bse}.items():
        np.testing.assert_allclose(coefficients[column] * np.tile(scales, 2), expected[:2].T.values.ravel(), atol=1e-5)


def test_the_predictor_is_scikit_learns_with_a_column_for_each_site(study, patients, medley, tmp_path):
    _, rows, _ = study(patients, "split.validation_fraction=0")
    medley("export", "run", "--client", "C", "--predictor", "common_prior", "--out", "model", cwd=tmp_path)
    (tmp_path / "out.csv").write_text(medley("predict", "model", "table.csv", cwd=tmp_path).stdout)
    numbers = ["age", "cells", "trace"]
    design = pd.get_dummies(patients[["hospital", "pain"]], dtype=float)
    design[numbers] = (patients[numbers] - rows[numbers].mean()) / rows[numbers].std(ddof=0)
    fit = LogisticRegression(tol=1e-10).fit(design.loc[rows.index], rows.label)
    own = patients.hospital == "C"
    ours = pd.read_csv(tmp_path / "out.csv")["p(poor)"]
    np.testing.assert_allclose(ours[own], fit.predict_proba(design[own])[:, 1], atol=1e-4)


def test_there_are_no_coefficients_where_they_would_have_no_unit(study, patients):
    coefficients, _, said = study(patients, "data.scaling=client")
    assert coefficients is None
    assert "there is no coefficients.csv: each site scales" in said


def test_masks_refuse_columns_that_are_not_standardised(study, patients):
    with pytest.raises(AssertionError, match="masked sums have a fixed precision"):
        study(patients, "data.scaling=none", *MASKED)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_stroke_hospitals_get_the_pooled_fit_from_the_config_that_init_writes(medley, shared, tmp_path, seed):
    file = made_tables.folder_of("stroke-hospitals", tmp_path, lambda name: shared / "data" / name) / "stroke.csv"
    medley("init", "--from", file, cwd=tmp_path)
    medley("run", "medley.toml", "--out", "run", "--set", f"seed={seed}", cwd=tmp_path)
    table = pd.read_csv(file, dtype={"hospital": str})
    rows, held_out = sides(table, tmp_path / "run")
    expect_statsmodels(pd.read_csv(tmp_path / "run/coefficients.csv", index_col="term").dropna(), rows, "outcome")

    design = pd.get_dummies(table.drop(columns="outcome").fillna("?"), dtype=float)
    numbers = ["RDELAY", "AGE", "RSBP"]
    design[numbers] = (table[numbers] - rows[numbers].mean()) / rows[numbers].std()
    fit = LogisticRegression(max_iter=1000).fit(design.loc[rows.index], rows.outcome)
    scored = held_out.assign(risk=fit.predict_proba(design.loc[held_out.index])[:, 1], poor=held_out.outcome == "poor")
    sites = [site for _, site in scored.groupby("hospital") if site.poor.nunique() == 2]
    # medley's AUC is within sites, weighted by their sizes.
    auc = np.average([roc_auc_score(site.poor, site.risk) for site in sites], weights=list(map(len, sites)))
    accuracy = ((scored.risk > 0.5) == scored.poor).mean()
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    print(f"scikit-learn has the accuracy {accuracy:.4f} and the AUC {auc:.4f}")  # for docs/results.md
    assert summary["accuracy"] > accuracy - 0.005
    assert summary["measures"]["auc"] > auc - 0.005
