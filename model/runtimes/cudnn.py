"""A ResNet on cuDNN's fused kernels. Bias, shortcut and ReLU as passes of their own are half of its time."""

import torch
from timm.models.resnet import Bottleneck
from torch import Tensor, nn

from model.runtimes.resnet import fold_batch_norms, plain_blocks


def fuse_blocks(module: nn.Module) -> None:
    fold_batch_norms(module)
    for name, block in plain_blocks(module).items():
        module.set_submodule(name, FusedBlock(block))


class FusedBlock(nn.Module):
    @torch.no_grad()
    def __init__(self, block: Bottleneck) -> None:
        super().__init__()
        self.narrow, self.look, self.widen = block.conv1, block.conv2, block.conv3
        self.shortcut = block.downsample or nn.Identity()
        for layer in self.shortcut.modules():
            if isinstance(layer, nn.Conv2d) and layer.bias is not None and self.widen.bias is not None:
                self.widen.bias += layer.bias
                layer.bias = None

    def forward(self, features: Tensor) -> Tensor:
        inner = features
        for layer in (self.narrow, self.look):
            inner = torch.cudnn_convolution_relu(inner, layer.weight, layer.bias, *_geometry(layer))
        last = self.widen
        return torch.cudnn_convolution_add_relu(
            inner, last.weight, self.shortcut(features), 1.0, last.bias, *_geometry(last)
        )


def _geometry(layer: nn.Conv2d) -> tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...], int]:
    assert not isinstance(layer.padding, str)
    return layer.stride, layer.padding, layer.dilation, layer.groups
