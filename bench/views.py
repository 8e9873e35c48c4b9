"""RAHFL's augmentations for the baseline, on whole batches. Images are [n, 3, side, side], from 0 to 255."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

PADDING = 4
WHITE = 255


def uniform(n: int, low: float, high: float) -> Tensor:
    return torch.empty(n).uniform_(low, high)


def each(values: Tensor) -> Tensor:
    """Shapes one value for each image to go with the images."""
    return values.view(-1, 1, 1, 1)


def sometimes(chance: float, change: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Changes some of the images, in place."""
    if (chosen := torch.rand(len(x)) < chance).any():
        x[chosen] = change(x[chosen])
    return x


def flipped(x: Tensor) -> Tensor:
    return sometimes(0.5, lambda part: part.flip(3), x)


def shifted(x: Tensor, border: str) -> Tensor:
    n, side = len(x), x.shape[2]
    windows = functional.pad(x, [PADDING] * 4, border).unfold(2, side, 1).unfold(3, side, 1)
    top, left = torch.randint(2 * PADDING + 1, (2, n))
    return flipped(windows[torch.arange(n), :, top, left])


def warped(x: Tensor, entries: dict[tuple[int, int], Tensor], mode: str = "bilinear", side: int = 0) -> Tensor:
    """An affine map that is the identity but for `entries`, in coordinates from -1 to 1. It fills with black."""
    matrices = torch.eye(2, 3).repeat(len(x), 1, 1)
    for (row, column), values in entries.items():
        matrices[:, row, column] = values
    side = side or x.shape[2]
    grid = functional.affine_grid(matrices, [len(x), 1, side, side], align_corners=False)
    return functional.grid_sample(x, grid, mode, align_corners=False).round_()


def rotated(x: Tensor, degrees: Tensor, mode: str = "bilinear") -> Tensor:
    cos, sin = degrees.deg2rad().cos(), degrees.deg2rad().sin()
    return warped(x, {(0, 0): cos, (0, 1): -sin, (1, 0): sin, (1, 1): cos}, mode)


def autocontrast(x: Tensor) -> Tensor:
    low, high = x.amin((2, 3), keepdim=True), x.amax((2, 3), keepdim=True)
    return torch.where(high > low, (WHITE * (x - low) / (high - low)).floor_(), x)


def equalized(x: Tensor) -> Tensor:
    planes = x.flatten(2)
    values = planes.long()
    counts = torch.zeros(*x.shape[:2], WHITE + 1).scatter_add_(2, values, torch.ones_like(planes))
    step = (planes.shape[2] - counts.gather(2, values.amax(2, keepdim=True))) // WHITE
    table = ((step // 2 + counts.cumsum(2) - counts) // step.clamp_min(1)).clamp_max_(WHITE)
    return torch.where(step > 0, table.gather(2, values), planes).view_as(x)


def posterized(x: Tensor, level: Tensor) -> Tensor:
    unit = each(2 ** (4 + (0.4 * level.abs()).floor()))
    return (x / unit).floor_() * unit


def shift_of(x: Tensor, level: Tensor) -> Tensor:
    side = x.shape[2]
    return (level * side / 30).trunc() * 2 / side


# AugMix's operations. A level has a random sign.
OPERATIONS: list[Callable[[Tensor, Tensor], Tensor]] = [
    lambda x, _: autocontrast(x),
    lambda x, _: equalized(x),
    posterized,
    lambda x, level: torch.where(x >= each(256 - (25.6 * level.abs()).floor()), WHITE - x, x),
    lambda x, level: rotated(x, (3 * level).trunc()),
    lambda x, level: warped(x, {(0, 1): 0.03 * level, (0, 2): 0.03 * level}),
    lambda x, level: warped(x, {(1, 0): 0.03 * level, (1, 2): 0.03 * level}),
    lambda x, level: warped(x, {(0, 2): shift_of(x, level)}, "nearest"),
    lambda x, level: warped(x, {(1, 2): shift_of(x, level)}, "nearest"),
]


def augmix(x: Tensor) -> Tensor:
    chains = x.repeat(3, 1, 1, 1)
    n = len(chains)
    depths = torch.randint(1, 4, (n,))
    for depth in range(3):
        drawn, levels = torch.randint(len(OPERATIONS), (n,)), uniform(n, 0.1, 3) * (2 * torch.randint(2, (n,)) - 1)
        for number, operation in enumerate(OPERATIONS):
            if (chosen := (drawn == number) & (depth < depths)).any():
                chains[chosen] = operation(chains[chosen], levels[chosen])
    weights = functional.normalize(torch.empty(3, len(x)).exponential_(), p=1, dim=0)  # Dirichlet(1, 1, 1)
    mix = (chains * each(weights)).unflatten(0, (3, -1)).sum(0)
    return x.lerp(mix, each(torch.rand(len(x))))


def resized_crop(x: Tensor) -> Tensor:
    """The first of ten boxes that fits the mirrored image, or else the whole of it."""
    n, tries = len(x), 10
    area, aspect = uniform(n * tries, 0.2, 1), uniform(n * tries, math.log(3 / 4), math.log(4 / 3)).exp()
    boxes = torch.stack([area * aspect, area / aspect], 1).sqrt().view(n, tries, 2)
    boxes = torch.cat([boxes, torch.ones(n, 1, 2)], 1)
    width, height = boxes[torch.arange(n), (boxes <= 1).all(2).int().argmax(1)].T
    entries = {(0, 0): width, (1, 1): height}
    entries |= {(0, 2): (1 - width) * uniform(n, -1, 1), (1, 2): (1 - height) * uniform(n, -1, 1)}
    return warped(functional.pad(x, [PADDING] * 4, "reflect"), entries, side=x.shape[2])


def grey(x: Tensor) -> Tensor:
    return (0.299 * x[:, :1] + 0.587 * x[:, 1:2] + 0.114 * x[:, 2:]).expand_as(x)


def with_hue_turned(x: Tensor, turns: Tensor) -> Tensor:
    value, brightest = x.max(1, keepdim=True)
    chroma = value - x.amin(1, keepdim=True)
    lead = x.gather(1, (brightest + 1) % 3) - x.gather(1, (brightest + 2) % 3)
    sixths = 2 * brightest + lead / chroma.clamp_min(1e-6) + 6 * turns
    place = (sixths + torch.tensor([5, 3, 1]).view(1, 3, 1, 1)) % 6
    return value - chroma * torch.minimum(place, 4 - place).clamp_(0, 1)


# Brightness, contrast, saturation and hue. An amount is from -0.4 to 0.4.
JITTERS: list[Callable[[Tensor, Tensor], Tensor]] = [
    lambda x, amount: x * (1 + amount),
    lambda x, amount: x + amount * (x - grey(x).mean((1, 2, 3), keepdim=True)),
    lambda x, amount: x + amount * (x - grey(x)),
    lambda x, amount: with_hue_turned(x, amount / 4),
]


def jittered(x: Tensor) -> Tensor:
    for drawn in torch.rand(len(JITTERS), len(x)).argsort(0):
        for number, jitter in enumerate(JITTERS):
            if count := int((chosen := drawn == number).sum()):
                x[chosen] = jitter(x[chosen], each(uniform(count, -0.4, 0.4))).clamp_(0, WHITE)
    return x


def blurred(x: Tensor) -> Tensor:
    places = torch.arange(x.shape[2])
    weights = (-0.5 * ((places[:, None] - places) / each(uniform(len(x), 0.1, 2))).square()).clamp_min(-30).softmax(3)
    return weights @ x @ weights.mT


def simple_view(x: Tensor) -> Tensor:
    view = resized_crop(x)
    for chance, change in ((0.8, jittered), (0.2, grey), (0.5, blurred)):
        view = sometimes(chance, change, view)
    return flipped(view.round_())


def training_views(pixels: Tensor) -> Tensor:
    """The original, two complex and the simple views, one after another."""
    x = pixels.float()
    original = shifted(x, "reflect")
    return torch.cat([original, augmix(original.repeat(2, 1, 1, 1)), simple_view(x)])


def public_view(pixels: Tensor) -> Tensor:
    return rotated(shifted(pixels.float(), "constant"), uniform(len(pixels), -15, 15), "nearest").byte()
