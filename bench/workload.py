"""A workload as the peers see it: the data, medley's split of it, and the shapes of HtCNN8."""

import gzip
import tomllib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

CLASSES = 10
FEATURES = 512
LINEAR_WIDTHS = ([512], [512, 512], [1024, 512], [1024, 512, 512])


@dataclass(frozen=True)
class Architecture:
    """Blocks of 5x5 convolution, ReLU and 2x2 pooling on a 28x28 image, then linear layers with ReLU."""

    channels: list[int]
    widths: list[int]

    @property
    def flat_width(self) -> int:
        side = 28
        for _ in self.channels:
            side = (side - 4) // 2
        return self.channels[-1] * side * side

    def layer_flops(self) -> list[int]:
        """The forward pass of one sample, layer by layer, with the head."""
        flops, side, depth = [], 28, 1
        for channels in self.channels:
            flops.append(2 * (side - 4) ** 2 * channels * depth * 25)
            side, depth = (side - 4) // 2, channels
        sizes = [self.flat_width, *self.widths, CLASSES]
        return flops + [2 * a * b for a, b in zip(sizes, sizes[1:], strict=False)]


def htcnn8(client: int) -> Architecture:
    return Architecture([32, 64][: 1 + client % 2], LINEAR_WIDTHS[client % 8 // 2])


@dataclass(frozen=True)
class Share:
    """A client's rows of the pooled data."""

    train: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class Workload:
    """What a medley run folder says was done."""

    shares: list[Share]
    seed: int
    rounds: int
    batch: int
    rate: float
    group: str

    @staticmethod
    def of_run(folder: Path) -> "Workload":
        config = tomllib.loads((folder / "config.toml").read_text())
        rows = load_file(folder / "split.safetensors")
        shares = [Share(rows[f"{k}/train"], rows[f"{k}/test"]) for k in range(config["split"]["clients"])]
        train = config["train"]
        return Workload(
            shares, config["seed"], config["rounds"], train["batch"], train["rate"], config["model"]["group"]
        )

    def client_flops(self, client: int) -> int:
        """A dense count of one round: training, the prototype pass and evaluation. Inputs need no gradient."""
        layers, share = htcnn8(client).layer_flops(), self.shares[client]
        return (4 * sum(layers) - layers[0]) * len(share.train) + sum(layers) * len(share.test)


def read_pooled(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """Fashion-MNIST's or CIFAR-10's pixels and labels in medley's order: the training set, then the test set."""
    if batches := sorted(folder.glob("*_batch*.bin")):
        records = np.concatenate([np.fromfile(batch, np.uint8) for batch in batches]).reshape(-1, 3073)
        return records[:, 1:].reshape(-1, 3, 32, 32), records[:, 0].astype(np.int64)

    def read(name: str, header: int) -> np.ndarray:
        path = folder / name
        data = path.read_bytes() if path.exists() else gzip.decompress(path.with_suffix(".gz").read_bytes())
        return np.frombuffer(data, np.uint8, offset=header)

    images = np.concatenate([read(f"{part}-images-idx3-ubyte", 16) for part in ("train", "t10k")])
    labels = np.concatenate([read(f"{part}-labels-idx1-ubyte", 8) for part in ("train", "t10k")])
    return images.reshape(-1, 1, 28, 28), labels.astype(np.int64)
