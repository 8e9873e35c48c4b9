"""Differential privacy for each record or group, in simulations and at real sites."""

import contextlib
import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from cohorts import COLUMNS, TARGETS, patients
from consortia import Consortium, received
from studies import line_with

PRIVATE = {"privacy__unit": "record", "privacy__epsilon": 3}
DICTIONARY = """
columns.age = { type = "number", range = [0, 120] }
columns.dose = { type = "number", range = [-5, 15] }
columns.ward = { type = "category", categories = ["x", "y", "z"] }
columns.ill = { type = "binary" }
"""


def read_json(path):
    return json.loads(path.read_text())


def config_for(study, task="classification", rows=6000, **keys):
    patients(rows).assign(amount=lambda table: table.amount - 1e6).to_csv(study.path("t.csv"), index=False)
    usual = {"rounds": 2, "method__name": "commons", "data__client": "site", "model__list": ["linear"]}
    keys = usual | COLUMNS | TARGETS[task] | PRIVATE | keys
    return study.config("t.csv", natural=True, **{key: value for key, value in keys.items() if value is not None})


def run(study, *arguments, **keys):
    return study.run_config(config_for(study, *arguments, **keys))


@pytest.mark.parametrize(
    ("task", "measure"), [("classification", "auc"), ("multilabel", "auc"), ("regression", "rmse")]
)
@pytest.mark.parametrize("unit", ["record", "group"])
def test_commons_loses_little_and_spends_its_budget(study, task, measure, unit):
    keys = {"split__group": "family", "privacy__secure_aggregation": True, "rows": 12000}
    exact = run(study, task, **keys, privacy__unit=None, privacy__epsilon=None).summary
    noisy = run(study, task, **keys, privacy__unit=unit, privacy__seeded=True).summary
    assert noisy["measures"][measure] == pytest.approx(exact["measures"][measure], rel=0.03)
    assert 2.9 < noisy["privacy"]["epsilon"] <= 3
    assert noisy["privacy"]["unit"] == unit


def test_noise_is_secret_unless_it_is_seeded(study):
    assert run(study).summary["digest"] != run(study).summary["digest"]
    seeded = [run(study, privacy__seeded=True).summary["digest"] for _ in range(2)]
    assert seeded[0] == seeded[1]


@pytest.mark.parametrize("method", ["local", "fedavg", "fedprox", "fedper", "fedrep", "lg-fedavg", "fedmd"])
def test_dp_sgd_learns_within_its_budget(study, method):
    patients(300, seed=5)[["age", "dose", "ward"]].to_csv(study.path("public.csv"), index=False)
    keys = {"data__public": "public.csv", "train__augment": "none"} if method == "fedmd" else {}
    summary = run(study, method__name=method, model__list=["mlp-64"], rounds=3, privacy__seeded=True, **keys).summary
    assert summary["measures"]["auc"] > 0.72
    assert 2.9 < summary["privacy"]["epsilon"] <= 3
    assert "spent its privacy budget" in study("resume", "run1", "--rounds", 4, status=2).stderr


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"task": "survival"}, "risk set"),
        ({"method__name": "fedproto"}, "These can be accounted for"),
        ({"privacy__epsilon": None}, "give privacy.epsilon"),
        ({"privacy__unit": "group"}, "split.group"),
        ({"data__scaling": "client"}, "each row would change all the others"),
        ({"privacy__noise_at": "server"}, "added at the sites"),
        ({"privacy__secure_aggregation": True, "privacy__colluding": 3}, "below privacy.threshold"),
        ({"method__name": "fedavg", "privacy__noise": 0.4}, "a single round"),
    ],
)
def test_what_cannot_be_accounted_for_is_refused_with_the_reason(study, keys, words):
    assert words in study("check", config_for(study, rows=300, **keys), status=2).stderr


def test_batch_norm_is_refused_by_name(study):
    for name in "ab":
        study.images(f"images/{name}", 8)
    said = study.check("images", status=2, method__name="fedavg", model__group="resnet4", **PRIVATE)
    assert line_with(said, "resnet4 has batch norm")


def test_the_check_and_the_exports_say_what_is_covered(study):
    config = config_for(study, privacy__secure_aggregation=True)
    said = study("check", config).stdout
    assert line_with(said, "ε = 3", "each record", "at most 95.3% of the time")
    assert line_with(said, "any 2 sites together add all of it")
    assert line_with(said, "gradient", "40")
    study.run_config(config)
    for name, flags, covered in (("common", ["--common"], True), ("own", ["--client", "a"], False)):
        printed = study("export", "run1", *flags, "--out", name).stdout
        guarantee = read_json(study.path(f"{name}/model.json"))["origin"]["privacy"]
        assert (guarantee["covered"], guarantee["unit"], guarantee["epsilon"]) == (covered, "record", 3)
        assert guarantee["statement"] in printed
        assert ("without noise" in guarantee["statement"]) != covered


def test_a_lost_checkpoint_does_not_give_the_budget_back(study):
    run(study, method__name="fedavg", rounds=3)
    spent = read_json(study.path("run1/privacy/releases-0.json"))
    study.path("run1/summary.json").unlink()
    max(study.path("run1/checkpoints").glob("round-*.json")).unlink()
    assert "spent its privacy budget" in study("resume", "run1").stderr
    assert read_json(study.path("run1/privacy/releases-0.json")) == spent


@pytest.mark.parametrize("method", ["commons", "fedavg"])
def test_canaries_stay_below_the_claim_unless_the_noise_is_too_small(study, method):
    # Each canary has a direction almost to itself among so many columns.
    columns = {f"x{i}": study.noise(900) for i in range(600)}
    study.table("wide.csv", **columns, label=study.coins(900))
    keys = {"method__name": method, "model__list": ["linear"], "rounds": 2, "split__test_fraction": 0.4}
    keys |= {"data__scaling": "none", "privacy__unit": "record"}
    if method == "fedavg":
        keys |= {"privacy__sampling_rate": 1, "train__epochs": 10}

    def audit(folder, status):
        done = study("audit", folder, status=status)
        return read_json(study.path(f"{folder}/audit/audit.json"))["canaries"], done.stdout + done.stderr

    study.run("wide.csv", privacy__epsilon=0.5, **keys)
    honest, _ = audit("run1", 0)
    assert honest["lower_bound"] < honest["claim"] <= 0.5 < honest["most_possible"]

    # This run claims the same, with the noise of a far larger budget.
    summary = study.run("wide.csv", privacy__epsilon=3000, **keys).summary
    summary["privacy"]["epsilon"] = 0.5
    study.path("run2/summary.json").write_text(json.dumps(summary))
    caught, said = audit("run2", 1)
    assert caught["lower_bound"] > caught["claim"] == 0.5
    assert "contradicts" in said


def private_consortium(study, **keys):
    study.path("d.toml").write_text(DICTIONARY)
    usual = {"data__dictionary": "d.toml", "data__classes": ["0", "1"], "table": patients(9000)}
    return Consortium(study, **usual | PRIVATE | keys)


def spent_by(study, site):
    return sorted(read_json(file)["epsilon"] for file in study.path(f"kits/{site}/privacy").glob("*.json"))


@pytest.mark.parametrize("masks", [True, False])
@pytest.mark.parametrize("method", ["commons", "fedavg"])
def test_nothing_exact_leaves_a_real_site(study, method, masks):
    consortium = private_consortium(study, method__name=method, privacy__secure_aggregation=masks)
    server = consortium.run()
    scores = read_json(server / "summary.json")["privacy"]["scores"]
    assert scores["auc"] > 0.68
    assert abs(scores["samples"] - 2250) < 200 + 5 * scores["noise"]
    assert 2.9 < spent_by(study, "bern")[0] <= 3
    counts = [message["samples"] for _, _, message in received(consortium) if "samples" in message]
    assert bool(counts) == (method == "fedavg" and not masks)
    drawn = [read_json(file).get("count", 0) for file in study.folder.glob("kits/*/privacy/*.json")]
    assert set(map(int, counts)) <= {round(count) for count in drawn if count != round(count)}
    # With other rows, whatever is not noisy or masked is the same.
    plain = plain_fields(consortium)
    for name, rows in consortium.tables.items():
        rows.iloc[:2000].to_csv(study.path(f"files/{name}.csv"), index=False)
    consortium.propose("again")
    consortium.run("again")
    assert plain_fields(consortium, "again") == plain
    study("export", server, "--common", "--out", "model")
    assert json.loads(study("evaluate", "model", "files").stdout)["auc"] > 0.74


def plain_fields(consortium, name=None):
    """Without the keyed hashes that name a site's states, and what DP-SGD has trained."""
    return sorted(
        (site, label, field, re.sub(rb'"state":"\w+"', b"", values.tobytes()))
        for site, label, message in received(consortium, name)
        for field, values in message.items()
        if not any(mark in field for mark in ("noisy/", "masked/", "masking/")) and not label.endswith("train")
    )


def test_a_cap_adds_up_over_training_describing_and_evaluating(study):
    consortium = private_consortium(study, privacy__epsilon=2)
    consortium.set_policy("max_total_epsilon = 3.8\ntrust_shared_noise = true")
    study("export", consortium.run(), "--common", "--out", "model")
    consortium.propose("table1", "--describe")
    table = pd.read_csv(consortium.run("table1") / "table1.csv", index_col=["variable", "statistic"])
    everyone = pd.concat(consortium.tables.values())
    assert float(table.overall["age", "mean (SD)"].removeprefix("about").split()[0]) == pytest.approx(
        everyone.age.mean(), abs=1
    )
    consortium.propose("external", "--evaluate", "model")
    external = read_json(consortium.run("external") / "evaluation.json")
    assert external["auc"] == pytest.approx(json.loads(study("evaluate", "model", "files").stdout)["auc"], abs=0.03)
    assert np.allclose(spent_by(study, "bern"), [2, 2, 2], atol=0.05)

    shutil.rmtree(consortium.folder("bern"))
    study("propose", "kits/server", "fourth")
    approving = ["approve", "kits/bern", "kits/server/studies/fourth", "--data", "files/bern.csv", "--yes"]
    assert line_with(study(*approving, status=2).stderr, "max_total_epsilon", "have spent ε = 3.")


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        ("max_epsilon = 8", 'privacy_unit = "record" would allow'),
        ('max_epsilon = 8\nprivacy_unit = "group"', "less than a group"),
        ('max_epsilon = 8\nprivacy_unit = "record"', "only its share of the noise"),
        ("max_total_epsilon = 2\ntrust_shared_noise = true", "with this one that would be 3"),
    ],
)
def test_a_policy_refuses_a_weaker_guarantee(study, policy, words):
    consortium = private_consortium(study, table=patients(300), privacy__secure_aggregation=True)
    consortium.set_policy(policy)
    assert words in study("join", *consortium.joining("bern"), status=2).stderr


def test_a_restarted_site_goes_on_from_what_it_had_spent(study):
    consortium = private_consortium(study, method__name="fedavg", rounds=12)
    with contextlib.ExitStack() as stack:
        server = consortium.start(stack, "serve", "kits/server")
        sites = [consortium.start(stack, "join", *consortium.joining(name)) for name in consortium.names]
        assert any("saved round 2" in line for line in sites[0].stderr)
        sites[0].kill()
        sites[0].wait()
        (before,) = spent_by(study, "basel")
        study("join", *consortium.joining("basel"))
        assert server.wait(timeout=60) == 0
    (after,) = spent_by(study, "basel")
    assert 0 < before < 2.8 < after <= 3
