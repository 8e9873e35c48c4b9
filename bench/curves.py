"""A study's accuracies by round, as a picture."""

from pathlib import Path

import matplotlib
from findings import Findings
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator


def draw_curves(findings: Findings, file: Path) -> None:
    """Of the first seed. The same figures give the same bytes."""
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for run, figures in findings.runs:
        if run.seed == findings.seeds[0]:
            rounds, accuracies = zip(*figures["curve"], strict=True)
            axes.plot(rounds, [100 * accuracy for accuracy in accuracies], label=run.arm)
    axes.set(xlabel="Round", ylabel="Test accuracy %")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.3)
    axes.legend()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "medley"}):
        figure.savefig(file, metadata={"Date": None, "Creator": None})
