"""Tables that the studies cut from published ones. Each is a folder of CSV files."""

import csv
import gzip
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

Row = dict[str, str]
Files = dict[str, list[Row]]
Finder = Callable[[str], Path]  # a data set's folder, by its name

KNOWN_AT_RANDOMISATION = [
    *("RDELAY", "RCONSC", "SEX", "AGE", "RSLEEP", "RATRIAL", "RCT", "RVISINF", "RHEP24", "RASP3", "RSBP", "STYPE"),
    *(f"RDEF{number}" for number in range(1, 9)),
]


def flamby_heart(find: Finder) -> Files:
    """FLamby's four hospitals, with its own split."""
    files: Files = defaultdict(list)
    with (find("heart-flamby") / "heart.csv").open(newline="") as table:
        for row in csv.DictReader(table):
            files[f"{row.pop('site')}/{row.pop('split')}.csv"].append(row)
    return files


def flipped_heart(find: Finder) -> Files:
    """The same, where the second largest hospital has coded the outcome the other way round."""
    files = flamby_heart(find)
    for row in files["hungarian/train.csv"] + files["hungarian/test.csv"]:
        row["label"] = str(1 - int(row["label"]))
    return files


def stroke_hospitals(find: Finder) -> Files:
    """The International Stroke Trial's 49 hospitals of 100 patients or more. Poor is dead or dependent."""
    with gzip.open(find("ist-stroke") / "IST_corrected.csv.gz", "rt", newline="") as table:
        patients = list(csv.DictReader(table))
    sizes = Counter(patient["HOSPNUM"] for patient in patients)
    outcomes = {"1": "poor", "2": "poor", "3": "good", "4": "good"}
    rows = [
        {"hospital": patient["HOSPNUM"]}
        | {column: patient[column] for column in KNOWN_AT_RANDOMISATION}
        | {"outcome": outcomes[patient["OCCODE"]]}
        for patient in patients
        if sizes[patient["HOSPNUM"]] >= 100 and patient["OCCODE"] in outcomes
    ]
    return {"stroke.csv": rows}


MAKERS = {maker.__name__.replace("_", "-"): maker for maker in (flamby_heart, flipped_heart, stroke_hospitals)}


def folder_of(name: str, parent: Path, find: Finder) -> Path:
    folder = parent / name
    if folder.exists():
        return folder
    partial = folder.with_suffix(".partial")
    for file, rows in MAKERS[name](find).items():
        (partial / file).parent.mkdir(parents=True, exist_ok=True)
        with (partial / file).open("w", newline="") as table:
            writer = csv.DictWriter(table, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
    return partial.rename(folder)
