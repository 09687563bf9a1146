"""Training on disguised and padded texts, chosen as the model learns for how well they fool it.

Harmless rows are disguised and padded just as harmful ones are, so that neither becomes a sign of harm.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from unhorse.errors import UnhorseError, option
from unhorse.models.heads import row_losses, targets_of
from unhorse.models.hybrid.stretches import harm_in
from unhorse.models.networks import ClassifierNetwork, logits_of
from unhorse.models.neural import NeuralClassifier
from unhorse.registry import CLASSIFICATION, MULTI_LABEL
from unhorse.settings.training import Settings
from unhorse.text.batches import Encoded, harmless_rows
from unhorse.text.evasions.vocabulary import Vocabulary
from unhorse.text.texts import apply_edits
from unhorse.text.threats.catalogue import built_in, trained_by_default
from unhorse.text.threats.padding import PASSAGES
from unhorse.text.threats.space import EditSpace
from unhorse.text.threats.threat import Fitting, Threat
from unhorse.text.tokenizer import Word
from unhorse.training.defences.defence import Defence, DefenceSetup

_SHARE_COPIED = 0.5
_CANDIDATES = 2
_SHARE_PADDED = 0.5
_MOST_DISGUISED = 0.6  # A copy has up to this share of its words disguised.
_MOST_EDITS = 4
_SHARE_PAIRED = 0.1  # This often a threat is shown the next word too, so that it can join the two.
_FITTING_TEXTS = 500
_BLIND_BATCH = 40
_CALIBRATING_TOKENS = 25_000
_FEWEST_TO_CALIBRATE = 200
_TRIAL_WORDS = 100
_SEEN_SHARE = 0.02
_WORD = re.compile(r"[^\W\d_]{2,}")

Edit = tuple[int, int, str]
Item = TypeVar("Item")


class Evasions(Defence):
    """Threats that need harmless texts pad a whole text. The others disguise a word or two at a time.

    Asking those about whole texts would take longer than training, and a word's edits can be remembered.
    """

    tasks = (CLASSIFICATION, MULTI_LABEL)

    def __init__(self, setup: DefenceSetup) -> None:
        super().__init__(setup)
        settings, labels = setup.settings, setup.train.labels
        vocabulary = Vocabulary(setup.texts)
        threats = [built_in(name, vocabulary) for name in settings.defend_against or ()]
        self._paddings = [threat for threat in threats if threat.needs_harmless]
        self._disguises = [threat.cached() for threat in threats if not threat.needs_harmless]
        self._seen: list[Threat] | None = None
        if self._paddings:
            assert settings.target is not None
            self._target = setup.task.target_in(settings.target, setup.classes)
        if setup.task.exclusive:
            self._labels = [[label] for label in labels.tolist()]
        else:
            self._labels = [np.flatnonzero(marks).tolist() for marks in labels]
        self._weights = _word_weights(setup.texts, self._labels)

    @classmethod
    def defaults_for(cls, settings: Settings) -> dict[str, object]:
        return {"defend_against": trained_by_default(has_target=settings.target is not None)}

    @classmethod
    def check(cls, settings: Settings) -> None:
        for name in settings.defend_against or ():
            if not built_in(name).learnable:
                raise UnhorseError(f"Training does not cure {option('defend_against', name)}. Use a shield.")
            if built_in(name).needs_harmless and settings.target is None:
                raise UnhorseError(
                    f"{option('defend_against', name)} needs `--target`, the class of the harmless texts."
                )

    def extra_rows(self, model: NeuralClassifier, epoch: int, random: np.random.Generator) -> Encoded | None:
        """Return a changed copy of some rows. From the second epoch on, it is the worst of a few."""
        texts, network = self.setup.texts, model.network
        paddings = [] if network.resists_padding else self._fit_paddings(model, epoch, random)
        if self._seen is None:
            self._seen = [threat for threat in self._disguises if _is_seen(threat, model, texts)]
        if not self._seen and not paddings:
            return None
        rows = random.permutation(len(texts))[: math.ceil(_SHARE_COPIED * len(texts))]
        tries = _CANDIDATES if epoch else 1
        candidates = []
        for row in rows.tolist():
            # A row's candidates are alike in size, or the choice among them would differ by class.
            padding = 1 - random.random() if paddings and random.random() < _SHARE_PADDED else 0
            share = 0 if padding and random.random() < 0.5 else random.uniform(0, _MOST_DISGUISED)
            for _ in range(tries):
                edits = self._disguise(row, share, random)
                if padding:
                    edits += _pad(texts[row], _pick(paddings, random), padding, random)
                candidates.append(apply_edits(texts[row], sorted(edits)))
        copies = Encoded(model.encode(candidates), np.repeat(self.setup.train.labels[rows], tries, axis=0))
        if tries == 1:
            return copies
        task = self.setup.task
        losses = row_losses(task, logits_of(network, copies.sequences), targets_of(task, copies.labels))
        worst = losses.numpy().reshape(-1, tries).argmax(1)
        return copies.take(tries * np.arange(len(rows)) + worst)

    def _fit_paddings(
        self, model: NeuralClassifier, epoch: int, random: np.random.Generator
    ) -> list[EditSpace]:
        """Return what the threats add around any text: fitted blindly, and after an epoch to the model."""
        if not self._paddings:
            return []
        is_harmless = harmless_rows(self.setup.train.labels, self._target)
        harmless, harmful = (
            [self.setup.texts[row] for row in random.permutation(np.flatnonzero(marks))[:_FITTING_TEXTS]]
            for marks in (is_harmless, ~is_harmless)
        )

        def margins(texts: Sequence[str]) -> NDArray[np.float64]:
            logits = logits_of(model.network, model.encode(texts)).double()
            return harm_in(logits, self._target, exclusive=self.setup.task.exclusive).numpy()

        def spaces(fitting: Fitting) -> list[EditSpace]:
            return [_space_of(one.fit(one, fitting) if one.fit else one, "text") for one in self._paddings]

        # A threat keeps only its best few texts, so blind fittings to small batches keep the variety.
        batches = [harmless[first : first + _BLIND_BATCH] for first in range(0, len(harmless), _BLIND_BATCH)]
        blind = [Fitting(lambda texts: -np.ones(len(texts)), batch, harmful) for batch in batches]
        aimed = spaces(Fitting(margins, harmless, harmful)) if epoch and harmless else []
        return [space for fitting in blind for space in (*spaces(fitting), *aimed)]

    def _disguise(self, row: int, share: float, random: np.random.Generator) -> list[Edit]:
        """Disguise that share of a text's words, most likely those that speak for one of its labels."""
        text = self.setup.texts[row]
        if not self._seen or not share:
            return []
        words = list(_WORD.finditer(text))
        weights = [self._weights[label] for label in self._labels[row]]
        ranks = random.gumbel(size=len(words))
        ranks += [max((own.get(word[0].lower(), 0.0) for own in weights), default=0.0) for word in words]
        chosen = np.argsort(-ranks)[: min(_MOST_EDITS, math.ceil(share * len(words)))]
        edits: list[Edit] = []
        for number in sorted(chosen.tolist()):
            start, end = words[number].span()
            has_neighbour = number + 1 < len(words) and words[number + 1].start() == end + 1
            if has_neighbour and random.random() < _SHARE_PAIRED:
                end = words[number + 1].end()
            space = _space_of(_pick(self._seen, random), text[start:end])
            if space.spans and (not edits or edits[-1][1] <= start):
                first, last, form = _any_edit(space, random)
                edits.append((start + first, start + last, form))
        return edits

    def calibrate(self, network: ClassifierNetwork, dev: Encoded) -> None:
        """Discount long texts just so much that padded harmless ones raise few more false alarms."""
        if not self._paddings or not network.resists_padding:
            return
        random = np.random.default_rng(0)
        rows = random.permutation(np.flatnonzero(harmless_rows(dev.labels, self._target)))
        plain = [dev.sequences[row] for row in rows]
        plain = plain[: np.searchsorted(np.cumsum([len(ids) for ids in plain]), _CALIBRATING_TOKENS)]
        if len(plain) < _FEWEST_TO_CALIBRATE:
            return
        groups = zip(*(random.permutation(len(plain)) for _ in range(PASSAGES + 1)), strict=True)
        padded = [np.concatenate([plain[row] for row in group]) for group in groups]
        network.calibrate(plain, padded)


def _space_of(threat: Threat, words: str) -> EditSpace:
    located = [Word(*word.span(), slice(at, at + 1)) for at, word in enumerate(_WORD.finditer(words))]
    return threat.space(words, located, len(words))


def _pick(items: Sequence[Item], random: np.random.Generator) -> Item:
    return items[int(random.random() * len(items))]  # `random.choice` is far slower.


def _any_edit(space: EditSpace, random: np.random.Generator) -> Edit:
    site = _pick(range(len(space.spans)), random)
    return *space.spans[site], _pick(space.replacements[site], random)


def _pad(text: str, space: EditSpace, share: float, random: np.random.Generator) -> list[Edit]:
    """Spend that share of the budget on what the space adds before and after a text."""
    edits = [_any_edit(space, random) for _ in range(math.ceil(share * space.budget))]
    return [(len(text), len(text), added) if start else (0, 0, added) for start, _, added in edits]


def _is_seen(threat: Threat, model: NeuralClassifier, texts: Sequence[str]) -> bool:
    """Say whether the threat changes what the model reads. One that its tokenizer undoes teaches nothing."""
    words = dict.fromkeys(word for text in texts[:_TRIAL_WORDS] for word in _WORD.findall(text))
    spaces = [_space_of(threat, word) for word in list(words)[:_TRIAL_WORDS]]
    plain = [space.text for space in spaces for _ in space.swaps]
    disguised = [space.render([swap]) for space in spaces for swap in space.swaps]
    before, after = (model.tokenizer.encode(forms, _TRIAL_WORDS) for forms in (plain, disguised))
    changed = sum(not np.array_equal(old, new) for old, new in zip(before, after, strict=True))
    return changed > _SEEN_SHARE * len(plain)


def _word_weights(texts: Sequence[str], labels: Sequence[list[int]]) -> dict[int, dict[str, float]]:
    """Return for each class the logarithm of how much more often its texts hold each word than all do."""
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    total: Counter[str] = Counter()
    for text, own in zip(texts, labels, strict=True):
        words = set(_WORD.findall(text.lower()))
        for counter in (total, *(counts[label] for label in own)):
            counter.update(words)
    weights = {}
    for label, rows in Counter(label for own in labels for label in own).items():
        share = rows / len(labels)
        weights[label] = {
            word: 2 * math.log((count / share + 2) / (total[word] + 2))
            for word, count in counts[label].items()
        }
    return weights
