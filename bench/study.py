"""A study: one config run under several settings and seeds, and the figures that its run folders give."""

import hashlib
import json
import re
import statistics
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from timing import HERE, Failure

ROOT = HERE.parent
STUDIES = HERE / "studies"

Figures = dict[str, Any]


@dataclass(frozen=True)
class Claim:
    """That one arm scores more than another."""

    text: str
    published: str
    figure: str  # a column's heading
    arm: str
    than: str


@dataclass(frozen=True)
class Run:
    arm: str
    name: str  # of its folder. It changes with the settings, so a figure cannot outlive them.
    settings: list[str]


@dataclass(frozen=True)
class Study:
    name: str
    config: str  # from the root of the checkout
    seeds: list[int]
    data: dict[str, str]  # for each key, a data set's name, and perhaps a file in its folder
    columns: dict[str, str]  # for each heading, a figure's path: see figure_in()
    arms: dict[str, list[str]]
    settings: list[str] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)

    @staticmethod
    def named(name: str) -> "Study":
        try:
            keys = tomllib.loads((STUDIES / f"{name}.toml").read_text())
            return Study(name, **keys | {"claims": [Claim(**claim) for claim in keys.get("claims", [])]})
        except (OSError, TypeError, ValueError) as error:
            raise Failure(f"results: cannot read the study {name}: {error}") from error

    def runs(self) -> list[Run]:
        """Seed by seed, so that a study that is cut short still compares all of its arms."""
        config = tomllib.loads((ROOT / self.config).read_text())
        runs = []
        for seed in self.seeds:
            for arm, own in self.arms.items():
                settings = [f"seed={seed}", *self.settings, *own]
                mark = hashlib.sha256(json.dumps([config, self.data, settings]).encode()).hexdigest()[:8]
                runs.append(Run(arm, "-".join([*re.findall("[a-z0-9]+", arm.lower()), f"seed{seed}", mark]), settings))
        return runs

    def figures_of(self, folder: Path) -> Figures:
        summary = json.loads((folder / "summary.json").read_text())
        lines = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
        late = [line for line in lines[len(lines) * 3 // 4 - 1 :] if "accuracy" in line]
        figures = {path: figure_in(summary, path) for path in self.columns.values()}
        return {
            "figures": figures,
            # How much each was still rising, over about the last quarter of the rounds.
            "rises": {
                path: figure - before
                for path, figure in figures.items()
                if len(late) > 1 and figure is not None and (before := figure_in(late[0], path)) is not None
            },
            "rounds": summary["rounds"],
            "clients": len(summary["clients"]),
            "samples": sum(client["train_samples"] for client in summary["clients"]),
        }


def figure_in(record: dict[str, Any], path: str) -> float | None:
    """The number at a path such as `accuracies.own_head`, or at the first of several, parted by `|`, that has one.

    `worse_than_alone.NAME` is the share of the clients for which that predictor is below `alone`.
    """
    for option in path.split("|"):
        first, *rest = option.split(".")
        value: Any = record.get(first)
        for key in rest:
            value = value.get(key) if isinstance(value, dict) else None
        if first == "worse_than_alone":
            value = share_worse(record, *rest)
        if value is not None:
            return float(value)
    return None


def share_worse(summary: dict[str, Any], predictor: str) -> float | None:
    scores = [client["accuracies"] for client in summary.get("clients", [])]
    worse = [own[predictor] < own["alone"] for own in scores if None not in (own.get(predictor), own.get("alone"))]
    return statistics.mean(worse) if worse else None
