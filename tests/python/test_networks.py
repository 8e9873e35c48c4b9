"""medley's networks against torchvision's and PyTorch's, and the bridge between them."""

import itertools
import json
import subprocess
import sys

import convert_module
import medley_graph
import opacus
import pytest
import torch
import torchvision
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional as F
from zoo import unsettle

torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def assert_near(actual, expected):
    assert expected.std(0).max() > 0.005, "the outputs hardly depend on the input"
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)


def torchvision_model(name):
    own = {"googlenet": {"aux_logits": False, "init_weights": True}, "vit": {"image_size": 32}}
    known = {"mobilenetv2": "mobilenet_v2"}.get(name, name.replace("-", "_"))
    return torchvision.models.get_model(known, num_classes=10, **own.get(name.split("-")[0], {}))


def under_medleys_names(module):
    weights = {}
    for name, tensor in module.state_dict().items():
        layer, _, role = name.rpartition(".")
        if role != "num_batches_tracked":
            weights[f"head.{role}" if layer in ("fc", "classifier.1", "heads.head") else name] = tensor
    return weights


@pytest.mark.parametrize(("name", "shape"), [("cnn4", (3, 32, 32)), ("mlp-64", (12,)), ("grouped", (3, 12, 12))])
def test_each_samples_gradient_is_clipped_as_opacus_clips_it(compute, tmp_path, name, shape):
    if name == "grouped":
        layers = [nn.Conv2d(3, 8, 3), nn.GroupNorm(2, 8), nn.Tanh(), nn.Flatten(), nn.Linear(800, 10)]
        name = tmp_path / "grouped.json"
        name.write_text(json.dumps(convert_module.convert(nn.Sequential(*layers), shape)[0]))
    inputs, labels = torch.randn(9, *shape) * torch.rand(9, *[1] * len(shape)) * 3, torch.arange(9)
    graph, first = compute(name, inputs)
    network = medley_graph.Network(graph)
    network.load_weights(first)
    weights = {key: first[key] for key in network.weights()}
    with torch.enable_grad():
        F.cross_entropy(opacus.GradSampleModule(network)(inputs), labels).backward()
    by_address = {parameter.data_ptr(): parameter.grad_sample for parameter in network.parameters()}
    samples = {key: by_address[value.data_ptr()] for key, value in network.weights().items()}
    lengths = torch.cat([value.flatten(1) for value in samples.values()], 1).norm(dim=1)
    clip = lengths.median()  # So some are shortened, and some are not.
    _, seen = compute(name, inputs, weights | {"labels": labels, "clip": clip})
    executors = [executor for executor in ("torch", "cpu") if f"{executor}/logits" in seen]
    assert executors
    for executor, (key, value) in itertools.product(executors, samples.items()):
        expected = torch.einsum("i,i...->i...", (clip / lengths).clamp(max=1), value)
        torch.testing.assert_close(seen[f"{executor}/clipped/{key}"], expected, atol=2e-5, rtol=1e-4)


RESNETS = ["resnet18", "resnet34", "resnet50", "resnet101", "resnet152"]


@pytest.mark.parametrize("name", [*RESNETS, "googlenet", "mobilenetv2", "vit-b-16", "vit-b-32"])
def test_the_same_weights_give_torchvisions_outputs(compute, name):
    vit = name.startswith("vit")
    shape = (3, 32, 32) if vit else (3, 28, 45)
    module = unsettle(torchvision_model(name), shape)
    head = [part for part in module.modules() if isinstance(part, nn.Linear)][-1]
    head.reset_parameters()  # A ViT's starts at zero.
    features = []
    head.register_forward_hook(lambda _, inputs, __: features.append(inputs[0]))
    inputs = torch.randn(2, *shape)
    logits = module(inputs)
    _, seen = compute(name, inputs, under_medleys_names(module))
    for executor in ["torch"] if vit else ["torch", "cpu"]:
        assert_near(seen[f"{executor}/features"], features[0])
        assert_near(seen[f"{executor}/logits"], logits)


@pytest.mark.parametrize("name", ["resnet50", "googlenet", "mobilenetv2", "vit-b-32"])
def test_extractors_start_as_torchvisions_do(compute, name):
    expected = under_medleys_names(torchvision_model(name))
    graph, _ = compute(name, torch.zeros(1, 3, 32, 32), expected)
    starts = [start for layer in graph["layers"][: graph["features"]] for start in layer.get("start", [])]
    names = list(medley_graph.Network(graph | {"layers": graph["layers"][: graph["features"]]}).weights())
    for key, start in zip(names, starts, strict=True):
        ((kind, scale),) = start.items()
        tensor = expected[key]
        if kind == "constant":
            assert (tensor == scale).all(), key
        else:
            assert tensor.std() == pytest.approx(scale / 3**0.5 if kind == "uniform" else scale, rel=0.15), key
            assert (tensor.abs().max() <= scale * 1.0001) == (kind == "uniform"), key


TEXTS = torch.tensor([[1, 4, 5, 6, 7, 3], [1, 8, 9, 0, 0, 0], [1, 0, 0, 0, 0, 0]], dtype=torch.float32)


@pytest.mark.parametrize("name", ["logreg", "fasttext", "lstm", "gru", "bilstm", "transformer2-h8"])
def test_text_networks_compute_what_pytorchs_masked_layers_do(compute, name):
    graph, seen = compute(name, TEXTS, vocabulary=10)
    network = medley_graph.Network(graph).eval()
    network.load_weights(seen)
    assert_near(seen["torch/features"], network.outputs(TEXTS)[0])


def test_the_transformer_is_pytorchs_encoder(compute):
    _, seen = compute("transformer2-h8", TEXTS, vocabulary=10)
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(512, 8, batch_first=True), 2, enable_nested_tensor=False)
    encoder.load_state_dict({name: seen[name] for name in encoder.state_dict()})
    angles = torch.arange(6)[:, None] * 10000 ** (-torch.arange(0, 512, 2) / 512)
    embedded = seen["embedding.weight"][TEXTS.long()] * 512**0.5 + torch.stack([angles.sin(), angles.cos()], 2).flatten(
        1
    )
    assert_near(seen["torch/features"], encoder.eval()(embedded, src_key_padding_mask=TEXTS == 0)[:, 0])


IMAGE_KINDS = [
    {"kind": "conv", "channels": 4, "size": 3, "dilation": 2, "padding": 1},
    {"kind": "batch_norm"},
    {"kind": "relu6"},
    {"kind": "shuffle", "groups": 2},
    {"kind": "upsample"},
    {"kind": "group_norm", "groups": 2},
    {"kind": "average_pool", "size": 3, "padding": 1},
    {"kind": "tanh", "scale": 2},
    {"kind": "tokens"},
    {"kind": "class_token", "start": [{"normal": 1}]},
    {"kind": "positions", "learnt": True},
    {"kind": "attention", "heads": 2},
    {"kind": "add", "from": ["positions1", "attention1"]},
    {"kind": "gru", "width": 3, "bidirectional": True},
    {"kind": "layer_norm"},
    {"kind": "flatten"},
    {"kind": "bins", "width": 7, "maximum": True},
    {"kind": "global_average", "from": "relu61"},
    {"kind": "concat", "from": ["bins1", "global_average1"]},
]
TEXT_KINDS = [
    {"kind": "embedding", "vocabulary": 10, "width": 5, "scale": 2},
    {"kind": "positions"},
    {"kind": "lstm", "width": 3, "bidirectional": True},
    {"kind": "gru", "width": 4, "bidirectional": True},
    {"kind": "summary"},
]


@pytest.mark.parametrize("layers", [IMAGE_KINDS, TEXT_KINDS], ids=["image", "text"])
def test_the_bridge_loads_other_kinds_of_layer(compute, tmp_path, layers):
    inputs = TEXTS if layers is TEXT_KINDS else 3 * torch.randn(3, 2, 6, 7)
    path = tmp_path / "graph.json"
    facts = {"format": 1, "name": "kinds", "input": inputs.shape[1:], "features": len(layers)}
    path.write_text(json.dumps(facts | {"layers": layers}))
    graph, seen = compute(path, inputs)
    path.write_text(json.dumps(graph))
    save_file(seen, tmp_path / "weights.safetensors")
    assert_near(seen["torch/logits"], medley_graph.load(path, tmp_path / "weights.safetensors")(inputs))


class Functional(nn.Module):
    """As tutorials write them."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(1, 6, 3, padding="same")
        self.wide = nn.Conv2d(6, 6, 3, padding=2, dilation=2, groups=3, bias=False)
        self.norm = nn.GroupNorm(2, 6)
        self.head = nn.Sequential(nn.Linear(12 * 4 * 4 + 6, 20), nn.LayerNorm(20), nn.GELU(), nn.Linear(20, 10))

    def forward(self, x):
        x = F.relu(F.max_pool2d(self.conv(x), 3, 2, ceil_mode=True), inplace=True)
        y = F.leaky_relu(self.norm(self.wide(x)), 0.2) + x
        z = F.avg_pool2d(torch.cat([x, y.tanh()], dim=1), x.size(3) // 4)
        z = torch.cat((F.dropout(z.view(z.size(0), -1), 0.3, self.training), y.mean([2, 3])), 1)
        return F.log_softmax(self.head(z), dim=1)


def signal_network():
    stem = [nn.Conv1d(3, 8, 5, stride=2, padding=2), nn.BatchNorm1d(8), nn.SiLU(), nn.MaxPool1d(2), nn.Dropout1d(0.1)]
    return nn.Sequential(
        *stem, nn.Conv1d(8, 8, 3, padding="same"), nn.AdaptiveMaxPool1d(1), nn.Flatten(), nn.Linear(8, 4)
    )


def table_network():
    return nn.Sequential(nn.Linear(9, 16, bias=False), nn.BatchNorm1d(16, eps=0.01), nn.Sigmoid(), nn.Linear(16, 3))


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (Functional, (1, 16, 16)),
        (signal_network, (3, 40)),
        (table_network, (9,)),
        (lambda: torchvision_model("resnet18"), (3, 32, 32)),
        (lambda: torchvision_model("mobilenetv2"), (3, 32, 32)),
    ],
)
def test_a_converted_module_gives_its_outputs_on_both_executors_and_back_in_pytorch(compute, tmp_path, make, shape):
    module = unsettle(make(), shape)
    convert_module.save(module, shape, tmp_path / "net.json")
    weights = load_file(tmp_path / "net.safetensors")
    inputs = torch.randn(3, *shape)
    expected = module(inputs).log_softmax(1)
    inputs = inputs.unsqueeze(2) if len(shape) == 2 else inputs
    graph, seen = compute(tmp_path / "net.json", inputs, weights)
    assert_near(seen["torch/logits"].log_softmax(1), expected)
    assert_near(seen["cpu/logits"].log_softmax(1), expected)
    back = medley_graph.Network(graph).eval()
    back.load_weights(weights)
    assert_near(back(inputs).log_softmax(1), expected)


def test_a_module_converted_on_the_command_line_trains_on_both_executors(medley, root, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from torch import nn\n"
        "def make(): return nn.Sequential(nn.Conv2d(1, 8, 5, 2), nn.BatchNorm2d(8), nn.ReLU6(), nn.MaxPool2d(2),"
        " nn.Flatten(), nn.Dropout(0.1), nn.Linear(288, 32), nn.SiLU(), nn.Linear(32, 10))\n"
    )
    converting = [
        sys.executable,
        "-B",
        root / "bridge/convert_module.py",
        "mine:make",
        "mine.json",
        "--input",
        "1",
        "28",
        "28",
    ]
    subprocess.run(converting, cwd=tmp_path, check=True)
    (tmp_path / "run.toml").write_text(
        f"rounds = 3\ndata.path = '{root / 'data/fashion-sample'}'\ndata.limit = 1200\n"
        "split.scheme = 'iid'\nsplit.clients = 2\nmodel.list = ['mine.json']\nmethod.name = 'local'\n"
    )
    accuracies = []
    for executor in ("cpu", "torch"):
        medley("run", "run.toml", "--out", executor, "--set", f"runtime.executor={executor}", cwd=tmp_path)
        accuracies.append(json.loads((tmp_path / executor / "summary.json").read_text())["accuracy"])
    assert min(accuracies) > 0.6
    assert accuracies[0] == pytest.approx(accuracies[1], abs=0.03)
