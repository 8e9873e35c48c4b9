"""The cohort table, against pandas."""

import numpy as np
import pandas as pd
import pytest
from cohorts import COLUMNS, TARGETS, patients
from consortia import Consortium
from studies import line_with


def described(study, table, task="classification", out="described", **keys):
    table.to_csv(study.path("t.csv"), index=False)
    config = study.config("t.csv", natural=True, data__client="site", **COLUMNS | TARGETS[task] | keys)
    said = study("describe", config, "--out", out).stdout
    return read_table(study.path(out)), said


def read_table(folder):
    return pd.read_csv(folder / "table1.csv", dtype=str, keep_default_na=False).set_index(["variable", "statistic"])


def test_the_table_is_that_of_pandas(study):
    table = patients()
    table.loc[::9, "dose"] = np.nan
    table.loc[::11, "ward"] = None
    table["days"] = table.days.mask(table.index % 13 == 0)
    found, said = described(study, table, "survival", data__where=["age >= 45", "dose is not missing"])
    assert "Warning" not in said
    for name, rows in [("overall", table), *table.groupby("site")]:
        column = found[name]
        adults = rows[rows.age >= 45]
        dosed = adults.dropna(subset="dose")
        kept = dosed.dropna(subset="days")
        flow = [len(rows), len(rows) - len(adults), len(adults) - len(dosed), len(dosed) - len(kept), len(kept)]
        assert list(column["rows"]) == list(map(str, flow))
        for number in ("age", "dose", "days"):
            assert column[number, "mean (SD)"] == f"{kept[number].mean():.1f} ({kept[number].std():.1f})"
        for variable in ("ward", "died"):
            for level, count in kept[variable].fillna("(missing)").value_counts().items():
                assert column[variable, str(level)] == f"{count} ({100 * count / len(kept):.1f}%)"


def test_nothing_in_the_table_depends_on_a_small_count(study):
    """So no subtraction, over cells, sites or the overall column, can recover one."""

    def cohort(few):
        table = patients()
        table.loc[:19, "ward"] = "x"
        table.loc[: few - 1, "ward"] = "zz"
        table["flag"] = np.where(table.index < few, 7, 0)
        extra = table.iloc[[500] * few].assign(age=1)
        return pd.concat([table, extra])

    keys = {"data__numeric": ["age", "flag"], "data__where": ["age > 2"]}
    tables = [described(study, cohort(few), out=f"few{few}", **keys)[0] for few in (1, 2, 4)]
    assert tables[0].equals(tables[1])
    assert tables[0].equals(tables[2])
    assert tables[0].a["ward", "zz"].startswith("1 to 4")
    assert tables[0].a["flag", "mean (SD)"] == "hidden"
    assert described(study, cohort(2), sites__min_cell_count=1, **keys)[0].overall["ward", "zz"] == "2 (0.2%)"


@pytest.mark.parametrize(
    ("column", "change", "parts"),
    [
        ("age", lambda age: age * 2.2, ["another unit", "0.45"]),
        ("dose", lambda dose: dose / 38.67, ["another unit"]),
        ("age", lambda age: age + 273, ["another unit or coding"]),
        ("age", lambda age: age * 0, ["every value is 0", "missing"]),
        ("ward", lambda ward: ward.map({"x": "z", "y": "z", "z": "x"}), ['have "z"', "coded in another way"]),
    ],
)
def test_only_the_site_with_another_unit_or_coding_is_flagged(study, column, change, parts):
    table = patients()
    table[column] = table[column].mask(table.site == "b", change(table[column]))
    said = described(study, table)[1]
    assert said.count("Warning") == 1
    assert line_with(said, f'"{column}" at b', *parts)
    assert "at b" in study.path("described/report.html").read_text()


def test_names_stay_text(study):
    table = patients()
    table["site"] = table.site.map({"a": "<b>A</b>", "b": "=1+1", "c": "c"})
    found = described(study, table)[0]
    assert "'=1+1" in found.columns
    assert "<b>A" not in study.path("described/report.html").read_text()


def test_real_sites_give_the_simulations_table_under_their_own_minimum(study):
    consortium = Consortium(study, "multilabel", names=("a", "b", "c"), data__where=["age >= 40"])
    consortium.propose("table1", "--describe")
    study("describe", consortium.config, "--out", "simulated")
    simulated = read_table(study.path("simulated"))
    assert read_table(consortium.run("table1")).equals(simulated)
    consortium.set_policy("min_cell_count = 50", "b")
    found = read_table(consortium.run("table1"))
    assert found.b["ward", "z"].startswith("1 to 49")
    assert found.a.equals(simulated.a)
