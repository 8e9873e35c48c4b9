"""Exports a small network of each shape into a folder, with PyTorch's images for some latents beside each."""

import sys
from pathlib import Path

import torch
from export_generator import diffusion, export, stylegan
from safetensors.torch import save_file
from torch import nn


class SmallStyleGan(nn.Module):
    z_dim, c_dim, num_ws = 5, 3, 2

    def __init__(self):
        super().__init__()
        self.styles = nn.Linear(8, 6)
        self.paint = nn.Linear(12, 3 * 6 * 10)

    def mapping(self, z, labels):
        return self.styles(torch.cat([z, labels], 1))[:, None].repeat(1, self.num_ws, 1)

    def synthesis(self, ws, noise_mode):
        return self.paint(ws.flatten(1)).tanh().unflatten(1, (3, 6, 10))


def small_diffusion():
    denoiser, decoder = nn.Conv2d(2, 2, 3, padding=1), nn.ConvTranspose2d(2, 3, 2, stride=2)
    alphas = torch.tensor([0.2, 0.5, 0.8, 0.99])
    return diffusion(
        [denoiser, decoder], (2, 4, 4), lambda x, number: denoiser(x + number), lambda x: decoder(x).sigmoid(), alphas
    )


torch.manual_seed(0)
folder = Path(sys.argv[1])
for name, generator in [("stylegan", stylegan(SmallStyleGan())), ("diffusion", small_diffusion())]:
    export(generator, folder / f"{name}.pt2")
    state = latents = generator.sample(torch.randn(7, generator.noise_width)).contiguous()
    for number in range(generator.steps):
        state = generator.step(state, torch.tensor([number]))
    save_file({"latents": latents, "images": generator.decode(state).contiguous()}, folder / f"{name}.safetensors")
