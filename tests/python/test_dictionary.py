"""The data dictionary and a site's mapping."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from programs import free_address
from studies import line_with

DICTIONARY = """
[columns.weight]
type = "number"
unit = "kg"
range = [30, 250]
[columns.seen]
type = "date"
[columns.smoker]
type = "binary"
[columns.sex]
type = "category"
categories = ["F", "M"]
[columns.outcome]
type = "category"
categories = ["ill", "well"]
"""


def clinic(rows=60):
    random = np.random.default_rng(1)
    return pd.DataFrame(
        {
            "weight": random.integers(50, 110, rows),
            "seen": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 300, rows), "D"),
            "smoker": random.integers(0, 2, rows),
            "sex": random.choice(["F", "M"], rows),
            "outcome": random.choice(["ill", "well"], rows),
        }
    )


def kit(study, **keys):
    study.path("d.toml").write_text(DICTIONARY)
    keys = {
        "data__dictionary": "d.toml",
        "data__label": "outcome",
        "sites__names": ["bern"],
        "sites__reconnect_seconds": 0,
    } | keys
    study("provision", study.config("elsewhere", natural=True, **keys), "--address", free_address(), "--out", "kits")


def verdict(study, table, mapping=None, **options):
    """What keeps the site from joining. With no server, that is the link if nothing else."""
    table.to_csv(study.path("own.csv"), index=False, **options)
    if mapping:
        study.path("kits/bern/mapping.toml").write_text(mapping)
    said = []
    for flags in (["--check"], []):
        done = study("join", "kits/bern", "--data", "own.csv", *flags, status=None)
        said.append((done.returncode, done.stderr[done.stderr.index("medley: ") :] if done.returncode == 2 else ""))
    assert said[0] == said[1]
    return said[0][1]


def test_init_drafts_a_dictionary_that_its_own_data_keeps_to(study):
    table = (
        clinic()
        .rename(columns={"weight": "weight (kg)"})
        .assign(change=np.linspace(-3, 2, 60).round(2), patient_id=[f"P{i}" for i in range(60)])
    )
    table.sample(frac=1, random_state=0).to_csv(study.path("t.csv"), index=False)
    study("init", "--from", "t.csv", "--label", "outcome", "--set", "data.dates=seen")
    assert tomllib.loads(study.path("medley.dictionary.toml").read_text())["columns"] == {
        "weight (kg)": {"type": "number", "unit": "kg", "range": [20, 300]},
        "seen": {"type": "date"},
        "smoker": {"type": "binary"},
        "change": {"type": "number", "unit": "", "range": [-6, 4]},
        "sex": {"type": "category", "categories": ["F", "M"]},
        "outcome": {"type": "category", "categories": ["ill", "well"]},
    }
    assert "dictionary" not in study("check", "medley.toml").stderr

    study.path("medley.dictionary.toml").write_text(DICTIONARY)
    study.path("medley.toml").unlink()
    assert "medley.dictionary-2.toml" in study("init", "--from", "t.csv", "--label", "outcome").stdout
    assert study.path("medley.dictionary.toml").read_text() == DICTIONARY


def test_every_departure_is_listed_at_once_with_its_rows(study):
    kit(study)
    table = clinic().astype(str).drop(columns="smoker")
    table.loc[[3, 8], "weight"] = "72000"
    table.loc[5, "weight"] = "heavy"
    table.loc[6, "seen"] = "31.01.2024"
    table.loc[7, "sex"] = "w"
    table.loc[9, "outcome"] = "dead"
    said = verdict(study, table)
    assert "in 6 ways" in said
    assert line_with(said, '"smoker" is missing')
    assert line_with(said, '"weight" lies outside 30 to 250 kg in 2 rows', "line 5", "line 10")
    assert line_with(said, '"weight" is not a plain number', 'line 7 ("heavy")')
    assert line_with(said, '"seen" is no date', "line 8")
    assert line_with(said, '"sex" is none of "F", "M"', 'line 9 ("w")')
    assert line_with(said, '"outcome" is none of', "line 11")


MAPPING = """
[columns.weight]
from = "Gewicht"
unit = "g"
factor = 0.001
missing = [-1]
[columns.seen]
date_format = "%d.%m.%Y"
[columns.smoker]
from = "sex"
codes = { ja = 1, nein = 0 }
[columns.sex]
from = "smoker"
codes = { 1 = "M", 2 = "F" }
[columns.of_another_study]
from = "nowhere"
"""


def in_own_terms(table):
    """Two of its columns have each other's names, and one that is not wanted has a wanted name."""
    return pd.DataFrame(
        {
            "OUTCOME": table.outcome,
            "sex": table.smoker.map({1: "Ja", 0: "nein"}),
            "smoker": table.sex.map({"M": 1.0, "F": 2.0}),
            "Gewicht": (table.weight * 1000).fillna(-1),
            "weight": 5,
            "seen": table.seen.dt.strftime("%d.%m.%Y"),
        }
    )


def test_a_mapped_file_reads_as_the_plain_one(study):
    table = clinic()
    table.loc[4, "weight"] = np.nan
    kit(study)
    assert verdict(study, in_own_terms(table), MAPPING, sep=";", decimal=",") == ""
    table.to_csv(study.path("plain.csv"), index=False)
    keys = {
        "data__label": "outcome",
        "data__numeric": ["weight", "seen", "smoker"],
        "data__categorical": ["sex"],
        "data__dates": ["seen"],
        "rounds": 1,
    }
    plain = study.run("plain.csv", **keys)
    assert (
        study.run("own.csv", data__mapping="kits/bern/mapping.toml", **keys).origin["data_sha256"]
        == plain.origin["data_sha256"]
    )


@pytest.mark.parametrize(
    ("old", "new", "parts"),
    [
        ("factor = 0.001", "", ['"Gewicht" is in g, the dictionary has kg', "no factor"]),
        ("factor = 0.001", "factor = 0.01", ['"Gewicht" lies outside 30 to 250 kg, once converted']),
        (', 2 = "F"', "", ['"smoker" has a value that the mapping\'s codes lack', '"2.0"']),
        ('"Gewicht"', '"Gewich"', ['"Gewich" is missing, from which the mapping takes "weight"', '"Gewicht"']),
        ("%d.%m.%Y", "%d/%m/%Y", ['"seen" is no date of the mapping']),
        ("factor =", "facter =", ["mapping.toml:5", 'did you mean "factor"']),
        ("factor = 0.001", 'factor = "0,001"', ["mapping.toml:5", "must be a number"]),
        ("[columns.seen]", "[seen]", ["mapping.toml:7", "[columns.age]"]),
    ],
)
def test_a_faulty_mapping_is_refused(study, old, new, parts):
    kit(study)
    assert line_with(verdict(study, in_own_terms(clinic()), MAPPING.replace(old, new)), *parts)


def test_a_rule_or_an_entry_that_meets_no_column_is_pointed_out(study):
    study.path("d.toml").write_text(DICTIONARY.replace("columns.weight", "columns.wieght"))
    study.path("m.toml").write_text("columns.mass.missing = [99]")
    clinic().to_csv(study.path("t.csv"), index=False)
    keys = {"data__dictionary": "d.toml", "data__mapping": "m.toml", "data__label": "outcome", "data__dates": ["seen"]}
    said = study("provision", study.config("t.csv", **keys), "--address", "localhost:1", "--out", "kits").stderr
    assert line_with(said, "m.toml has rules for", '"mass"')
    assert line_with(said, "dictionary has entries for", '"wieght"')
    assert line_with(said, "no entry of the right type for weight")


def test_a_file_without_a_header_is_mapped_by_its_column_numbers(study):
    kit(study, data__columns=list(clinic()))
    mapping = "columns.weight = { from = 3, unit = 'Kilo', factor = 1 }\ncolumns.smoker.from = 1"
    assert verdict(study, clinic()[["smoker", "seen", "weight", "sex", "outcome"]], mapping, header=False) == ""


def test_rows_that_a_filter_removes_may_depart_unless_the_filter_reads_them_wrongly(study):
    kit(study, data__where=["weight >= 50", "sex = F"])
    table = clinic()
    table.loc[:3, ["weight", "smoker"]] = [3, 9]
    assert verdict(study, table) == ""
    table.loc[20, "sex"] = "female"
    assert line_with(verdict(study, table), '"sex" is none of', "line 22")


def test_elsewhere_a_departure_is_a_warning(study):
    study.path("d.toml").write_text(DICTIONARY)
    clinic().to_csv(study.path("t.csv"), index=False)
    clinic().assign(weight=lambda table: table.weight * 1000).to_csv(study.path("grams.csv"), index=False)
    keys = {"data__dictionary": "d.toml", "data__label": "outcome", "data__dates": ["seen"], "rounds": 1}
    assert line_with(study.check("grams.csv", **keys), "warning", '"weight" lies outside')
    study.run("t.csv", **keys)
    study("export", "run1", "--client", 0, "--out", "model")
    study.path("d.toml").unlink()
    assert line_with(study("predict", "model", "grams.csv").stderr, "warning", '"weight" lies outside')
    study.path("m.toml").write_text("columns.weight.factor = 0.001")
    mapped = study("predict", "model", "grams.csv", "--mapping", "m.toml")
    assert "warning" not in mapped.stderr
    assert mapped.stdout.replace("grams.csv", "t.csv") == study("predict", "model", "t.csv").stdout
