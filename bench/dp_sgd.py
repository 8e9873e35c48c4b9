"""Times a step of DP-SGD on cnn4 in medley and in Opacus, on the same core, with made-up images."""

import argparse
import json
import os
import statistics
import time
import warnings
from pathlib import Path

import numpy as np
import torch
from opacus import PrivacyEngine
from pages import table_of
from sources import medley
from timing import assignments, scratch_folder
from torch import nn

STEPS = 20  # in an epoch
EPOCHS = 4  # The first is not counted.


def cnn4(channels: int, side: int) -> nn.Module:
    last = ((side - 4) // 2 - 4) // 2
    return nn.Sequential(
        *(nn.Conv2d(channels, 32, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(64 * last * last, 512), nn.ReLU(), nn.Linear(512, 10)),
    )


def time_opacus(images: np.ndarray, labels: np.ndarray, mode: str) -> float:
    network = cnn4(*images.shape[1:3])
    inputs, targets = torch.from_numpy(images) / 127.5 - 1, torch.from_numpy(labels)
    made = PrivacyEngine().make_private(
        module=network,
        optimizer=torch.optim.SGD(network.parameters(), 0.5),
        criterion=nn.CrossEntropyLoss(),
        data_loader=torch.utils.data.DataLoader(torch.utils.data.TensorDataset(targets), len(labels) // STEPS),
        noise_multiplier=1,
        max_grad_norm=1,
        grad_sample_mode=mode,
    )
    network, optimizer = made[:2]
    criterion = made[2] if mode == "ghost" else nn.CrossEntropyLoss()
    seconds = []
    for _ in range(11):
        start = time.perf_counter()
        drawn = torch.rand(len(labels)) < 1 / STEPS  # far quicker than its loader
        optimizer.zero_grad()
        criterion(network(inputs[drawn]), targets[drawn]).backward()
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[2:])


def time_ours(images: np.ndarray, labels: np.ndarray) -> float:
    """From whole rounds of FedAvg, with their accounting and their messages."""
    with scratch_folder() as name:
        folder = Path(name)
        np.savez(folder / "images.npz", x=images, y=labels)
        (folder / "config.toml").write_text("data.path = 'images.npz'")
        settings = [
            *(f"rounds={EPOCHS + 1}", "method.name=fedavg", "model.group=cnn4", f"evaluate.every={EPOCHS + 1}"),
            *("split.clients=1", "split.scheme=iid", f"split.test_fraction={1 / len(labels)}"),
            *("privacy.unit=record", "privacy.epsilon=8", f"privacy.sampling_rate={1 / STEPS}"),
        ]
        medley("run", folder / "config.toml", "--out", folder / "run", *assignments(settings))
        seconds: list[float] = json.loads((folder / "run/summary.json").read_text())["round_seconds"]
        return statistics.median(seconds[1:EPOCHS]) / STEPS


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench dp-sgd", description=__doc__)
    parser.add_argument("--batch", type=int, default=256, help="the expected samples in a step")
    samples = parser.parse_args().batch * STEPS
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    random = np.random.default_rng(0)
    table = []
    for shape in [(1, 28, 28), (3, 32, 32)]:
        images, labels = random.integers(0, 256, (samples, *shape), np.uint8), random.integers(0, 10, samples)
        ours = time_ours(images, labels)
        row = {"Images": " x ".join(map(str, shape)), "medley": f"{1000 * ours:.0f} ms"}
        for mode in ("hooks", "ghost"):
            theirs = time_opacus(images, labels, mode)
            row[f"Opacus, {mode}"] = f"{1000 * theirs:.0f} ms ({theirs / ours:.1f} times)"
        table.append(row)
    print(table_of(table))


if __name__ == "__main__":
    main()
