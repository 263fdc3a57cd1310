"""One network, learning from one set of groups."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import chain, count, islice
from typing import Any

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from model.errors import HoaxwatchError
from model.networks.stages import Network
from model.training.examples import Example, Group, Progress
from model.training.features import Features
from model.training.recipe import Recipe


class Trainer:
    """`network` is the result: the running mean of the weights over about the last epoch.

    Any one step's weights lean to its batch, enough to move the share of posts called fake by a tenth.
    """

    def __init__(self, start: Network, features: Features, groups: Sequence[Group], recipe: Recipe) -> None:
        self.network, self._learner = start.twin().eval(), start.twin().train()
        self.groups, self._features, self._recipe = groups, features, recipe
        self.steps = -(-len(groups) // recipe.batch)
        sizes = Counter(group[0].fake for group in groups)
        self._class_weight = {fake: len(groups) / (2 * size) for fake, size in sizes.items()}
        rates = {
            "always": recipe.learning_rate,
            "slowly": recipe.encoder_learning_rate,
            "in warm-up": recipe.filter_learning_rate,
        }
        stages = [stage for stage in self._learner.stages.values() if not stage.frozen]
        self._optimiser = torch.optim.Adam(
            [{"params": stage.parameters(), "lr": rates[stage.learns]} for stage in stages],
            weight_decay=recipe.weight_decay,
            decoupled_weight_decay=recipe.decay == "decoupled",
            fused=True,
        )

    def warm_up(self, progress: Progress) -> dict[str, torch.Tensor]:
        """The weights of the stages that stand in the way of caching, after their few steps of learning."""
        steps = self._recipe.warm_up_steps
        batches = chain.from_iterable(self._batches(-epoch) for epoch in count())
        for done, posts in enumerate(islice(batches, steps), 1):
            self._step(posts)
            progress("warming up the band filters", done, steps)
        return self._learner.trained_state(only="in warm-up")

    def epoch(self, number: int) -> Iterator[None]:
        """Yields after each step."""
        means, weights = ([*each.trained_state().values()] for each in (self.network, self._learner))
        for done, posts in enumerate(self._batches(number), 1):
            self._step(posts)
            for mean, weight in zip(means, weights, strict=True):
                if mean.is_floating_point():
                    mean.lerp_(weight, 1 / (done if number == 1 else self.steps))
            yield

    def _batches(self, epoch: int) -> Iterator[list[Example]]:
        # Seeded afresh, so that a resumed training goes the way of an unbroken one.
        rng = random.Random(f"{self._recipe.seed} {epoch}")
        torch.manual_seed(rng.getrandbits(32))
        groups = rng.sample(self.groups, len(self.groups))
        for step in range(self.steps):
            yield [self._obscured(rng.choice(group), rng) for group in groups[step :: self.steps]]

    def _obscured(self, post: Example, rng: random.Random) -> Example:
        evidence = post.evidence(self._features.modalities)
        if len(evidence) == 2 and rng.random() < 2 * self._recipe.missing_rate:
            return post.reduced_to([rng.choice(evidence)])
        return post

    def _step(self, posts: Sequence[Example]) -> None:
        # A CPU's fused attention is several times slower backwards, in bf16, than the plain one.
        attention = sdpa_kernel(SDPBackend.MATH) if self._features.device == "cpu" else nullcontext()
        with self._features.half_precision(), attention:
            logits = self._features.compute(self._learner, posts, "logit").float()
        loss = functional.binary_cross_entropy_with_logits(
            logits,
            logits.new_tensor([post.fake for post in posts]),
            logits.new_tensor([self._class_weight[post.fake] for post in posts]),
        )
        if not loss.isfinite():
            raise HoaxwatchError("training diverged: try a lower learning_rate")
        loss.backward()
        self._optimiser.step()
        self._optimiser.zero_grad()

    def state(self) -> dict[str, Any]:
        return {
            "mean": self.network.trained_state(),
            "weights": self._learner.trained_state(),
            "optimiser": self._optimiser.state_dict(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["mean"], strict=False)
        self._learner.load_state_dict(state["weights"], strict=False)
        self._optimiser.load_state_dict(state["optimiser"])
