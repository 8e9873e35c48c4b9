"""The figures that a run folder gives, and the file beside each study in which they are kept."""

import json
import math
import statistics
from collections import defaultdict
from pathlib import Path
from typing import Any

from study import STUDIES, Study

Figures = dict[str, Any]
Record = dict[str, Any]  # summary.json, or a line of metrics.jsonl


def figure_in(record: Record, path: str) -> float | None:
    """The number at a path such as `accuracies.own_head`, or at the first of several, parted by `|`, that has one.

    `*` is the first entry.
    """
    for option in path.split("|"):
        first, *rest = option.split(".")
        value: Any = record.get(first)
        for key in rest:
            entries = value if isinstance(value, dict) else {}
            value = next(iter(entries.values()), None) if key == "*" else entries.get(key)
        if value is not None:
            return float(value)
    return None


def shares_worse_than_alone(clients: list[Record]) -> dict[str, float]:
    """For each predictor, the share of clients that it serves worse than the safeguard's `alone`."""
    worse: dict[str, list[bool]] = defaultdict(list)
    for scores in (client["accuracies"] for client in clients):
        for predictor, score in scores.items():
            if None not in (score, scores.get("alone")):
                worse[predictor].append(score < scores["alone"])
    return {predictor: statistics.mean(flags) for predictor, flags in worse.items()}


def worst_gains(clients: list[Record]) -> dict[str, float]:
    """For each baseline of the method, the least that any client gains over it."""
    gains: dict[str, list[float]] = defaultdict(list)
    for client in clients:
        for baseline in client.get("paired", {}):
            gains[baseline].append(client["accuracy"] - client["accuracies"][baseline])
    return {baseline: min(values) for baseline, values in gains.items()}


def clients_harmed(clients: list[Record]) -> int | None:
    """Those that lose to a baseline by more than chance: McNemar's exact test, one-sided, at 5% / clients."""
    paired = [client["paired"].values() for client in clients if client.get("paired")]

    def is_harm(pair: Record) -> bool:
        trials = pair["won"] + pair["lost"]
        return bool(sum(math.comb(trials, wins) for wins in range(pair["won"] + 1)) / 2**trials < 0.05 / len(paired))

    return sum(any(map(is_harm, pairs)) for pairs in paired) if paired else None


def accuracies_by_model(clients: list[Record]) -> dict[str, float]:
    """The plain mean over each architecture's clients."""
    scored = [client for client in clients if client["accuracy"] is not None]
    models = {client["model"] for client in scored}
    return {model: statistics.mean(c["accuracy"] for c in scored if c["model"] == model) for model in models}


def late_evaluations(lines: list[Record]) -> list[Record]:
    """Those of the last quarter of the rounds, and of the last stage's second half: a new stage moves every figure."""
    entered = max((line["round"] for line in lines[:-1] if line.get("stage_ends")), default=0)
    first = max(len(lines) * 3 // 4, (entered + len(lines)) // 2)
    evaluated = [line for line in lines if "accuracy" in line]
    # From the last evaluation that is not later, so that sparse ones widen the span and do not hide a rise.
    start = max((line["round"] for line in evaluated if line["round"] <= first), default=0)
    return [line for line in evaluated if line["round"] >= start]


def rise_of(late: list[Record], path: str) -> float | None:
    path = path.removeprefix("best.")
    before, after = figure_in(late[0], path), figure_in(late[-1], path)
    return None if len(late) < 2 or before is None or after is None else after - before


def figures_of(study: Study, folder: Path) -> Figures:
    summary = json.loads((folder / "summary.json").read_text())
    lines = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    curve = [(line["round"], line["accuracy"]) for line in lines if line.get("accuracy") is not None]
    summary["best"] = {"accuracy": max((accuracy for _, accuracy in curve), default=None)}
    summary["by_model"] = accuracies_by_model(summary["clients"])
    summary["worse_than_alone"] = shares_worse_than_alone(summary["clients"])
    summary["first"] = lines[0]
    aucs = [auc for client in summary["clients"] if (auc := figure_in(client, "measures.auc")) is not None]
    summary["local_auc"] = statistics.mean(aucs) if aucs else None
    summary["worst_gain"] = worst_gains(summary["clients"])
    summary["harmed"] = clients_harmed(summary["clients"])
    late = late_evaluations(lines)
    rises = {path: rise_of(late, path) for path in study.columns.values()}
    return {
        "figures": {path: rounded(figure_in(summary, path)) for path in study.columns.values()},
        "rises": {path: rounded(rise) for path, rise in rises.items() if rise is not None},
        "method": summary["method"],
        "diverged": any(client["diverged"] for line in lines for client in line["left_out"]),
        "rounds": summary["rounds"],
        "clients": len(summary["clients"]),
        "samples": sum(client["train_samples"] for client in summary["clients"]),
    } | ({"curve": [[round_, rounded(accuracy)] for round_, accuracy in curve]} if study.curves else {})


def rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 6)


def read_kept(study: Study) -> dict[str, Figures]:
    """By run name. It leaves out runs that the study no longer has, and those that lack something that it wants."""
    file = STUDIES / f"{study.name}.json"
    kept: dict[str, Figures] = json.loads(file.read_text())["runs"] if file.exists() else {}
    return {
        run.name: figures
        for run in study.runs()
        if (figures := kept.get(run.name))
        and set(study.columns.values()) <= set(figures["figures"])
        and study.rounds in (None, figures["rounds"])
    }


def write_kept(study: Study, kept: dict[str, Figures]) -> None:
    lines = ",\n".join(f" {json.dumps(name)}: {json.dumps(figures)}" for name, figures in sorted(kept.items()))
    partial = STUDIES / f"{study.name}.partial"
    partial.write_text(f'{{"format": 1, "runs": {{\n{lines}\n}}}}\n')
    partial.replace(partial.with_suffix(".json"))
