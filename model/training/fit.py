"""The training loop."""

import copy
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch.nn import functional

from model.calibration import Calibration
from model.networks.stages import Network
from model.training.examples import Group
from model.training.features import CachedForward
from model.training.validation import predict, reduced_to

Progress = Callable[[str, int, int], None]
"""Told what is being done, and how many steps of how many are finished."""


@dataclass(frozen=True)
class Recipe:
    seed: int = 0
    epochs: int = 30
    """An epoch shows each group once, by a few of its posts."""
    patience: int = 5
    warm_up_steps: int = 20
    """Steps in which the band filters learn. Each needs a pass through the ResNet and back."""
    groups_per_step: int = 16
    posts_per_group: int = 4
    missing_rate: float = 0.15
    """How often the image is hidden from a post, and how often the text is."""
    learning_rate: float = 3e-4
    filter_learning_rate: float = 1e-2
    weight_decay: float = 0.05


def fit(
    network: Network,
    forward: CachedForward,
    training: Sequence[Group],
    held_out: Sequence[Group],
    recipe: Recipe,
    progress: Progress,
) -> int:
    """Leave `network` with the weights of its best epoch by held-out AUC, and return that epoch."""
    trainer = Trainer(network, forward, training, recipe)
    trainer.warm_up(progress)
    best_auc, best_epoch, best_state = -1.0, 0, {}
    for epoch in range(1, recipe.epochs + 1):
        title = f"epoch {epoch}" + (f", best held-out AUC {best_auc:.3f}" if best_epoch else "")
        trainer.run(list(trainer.batches()), title, progress)
        auc = predict(forward, held_out).metrics(Calibration(slope=1)).auc or 0.0
        if auc > best_auc:
            best_auc, best_epoch, best_state = auc, epoch, copy.deepcopy(network.trained_state())
        elif epoch - best_epoch >= recipe.patience:
            break
    network.load_state_dict(best_state, strict=False)
    return best_epoch


class Trainer:
    def __init__(
        self, network: Network, forward: CachedForward, groups: Sequence[Group], recipe: Recipe
    ) -> None:
        self._network, self._forward, self._groups, self._recipe = network, forward, groups, recipe
        self._rng = random.Random(recipe.seed)
        sizes = Counter(group[0].fake for group in groups)
        self._class_weight = {fake: len(groups) / (2 * size) for fake, size in sizes.items()}
        rates = {"always": recipe.learning_rate, "in warm-up": recipe.filter_learning_rate}
        stages = [stage for stage in network.stages.values() if not stage.frozen]
        self._optimiser = torch.optim.AdamW(
            [{"params": stage.parameters(), "lr": rates[stage.learns]} for stage in stages],
            weight_decay=recipe.weight_decay,
        )

    def warm_up(self, progress: Progress) -> None:
        """Train everything, then freeze the stages that stand in the way of caching."""
        batches: list[list[Group]] = []
        while len(batches) < self._recipe.warm_up_steps:
            batches += self.batches()
        self.run(batches[: self._recipe.warm_up_steps], "warming up the band filters", progress)
        for stage in self._network.stages.values():
            if stage.learns == "in warm-up":
                stage.freeze()

    def batches(self) -> Iterator[list[Group]]:
        groups, size = self._rng.sample(self._groups, len(self._groups)), self._recipe.groups_per_step
        for start in range(0, len(groups), size):
            yield [self._sample(group) for group in groups[start : start + size]]

    def _sample(self, group: Group) -> Group:
        missing = self._recipe.missing_rate
        posts = []
        for post in self._rng.choices(group, k=self._recipe.posts_per_group):
            draw = self._rng.random()
            reduced = reduced_to("text" if draw < missing else "image", post) if draw < 2 * missing else None
            posts.append(reduced or post)
        return posts

    def run(self, batches: Sequence[list[Group]], title: str, progress: Progress) -> None:
        self._network.train()
        for done, batch in enumerate(batches, 1):
            posts = [post for group in batch for post in group]
            logits = self._forward(posts)
            loss = functional.binary_cross_entropy_with_logits(
                logits,
                logits.new_tensor([post.fake for post in posts]),
                logits.new_tensor([self._class_weight[post.fake] for post in posts]),
            )
            loss.backward()
            self._optimiser.step()
            self._optimiser.zero_grad()
            progress(title, done, len(batches))
        self._network.eval()
