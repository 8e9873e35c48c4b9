"""Runs the studies in bench/studies, and writes their tables into docs/results.md.

A run that is finished is not repeated, and one that was cut off goes on from its checkpoint.
"""

import argparse
import json
import sys
from pathlib import Path

from pages import write_sections
from study import ROOT, STUDIES, Figures, Run, Study
from timing import BIN, assignments, watch
from verdicts import Findings

MEDLEY = BIN / "medley"


def parse_arguments() -> argparse.Namespace:
    names = sorted(file.stem for file in STUDIES.glob("*.toml"))
    parser = argparse.ArgumentParser(prog="./dev results", description=__doc__)
    add = parser.add_argument
    add("studies", nargs="*", metavar="STUDY", help=f"any of {', '.join(names)}; by default all")
    add("--data", action="append", default=[], metavar="NAME=DIR", help="by default from `medley data get NAME`")
    add("--out", type=Path, default=ROOT / "runs/results", metavar="DIR", help="where the run folders go")
    add("--afresh", action="store_true", help="make the runs of which only the figures have been kept, too")
    arguments = parser.parse_args()
    if unknown := set(arguments.studies) - set(names):
        parser.error(f"there is no study {', '.join(sorted(unknown))}; there are {', '.join(names)}")
    if not all("=" in pair for pair in arguments.data):
        parser.error("--data takes NAME=DIR")
    arguments.studies = arguments.studies or names
    arguments.data = dict(pair.split("=", 1) for pair in arguments.data)
    return arguments


def finish(study: Study, run: Run, folder: Path, folders: dict[str, str]) -> None:
    print(f"{study.name}: {run.name}", file=sys.stderr)
    if (folder / "run.json").exists():
        watch([MEDLEY, "resume", folder])
        return
    paths = []
    for key, source in study.data.items():
        name, _, file = source.partition("/")
        found = folders.get(name) or watch([MEDLEY, "data", "get", name])[0].strip()
        paths.append(f"{key}={Path(found).resolve() / file}")
    watch([MEDLEY, "run", ROOT / study.config, "--out", folder, *assignments([*paths, *run.settings])])


def conduct(study: Study, arguments: argparse.Namespace) -> None:
    """The figures are kept beside the study, so that the page can be added to on a machine without the run folders."""
    record = STUDIES / f"{study.name}.json"
    earlier: dict[str, Figures] = json.loads(record.read_text())["runs"] if record.exists() else {}
    kept = {run.name: earlier[run.name] for run in study.runs() if run.name in earlier}
    for run in study.runs():
        folder = arguments.out / study.name / run.name
        if not (folder / "summary.json").exists():
            has_all = run.name in kept and set(study.columns.values()) <= set(kept[run.name]["figures"])
            if has_all and not arguments.afresh:
                continue
            finish(study, run, folder, arguments.data)
        kept[run.name] = study.figures_of(folder)
        lines = ",\n".join(f" {json.dumps(name)}: {json.dumps(figures)}" for name, figures in sorted(kept.items()))
        partial = record.with_suffix(".partial")
        partial.write_text(f'{{"format": 1, "runs": {{\n{lines}\n}}}}\n')
        partial.replace(record)
        publish(study, kept)
    publish(study, kept)


def publish(study: Study, kept: dict[str, Figures]) -> None:
    if (findings := Findings(study, kept)).seeds:
        write_sections(ROOT / "docs/results.md", "results", {study.name: findings.markdown()})


def main() -> None:
    arguments = parse_arguments()
    for name in arguments.studies:
        conduct(Study.named(name), arguments)


if __name__ == "__main__":
    main()
