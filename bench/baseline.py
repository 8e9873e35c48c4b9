"""FedGH in plain PyTorch, as a good engineer would write it without medley.

The data is in memory, the models stay resident, there is one single-threaded process for each core with the clients
balanced among them, convolutions are channels-last, and evaluation takes large batches. It saves no checkpoint. On a
GPU the data is resident too, no step waits for the device, and the optimiser is fused.

It repeats the work of a medley run, and prints one line of JSON for each round.
"""

import argparse
import json
import multiprocessing
import os
import time
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from workload import CLASSES, FEATURES, Workload, htcnn8, read_pooled

INFERENCE_BATCH = {"cpu": 128, "cuda": 1024}
SERVER_RATE = 0.01
SERVER_BATCH = 10

Head = dict[str, np.ndarray]


def small_cnn(client: int) -> nn.Module:
    shape = htcnn8(client)
    layers: list[nn.Module] = []
    for before, after in zip([1, *shape.channels], shape.channels, strict=False):
        # Pooling before the ReLU gives the same result for a quarter of the ReLU's work.
        layers += [nn.Conv2d(before, after, 5), nn.MaxPool2d(2), nn.ReLU(inplace=True)]
    layers.append(nn.Flatten())
    for before, after in zip([shape.flat_width, *shape.widths], shape.widths, strict=False):
        layers += [nn.Linear(before, after), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


def htfe4(client: int) -> nn.Module:
    from torchvision import models  # The small workload does without it.

    if client % 4 == 0:
        blocks = [nn.Conv2d(3, 32, 5), nn.MaxPool2d(2), nn.ReLU(), nn.Conv2d(32, 64, 5), nn.MaxPool2d(2), nn.ReLU()]
        return nn.Sequential(*blocks, nn.Flatten(), nn.Linear(1600, FEATURES), nn.ReLU())
    if client % 4 == 2:
        network = models.mobilenet_v2()
        network.classifier[1] = nn.AdaptiveAvgPool1d(FEATURES)
    elif client % 4 == 1:
        network = models.googlenet(aux_logits=False, init_weights=True)
        network.fc = nn.AdaptiveAvgPool1d(FEATURES)
    else:
        network = models.resnet18()
        network.fc = nn.Identity()
    return network


class Client:
    def __init__(self, index: int, work: Workload, device: str, images: np.ndarray, labels: np.ndarray) -> None:
        def take(rows: np.ndarray) -> tuple[Tensor, Tensor]:
            pixels = torch.from_numpy(images[rows]).to(device)
            return (pixels / 255 - 0.5) / 0.5, torch.from_numpy(labels[rows]).to(device)

        torch.manual_seed(1000 * work.seed + index)
        self.x, self.y = take(work.shares[index].train)
        self.test_x, self.test_y = take(work.shares[index].test)
        self.batch = work.batch
        self.device = device
        extractor = {"htcnn8": small_cnn, "htfe4": htfe4}[work.group](index)
        self.extractor = extractor.to(device, memory_format=torch.channels_last)
        self.head = nn.Linear(FEATURES, CLASSES, device=device)
        parameters = [*self.extractor.parameters(), *self.head.parameters()]
        self.optimizer = torch.optim.SGD(parameters, lr=work.rate, fused=device == "cuda")

    def receive(self, head: Head) -> None:
        self.head.load_state_dict({name: torch.from_numpy(value) for name, value in head.items()})

    @torch.inference_mode()
    def features(self, x: Tensor) -> Tensor:
        self.extractor.eval()
        return torch.cat([self.extractor(part) for part in x.split(INFERENCE_BATCH[self.device])])

    def train(self, head: Head) -> tuple[np.ndarray, np.ndarray]:
        """One epoch; returns the class means and their classes."""
        self.receive(head)
        self.extractor.train()
        batches = list(torch.randperm(len(self.y), device=self.device).split(self.batch))
        if len(batches[-1]) == 1:  # Batch norm fails on one sample.
            batches[-2:] = [torch.cat(batches[-2:])]
        for rows in batches:
            functional.cross_entropy(self.head(self.extractor(self.x[rows])), self.y[rows]).backward()
            self.optimizer.step()
            self.optimizer.zero_grad()
        sums = torch.zeros(CLASSES, FEATURES, device=self.device).index_add_(0, self.y, self.features(self.x))
        held, counts = self.y.unique(return_counts=True)
        return (sums[held] / counts[:, None]).cpu().numpy(), held.cpu().numpy()

    def evaluate(self, head: Head) -> int:
        self.receive(head)
        with torch.inference_mode():
            return int((self.head(self.features(self.test_x)).argmax(1) == self.test_y).sum())


def serve(
    pipe: Connection, indices: list[int], work: Workload, device: str, data: tuple[np.ndarray, np.ndarray]
) -> None:
    """A worker: calls the named method on each of its clients, until it is sent None."""
    torch.backends.cudnn.allow_tf32 = False  # as in medley
    clients = [Client(index, work, device, *data) for index in indices]
    pipe.send([])
    while (request := pipe.recv()) is not None:
        method, head = request
        pipe.send([getattr(client, method)(head) for client in clients])


def balance(work: Workload, workers: int) -> list[list[int]]:
    """Deals the clients, longest first. At batch 10 a step costs about as much in moving weights as in arithmetic."""

    def cost(client: int) -> int:
        if work.group != "htcnn8":
            return len(work.shares[client].train) * (1 if client % 4 == 0 else 10)
        shape = htcnn8(client)
        weights = sum(shape.layer_flops()[len(shape.channels) :]) // 2
        return work.client_flops(client) + 12 * weights * len(work.shares[client].train)

    hands: list[list[int]] = [[] for _ in range(workers)]
    for client in sorted(range(len(work.shares)), key=cost, reverse=True):
        min(hands, key=lambda hand: sum(map(cost, hand))).append(client)
    return hands


def train_head(head: nn.Linear, uploads: list[tuple[np.ndarray, np.ndarray]]) -> None:
    features, labels = (torch.from_numpy(np.concatenate(part)) for part in zip(*uploads, strict=True))
    optimizer = torch.optim.SGD(head.parameters(), lr=SERVER_RATE)
    for rows in torch.randperm(len(labels)).split(SERVER_BATCH):
        optimizer.zero_grad()
        functional.cross_entropy(head(features[rows]), labels[rows]).backward()
        optimizer.step()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--device", choices=INFERENCE_BATCH, default="cpu")
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()

    torch.set_num_threads(1)
    work, data = Workload.of_run(arguments.run), read_pooled(arguments.data)
    forking = multiprocessing.get_context("fork")
    pipes = []
    for hand in balance(work, arguments.workers):
        ours, theirs = forking.Pipe()
        forking.Process(target=serve, args=(theirs, hand, work, arguments.device, data), daemon=True).start()
        theirs.close()
        pipes.append(ours)
    for pipe in pipes:
        pipe.recv()

    torch.manual_seed(work.seed)
    head = nn.Linear(FEATURES, CLASSES)

    def broadcast(method: str) -> None:
        for pipe in pipes:
            pipe.send((method, {name: value.numpy() for name, value in head.state_dict().items()}))

    for _ in range(work.rounds):
        start = time.perf_counter()
        broadcast("train")
        train_head(head, [upload for pipe in pipes for upload in pipe.recv()])
        broadcast("evaluate")
        accuracy = sum(sum(pipe.recv()) for pipe in pipes) / sum(len(share.test) for share in work.shares)
        print(json.dumps({"seconds": time.perf_counter() - start, "accuracy": accuracy}), flush=True)
    for pipe in pipes:
        pipe.send(None)


if __name__ == "__main__":
    main()
