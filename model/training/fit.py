"""The training loop: networks for the folds, which settle the number of epochs, then one for all posts."""

import copy
import random
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import torch
from sklearn.metrics import roc_auc_score

from model.networks.novelty import Novelty
from model.networks.stages import Network
from model.training.checkpoint import Checkpoint
from model.training.examples import Group, Progress, flat, thinned, weights
from model.training.features import Features
from model.training.predictions import outputs
from model.training.recipe import Recipe
from model.training.splits import Fold
from model.training.trainer import Trainer

POSTS_PER_GROUP = 4
"""Enough to compare epochs by, and to learn what is familiar from."""
FAMILIAR_POSTS = 4096


@dataclass(frozen=True)
class Fitting:
    features: Features
    recipe: Recipe
    checkpoint: Checkpoint
    progress: Progress

    def warmed_up(self, start: Network, groups: Sequence[Group]) -> Network:
        """`start`, its warm-up stages frozen once they have learnt from `groups`, if there are any."""
        network = start.twin()
        if groups and self.recipe.warm_up_steps and start.trained_state(only="in warm-up"):
            if "warm-up" not in self.checkpoint.state:
                trainer = Trainer(start, self.features, groups, self.recipe)
                self.checkpoint.update("warm-up", trainer.warm_up(self.progress))
            network.load_state_dict(self.checkpoint.state["warm-up"], strict=False)
        network.freeze("in warm-up")
        return network.eval()

    def cross_validate(self, start: Network, folds: Sequence[Fold]) -> tuple[list[Network], int]:
        """Each fold's network at the epoch that is best for all of them together, and that epoch.

        Were each to stop at its own best, its held-out posts would flatter it.
        """
        trainers = [Trainer(start, self.features, fold.training, self.recipe) for fold in folds]
        held_out = [thinned(fold.held_out, POSTS_PER_GROUP) for fold in folds]
        state = self._resume("folds", trainers)
        while state["epoch"] < min(self.recipe.epochs, state["best_epoch"] + self.recipe.patience):
            best = f", best held-out AUC {state['auc']:.3f}" if state["epoch"] else ""
            state = self._epoch(state, trainers, f"epoch {state['epoch'] + 1}{best}")
            if (auc := self._auc([trainer.network for trainer in trainers], held_out)) > state["auc"]:
                best_weights = copy.deepcopy([trainer.network.trained_state() for trainer in trainers])
                state |= {"auc": auc, "best_epoch": state["epoch"], "best": best_weights}
            self.checkpoint.update("folds", state)
        for trainer, trained in zip(trainers, state["best"], strict=True):
            trainer.network.load_state_dict(trained, strict=False)
        return [self._familiarised(trainer) for trainer in trainers], state["best_epoch"]

    def refit(self, start: Network, groups: Sequence[Group], epochs: int) -> Network:
        self.checkpoint.state["folds"]["trainers"] = []  # They are done, and large.
        trainer = Trainer(start, self.features, groups, self.recipe)
        state = self._resume("all", [trainer])
        while state["epoch"] < epochs:
            state = self._epoch(state, [trainer], f"all posts, epoch {state['epoch'] + 1} of {epochs}")
            self.checkpoint.update("all", state)
        return self._familiarised(trainer)

    def _resume(self, phase: str, trainers: Sequence[Trainer]) -> dict[str, Any]:
        state = self.checkpoint.state.get(phase, {"epoch": 0, "best_epoch": 0, "auc": -1.0, "trainers": []})
        for trainer, saved in zip(trainers, state["trainers"], strict=False):
            trainer.restore(saved)
        return cast(dict[str, Any], state)

    def _epoch(self, state: dict[str, Any], trainers: Sequence[Trainer], title: str) -> dict[str, Any]:
        steps = (step for trainer in trainers for step in trainer.epoch(state["epoch"] + 1))
        for done, _ in enumerate(steps, 1):
            self.progress(title, done, sum(trainer.steps for trainer in trainers))
        return state | {"epoch": state["epoch"] + 1, "trainers": [trainer.state() for trainer in trainers]}

    def _auc(self, networks: Sequence[Network], held_out: Sequence[list[Group]]) -> float:
        """The mean of the folds. Pooled, it would mostly show how far apart their logits lie."""
        with self.features.half_precision():
            folds = [
                (groups, outputs(self.features, network, flat(groups), "logit").float())
                for network, groups in zip(networks, held_out, strict=True)
            ]
        pooled = [group for groups in held_out for group in groups], torch.cat([each for _, each in folds])
        mixed = [fold for fold in folds if len({group[0].fake for group in fold[0]}) == 2] or [pooled]
        aucs = [
            roc_auc_score([post.fake for post in flat(groups)], logits, sample_weight=weights(groups))
            for groups, logits in mixed
        ]
        return statistics.fmean(aucs, [len(groups) for groups, _ in mixed])

    def _familiarised(self, trainer: Trainer) -> Network:
        """Tells the trainer's network what its posts are like."""
        network = trainer.network
        torch.manual_seed(self.recipe.seed)
        for modality in self.features.modalities:
            groups = thinned(trainer.groups, 1 if modality == "image" else POSTS_PER_GROUP)
            posts = [post for group in groups for post in group if post.evidence([modality])]
            if posts and (stage := network.stages.get(f"{modality}_novelty")):
                posts = random.Random(0).sample(posts, min(len(posts), FAMILIAR_POSTS))
                cast(Novelty, stage.module).fit(outputs(self.features, network, posts, *stage.reads))
        return network
