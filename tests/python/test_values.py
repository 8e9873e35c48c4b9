"""Values keep their meaning, and ordinary files read like clean ones."""

import datetime
import io
import json

import numpy as np
import pytest
from PIL import Image
from studies import line_with


@pytest.mark.parametrize("codes", [("0042", "042"), ("7.1", "7.10"), ("1E3", "1000"), ("+5", "5")])
def test_codes_that_are_equal_as_numbers_stay_apart(study, codes):
    coins = study.coins()
    study.table("t.csv", code=np.array(codes)[coins], label=coins)
    assert study.run("t.csv", data__categorical=["code"]).summary["accuracy"] == 1


def test_labels_are_one_as_whole_numbers_and_apart_as_codes(study):
    study.table("t.csv", x=study.noise(), label=np.resize(["1", "1.0", "2.1", "2.10", "01"], 400))
    run = study.run("t.csv", rounds=1)
    assert run.classes == ["1", "01", "2.1", "2.10"]
    assert line_with(run.said, "01", "two classes", "data.merge")


def test_leading_zeros_are_said_and_init_takes_them_for_codes(study):
    study.table("t.csv", zip=np.resize(["01067", "10115", "04109"], 400), x=study.noise(), label=study.coins())
    assert line_with(study.check("t.csv"), "01067", "data.categorical")
    assert study.init("t.csv")[1]["data"]["categorical"] == ["zip"]


@pytest.mark.parametrize("offset", [1_700_000_000, -1_700_000_000_000, 10**15])
@pytest.mark.parametrize("keys", [{}, {"data__scaling": "client"}, {"method__name": "commons"}])
def test_a_large_offset_hides_nothing(study, offset, keys):
    coins = study.coins()
    study.table("t.csv", reading=offset + 90 * coins + study.random.integers(0, 20, 400), label=coins)
    assert study.run("t.csv", **keys).summary["accuracy"] == 1


def test_a_large_offset_hides_nothing_in_windows(study):
    labels = np.repeat(np.resize([0, 1], 40), 160)
    study.table("t.csv", pressure=1e9 + 8 * labels + study.noise(len(labels)), label=labels)
    assert study.run("t.csv", data__window=32).summary["accuracy"] == 1


@pytest.mark.parametrize(
    ("floor", "step", "ends"), [(10, 110, [0, 255]), (0, 2000, [0, 4095]), (30_000, 100, [29_952, 30_207])]
)
def test_images_of_16_bits_keep_the_range_in_use(study, floor, step, ends):
    for kind in (0, 1):
        study.images(f"plates/{kind}", 40, floor + kind * step, floor + (kind + 1) * step, np.uint16)
    assert study.init("plates")[1]["data"]["pixel_range"] == ends
    assert study.run("plates").summary["accuracy"] == 1
    study("export", "run1", "--client", 0, "--out", "model")
    assert "accuracy 100.00%" in study("predict", "model", "plates").stderr


def test_a_range_that_leaves_images_flat_is_said(study):
    for kind in (0, 1):
        study.images(f"plates/{kind}", 10, 0, 200, np.uint16)
    study.images("plates/1", 1, 65_000, 65_535, np.uint16)
    assert line_with(study.check("plates"), "warning", "one grey", "data.pixel_range")
    assert line_with(study.check("plates", data__pixel_range=[0, 255]), "warning", "1 of the images", "outside")


@pytest.mark.parametrize(
    "spelling",
    ["{:%b %-d, %Y}", "{:%A, %B %-d, %Y}", "{:%a %b %d 10:00:00 UTC %Y}", "CHF {:%j}", "US$ {:%j}", "Fr. {:%j}.50"],
)
def test_dates_and_amounts_are_never_categories_in_silence(study, spelling):
    days = [datetime.date(2025, 3, 1) + datetime.timedelta(int(day)) for day in study.random.integers(0, 70, 400)]
    study.table("t.csv", seen=[spelling.format(day) for day in days], x=study.noise(), label=study.coins())
    assert line_with(study.check("t.csv", status=2), '"seen"', "not a plain number")


def test_missing_labels_are_no_classes(study):
    labels = ["-9", ".", "-", "-9.0", "None"] * 12 + list(study.coins(340))
    study.table("t.csv", x=study.noise(), label=labels)
    run = study.run("t.csv", rounds=1, data__missing=["-9"])
    assert run.classes == ["0", "1"]
    assert line_with(run.said, "60 rows without a label", "data.classes")


@pytest.mark.parametrize(
    ("labels", "keys"),
    [
        (["Ca", "K", "Na"], {}),
        (["+", "-"], {}),
        (["0", "1"], {"data__missing": ["0"]}),
        (["EU", "NA"], {"data__classes": ["EU", "NA"]}),
    ],
)
def test_labels_that_only_look_missing_are_classes(study, labels, keys):
    study.table("t.csv", x=study.noise(), label=np.resize(labels, 400))
    run = study.run("t.csv", rounds=1, **keys)
    assert (run.classes, sum(map(sum, run.sizes.values()))) == (labels, 400)


@pytest.mark.parametrize(
    "pair", [("żółty", "Żółty"), ("straße", "STRASSE"), ("όγκος", "ΌΓΚΟΣ"), ("iyi", "İYİ"), ("če", "c\u030ce")]
)
def test_letter_case_is_folded_in_every_script(study, pair):
    study.table("t.csv", x=study.noise(), label=np.resize([*pair, "other"], 400))
    run = study.run("t.csv", rounds=1)
    assert len(run.classes) == 2
    assert line_with(run.said, "one value", "data.verbatim")
    assert len(study.run("t.csv", rounds=1, data__verbatim=True).classes) == 3


def test_sensitivity_names_its_class(study):
    labels = np.where(np.arange(400) % 5, "healthy", "cancer")
    study.table("t.csv", x=study.noise(), label=labels)
    usual = study.run("t.csv")
    chosen = study.run("t.csv", data__positive="Cancer")
    assert "sensitivity for healthy 100.00" in usual.printed
    assert "sensitivity for cancer 0.00, specificity for cancer 100.00" in chosen.printed
    assert "sensitivity for cancer" in chosen.page
    compared = study(
        "compare", "study.toml", "--methods", "local", "--seeds", 1, "--measure", "sensitivity", "--out", "c"
    )
    assert "sensitivity for cancer" in compared.stdout
    assert study.init("t.csv")[1]["data"]["positive"] == "cancer"
    assert "cancer" in study.check("t.csv", status=2, data__positive="canser")


def test_log_odds_are_of_the_positive_class(study):
    coins = study.coins()
    study.table("t.csv", x=coins + study.noise(), label=np.array(["healthy", "cancer"])[coins])
    assert (
        "log odds of cancer against healthy" in study.run("t.csv", method__name="commons", data__positive="cancer").said
    )
    assert float(study.path("run1/coefficients.csv").read_text().splitlines()[1].split(",")[1]) > 0.5


def test_every_category_has_an_input_of_its_own(study):
    wards = np.resize([f"ward {number}" for number in range(250)], 3000)
    study.table("t.csv", ward=wards, label=study.coins(3000))
    assert "3,000 samples of 250," in study.check("t.csv")
    assert line_with(study.check("t.csv", data__max_categories=100), "150 values", "data.max_categories")


SAVED_AS = {
    "a semicolon after each row": lambda head, rows: [head + ";"] + [row + ";" for row in rows],
    "semicolons after the rows alone": lambda head, rows: [head] + [row + ";;" for row in rows],
    "a title with a comma": lambda head, rows: ["Ward 4, spring", head, *rows],
    "a title with a year": lambda head, rows: ["Ward 4, 2025", head, *rows],
    "a title with many commas": lambda head, rows: ["Ward 4, east wing, spring, draft", head, *rows],
    "row names": lambda head, rows: [head] + [f'"{number}",{row}' for number, row in enumerate(rows, 1)],
    "units": lambda head, rows: [head, ",".join(["kg", "mmol/L"][: head.count(",")]) + ",", *rows],
}


@pytest.mark.parametrize("columns", [["weight"], ["weight", "glucose"]])
@pytest.mark.parametrize("way", SAVED_AS)
def test_a_table_reads_like_the_clean_one(study, way, columns):
    study.table("clean.csv", **{name: study.noise() for name in columns}, label=study.coins())
    head, *rows = study.path("clean.csv").read_text().splitlines()
    study.path("saved.csv").write_text("\n".join(SAVED_AS[way](head, rows)) + "\n")
    assert (
        study.run("saved.csv", rounds=1).origin["data_sha256"] == study.run("clean.csv", rounds=1).origin["data_sha256"]
    )


def test_a_second_header_is_named_and_can_be_skipped(study):
    study.clinic("clean.csv")
    head, *rows = study.path("clean.csv").read_text().splitlines()
    study.path("t.csv").write_text("\n".join([head, "kilogram,centimetre,", *rows]))
    assert line_with(study.check("t.csv", status=2), "row of units", "data.skip_lines = [2]")
    assert "80 samples" in study.check("t.csv", data__skip_lines=[2])


def test_a_repeated_name_gets_a_suffix(study):
    rows = "".join(f"{a},{b},{c},{c}\n" for a, b, c in zip(study.noise(), study.noise(), study.coins(), strict=True))
    study.path("t.csv").write_text("size,size,label,label\n" + rows)
    run = study.run("t.csv", rounds=1)
    assert run.origin["sample_shape"] == [2]
    for said in (run.said, study.check("t.csv"), study.init("t.csv")[0]):
        assert line_with(said, "size_2", "data.ignore")
        assert line_with(said, "label_2", "not used")


def test_a_nan_with_a_sign_is_missing(study):
    study.table("t.csv", x=["-nan", *study.noise(399)], label=study.coins())
    assert "Missing numbers: 1" in study.init("t.csv")[0]


def test_a_harmless_flaw_in_a_jpeg_does_not_hide_that_it_is_cut_off(study):
    file = io.BytesIO()
    Image.fromarray(study.random.integers(0, 256, (64, 64, 3), dtype=np.uint8)).save(file, "JPEG")
    whole = file.getvalue()
    scan = whole.index(b"\xff\xda")
    odd = whole[:scan] + b"\0\0" + whole[scan:]
    for kind in "ab":
        study.images(f"photos/{kind}", 10)
    study.path("photos/a/odd.jpg").write_bytes(odd)
    assert "21 samples" in study.check("photos")
    study.path("photos/a/odd.jpg").write_bytes(odd[: len(odd) // 2])
    assert "odd.jpg" in study.check("photos", status=2)


def test_an_id_is_passed_on_and_never_an_input(study):
    study.table(
        "t.csv", sample_id=[f"S{number * 7919 % 1000}" for number in range(400)], x=study.noise(), label=study.coins()
    )
    assert study.init("t.csv")[1]["data"]["id"] == "sample_id"
    assert study.run("t.csv", rounds=1, data__id="sample_id").origin["sample_shape"] == [1]
    study("export", "run1", "--client", 0, "--out", "model")
    assert json.loads(study.path("model/model.json").read_text())["preprocessing"]["format"] == 2
    lines = study("predict", "model", "t.csv").stdout.splitlines()
    assert [line.split(",")[:2] for line in lines[:3]] == [
        ["sample", "sample_id"],
        ["t.csv:2", "S0"],
        ["t.csv:3", "S919"],
    ]
