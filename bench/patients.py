"""Measures Commons when ε protects each record, and prints the table of docs/privacy.md."""

import argparse
import json
import statistics
from dataclasses import dataclass
from pathlib import Path

from pages import table_of
from sources import Sources, medley
from timing import HERE, assignments, scratch_folder

IMAGES = HERE.parent / "examples/private-patients.toml"
STROKE = HERE.parent / "examples/stroke-hospitals/stroke.toml"
HOSPITALS = ["data.path={made:stroke-hospitals}/stroke.csv", "rounds=1", "model.list=linear"]
PRIVATE = ["privacy.unit=record", "privacy.epsilon=1"]


@dataclass(frozen=True)
class Row:
    config: Path
    settings: list[str]
    figure: tuple[str, str]  # its place in summary.json


ROWS = {
    "fashion": Row(IMAGES, ["data.path={fashion-mnist}", "rounds=1"], ("accuracies", "common")),
    "cifar10": Row(IMAGES, ["data.path={cifar10}", "rounds=1"], ("accuracies", "common")),
    "stroke-no-noise": Row(STROKE, HOSPITALS, ("measures", "auc")),
    "stroke-masks": Row(STROKE, [*HOSPITALS, *PRIVATE, "privacy.secure_aggregation=true"], ("measures", "auc")),
    "stroke-no-masks": Row(STROKE, [*HOSPITALS, *PRIVATE], ("measures", "auc")),
    "stroke-alone": Row(STROKE, [*HOSPITALS, "method.commons.pool=false"], ("measures", "auc")),
}


def measure(row: Row, settings: list[str], sources: Sources) -> float:
    with scratch_folder() as scratch:
        run = Path(scratch) / "run"
        medley("run", row.config, "--out", run, *assignments([sources.filled(s) for s in [*row.settings, *settings]]))
        figure: float = json.loads((run / "summary.json").read_text())[row.figure[0]][row.figure[1]]
        return figure


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench patients", description=__doc__)
    parser.add_argument("rows", nargs="*", default=list(ROWS), help=f"of {', '.join(ROWS)}")
    parser.add_argument("--data", action="append", default=[], metavar="NAME=DIR", help="where a data set is")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for every run")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    table = []
    with scratch_folder() as made:
        sources = Sources(dict(pair.split("=", 1) for pair in arguments.data), Path(made))
        for name in arguments.rows:
            seeds = range(1, arguments.seeds + 1)
            found = [measure(ROWS[name], [f"seed={seed}", *arguments.set], sources) for seed in seeds]
            each = ", ".join(f"{figure:.4f}" for figure in found)
            table.append({"Study": name, "Median": f"{statistics.median(found):.4f}", "Each seed": each})
    print(table_of(table))


if __name__ == "__main__":
    main()
