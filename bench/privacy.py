"""Trains with and without noise, audits each run, and prints the tables of docs/audit.md."""

import argparse
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from timing import BIN, BUILD, HERE, Command, scratch_folder

# About the length of an upload. They were fixed before any run.
CLIPS = {"fedre": 10, "fedavg": 1}
SENT = {"local": None, "fedre": "entangled", "fedavg": "weights"}


@dataclass(frozen=True)
class Row:
    method: str
    epsilon: int | None = None
    noise_at: str = "site"

    def settings(self) -> list[str]:
        noise = [f"epsilon={self.epsilon}", f"clip={CLIPS.get(self.method)}", f"noise_at={self.noise_at}"]
        return [f"method.name={self.method}", *(f"privacy.{setting}" for setting in noise if self.epsilon)]


ROWS = [
    Row("local"),
    *(Row("fedre", epsilon) for epsilon in (None, 1000, 10)),
    *(Row("fedavg", epsilon) for epsilon in (None, 1000, 10)),
    Row("fedavg", 1000, "server"),
]


def interval(figures: dict[str, Any] | None, which: str, scale: int = 1, decimals: int = 2) -> str:
    if figures is None:
        return ""
    value, low, high = (f"{scale * figures[which][key]:.{decimals}f}" for key in ("value", "low", "high"))
    return f"{value} ({low} to {high})"


def measure(row: Row, run: Path, arguments: argparse.Namespace) -> tuple[float, dict[str, Any]]:
    medley = BUILD / "cuda/bin/medley" if arguments.device == "cuda" else BIN / "medley"
    machine = ["--device", arguments.device, "--workers", "2"]
    settings = [word for setting in [*row.settings(), f"data.path={arguments.data}"] for word in ("--set", setting)]
    effort = ["--targets", "2" if row.method == "fedre" else "0", "--steps", str(arguments.steps)]
    commands: list[Command] = [
        [medley, "run", HERE / "privacy.toml", "--out", run, *settings, *machine],
        [medley, "audit", run, *effort, *machine],
    ]
    for command in commands:
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise SystemExit(f"{row}: {done.stderr}")
    accuracy = json.loads((run / "summary.json").read_text())["accuracy"]
    return accuracy, json.loads((run / "audit/audit.json").read_text())


def print_tables(results: list[tuple[float, dict[str, Any]]]) -> None:
    print("| Method | ε | Accuracy % | Membership AUC | Found at 1%, % | Control's AUC | Classes AUC | PSNR dB |")
    print("|---|---|---|---|---|---|---|---|")
    for row, (accuracy, audit) in zip(ROWS, results, strict=True):
        found = audit["inference"].get(SENT[row.method], {})
        rebuilt = (audit["reconstruction"] or {}).get("entangled")
        cells = [
            row.method,
            f"{row.epsilon:,} at the {row.noise_at}" if row.epsilon else "no noise",
            f"{100 * accuracy:.1f}",
            interval(found.get("membership"), "auc"),
            interval(found.get("membership"), "tpr", 100, 1),
            interval(found.get("control"), "auc"),
            interval(found.get("classes"), "auc"),
            f"{max(rebuilt['deep_image_prior']['psnr'], rebuilt['decoder']['psnr']):.2f}" if rebuilt else "",
        ]
        print(f"| {' | '.join(cells)} |")

    plain = results[ROWS.index(Row("fedre"))][1]
    print("\n| Target | Deep Image Prior | Decoder | Grey | Mean image |\n|---|---|---|---|---|")
    for target, guesses in plain["reconstruction"].items():
        figures = [guesses[guess] for guess in ("deep_image_prior", "decoder", "grey", "mean_image")]
        print("|", " | ".join([target, *(f"{one['psnr']:.2f} / {one['mse']:,.0f}" for one in figures)]), "|")
    print("\nMembership AUC:", {kind: interval(f["membership"], "auc") for kind, f in plain["inference"].items()})
    print("Cosines of solved prototypes:", {e["rounds"]: round(e["cosine"], 2) for e in plain["solved_prototypes"]})


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench privacy", description=__doc__)
    parser.add_argument("--data", default="cifar10", help="CIFAR-10, as a name or an absolute path")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--steps", type=int, default=300, help="of each reconstruction")
    parser.add_argument("--jobs", type=int, default=1, help="runs at once")
    arguments = parser.parse_args()
    with scratch_folder() as scratch, ThreadPoolExecutor(arguments.jobs) as pool:
        print_tables(list(pool.map(lambda row: measure(row, Path(scratch) / str(ROWS.index(row)), arguments), ROWS)))


if __name__ == "__main__":
    main()
