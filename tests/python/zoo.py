"""Twenty networks that researchers bring, each with the shape of a sample."""

import torch
import torchvision
from torch import nn

VOCABULARY = 300


class TextLstm(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, 24, padding_idx=0)
        self.lstm = nn.LSTM(24, 16, num_layers=2, dropout=0.2, bidirectional=True, batch_first=True)
        self.fc = nn.Linear(64, 10)

    def forward(self, ids):
        states, (last, _) = self.lstm(self.words(ids))
        return self.fc(nn.functional.normalize(torch.cat([states.mean(1), last[-1], last[-2]], 1)))


def small_bert():
    import transformers  # It takes seconds, and few tests need it.

    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    return transformers.BertForSequenceClassification(transformers.BertConfig(VOCABULARY, num_labels=10, **sizes))


def of_torchvision(name, side=32, **options):
    return lambda: torchvision.models.get_model(name, num_classes=10, **options), (3, side, side)


def of_timm(name):
    def make():
        import timm

        return timm.create_model(name, num_classes=10, img_size=32, drop_path_rate=0.1)

    return make, (3, 32, 32)


ZOO = {
    "resnet50": of_torchvision("resnet50"),
    "resnext": of_torchvision("resnext50_32x4d"),
    "wide-resnet": of_torchvision("wide_resnet50_2"),
    "densenet121": of_torchvision("densenet121"),
    "vgg11": of_torchvision("vgg11"),
    "squeezenet": of_torchvision("squeezenet1_1"),
    "googlenet": of_torchvision("googlenet", init_weights=True, transform_input=True),
    "mobilenetv2": of_torchvision("mobilenet_v2"),
    "mobilenetv3": of_torchvision("mobilenet_v3_small"),
    "efficientnet-b0": of_torchvision("efficientnet_b0"),
    "regnet-y": of_torchvision("regnet_y_400mf"),
    "shufflenetv2": of_torchvision("shufflenet_v2_x0_5"),
    "mnasnet": of_torchvision("mnasnet0_5"),
    "convnext-t": of_torchvision("convnext_tiny"),
    "vit-tiny": of_timm("vit_tiny_patch16_224"),
    "deit": of_timm("deit_tiny_patch16_224"),
    "swin-t": of_torchvision("swin_t"),
    "mlp-mixer": of_timm("mixer_s16_224"),
    "lstm": (TextLstm, (12,)),
    "bert": (small_bert, (12,)),
}


def unsettle(module, shape):
    """Moves norms and biases off their first values, which would hide a mix-up, and sets running statistics."""
    for name, parameter in module.named_parameters():
        if parameter.dim() == 1 or name == "class_token":
            parameter.add_(0.1 * torch.randn_like(parameter))
        # A deep random network with batch norm is chaotic: torchvision's own float32 is then 2e-4 off its float64.
        # These two tame it.
        if name.endswith("bn3.weight"):
            parameter.mul_(0.1)
        if name.endswith("bn.bias"):
            parameter.add_(0.5)
    norms = [part for part in module.modules() if isinstance(part, nn.BatchNorm1d | nn.BatchNorm2d)]
    momenta = [norm.momentum for norm in norms]
    for norm in norms:
        norm.momentum = 1.0
    if norms:
        module.train()(torch.randn(16, *shape))
    for norm, momentum in zip(norms, momenta, strict=True):
        norm.momentum = momentum
    return module.eval()


def without_dropout(module):
    for part in module.modules():
        for name in ("p", "drop_prob", "dropout", "attention_dropout", "dropout_prob"):
            if isinstance(getattr(part, name, None), float):
                setattr(part, name, 0.0)
    return module
