"""Regression, multi-label and survival data through every command, in simulation and at real sites."""

import io
import json

import medley_export
import medley_values
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from cohorts import COLUMNS, TARGETS, Fitted, patients
from lifelines import CoxPHFitter
from numpy.testing import assert_allclose
from programs import federate, free_address
from studies import line_with

HEADLINES = {"regression": ("r2", 0.3), "multilabel": ("micro_f1", 0.65), "survival": ("c_index", 0.68)}
TASKS = pytest.mark.parametrize("task", HEADLINES)


@TASKS
@pytest.mark.parametrize("method", ["local", "fedavg", "fedprox", "fedper", "commons"])
def test_each_method_learns_each_task_and_its_export_predicts_alike_everywhere(study, task, method):
    network = {"model__list": ["mlp-64"], "model__features": 0, "train__batch": 32, "train__rate": 0.03}
    fitted = Fitted(
        study, patients(), task, method__name=method, rounds=8, data__interactions=["age * ward"], **network
    )
    measure, least = HEADLINES[task]
    assert fitted.run.summary["task"] == task
    assert fitted.run.summary["accuracy"] is None
    assert fitted.measures[measure] > least

    model = fitted.export()
    fitted.rows("test", client="0/").to_csv(study.path("own.csv"), index=False)
    again = json.loads(study("evaluate", model, "own.csv").stdout)
    assert again[measure] == pytest.approx(fitted.run.summary["clients"][0]["measures"][measure], abs=1e-5)
    ours = fitted.predictions().drop(columns=["sample", "relative_hazard"], errors="ignore").to_numpy()
    preprocessing = json.loads((model / "model.json").read_text())["preprocessing"]
    assert preprocessing["fit"]["categories"][0]["names"] == ["x", "y", "z"]
    values = np.array(medley_values.from_rows(preprocessing, fitted.table.to_dict("records")), np.float32)
    tolerance = {"rtol": 0, "atol": 2e-3 if task == "regression" else 2e-5}
    assert_allclose(
        onnxruntime.InferenceSession(model / "model.onnx").run(None, {"values": values})[0], ours, **tolerance
    )
    assert_allclose(medley_export.load(model)(torch.from_numpy(values)).detach(), ours, **tolerance)


def test_a_network_without_a_hidden_layer_ends_at_coxs_estimates(study):
    """One site and whole batches, so that the batch's partial likelihood, with its ties, is the real one."""
    table = patients(300).assign(site="a", days=lambda rows: np.ceil(rows.days / 40))
    training = {"train__batch": 300, "train__rate": 0.5, "train__epochs": 300, "split__test_fraction": 0}
    fitted = Fitted(study, table, "survival", method__name="local", data__categorical=[], **training)
    theirs = CoxPHFitter().fit(table, "days", "died", formula="age + dose").predict_log_partial_hazard(table)
    assert np.ptp(fitted.predictions().log_hazard - theirs) < 1e-3


@TASKS
@pytest.mark.parametrize("method", ["fedper", "commons"])
def test_a_run_resumes_to_the_same_bits_and_is_compared_by_its_own_measure(study, task, method):
    keys = {"method__name": method, "model__list": ["mlp-64"]}
    whole = Fitted(study, patients(300), task, rounds=2, **keys)
    half = Fitted(study, patients(300), task, **keys)
    study("resume", half.folder, "--rounds", 2, "--workers", 1)
    resumed = json.loads((half.folder / "summary.json").read_text())
    assert (resumed["digest"], resumed["measures"]) == (whole.run.summary["digest"], whole.measures)
    assert half.performance() == whole.performance()
    table = pd.read_csv(
        io.StringIO(study("compare", "study.toml", "--methods", method, "--out", "c", "--format", "csv").stdout)
    )
    assert list(table.measure) == [HEADLINES[task][0]] * 2
    assert table["mean"][1] == pytest.approx(half.measures[HEADLINES[task][0]], abs=1e-4)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"method__name": "fedproto"}, ("fedproto needs classes", "survival", "fedavg")),
        ({"train__safeguard": True}, ("train.safeguard", "needs classes")),
        ({"scenario__stages": 2}, ("scenario.stages", "needs classes")),
        ({"data__positive": "1"}, ("data.positive", "does not apply")),
        ({"data__reference": ["ward = q"]}, ("data.reference", '"q"')),
        ({"data__interactions": ["age * wart"]}, ("data.interactions", "ward")),
        ({"method__name": "commons", "train__participation": 0.5}, ("train.participation", "all sites")),
    ],
)
def test_what_does_not_fit_a_task_is_refused_by_name(study, keys, words):
    patients(60).to_csv(study.path("t.csv"), index=False)
    assert line_with(study.check("t.csv", status=2, **COLUMNS, **TARGETS["survival"], **keys), *words)


@pytest.mark.parametrize(
    ("task", "column", "cell", "why"),
    [
        ("survival", "days", -3, "negative time"),
        ("survival", "died", 2, "not an event"),
        ("multilabel", "tired", "maybe", "not 0 or 1"),
        ("regression", "amount", "12 mg", "not a number"),
    ],
)
def test_a_target_that_does_not_fit_is_refused_with_its_row(study, task, column, cell, why):
    table = patients(60).astype({column: object})
    table.loc[7, column] = cell
    table.to_csv(study.path("t.csv"), index=False)
    assert line_with(study.check("t.csv", status=2, **COLUMNS, **TARGETS[task]), "t.csv:9", column, why)
    table.loc[7, column] = None
    table.to_csv(study.path("t.csv"), index=False)
    assert line_with(study.check("t.csv", **COLUMNS, **TARGETS[task]), "1 row without", "t.csv:9")


def test_arrays_have_targets_too(study):
    table = patients(600)
    np.savez(study.path("a.npz"), x=table[["age", "dose"]], y=table[["ill", "tired"]], t=table.days, e=table.died)
    for keys, (measure, least) in [
        ({"data__labels": ["y"]}, HEADLINES["multilabel"]),
        ({"data__time": "t", "data__event": "e"}, ("c_index", 0.62)),  # without the wards
        ({"data__task": "regression", "data__label": "t"}, ("r2", 0.05)),
    ]:
        assert study.run("a.npz", method__name="commons", rounds=1, **keys).summary["measures"][measure] > least


def test_init_recognises_each_task_and_asks_for_what_it_cannot_know(study):
    def init(table, *flags, status=0):
        table.to_csv(study.path("t.csv"), index=False)
        study.path("medley.toml").unlink(missing_ok=True)
        done = study("init", "--from", "t.csv", *flags, status=status)
        if status != 0:
            return done.stderr
        return study.run_config("medley.toml", "--set", "rounds=1").summary["task"]

    table = patients(300)
    inputs = table[["age", "dose", "ward"]]
    assert init(inputs.join(table[["days", "died"]])) == "survival"
    assert init(inputs.assign(target=table.amount)) == "regression"
    assert init(inputs.assign(label_1=table.ill, label_2=table.tired)) == "multilabel"
    assert init(inputs.assign(label=table.index % 30)) == "classification"
    assert (
        init(inputs.join(table[["ill", "tired", "site"]]), "--label", "ill", "--label", "tired", "--client", "site")
        == "multilabel"
    )
    timed = inputs.join(table[["days", "died"]])
    assert "--time days --event died" in init(timed, "--label", "days", status=2)
    assert init(timed, "--label", "days", "--task", "regression") == "regression"
    assert line_with(init(timed.assign(relapse=table.ill), status=2), "--event", "died", "relapse")
    assert "--label" in init(inputs, "--task", "regression", status=2)
    timed.to_csv(study.path("t.csv"), index=False)
    assert line_with(study.check("t.csv", data__label="days"), "each is taken for a class", "data.task")


class Consortium:
    """Three real sites, each with a file of its own."""

    def __init__(self, study, task, **keys):
        self.study, self.table = study, patients(600)
        self.table["side"] = np.resize(["train", "train", "test"], len(self.table))
        for name, rows in self.table.groupby("site"):
            rows.to_csv(study.path(f"{name}.csv"), index=False)
        self.keys = {"rounds": 2, "method__name": "commons", "data__side": "side", "model__list": ["linear"]} | keys
        config = study.config("elsewhere", natural=True, split__clients=3, **COLUMNS, **TARGETS[task], **self.keys)
        study("provision", config, "--address", free_address(), "--out", "kits")

    def allow_evaluation(self, *sites):
        for site in sites:
            policy = self.study.path(f"kits/site-{site}/policy.toml")
            policy.write_text(
                policy.read_text().replace("may_send_unmasked = []", 'may_send_unmasked = ["evaluation"]')
            )

    def run(self):
        sites = [
            [f"kits/site-{site}", "--data", f"{name}.csv", "--out", f"out-{site}"] for site, name in enumerate("abc")
        ]
        federate(self.study.folder, ["kits/server", "--out", "server"], sites)
        return json.loads(self.study.path("server/summary.json").read_text())

    def rows(self, folder):
        return json.loads(self.study.path(f"{folder}/performance/performance.json").read_text())["rows"]


@pytest.mark.parametrize("task", ["classification", *HEADLINES])
def test_under_masks_real_sites_get_the_simulations_figures_and_keep_their_own(study, task):
    keys = {"evaluate__subgroups": ["ward = x"], "split__validation_fraction": 0, "method__commons__own": False}
    consortium = Consortium(study, task, **keys)
    summary = consortium.run()
    table = consortium.table.sort_values("side", ascending=False, kind="stable").reset_index(drop=True)
    simulated = Fitted(study, table, task, **consortium.keys)
    simulated.measures.pop("pooled_c_index", None)
    assert summary["measures"] == pytest.approx(simulated.measures, abs=1e-4)
    assert summary["test_samples"] == 200
    assert not any(
        value for client in summary["clients"] for value in [client["test_samples"], *client["measures"].values()]
    )

    def values(rows):
        return [measure["value"] for row in rows for measure in row["measures"].values()]

    expected = simulated.performance() + simulated.performance("subgroup", "ward = x")
    assert_allclose(values(consortium.rows("server")), values(expected), atol=1e-3)
    own = [row for row in consortium.rows("out-1") if row["scope"] == "all"]
    assert_allclose(values(own), values(simulated.performance("site", "b")), atol=1e-3)
    assert study.path("out-1/report.html").exists()
    assert_allclose(
        pd.read_csv(study.path("out-1/coefficients.csv")).estimate, simulated.coefficients.estimate, rtol=1e-4
    )


@TASKS
@pytest.mark.parametrize("method", ["local", "fedavg", "fedprox", "fedper"])
def test_networks_learn_each_task_at_real_sites(study, task, method):
    consortium = Consortium(study, task, method__name=method, model__list=["mlp-64"], model__features=0, rounds=6)
    measure, least = HEADLINES[task]
    assert consortium.run()["measures"][measure] > least - 0.1
    assert [row["name"] for row in consortium.rows("server")][-1] == "site-2"
    assert json.loads(study("evaluate", "out-0/model", "b.csv").stdout)["task"] == task


def test_a_policy_lets_a_sites_own_figures_go(study):
    consortium = Consortium(study, "survival")
    consortium.allow_evaluation(0, 1, 2)
    assert all(client["measures"]["c_index"] > 0.6 for client in consortium.run()["clients"])
    assert [row["name"] for row in consortium.rows("server")] == ["", "site-0", "site-1", "site-2"]


def test_a_lone_site_that_keeps_its_figures_is_in_no_total(study):
    consortium = Consortium(study, "survival")
    consortium.allow_evaluation(0, 1)
    assert consortium.run()["test_samples"] == consortium.rows("server")[0]["samples"] == 133
    assert "too few for a masked sum" in study.path("server/run.log").read_text()


def test_a_real_site_is_left_out_only_if_its_policy_allows_it(study):
    keys = {"split__leave_out": "site-1", "privacy__secure_aggregation": True, "privacy__threshold": 2}
    consortium = Consortium(study, "survival", **keys)
    said = study("join", "kits/site-1", "--data", "b.csv", "--out", "refused", status=2).stderr
    assert line_with(said, "may_send_unmasked", "leaves this site out")
    consortium.allow_evaluation(1)
    summary = consortium.run()
    sizes = [
        (client["train_samples"] + client["validation_samples"], client["test_samples"])
        for client in summary["clients"]
    ]
    assert sizes == [(200, 0), (0, 200), (200, 0)]
    assert summary["measures"]["c_index"] > 0.65
