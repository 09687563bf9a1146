"""Training on texts that fool the model as it is now (A2T; Yoo and Qi, 2021)."""

import math

import numpy as np
from torch import Tensor

from unhorse.audit.campaign import audit
from unhorse.audit.rows import LabelledText
from unhorse.audit.searches.victim import victim_for
from unhorse.errors import UnhorseError
from unhorse.models.neural import AnyNetwork
from unhorse.settings.training import Settings
from unhorse.text.batches import Encoded
from unhorse.text.texts import Pair
from unhorse.text.threats.threat import Threat
from unhorse.training.defences.defence import Defence, Setup, carried_rows

_SHARE_ATTACKED = 0.25
_FEWEST_IF_QUICK = 5000


class Augment(Defence):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        setup.check_has_swaps(within_budget=True)

    @classmethod
    def check(cls, settings: Settings) -> None:
        if settings.epochs == 1:
            raise UnhorseError("`--defence augment` starts in the second epoch. Give `--epochs 2` or more.")

    def unsettled_epochs(self, epochs: int) -> int:
        return 1

    def rows(
        self,
        network: AnyNetwork,
        train: Encoded,
        epoch: int,
        random: np.random.Generator,
        carried: dict[str, Tensor],
    ) -> Encoded:
        """Add an adversarial copy of some rows, from the second epoch on."""
        if not epoch:
            return train
        return carried_rows(train, carried, "", lambda: self._adversarial_copies(network, random))

    def _adversarial_copies(self, network: AnyNetwork, random: np.random.Generator) -> Encoded:
        texts, labels, model = (
            self.setup.texts,
            self.setup.train.labels,
            self.setup.classifier(network.eval()),
        )
        victim = victim_for(model)
        search, queries, fewest = ("hotflip", 200, _FEWEST_IF_QUICK) if victim.is_quick else ("guided", 40, 0)
        threat = Threat("synonyms", self.setup.constraints, search=search)
        sample = random.permutation(len(texts))[: max(math.ceil(_SHARE_ATTACKED * len(texts)), fewest)]
        rows = [LabelledText(row, texts[row], "", int(labels[row])) for row in sample.tolist()]
        attempts = audit(victim, model.classes, rows, [threat], max_queries=queries).worst
        network.train()
        fooled = [attempt for attempt in attempts if attempt.outcome == "fooled"]
        copies = [
            Pair(*hit.adversarial_pair) if hit.adversarial_pair else hit.adversarial or "" for hit in fooled
        ]
        return Encoded(model.encode(copies) if copies else [], labels[[hit.row for hit in fooled]])
