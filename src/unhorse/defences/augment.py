"""Training on texts that fool the model as it is now (A2T; Yoo and Qi, 2021)."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from unhorse.attacks.built_in import BuiltInVictim, victim_for
from unhorse.attacks.runner import LabelledText, Runner, in_batches
from unhorse.data.batches import Encoded
from unhorse.data.examples import Pair
from unhorse.errors import UnhorseError
from unhorse.models.neural import AnyNetwork, NeuralClassifier
from unhorse.threats.constraints import WordConstraints

_SHARE_ATTACKED = 0.25
_FEWEST_IF_QUICK = 5000


@dataclass(frozen=True)
class Augment:
    rules: WordConstraints
    texts: list[str]
    """Those of the training rows."""
    classifier: Callable[[AnyNetwork], NeuralClassifier]

    def added(
        self, network: AnyNetwork, train: Encoded, random: np.random.Generator, kept: dict[str, Tensor]
    ) -> Encoded:
        """`train`, and an adversarial copy of some rows. They are found once, and then stay in `kept`."""
        if "labels" not in kept:
            found = self._found(network, train, random)
            ids, ends = (
                np.concatenate([np.zeros(0, np.int32), *found.sequences]),
                np.cumsum([len(one) for one in found.sequences], dtype=int),
            )
            kept |= {
                "ids": torch.from_numpy(ids),
                "ends": torch.from_numpy(ends),
                "labels": torch.from_numpy(found.labels),
            }
        ids, ends, labels = (kept[name].cpu().numpy() for name in ("ids", "ends", "labels"))
        return Encoded(train.sequences + np.split(ids, ends)[:-1], np.append(train.labels, labels))

    def _found(self, network: AnyNetwork, train: Encoded, random: np.random.Generator) -> Encoded:
        model = self.classifier(network.eval())
        victim = victim_for(model)
        quick = isinstance(victim, BuiltInVictim)
        search, queries = ("hotflip", 200) if quick else ("guided", 40)
        runner = Runner(victim, model.classes, self.rules, [], search, queries, None, 0)
        sample = random.permutation(len(train))[
            : max(math.ceil(_SHARE_ATTACKED * len(train)), _FEWEST_IF_QUICK * quick)
        ].tolist()
        rows = [LabelledText(row, self.texts[row], "", int(train.labels[row])) for row in sample]
        attempts = [one for part in in_batches(rows, victim) for one in runner.attempts(part)]
        network.train()
        if failed := [one for one in attempts if one.failed]:
            raise UnhorseError(f"--defence augment could not attack a training text: {failed[0].reason}.")
        fooled = [one for one in attempts if one.outcome == "fooled"]
        texts = [
            Pair(*one.adversarial_pair) if one.adversarial_pair else one.adversarial or "" for one in fooled
        ]
        return Encoded(model.encode(texts) if texts else [], train.labels[[one.row for one in fooled]])
