"""What the fast runtimes do to a ResNet before they convert it."""

from itertools import pairwise

from timm.models import ResNet
from timm.models.resnet import Bottleneck
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval


def fold_batch_norms(module: nn.Module) -> None:
    """Into the convolutions before them. A ResNet's layers run in the order in which they are declared."""
    for resnet in [each for each in module.modules() if isinstance(each, ResNet)]:
        for parent in list(resnet.modules()):
            for (name, layer), (next_name, norm) in pairwise(list(parent.named_children())):
                if isinstance(layer, nn.Conv2d) and type(norm) is nn.BatchNorm2d:
                    parent.add_module(name, fuse_conv_bn_eval(layer, norm))
                    parent.add_module(next_name, nn.Identity())


def plain_blocks(module: nn.Module) -> dict[str, Bottleneck]:
    """By name, those that are three convolutions with ReLUs, and a shortcut. Fold the batch norms first."""
    plain = {nn.Conv2d, nn.ReLU, nn.Identity, nn.Sequential, Bottleneck}
    return {
        name: block
        for name, block in module.named_modules()
        if isinstance(block, Bottleneck) and {type(layer) for layer in block.modules()} <= plain
    }
