"""Encoders in eight bits, which an x86 processor multiplies two to four times as fast as fp32.

Plain int8 moves features too far. Here each channel of a layer's input has a range of its own, which the
weights absorb, and the bias makes up for what rounding the weights does to the mean input.
"""

import copy
from collections.abc import Callable, Container, Iterable, Mapping
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from model.networks.encoders import ImageEncoder, TextEncoder
from model.networks.stages import Network
from model.runtimes.base import Modality
from model.runtimes.resnet import fold_batch_norms

Ranges = dict[str, Tensor]
"""By a layer's name in the network: the lowest, highest and mean value of each channel of its input."""

ENCODERS: dict[Modality, type[nn.Module]] = {"image": ImageEncoder, "text": TextEncoder}
"""Not SigLIP's towers, which in int8 move `p_fake` by 0.009 to 0.017."""
OWN_RANGE = 0.75
"""A channel's range is widened towards the widest, as in SmoothQuant. That spares the weights, and leaves
room for posts unlike those that were measured."""
LEAST_RANGE = 0.3
"""As a share of the median channel's. One that was silent so far may yet speak."""
AFTER_STEM = ("layer1.0.conv1", "layer1.0.downsample.0")
"""These two do a sixtieth of a ResNet's work, and would make half of its squared error."""

# PyTorch cannot otherwise export this operator with a free batch size.
torch.library.register_fake(
    "aten::fake_quantize_per_tensor_affine_cachemask",
    lambda values, *_: (torch.empty_like(values), torch.empty_like(values, dtype=torch.bool)),
    allow_override=True,
)


@torch.no_grad()
def measure(network: Network, modality: Modality, posts: Iterable[Mapping[str, Tensor]]) -> Ranges:
    """Of that modality's encoders. Give the posts singly, so that no padding is measured."""
    ranges: Ranges = {}

    def note(name: str, layer: nn.Module, inputs: tuple[Tensor]) -> None:
        values = (inputs[0].movedim(1, -1) if isinstance(layer, nn.Conv2d) else inputs[0]).flatten(0, -2)
        low, high, mean = values.amin(0), values.amax(0), values.mean(0)
        if (so_far := ranges.get(name)) is not None:
            low, high, mean = low.minimum(so_far[0]), high.maximum(so_far[1]), mean.lerp(so_far[2], past)
        ranges[name] = torch.stack([low, high, mean])

    stages = {
        name: stage
        for name, stage in network.stages.items()
        if any(isinstance(each, ENCODERS[modality]) for each in stage.modules())
    }
    for count, post in enumerate(posts):
        past = count / (count + 1)
        for name, stage in stages.items():  # In turn, as two of them may share their layers.
            hooks = [
                layer.register_forward_pre_hook(partial(note, path))
                for path, layer in stage.named_modules(prefix=name)
                if isinstance(layer, nn.Linear | nn.Conv2d)
            ]
            network.compute(post, [name])
            for hook in hooks:
                hook.remove()
    return {name: each for name, each in ranges.items() if _suits(name, network.get_submodule(name), each)}


def _suits(name: str, layer: nn.Module, ranges: Tensor) -> bool:
    if isinstance(layer, nn.Conv2d):  # It pads with zeros, so its bytes must count up from zero.
        return layer.groups == 1 and bool(ranges[0].min() >= 0) and not name.endswith(AFTER_STEM)
    # A transformer's narrowing layers read rare, large values, and would make more error than all the rest.
    return (
        isinstance(layer, nn.Linear) and layer.in_features <= layer.out_features and not layer.in_features % 2
    )


@torch.no_grad()
def quantise(network: Network, ranges: Ranges, modalities: Container[str]) -> None:
    """In place, for the layers of those modalities that `ranges` names."""
    for stage in network.stages.values():
        if isinstance(stage.module, ImageEncoder):
            stage.module = copy.deepcopy(stage.module)  # MFCAN's two views share one, but not its ranges.
    fold_batch_norms(network)
    for name, each in ranges.items():
        if network.branch_of[name.partition(".")[0]] in modalities:
            network.set_submodule(name, Int8Layer(network.get_submodule(name), *each.float()))


class ToBytes(nn.Module):
    """Whole numbers from 0 to 255. They are floats here, and OpenVINO makes them bytes."""

    step: Tensor
    scale: Tensor
    shift: Tensor

    def __init__(self, low: Tensor, step: Tensor) -> None:
        super().__init__()
        for name, values in {"step": step, "scale": 1 / step, "shift": -low / step}.items():
            self.register_buffer(name, values)

    def forward(self, values: Tensor) -> Tensor:
        return torch.fake_quantize_per_tensor_affine(values * self.scale + self.shift, 1.0, 0, 0, 255)


class Int8Layer(nn.Module):
    weight: Tensor
    scale: Tensor
    bias: Tensor

    def __init__(self, layer: nn.Module, low: Tensor, high: Tensor, mean: Tensor) -> None:
        super().__init__()
        assert isinstance(layer, nn.Linear | nn.Conv2d)
        self.multiply: Callable[..., Tensor] = _linear
        is_convolution = isinstance(layer, nn.Conv2d)
        span = (high if is_convolution else high - low).clamp(min=1e-6)
        span = span.clamp(min=LEAST_RANGE * span.median())
        wide = span**OWN_RANGE * span.max() ** (1 - OWN_RANGE)
        low, step, channels = low - (wide - span) / 2, wide / 255, [-1]
        if isinstance(layer, nn.Conv2d):
            low, channels = torch.zeros_like(low), [-1, 1, 1]
            self.multiply = partial(
                functional.conv2d, stride=layer.stride, padding=layer.padding, dilation=layer.dilation
            )
        self.to_bytes = ToBytes(low.view(channels), step.view(channels))

        weight = layer.weight * self.to_bytes.step
        sizes = weight.abs() if is_convolution else _pair_sizes(weight)
        scale = sizes.amax(tuple(range(1, weight.ndim)), keepdim=True).clamp(min=1e-12) / 127
        rounded = (weight / scale).round()
        lost = layer.weight * mean.view(channels) - rounded * scale * ((mean - low) / step).view(channels)
        for name, values in {"weight": rounded.to(torch.int8), "scale": scale}.items():
            self.register_buffer(name, values if is_convolution else values[..., None])
        self.register_buffer("bias", lost.flatten(1).sum(1) + (0 if layer.bias is None else layer.bias))

    def forward(self, values: Tensor) -> Tensor:
        return self.multiply(self.to_bytes(values), self.weight.float() * self.scale, self.bias)


def _pair_sizes(weight: Tensor) -> Tensor:
    """Without VNNI, neighbouring products are added in 16 bits, and are clipped if they do not fit.

    A convolution needs no such care: its inputs follow a ReLU, and nearly all are far below 128.
    """
    pairs = weight.unflatten(1, (-1, 2))
    return torch.maximum(pairs.abs().amax(2), pairs.sum(2).abs())


def _linear(values: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """As a convolution. With AVX2, OpenVINO's own product of int8 matrices is no faster than fp32."""
    return functional.conv1d(values.transpose(1, 2), weight, bias).transpose(1, 2)
