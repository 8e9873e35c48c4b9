"""Data sets that the studies make for themselves, each from a fixed seed."""

import gzip
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy
from timing import Failure

Arrays = dict[str, Any]
Finder = Callable[[str], Path]  # a data set's folder, by its name


def dead_leaves(_: Finder) -> Arrays:
    """Discs of random colours that cover each other, with radii from a power law, as the edges in photographs have."""
    count, side, smallest, largest = 1024, 32, 2.0, 24.0
    draw = numpy.random.default_rng(1)
    rows, columns = numpy.mgrid[:side, :side]
    # Each image's colours are near one of its own, as a scene's are.
    tints = draw.uniform(40, 215, (count, 1, 1, 3))
    images = numpy.broadcast_to(tints, (count, side, side, 3))
    for _leaf in range(120):
        y, x = draw.uniform(0, side, (2, count, 1, 1))
        radius = draw.uniform(largest**-2, smallest**-2, (count, 1, 1)) ** -0.5
        colour = tints + draw.normal(0, 50, (count, 1, 1, 1)) + draw.normal(0, 20, (count, 1, 1, 3))
        images = numpy.where(((rows - y) ** 2 + (columns - x) ** 2 < radius**2)[..., None], colour, images)
    return {"x": images.clip(0, 255).astype(numpy.uint8), "y": numpy.arange(count) % 2}


def dealt_fashion(find: Finder, clients: int, each: int) -> tuple[Any, Any, Any]:
    """The first of Fashion-MNIST's training images, their labels, and the clients that they are dealt to in turn."""

    def read(name: str) -> bytearray:
        return bytearray(gzip.decompress((find("fashion-mnist") / name).read_bytes()))

    count = clients * each
    images = numpy.frombuffer(read("train-images-idx3-ubyte.gz"), numpy.uint8, count * 28 * 28, offset=16)
    labels = numpy.frombuffer(read("train-labels-idx1-ubyte.gz"), numpy.uint8, count, offset=8)
    return images.reshape(-1, 28, 28), labels, numpy.arange(count) % clients


def turned_fashion(find: Finder) -> Arrays:
    """20 clients with 300 images each. Client k's are turned by k right angles."""
    images, labels, clients = dealt_fashion(find, 20, 300)
    turned = numpy.stack([numpy.rot90(image, client) for image, client in zip(images, clients, strict=True)])
    return {"x": turned, "y": labels, "client": clients}


def permuted_fashion(find: Finder) -> Arrays:
    """8 clients with 600 images each. The first calls each class by the next one's number."""
    images, labels, clients = dealt_fashion(find, 8, 600)
    return {"x": images, "y": (labels + (clients == 0)) % 10, "client": clients}


def inverted_fashion(find: Finder) -> Arrays:
    """The same clients. The first one's images are negatives."""
    images, labels, clients = dealt_fashion(find, 8, 600)
    images[clients == 0] = 255 - images[clients == 0]
    return {"x": images, "y": labels, "client": clients}


def thousand_classes(_: Finder) -> Arrays:
    """Noise, which serves for counting traffic: that does not depend on what the images show."""
    pixels = numpy.random.default_rng(1).integers(0, 256, (4000, 32, 32, 3), numpy.uint8)
    return {"x": pixels, "y": numpy.arange(len(pixels)) % 1000}


MAKERS = {
    maker.__name__.replace("_", "-"): maker
    for maker in (dead_leaves, turned_fashion, permuted_fashion, inverted_fashion, thousand_classes)
}


def file_of(name: str, folder: Path, find: Finder) -> Path:
    if name not in MAKERS:
        raise Failure(f"results: nothing makes the data set {name}; there are {', '.join(MAKERS)}")
    file = folder / f"{name}.npz"
    if not file.exists():
        folder.mkdir(parents=True, exist_ok=True)
        partial = file.with_suffix(".partial.npz")
        numpy.savez(partial, **MAKERS[name](find))
        partial.replace(file)
    return file
