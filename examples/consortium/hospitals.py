"""Makes five hospitals' files, each with its own names, order, codes and units, for docs/deployment.md.

Usage: python3 hospitals.py HEART_DISEASE_FOLDER OUT

The rows are those of the UCI Heart Disease data (Janosi, Steinbrunn, Pfisterer and Detrano, 1988), which has four
hospitals. Every third Hungarian row stands in for a fifth. OUT/pooled has the four in Cleveland's terms, as a
simulation takes them.
"""

import csv
import sys
from collections.abc import Callable
from pathlib import Path

Row = dict[str, str]

PUBLISHED = ["age", "sex", "pain", "pressure", "cholesterol", "sugar", "ecg", "max_rate", "angina", "st_depression"]
PAIN = {"1": "typical", "2": "atypical", "3": "non-anginal", "4": "none"}


def read(file: Path) -> list[Row]:
    rows = []
    for line in file.read_text().split():
        cells = ["" if cell == "?" else f"{float(cell):g}" for cell in line.split(",")]
        row = dict(zip(PUBLISHED, cells, strict=False))
        del row["sugar"], row["ecg"]
        row["sex"] = "M" if row["sex"] == "1" else "F"
        row["pain"] = PAIN[row["pain"]]
        rows.append(row | {"disease": "no" if cells[-1] == "0" else "yes"})
    return rows


def scaled(cell: str, factor: float) -> str:
    return cell and f"{float(cell) * factor:.10g}"


def in_common_terms(row: Row) -> Row:
    """Two hospitals wrote 0 for a pressure or a cholesterol that was not measured."""
    return row | {name: "" for name in ("pressure", "cholesterol") if row[name] == "0"}


def budapest(row: Row) -> Row:
    return {
        "beteg": {"no": "nem", "yes": "igen"}[row["disease"]],
        "kor": row["age"],
        "nem": {"F": "2", "M": "1"}[row["sex"]],
        "koleszterin": scaled(row["cholesterol"], 1 / 38.67),
        "vernyomas": row["pressure"],
    } | {name: row[name] for name in ("st_depression", "angina", "max_rate", "pain")}


def long_beach(row: Row) -> Row:
    own = {name.upper(): cell for name, cell in reversed(row.items()) if name != "age"}
    return own | {"AGE_MONTHS": scaled(row["age"], 12)}


def zurich(row: Row) -> Row:
    return {
        "Geschlecht": {"F": "w", "M": "m"}[row["sex"]],
        "Alter": row["age"],
        "Blutdruck (kPa)": scaled(row["pressure"], 1 / 7.5).replace(".", ","),
        "Cholesterin": row["cholesterol"],
        "ST-Senkung": row["st_depression"].replace(".", ","),
    } | {name: row[name] for name in ("pain", "max_rate", "angina", "disease")}


def szeged(row: Row) -> Row:
    return {name: cell for name, cell in sorted(row.items()) if name != "cholesterol"} | {
        "chol_g_l": scaled(row["cholesterol"], 0.01)
    }


def write(file: Path, rows: list[Row], convert: Callable[[Row], Row], delimiter: str = ",") -> None:
    converted = [convert(row) for row in rows]
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w", newline="") as out:
        writer = csv.DictWriter(out, list(converted[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(converted)


def main(source: Path, out: Path) -> None:
    hungarian = read(source / "processed.hungarian.data")
    hospitals = {
        "budapest": ([row for i, row in enumerate(hungarian) if i % 3], budapest),
        "cleveland": (read(source / "processed.cleveland.data"), in_common_terms),
        "long-beach": (read(source / "processed.va.data"), long_beach),
        "zurich": (read(source / "processed.switzerland.data"), zurich),
    }
    for name, (rows, convert) in hospitals.items():
        write(out / f"{name}.csv", rows, convert, ";" if name == "zurich" else ",")
        write(out / f"pooled/{name}.csv", rows, in_common_terms)
    write(out / "szeged.csv", hungarian[::3], szeged)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
