"""A network as a graph of named stages, which is what lets serving and training cache parts of it.

The inputs are `pixels` (uint8, batch x size x size x 3), `tokens` and `mask` (int64, batch x length,
padded with zeros) and `caption` (int64, of a fixed length). Each stage makes one tensor, known by the
stage's name. The last is `answer`: a few signals for each post, from which calibration makes a verdict.
One of them, `logit`, is the trained network's log-odds that the post is fake. It is computed
from the stage `embedding`, the post's fused features, which is served beside the answer.
"""

import copy
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Literal, Self

import torch
from torch import Tensor, nn

from model.runtimes.base import Branch, Modality

INPUTS: dict[Modality, tuple[str, ...]] = {"image": ("pixels",), "text": ("tokens", "mask", "caption")}

Learns = Literal["never", "in warm-up", "slowly", "always"]


class Stage(nn.Module):
    """A module, the tensors that it reads, and when it learns. One that never does is not saved.

    A `cheap` stage is quicker to run than to fetch, so training does not cache it.
    """

    def __init__(
        self,
        module: nn.Module,
        *reads: str,
        learns: Learns = "always",
        cheap: bool = False,
        signal: bool = False,
    ) -> None:
        super().__init__()
        self.module, self.reads = module, reads
        self.learns, self.cheap, self.signal = learns, cheap, signal
        self.frozen = False

    def train(self, mode: bool = True) -> Self:
        # In training mode a frozen encoder would still drop out and move its batch statistics.
        return super().train(mode and not self.frozen)


class Stack(nn.Module):
    def forward(self, *signals: Tensor) -> Tensor:
        return torch.stack(signals, dim=1)


class Lent(nn.Module):
    """A step of another stage's module, which holds the weights."""

    def __init__(self, step: Callable[..., Tensor]) -> None:
        super().__init__()
        self.step = step

    def forward(self, *tensors: Tensor) -> Tensor:
        return self.step(*tensors)


class Network(nn.Module):
    fixed: set[str]
    """The stages that learning cannot change, and that are worth keeping: what training caches."""

    def __init__(self, **stages: Stage) -> None:
        super().__init__()
        self.signals = sorted(name for name, stage in stages.items() if stage.signal)
        self.stages = stages | {"answer": Stage(Stack(), *self.signals)}
        for name, stage in self.stages.items():
            self.add_module(name, stage)
        self.branch_of: dict[str, Branch] = {name: kind for kind, names in INPUTS.items() for name in names}
        for name in ("embedding", "answer"):  # They leave by the joint branch, even with one modality.
            self._place(name)
            self.branch_of[name] = "joint"
        self.freeze("never")

    def _place(self, name: str) -> Branch:
        if name not in self.branch_of:
            sources = {self._place(read) for read in self.stages[name].reads}
            self.branch_of[name] = sources.pop() if len(sources) == 1 else "joint"
        return self.branch_of[name]

    def compute(self, known: Mapping[str, Tensor], wanted: Sequence[str]) -> tuple[Tensor, ...]:
        """The `wanted` tensors, running only the stages that lie between `known` and them."""
        values = dict(known)
        return tuple(self._value(name, values) for name in wanted)

    def _value(self, name: str, values: dict[str, Tensor]) -> Tensor:
        if name not in values:
            stage = self.stages[name]
            values[name] = stage.module(*(self._value(read, values) for read in stage.reads))
        return values[name]

    def needs(self, wanted: Sequence[str], among: Container[str]) -> tuple[str, ...]:
        """The inputs, and the tensors `among` those to be had, that the `wanted` are computed from."""
        found: set[str] = set()
        for name in wanted:
            at_hand = name in among or name not in self.stages
            found.update([name] if at_hand else self.needs(self.stages[name].reads, among))
        return tuple(name for name in self.branch_of if name in found)

    def handover(self, modality: Modality) -> tuple[str, ...]:
        """The tensors of one modality that joint stages read: what serving caches."""
        return self.needs_of(modality, among={name for name, of in self.branch_of.items() if of != "joint"})

    def needs_of(self, modality: Modality, among: Container[str] = ()) -> tuple[str, ...]:
        return tuple(name for name in self.needs(["answer"], among) if self.branch_of[name] == modality)

    def freeze(self, *kinds: Learns) -> None:
        """Stops the stages that learn in these ways."""
        for stage in self.stages.values():
            if stage.learns in kinds:
                stage.frozen = True
                stage.requires_grad_(False).eval()
        learning = {name for name, stage in self.stages.items() if not stage.frozen}
        self.fixed = {
            name
            for name, stage in self.stages.items()
            if not stage.cheap and learning.isdisjoint(self.needs([name], learning))
        }

    def branches(self) -> dict[Branch, Part]:
        """The network cut up for serving. The joint part reads what those of each modality write."""
        parts: dict[Branch, Part] = {
            modality: Part(self, inputs, self.handover(modality))
            for modality in INPUTS
            if (inputs := self.needs_of(modality))
        }
        both = self.handover("image") + self.handover("text")
        return parts | {"joint": Part(self, both, ("answer", "embedding"))}

    def trained_state(self, only: Learns | None = None) -> dict[str, Tensor]:
        """The weights that training makes, as opposed to those of the frozen encoders."""
        return {
            key: weights
            for name, stage in self.stages.items()
            if stage.learns != "never" and only in (None, stage.learns)
            for key, weights in stage.state_dict(prefix=f"{name}.").items()
        }

    def twin(self) -> Self:
        """A copy that shares the frozen encoders."""
        shared = [stage.module for stage in self.stages.values() if stage.learns == "never"]
        return copy.deepcopy(self, {id(module): module for module in shared})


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
