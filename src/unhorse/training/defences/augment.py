"""Training on texts that fool the model as it is now (A2T; Yoo and Qi, 2021)."""

import math

import numpy as np

from unhorse.audit.campaign import audit
from unhorse.audit.rows import LabelledText
from unhorse.audit.searches.victim import victim_for
from unhorse.errors import UnhorseError
from unhorse.models.neural import NeuralClassifier
from unhorse.settings.training import Settings
from unhorse.text.batches import Encoded
from unhorse.text.texts import Pair
from unhorse.text.threats.threat import Threat
from unhorse.training.defences.defence import Defence, DefenceSetup

_SHARE_ATTACKED = 0.25
_FEWEST_IF_QUICK = 5000


class Augment(Defence):
    swaps = "any"

    def __init__(self, setup: DefenceSetup) -> None:
        super().__init__(setup)
        setup.check_has_swaps(within_budget=True)

    @classmethod
    def check(cls, settings: Settings) -> None:
        if settings.epochs == 1:
            raise UnhorseError("`--defence augment` starts in the second epoch. Give `--epochs 2` or more.")

    def unsettled_epochs(self, epochs: int) -> int:
        return 1

    def extra_rows(self, model: NeuralClassifier, epoch: int, random: np.random.Generator) -> Encoded | None:
        """Return an adversarial copy of some rows, from the second epoch on."""
        if not epoch:
            return None
        texts, labels = self.setup.texts, self.setup.train.labels
        victim = victim_for(model)
        count = math.ceil(_SHARE_ATTACKED * len(texts))
        if victim.is_quick:
            search, queries, count = "hotflip", 200, max(count, _FEWEST_IF_QUICK)
        else:
            search, queries = "guided", 40
        sample = random.permutation(len(texts))[:count]
        rows = [LabelledText(row, texts[row], "", int(labels[row])) for row in sample.tolist()]
        threat = Threat("synonyms", self.setup.constraints, search=search)
        attempts = audit(victim, model.classes, rows, [threat], max_queries=queries).worst
        if not (fooled := [attempt for attempt in attempts if attempt.fooled]):
            return None
        copies = [
            Pair(*one.adversarial_pair) if one.adversarial_pair else one.adversarial or "" for one in fooled
        ]
        return Encoded(model.encode(copies), labels[[attempt.row for attempt in fooled]])
