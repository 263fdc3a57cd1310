"""A network as a graph of named stages, which is what lets serving and training cache parts of it.

The inputs are `pixels` (uint8, batch x size x size x 3), `tokens` and `mask` (int64, batch x length,
padded with zeros). Each stage makes one tensor, known by the stage's name. The stage `logit` is the answer:
the log-odds that a post is fake, before calibration.
"""

from collections.abc import Mapping, Sequence
from typing import Literal, Self

from torch import Tensor, nn

from model.runtimes.base import Branch, Modality

INPUTS: dict[Modality, tuple[str, ...]] = {"image": ("pixels",), "text": ("tokens", "mask")}

Learns = Literal["never", "in warm-up", "always"]


class Stage(nn.Module):
    """A module, the tensors that it reads, and when it learns. One that never does is not saved."""

    def __init__(self, module: nn.Module, *reads: str, learns: Learns = "always") -> None:
        super().__init__()
        self.module = module
        self.reads = reads
        self.learns = learns
        self.frozen = False
        if learns == "never":
            self.freeze()

    def freeze(self) -> None:
        self.frozen = True
        self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        # In training mode a frozen encoder would still drop out and move its batch statistics.
        return super().train(mode and not self.frozen)


class Network(nn.Module):
    """Stages, each listed after those that it reads."""

    def __init__(self, **stages: Stage) -> None:
        super().__init__()
        self.stages = stages
        self.branch_of: dict[str, Branch] = {name: kind for kind, names in INPUTS.items() for name in names}
        for name, stage in stages.items():
            self.add_module(name, stage)
            sources = {self.branch_of[read] for read in stage.reads}
            self.branch_of[name] = sources.pop() if len(sources) == 1 else "joint"

    def compute(self, known: Mapping[str, Tensor], wanted: Sequence[str]) -> tuple[Tensor, ...]:
        """The `wanted` tensors, running only the stages that lie between `known` and them."""
        values = dict(known)

        def value(name: str) -> Tensor:
            if name not in values:
                stage = self.stages[name]
                values[name] = stage.module(*map(value, stage.reads))
            return values[name]

        return tuple(map(value, wanted))

    def handover(self, modality: Modality) -> tuple[str, ...]:
        """The tensors of one modality that joint stages read: what serving caches."""
        return self._leaving({name for name, branch in self.branch_of.items() if branch == modality})

    def frontier(self, modality: Modality) -> tuple[str, ...]:
        """The last tensors of one modality that learning cannot change: what training caches."""
        fixed = set(INPUTS[modality])
        for name, stage in self.stages.items():
            if stage.frozen and fixed.issuperset(stage.reads):
                fixed.add(name)
        return self._leaving(fixed)

    def _leaving(self, inside: set[str]) -> tuple[str, ...]:
        read = {read for name, stage in self.stages.items() if name not in inside for read in stage.reads}
        return tuple(name for name in self.branch_of if name in inside & read)

    def branches(self) -> dict[Branch, "Part"]:
        """The network cut in three for serving. The joint part reads what the other two write."""
        image, text = self.handover("image"), self.handover("text")
        return {
            "image": Part(self, INPUTS["image"], image),
            "text": Part(self, INPUTS["text"], text),
            "joint": Part(self, image + text, ("logit",)),
        }

    def trained_state(self) -> dict[str, Tensor]:
        """The weights that training makes, as opposed to those of the pretrained encoders."""
        return {
            key: weights
            for key, weights in self.state_dict().items()
            if self.stages[key.partition(".")[0]].learns != "never"
        }


class Part(nn.Module):
    """A piece of a network as a plain module, from a tuple of tensors to a tuple of tensors."""

    def __init__(self, network: Network, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        super().__init__()
        self.network = network
        self.inputs = inputs
        self.outputs = outputs
        self.training = network.training

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        return self.network.compute(dict(zip(self.inputs, tensors, strict=True)), self.outputs)
