"""Every label here is a coin toss, so a high score can come only from a leak."""

import shutil

import numpy as np
import pytest
from studies import line_with

PATIENTS = np.repeat(np.arange(80), 8)


def visits(study, header, names, order=slice(None)):
    measured = {f"x{i}": (study.noise(80)[PATIENTS] + study.noise(640) / 40).round(3)[order] for i in range(20)}
    study.table("t.csv", **{header: np.array(names)[order]}, **measured, label=study.coins(80)[PATIENTS][order])


@pytest.mark.parametrize(
    ("header", "spelling"),
    [("PatientID", "P{:03}"), ("patient_nbr", "{}"), ("MRN", "{:06}"), ("dossier", "D-{}"), ("akte", "7{}")],
)
@pytest.mark.parametrize("shuffled", [False, True])
def test_patients_with_several_rows_are_found(study, header, spelling, shuffled):
    visits(
        study,
        header,
        [spelling.format(patient) for patient in PATIENTS],
        study.random.permutation(640) if shuffled else slice(None),
    )
    assert line_with(study.check("t.csv"), "likely leak", f'split.group = "{header}"')
    assert line_with(study.check("t.csv", data__ignore=[header]), "likely leak", "split.group")
    said, config = study.init("t.csv")
    assert line_with(said, header, "split.group")
    assert config["split"]["group"] == header


def test_the_remedy_gives_an_honest_score_and_the_report_warns_without_it(study):
    visits(study, "patient", PATIENTS)
    leaky = study.run("t.csv", rounds=40)
    assert leaky.summary["accuracy"] > 0.95
    assert "split.group" in leaky.said
    assert line_with(leaky.page, "Likely leak", "split.group")
    assert "Likely leak" in study("compare", "study.toml", "--methods", "local", "--seeds", 1, "--out", "c").stdout
    honest = study.run("t.csv", rounds=40, split__group="patient")
    assert honest.summary["accuracy"] < 0.75
    assert "likely leak" not in (honest.said + honest.page).lower()


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("row", np.arange(400)),
        ("n", 1000 - np.arange(400)),
        ("taken", 1_700_000_000 + np.cumsum(np.resize([60, 3600, 7], 400))),
        ("timestamp", np.cumsum(np.resize([0.25, 1.5], 400))),
    ],
)
@pytest.mark.parametrize("shuffled", [False, True])
def test_row_numbers_and_times_are_found(study, header, values, shuffled):
    order = study.random.permutation(400) if shuffled else slice(None)
    study.table("t.csv", **{header: values[order]}, x=study.noise(), label=np.sort(study.coins())[order])
    assert line_with(study.run("t.csv", rounds=1).said, "likely leak", header, "data.ignore")
    said, config = study.init("t.csv")
    assert line_with(said, header, "left out")
    assert config["data"]["ignore"] == [header]


def test_measurements_are_no_leak(study):
    age = np.sort(study.random.integers(20, 90, 400))
    study.table(
        "t.csv", age=age, ward=study.random.integers(0, 30, 400), x=study.noise(), label=(age + 9 * study.noise() > 55)
    )
    assert "likely leak" not in study.check("t.csv")
    study.table(
        "few.csv", sex=study.coins(), smoker=study.coins(), grade=study.random.integers(0, 5, 400), label=study.coins()
    )
    assert "warning" not in study.check("few.csv")


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("split", ["test", "train", "train", "train"]),
        ("Usage", ["Test", "Training", "Training", "Training"]),
        ("is_test", [1, 0, 0, 0]),
    ],
)
def test_a_split_column_becomes_data_side(study, header, values):
    study.table("t.csv", x=study.noise(), label=study.coins(), **{header: np.resize(values, 400)})
    assert line_with(study.check("t.csv"), "likely leak", f'data.side = "{header}"')
    assert study.init("t.csv")[1]["data"]["side"] == header
    run = study.run_config("first.toml", "--set", "rounds=1", "--set", "method.name=local")
    assert (run.origin["sample_shape"], *np.sum(list(run.sizes.values()), 0)) == ([1], 300, 100)


def test_rows_stay_on_the_side_that_is_given(study):
    sides = np.resize(["train", "test", "train", "val"], 400)
    coins = study.coins()
    study.table(
        "t.csv", part=sides, x=np.where(sides == "test", -1, 1) * (4 * coins - 2) + study.noise() / 9, label=coins
    )
    summary = study.run("t.csv", data__side="part").summary
    assert (summary["accuracy"], summary["validation_accuracy"]) == (0, 1)
    assert line_with(study.check("t.csv", status=2, data__side="x"), "t.csv:2", "no side")


def test_the_same_image_on_both_sides_is_found(study):
    for site in "ab":
        for kind in "xy":
            study.images(f"welds/{site}/train/{kind}", 10)
            study.images(f"welds/{site}/test/{kind}", 5)
    shutil.copy(study.path("welds/a/train/x/3.png"), study.path("welds/b/test/x/copy.png"))
    for said in (
        study.run("welds", natural=True, rounds=1).said,
        study.check("welds", natural=True),
        study.init("welds")[0],
    ):
        assert line_with(said, "1 of the 21 held-out", "copy.png", "x/3.png", "split.drop_duplicates")
    assert study.run("welds", natural=True, rounds=1, split__drop_duplicates=True).sizes == {
        "a": (19, 10),
        "b": (20, 11),
    }


def test_identical_rows_are_found(study):
    study.table(
        "t.csv", x=np.tile(study.noise(200), 2), z=np.tile(study.noise(200), 2), label=np.tile(study.coins(200), 2)
    )
    assert line_with(study.check("t.csv"), "likely leak", "identical", "t.csv:")


def test_rows_that_are_alike_because_their_signs_go_together_are_no_leak(study):
    random = np.random.default_rng(0)
    severe = random.uniform(size=2000) < 0.5
    signs = {f"sign{n}": (severe ^ (random.uniform(size=2000) < 0.03)).astype(int) for n in range(16)}
    columns = signs | {"age": random.integers(20, 90, 2000), "pulse": random.integers(50, 120, 2000)}
    study.table("t.csv", **columns, label=study.coins(2000))
    assert not line_with(study.check("t.csv"), "identical")
    study.table("twice.csv", **{name: np.tile(column, 2) for name, column in columns.items()}, label=study.coins(4000))
    assert line_with(study.check("twice.csv"), "likely leak", "identical")


def test_rows_that_change_sides_are_counted(study):
    for side, patients in (("train", range(40)), ("test", range(30, 50))):
        for site in "ab":
            names = [f"{site}{number}" for number in patients for _ in range(2)]
            study.table(f"sites/{site}_{side}.csv", who=names, x=study.noise(len(names)), label=study.coins(len(names)))
    assert line_with(study.run("sites", natural=True, rounds=1, split__group="who").said, "40 of the 80", "split.group")
    assert line_with(study.check("sites", data__ignore=["who"]), "of the 80", "split.keep_sides")
