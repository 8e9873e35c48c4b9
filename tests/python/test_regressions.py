"""Commons' linear, logistic and Cox fits, held to statsmodels, lifelines and scikit-learn."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from cohorts import Fitted, patients
from lifelines import CoxPHFitter
from lifelines.statistics import proportional_hazard_test
from lifelines.utils import concordance_index
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.metrics import f1_score, log_loss, roc_auc_score, root_mean_squared_error
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from studies import line_with

TERMS = {"age": "age", "dose": "dose", "ward: y vs x": "ward[T.y]", "ward: z vs x": "ward[T.z]"}
MASKS = pytest.mark.parametrize("masks", [False, True])


def expect_same(ours, theirs, terms=TERMS, errors_times=1):
    assert sorted(ours.index) == sorted(terms)
    assert_allclose(ours.estimate[list(terms)], theirs.params[list(terms.values())], rtol=2e-5)
    assert_allclose(ours.std_error[list(terms)], errors_times * theirs.bse[list(terms.values())], rtol=2e-5)


def cox(rows, formula="age + dose + ward", **options):
    options |= {"formula": formula, "strata": ["site"], "fit_options": {"precision": 1e-12, "r_precision": 1e-14}}
    fitter = CoxPHFitter().fit(rows, "days", "died", **options)
    fitter.params, fitter.bse = fitter.params_, fitter.standard_errors_
    return fitter


@MASKS
def test_linear_coefficients_are_least_squares_with_students_intervals(study, masks):
    fitted = Fitted(study, patients(120), "regression", privacy__secure_aggregation=masks)
    theirs = smf.ols("amount ~ site + age + dose + ward", fitted.seen).fit()
    expect_same(fitted.coefficients, theirs)
    assert_allclose(fitted.coefficients[["low", "high"]], theirs.conf_int().loc[list(TERMS.values())], rtol=1e-4)
    assert_allclose(fitted.file("coefficients.csv").p, theirs.pvalues[list(TERMS.values())], rtol=1e-3)


def test_each_label_has_its_logistic_regression_and_odds_ratios(study):
    fitted = Fitted(study, patients(), "multilabel")
    for label in ("ill", "tired"):
        theirs = smf.logit(f"{label} ~ site + age + dose + ward", fitted.seen).fit(disp=0)
        terms = {f"{ours} [{label}]": name for ours, name in TERMS.items()}
        expect_same(fitted.coefficients.loc[list(terms)], theirs, terms)
        ratios = fitted.file("odds_ratios.csv").set_index("term").loc[list(terms)]
        assert_allclose(ratios[["low", "high"]], np.exp(theirs.conf_int().loc[list(terms.values())]), rtol=1e-4)


@MASKS
def test_cox_coefficients_are_lifelines_stratified_fit_with_efrons_ties(study, masks):
    fitted = Fitted(study, patients(), "survival", privacy__secure_aggregation=masks)
    assert fitted.seen.days.duplicated().mean() > 0.5
    expect_same(fitted.coefficients, cox(fitted.seen))


def test_proportional_hazards_are_checked_as_by_lifelines(study):
    table = patients(3000)
    table["days"] += np.random.default_rng(1).uniform(size=len(table)).round(6)
    table.loc[table.ward == "z", "days"] = table.days[table.ward == "z"] ** 0.4 * 10
    fitted = Fitted(study, table, "survival")
    rows = pd.get_dummies(
        fitted.seen[["age", "dose", "ward", "site", "days", "died"]], columns=["ward"], drop_first=True
    )
    theirs = proportional_hazard_test(cox(rows, None), rows, "log").summary.p
    assert_allclose(fitted.file("hazard_ratios.csv").proportional_hazards_p, theirs, rtol=2e-3, atol=1e-12)
    assert line_with(fitted.run.said, "not proportional", "ward: z vs x")


@pytest.mark.parametrize("task", ["regression", "classification", "survival"])
def test_errors_are_robust_to_the_clusters_of_a_group(study, task):
    table = patients()
    table["days"] += np.random.default_rng(1).uniform(size=len(table)).round(6)  # lifelines' residuals ignore ties
    fitted = Fitted(study, table, task, split__group="family")
    rows = fitted.seen
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": rows.family, "use_correction": False}}
    if task == "survival":
        theirs = cox(rows, cluster_col="family")
    elif task == "regression":
        theirs = smf.ols("amount ~ site + age + dose + ward", rows).fit(**clustered)
    else:
        theirs = smf.logit("ill ~ site + age + dose + ward", rows).fit(disp=0, **clustered)
    clusters = rows.family.nunique()
    expect_same(fitted.coefficients, theirs, errors_times=np.sqrt(clusters / (clusters - 1)))


@pytest.mark.parametrize(("task", "model"), [("regression", smf.ols), ("classification", smf.logit)])
def test_reference_levels_and_interactions_are_those_of_a_formula(study, task, model):
    keys = {"data__reference": ["ward = Z"], "data__interactions": ["age * ward", "age * dose"]}
    fitted = Fitted(study, patients(), task, **keys)
    rows = fitted.seen.assign(ward=pd.Categorical(fitted.seen.ward, ["z", "x", "y"]))
    outcome = "amount" if task == "regression" else "ill"
    theirs = model(f"{outcome} ~ site + age * ward + age * dose", rows).fit(disp=0)
    terms = {"age": "age", "dose": "dose", "age * dose": "age:dose"}
    for level in "xy":
        terms |= {f"ward: {level} vs z": f"ward[T.{level}]", f"age * ward: {level} vs z": f"age:ward[T.{level}]"}
    expect_same(fitted.coefficients, theirs, terms)


def test_the_common_predictor_is_the_pooled_ridge_regression(study):
    fitted = Fitted(study, patients(), "regression", method__commons__penalty=300, data__categorical=[])
    columns = fitted.table[["age", "dose"]]
    scaled = pd.DataFrame(StandardScaler().fit(columns.loc[fitted.rows("train").index]).transform(columns))
    theirs = Ridge(300).fit(scaled.loc[fitted.seen.index], fitted.seen.amount).predict(scaled)
    assert_allclose(fitted.predictions(0, "--predictor", "common").predicted, theirs, atol=2e-3, rtol=0)


@pytest.mark.parametrize("task", ["regression", "multilabel", "survival"])
def test_the_penalty_is_chosen_without_the_test_rows(study, task):
    table = patients()
    first = Fitted(study, table, task)
    tested = first.rows("test").index
    for column in ("amount", "ill", "tired", "days", "died"):
        table.loc[tested, column] = table.loc[tested, column].to_numpy()[::-1]
    second = Fitted(study, table, task)
    assert second.run.summary["digest"] == first.run.summary["digest"]
    assert second.measures != first.measures


def test_a_site_whose_slopes_differ_corrects_the_pooled_model_for_itself(study):
    table = patients()
    table.loc[table.site == "c", "amount"] = 2e6 - table.amount
    by_predictor = Fitted(study, table, "regression").run.summary["clients"][2]["measures_by_predictor"]
    assert by_predictor["common"]["r2"] < 0
    assert by_predictor["personal"]["r2"] > by_predictor["alone"]["r2"] - 0.01 > 0.3


def test_a_site_without_events_or_with_one_outcome_spoils_nothing(study):
    table = patients()
    table.loc[table.site == "a", ["died", "ill"]] = 0
    fitted = Fitted(study, table, "survival")
    expect_same(fitted.coefficients, cox(fitted.seen.query("site != 'a'")))
    fitted = Fitted(study, table, "multilabel")
    theirs = smf.logit("ill ~ site + age + dose + ward", fitted.seen.query("site != 'a'")).fit(disp=0)
    assert_allclose(fitted.coefficients.estimate["age [ill]"], theirs.params["age"], rtol=1e-5)


def test_the_stroke_trials_cox_model_is_lifelines(study, shared):
    trial = pd.read_csv(shared / "data/ist-stroke/IST_corrected.csv.gz", low_memory=False).dropna(subset="TD")
    table = trial.rename(columns={"HOSPNUM": "site", "TD": "days", "DIED": "died"}).reset_index(drop=True)
    table = table[table.groupby("site").site.transform("size") >= 100].reset_index(drop=True)
    columns = {"data__numeric": ["AGE", "RSBP", "RDELAY"], "data__categorical": ["SEX", "RCONSC", "STYPE"]}
    references = ["SEX = F", "RCONSC = D", "STYPE = LACS"]
    fitted = Fitted(study, table, "survival", data__reference=references, method__commons__own=False, **columns)
    theirs = cox(fitted.seen, "AGE + RSBP + RDELAY + SEX + RCONSC + STYPE")
    names = [term.replace(": ", "[T.").split(" vs ")[0] + "]" * (" vs " in term) for term in fitted.coefficients.index]
    assert sorted(names) == sorted(theirs.params.index)
    gaps = fitted.coefficients[["estimate", "std_error"]].to_numpy() - np.c_[theirs.params[names], theirs.bse[names]]
    print("largest difference from lifelines:", abs(gaps).max())
    assert abs(gaps).max() < 1e-6


def test_breast_cancer_survival_with_flambys_split(study, shared):
    folder = shared / "data/tcga-brca"
    table = pd.read_csv(folder / "brca.csv").merge(pd.read_csv(folder / "train_test_split.csv"))
    table["site"] = table.pop("fold2").str[-1]
    table = table.sort_values("fold", ascending=False, kind="stable").reset_index(drop=True)
    keys = {"data__time": "T", "data__event": "E", "data__side": "fold", "data__id": "pid"}
    fitted = Fitted(study, table, "", data__numeric=None, data__categorical=None, **keys)
    tested = fitted.rows("test").join(fitted.predictions()[["log_hazard"]])
    print("pooled C-index:", fitted.measures["pooled_c_index"])
    assert set(tested.fold) == {"test"}
    assert fitted.measures["pooled_c_index"] == pytest.approx(
        concordance_index(tested["T"], -tested.log_hazard, tested.E), abs=1e-3
    )
    assert fitted.measures["pooled_c_index"] >= 0.83


def test_parkinsons_scores_are_predicted_as_well_as_by_a_pooled_ridge(study, shared):
    table = pd.read_csv(shared / "data/parkinsons/parkinsons_updrs.data").rename(columns={"subject#": "site"})
    columns = list(table.columns.drop(["site", "motor_UPDRS", "total_UPDRS"]))
    fitted = Fitted(
        study, table, "regression", data__label="total_UPDRS", data__numeric=columns, data__categorical=None
    )
    seen, tested = fitted.seen, fitted.rows("test")
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 5, 15))).fit(seen[columns], seen.total_UPDRS)
    theirs = root_mean_squared_error(tested.total_UPDRS, ridge.predict(tested[columns]))
    ours = {name: measures["rmse"] for name, measures in fitted.run.summary["measures_by_predictor"].items()}
    print("RMSE:", ours, "scikit-learn:", theirs)
    assert ours["common"] < 1.002 * theirs
    assert ours["personal"] < theirs


def test_yeast_genes_are_labelled_as_well_as_by_one_against_rest(study, shared):
    table = pd.read_csv(shared / "data/yeast/yeast.csv.gz")
    labels, columns = list(table.filter(like="Class")), list(table.filter(like="Att"))
    table["site"] = table.index % 4
    fitted = Fitted(study, table, "multilabel", data__labels=labels, data__numeric=columns, data__categorical=None)
    seen, tested = fitted.seen, fitted.rows("test")
    ours = fitted.predictions(0, "--predictor", "common").loc[tested.index].filter(like="p(").to_numpy()
    figures = {"medley": ours}
    for name, steps in {"scaled": [StandardScaler()], "as it is": []}.items():
        peer = make_pipeline(*steps, OneVsRestClassifier(LogisticRegression(max_iter=2000))).fit(
            seen[columns], seen[labels]
        )
        figures[name] = peer.predict_proba(tested[columns])
    truth = tested[labels].to_numpy()
    figures = {
        name: (f1_score(truth, p > 0.5, average="micro"), roc_auc_score(truth, p), log_loss(truth.ravel(), p.ravel()))
        for name, p in figures.items()
    }
    print("micro F1, AUC and log loss:", json.dumps(figures), fitted.measures)
    f1, auc, loss = figures.pop("medley")
    for their_f1, their_auc, their_loss in figures.values():
        assert (f1 > their_f1 - 0.01, auc > their_auc - 0.005, loss < their_loss + 0.002) == (True, True, True)
