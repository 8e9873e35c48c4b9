"""The files that hospitals have: workbooks, those of statistics packages, DICOM, and tables with dates and gaps."""

import datetime as dt
import io
import json
import zipfile

import medley_values
import numpy as np
import openpyxl
import pandas as pd
import pydicom
import pyreadstat
import pytest
from cohorts import COLUMNS, TARGETS, Fitted, patients
from programs import federate, free_address
from pydicom.dataset import FileMetaDataset
from safetensors.numpy import load_file
from studies import line_with

KEYS = {"method__name": "commons", "rounds": 1, "data__client": "site", "natural": True, **TARGETS["survival"]}


@pytest.fixture
def table():
    rows = patients(300)[["site", "age", "dose", "ward", "days", "died"]]
    rows.loc[::17, "dose"] = np.nan
    rows["seen"] = [dt.date(2020, 1, 1) + dt.timedelta(days=day * 7 % 300) for day in range(300)]
    return rows.replace({"ward": {"z": "Süd, 2"}})


def digest_of(study, file, **keys):
    columns = {"data__numeric": ["age", "dose", "seen"], "data__categorical": ["ward"], "data__dates": ["seen"]}
    return study.run(file, **KEYS, **columns, **keys).summary["digest"]


def save_with_pyreadstat(write):
    return lambda table, path: write(table, str(path))


WRITERS = {
    "t.xlsx": lambda table, path: table.to_excel(path, index=False),
    "t.dta": save_with_pyreadstat(pyreadstat.write_dta),
    "t.sav": save_with_pyreadstat(pyreadstat.write_sav),
    "t.zsav": lambda table, path: pyreadstat.write_sav(table, str(path), compress=True),
    "T.XPT": save_with_pyreadstat(pyreadstat.write_xport),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_reads_like_the_csv_file_and_is_refused_when_cut(study, table, name):
    table.to_csv(study.path("plain/t.csv"), index=False)
    WRITERS[name](table, study.path(name))
    assert digest_of(study, name) == digest_of(study, "plain/t.csv")
    study.path(name).write_bytes(study.path(name).read_bytes()[: study.path(name).stat().st_size // 2 + 3])
    assert line_with(study.check(name, status=2, **KEYS, **COLUMNS), name, "damaged")


@pytest.mark.parametrize("write", [pyreadstat.write_dta, pyreadstat.write_sav])
def test_labelled_values_are_words_as_categories_and_codes_as_numbers(study, table, write):
    table.to_csv(study.path("t.csv"), index=False)
    wards = {1: "x", 2: "y", 3: "Süd, 2"}
    coded = table.assign(ward=table.ward.map({word: code for code, word in wards.items()}))
    name = "t.dta" if write is pyreadstat.write_dta else "t.sav"
    missing = {"missing_ranges": {"dose": [-99]}} if name == "t.sav" else {}
    coded["dose"] = coded.dose.fillna(-99) if missing else coded.dose
    write(
        coded, str(study.path(name)), variable_value_labels={"ward": wards, "died": {0: "alive", 1: "dead"}}, **missing
    )
    assert digest_of(study, name, data__where=["ward != 2"]) == digest_of(study, "t.csv", data__where=["ward != y"])


def test_a_workbook_as_people_keep_it(study, table):
    table.to_csv(study.path("t.csv"), index=False)
    book = openpyxl.Workbook()
    book.epoch = openpyxl.utils.datetime.CALENDAR_MAC_1904
    book.active.append(["Notes", "on the data"])
    sheet = book.create_sheet("Patients")
    sheet["B1"] = "Follow-up of 2020"
    sheet.append([])
    sheet.append([None, *table.columns])
    for row in table.astype({"died": bool}).itertuples(index=False):
        sheet.append([None, *("#N/A" if pd.isna(cell) else cell for cell in row)])
    book.save(study.path("t.xlsx"))
    assert digest_of(study, "t.xlsx", data__sheet="patients") == digest_of(study, "t.csv")
    assert line_with(study.check("t.xlsx", status=2, data__sheet="Patient"), "no sheet", "Patients")
    for cell, words in (("#DIV/0!", ("t.xlsx:9", "#DIV/0!")), ("=1+1", ("C9", "no saved result"))):
        sheet["C9"] = cell
        book.save(study.path("t.xlsx"))
        assert line_with(study.check("t.xlsx", status=2, data__sheet="Patients", **KEYS, **COLUMNS), *words)


def test_shared_strings_in_runs_and_saved_formulas_are_read(study):
    cells = "".join(
        f'<x:row><x:c t="s"><x:v>{2 + row % 2}</x:v></x:c><x:c><x:f>ROW()</x:f><x:v>{row % 7}.5</x:v></x:c></x:row>'
        for row in range(40)
    )
    header = '<x:row><x:c t="s"><x:v>0</x:v></x:c><x:c t="s"><x:v>1</x:v></x:c></x:row>'
    strings = (
        "<si><t>label</t></si><si><t>x</t></si><si><r><t>very </t></r><r><t>ill</t></r></si><si><t>a &amp; b</t></si>"
    )
    relations = (
        '<Relationship Id="a" Type="x/worksheet" Target="s.xml"/><Relationship Type="x/sharedStrings" Target="/w.xml"/>'
    )
    with zipfile.ZipFile(study.path("t.xlsx"), "w") as book:
        book.writestr("xl/workbook.xml", '<workbook><sheets><sheet name="one" r:id="a"/></sheets></workbook>')
        book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{relations}</Relationships>")
        book.writestr("xl/s.xml", f"<x:worksheet><x:sheetData>{header}{cells}</x:sheetData></x:worksheet>")
        book.writestr("w.xml", f"<sst>{strings}</sst>")
    printed, _ = study.init("t.xlsx")
    assert line_with(printed, "a & b (20), very ill (20)")
    assert line_with(printed, "Numbers in columns: x")


def test_a_workbook_beside_the_csv_file_made_of_it_is_not_read_twice(study, table):
    table.to_csv(study.path("data/t.csv"), index=False)
    table.to_excel(study.path("data/t.xlsx"), index=False)
    said = study.check("data", **KEYS, **COLUMNS)
    assert "300 samples" in said
    assert line_with(said, "not used", "t.xlsx")


@pytest.mark.parametrize(
    ("condition", "query"),
    [
        ("age >= 60.5", "age >= 60.5"),
        ("dose<5 and ward != X", "dose < 5 and ward != 'x'"),
        ('ward = y, "Süd, 2"', "ward != 'x'"),
        ("dose is missing", "dose != dose"),
        ("dose is not missing and died == 1.0", "dose == dose and died == 1"),
        ("seen < 2020-06-01", "seen < @cut"),
    ],
)
def test_where_keeps_the_rows_that_pandas_does(study, table, condition, query):
    table.to_csv(study.path("t.csv"), index=False)
    kept = len(table.query(query, local_dict={"cut": dt.date(2020, 6, 1)}))
    said = study.check("t.csv", data__where=[condition], **KEYS, **COLUMNS)
    assert line_with(said, f"removes {300 - kept} rows, and leaves {kept}")
    assert f"\n{kept} samples" in said


@pytest.mark.parametrize(
    ("condition", "why"),
    [
        ("age => 3", "should read like"),
        ("age > old", "needs a number"),
        ("ward > 3", "t.csv:2"),
        ("agee > 3", "no column"),
        ("ward = x or ward = y", "commas"),
        ("age > 1000", "leaves no row"),
    ],
)
def test_a_condition_that_cannot_be_meant_is_refused(study, table, condition, why):
    table.to_csv(study.path("t.csv"), index=False)
    assert line_with(study.check("t.csv", status=2, data__where=[condition], **KEYS, **COLUMNS), "data.where", why)


def test_a_misspelt_value_in_a_condition_is_pointed_out(study, table):
    table.to_csv(study.path("t.csv"), index=False)
    assert line_with(study.check("t.csv", data__where=["ward != yy"], **KEYS, **COLUMNS), "yy", "no row has")


def test_dates_are_days_in_any_stated_form(study, table):
    table["amount"] = [(day - dt.date(1970, 1, 1)).days * 2 for day in table.seen] + np.resize([0.1, -0.1, 0], 300)
    table["seen"] = [day.strftime("%d.%m.%Y") for day in table.seen]
    keys = {"data__numeric": ["seen"], "data__categorical": [], "data__dates": ["seen"]}
    fitted = Fitted(study, table, "regression", data__date_format="%d.%m.%Y", **keys)
    assert fitted.coefficients.estimate["seen"] == pytest.approx(2, abs=1e-3)
    preprocessing = json.loads((fitted.export() / "model.json").read_text())["preprocessing"]
    assert medley_values.from_rows(preprocessing, [{"seen": "02.01.1970"}, {"seen": dt.date(1970, 1, 3)}]) == [[1], [2]]
    assert line_with(study.check("t.csv", status=2, **KEYS, **keys), "t.csv:2", "data.date_format")
    table.loc[3, "seen"] = "30.02.2020"
    table.to_csv(study.path("t.csv"), index=False)
    assert line_with(study.check("t.csv", status=2, data__date_format="%d.%m.%Y", **KEYS, **keys), "t.csv:5", "no date")


def test_a_column_that_one_site_lacks_is_missing_there(study, table):
    for name, rows in table.drop(columns="seen").groupby("site"):
        rows = rows.drop(columns="site")
        rows.drop(columns=["dose"] * (name == "a")).to_csv(study.path(f"lacking/{name}.csv"), index=False)
        rows.assign(dose=np.nan if name == "a" else rows.dose).to_csv(study.path(f"empty/{name}.csv"), index=False)
    keys = {"natural": True, "rounds": 1, "method__name": "commons", **TARGETS["survival"], **COLUMNS}
    assert line_with(study.check("lacking", status=2, **keys), "a.csv", '"dose"')
    lacking = study.run("lacking", data__optional=["dose"], **keys)
    assert lacking.summary["digest"] == study.run("empty", **keys).summary["digest"]
    assert line_with(lacking.said, "a.csv has no column", "data.optional")
    assert study.init("lacking")[1]["data"]["optional"] == ["dose"]

    study(
        "provision",
        study.config("lacking", data__optional=["dose"], **keys),
        "--address",
        free_address(),
        "--out",
        "kits",
    )
    sites = [
        [f"kits/site-{site}", "--data", f"lacking/{name}.csv", "--out", f"out-{site}"]
        for site, name in enumerate("abc")
    ]
    federate(study.folder, ["kits/server", "--out", "server"], sites)
    assert pd.read_csv(study.path("out-0/coefficients.csv")).set_index("term").estimate["dose"] < 0


def save_scan(path, pixels, patient):
    scan = pydicom.Dataset()
    scan.file_meta = FileMetaDataset()
    scan.SOPClassUID, scan.SOPInstanceUID = pydicom.uid.CTImageStorage, "1.2.3.7777777"
    scan.PatientID, scan.PatientName, scan.InstitutionName = patient, "Secretname^Anna", "Secretclinic"
    scan.set_pixel_data(pixels.astype(np.int16), "MONOCHROME2", 16, generate_instance_uid=False)
    scan.RescaleSlope, scan.RescaleIntercept = 1, -1024
    scan.save_as(path, enforce_file_format=True)


def save_scans(study, folder, patients_count=40):
    """Three scans of each patient, whose brightness gives the size of a tumour."""
    rows = []
    for patient in range(patients_count):
        size = study.random.uniform(0, 4)
        for number in range(3):
            name = f"scans/{patient}/IM{number}"
            pixels = study.random.normal(1000, 30, (16, 16))
            pixels[4:12, 4:12] += 100 * size
            save_scan(study.path(f"{folder}/{name}"), pixels, f"Secretid{folder}{patient}")
            rows.append({"file": name, "size": round(size, 2), "label": "large" if size > 2 else "small"})
    pd.DataFrame(rows).to_csv(study.path(f"{folder}/labels.csv"), index=False)
    return pd.DataFrame(rows)


def test_dicom_images_with_a_table_stay_with_their_patients(study):
    rows = save_scans(study, "a", 80)
    printed, config = study.init("a")
    assert (config["data"]["images"], config["data"]["label"]) == ("file", "label")
    assert line_with(printed, "PatientID", "one side")
    assert config["data"]["pixel_range"][0] < 0

    run = study.run(
        "a", data__images="file", data__task="regression", data__label="size", method__name="commons", rounds=1
    )
    assert run.summary["measures"]["r2"] > 0.8
    sides = [set(rows // 3) for rows in load_file(study.path("run1/split.safetensors")).values()]
    assert sum(map(len, sides)) == 80
    study("export", "run1", "--client", 0, "--out", "model")
    predicted = pd.read_csv(io.StringIO(study("predict", "model", "a/labels.csv").stdout))
    assert list(predicted.file) == list(rows.file)
    assert np.corrcoef(predicted.predicted, rows["size"])[0, 1] > 0.9
    study.path("a/scans/3/IM1").unlink()
    assert line_with(study.check("a", status=2, data__images="file"), "labels.csv:12", "names no file")


def test_no_field_of_a_dicom_header_leaves_a_site(study):
    """A site's messages are the same whatever its headers say, and the server's folder has no word of them."""
    config = study.config(
        "elsewhere", natural=True, split__clients=2, data__images="file", rounds=1, method__name="commons"
    )
    study("provision", config, "--address", free_address(), "--out", "kits")
    for site in "ab":
        save_scans(study, site, 12)

    def sent(out):
        sites = [[f"kits/site-{site}", "--data", name, "--out", f"{out}-{site}"] for site, name in enumerate("ab")]
        federate(study.folder, ["kits/server", "--out", out], sites)
        entries = map(json.loads, study.path(f"{out}-0/ledger.jsonl").read_text().splitlines())
        return [entry["sha256"] for entry in entries if entry["way"] == "sent" and "round" in entry["label"]]

    first = sent("first")
    for file in study.path("a/scans").glob("*/*"):
        file.write_bytes(file.read_bytes().replace(b"Secret", b"Hidden").replace(b"7777777", b"8888888"))
    assert len(first) > 5
    assert sent("second") == first
    kept = [file for folder in ("first", "first-0/model") for file in study.path(folder).rglob("*") if file.is_file()]
    assert not any(b"Secret" in file.read_bytes() for file in kept)
