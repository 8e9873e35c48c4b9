"""Commons' backbones, with made-up weights in their publishers' layout, held to the same networks in PyTorch."""

import medley_export
import numpy as np
import pytest
import torch
import torchvision
from safetensors.torch import save_file
from torch.nn import functional

SIDE = 56
BLOCK = {"norm1": [384], "norm2": [384], "mlp.fc1": [1536, 384], "mlp.fc2": [384, 1536]}
BLOCK |= {f"attention.{part}": [384, 384] for part in ("attention.query", "attention.key", "attention.value")}
BLOCK |= {"attention.output.dense": [384, 384]}


def resnet18():
    network = torchvision.models.resnet18().eval()
    weights = network.state_dict()
    network.fc = torch.nn.Identity()
    return "timm/resnet18.a1_in1k", weights, network


def dinov2():
    shapes = {f"encoder.layer.{i}.{name}": shape for i in range(12) for name, shape in BLOCK.items()}
    shapes |= {"layernorm": [384], "embeddings.patch_embeddings.projection": [384, 3, 14, 14]}
    w = {f"{name}.weight": torch.randn(shape) / np.sqrt(np.prod(shape[1:])) for name, shape in shapes.items()}
    w |= {f"{name}.bias": torch.randn(shape[0]) / 10 for name, shape in shapes.items()}
    w |= {f"encoder.layer.{i}.layer_scale{k}.lambda1": torch.rand(384) / 2 for i in range(12) for k in (1, 2)}
    w |= {"embeddings.cls_token": torch.randn(1, 1, 384), "embeddings.position_embeddings": torch.randn(1, 1370, 384)}

    def of(name):
        return w[f"{name}.weight"], w[f"{name}.bias"]

    def network(images):
        grid = w["embeddings.position_embeddings"][:, 1:].reshape(1, 37, 37, 384).permute(0, 3, 1, 2)
        x = functional.conv2d(images, *of("embeddings.patch_embeddings.projection"), stride=14)
        x = (x + functional.interpolate(grid, x.shape[2:], mode="bicubic")).flatten(2).mT
        first = w["embeddings.cls_token"] + w["embeddings.position_embeddings"][:, :1]
        x = torch.cat([first.expand(len(x), -1, -1), x], 1)
        for at in (f"encoder.layer.{i}." for i in range(12)):
            y = functional.layer_norm(x, [384], *of(at + "norm1"), 1e-6)
            parts = (functional.linear(y, *of(f"{at}attention.attention.{p}")) for p in ("query", "key", "value"))
            y = functional.scaled_dot_product_attention(*(p.unflatten(2, (6, 64)).transpose(1, 2) for p in parts))
            y = functional.linear(y.transpose(1, 2).flatten(2), *of(at + "attention.output.dense"))
            x = x + y * w[at + "layer_scale1.lambda1"]
            y = functional.linear(functional.layer_norm(x, [384], *of(at + "norm2"), 1e-6), *of(at + "mlp.fc1"))
            x = x + functional.linear(functional.gelu(y), *of(at + "mlp.fc2")) * w[at + "layer_scale2.lambda1"]
        x = functional.layer_norm(x, [384], *of("layernorm"), 1e-6)
        return torch.cat([x[:, 0], x.mean(1)], 1)

    return "facebook/dinov2-small", w, network


@pytest.mark.parametrize(("name", "make", "channels"), [("resnet18", resnet18, 1), ("dinov2-small", dinov2, 3)])
def test_a_backbone_sees_images_as_it_was_trained_to(medley, tmp_path, monkeypatch, name, make, channels):
    torch.manual_seed(0)
    repository, weights, network = make()
    (tmp_path / "home/models" / repository).mkdir(parents=True)
    save_file(weights, tmp_path / "home/models" / repository / "model.safetensors")
    monkeypatch.setenv("MEDLEY_DATA", str(tmp_path / "home"))
    monkeypatch.setenv("MEDLEY_CACHE", str(tmp_path / "cache"))
    pixels = np.random.default_rng(0).integers(0, 256, (24, channels, 20, 24), dtype=np.uint8)
    np.savez(tmp_path / "images.npz", x=pixels, y=np.arange(24) % 2)
    (tmp_path / "config.toml").write_text(
        "rounds = 1\ndata = {path = 'images.npz', mean = 0.3, std = 0.2}\nsplit = {clients = 2, scheme = 'iid'}\n"
        f"method = {{name = 'commons', commons = {{backbone = '{name}', backbone_size = {SIDE}}}}}\n"
    )
    medley("run", "config.toml", "--out", "run", cwd=tmp_path)
    medley("export", "run", "--client", 0, "--predictor", "common", "--out", "model", cwd=tmp_path)
    assert len(list((tmp_path / "cache").glob("*.features"))) == 1

    images = torch.from_numpy(pixels[:3]).float()
    resized = functional.interpolate(images.expand(-1, 3, -1, -1) / 255, SIDE, mode="bicubic")
    predictor = medley_export.load(tmp_path / "model")
    with torch.no_grad():
        expected = network(torchvision.transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])(resized))
        features = predictor.network.outputs(predictor.preprocessing(images))[0]
    np.testing.assert_allclose(features, expected, atol=1e-3, rtol=1e-3)
