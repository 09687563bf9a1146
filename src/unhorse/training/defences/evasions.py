"""Training on disguised and padded texts, chosen as the model learns for how well they fool it.

Harmless rows are disguised and padded just as harmful ones are, so that neither becomes a sign of harm.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from unhorse.errors import UnhorseError, option
from unhorse.models.heads import row_losses, targets_of
from unhorse.models.hybrid.network import HybridNetwork
from unhorse.models.hybrid.stretches import harm_in, least_power
from unhorse.models.networks import logits_of
from unhorse.models.neural import AnyNetwork, NeuralClassifier
from unhorse.models.starts import Start
from unhorse.registry import CLASSIFICATION, MULTI_LABEL
from unhorse.settings.training import Settings
from unhorse.stats.tasks.task import Array
from unhorse.text.batches import Encoded, Rows, harmless_rows
from unhorse.text.evasions.vocabulary import Vocabulary
from unhorse.text.texts import apply_edits
from unhorse.text.threats.catalogue import built_in, trained_by_default
from unhorse.text.threats.padding import PASSAGES, passage_of, passages_from
from unhorse.text.tokenizer import Word
from unhorse.training.defences.defence import Defence, Setup, carried_rows

_SHARE_COPIED = 0.5
_SHARE_COPIED_WITH_REPAIR = 0.2  # Most disguises leave such a model the same words to read.
_CANDIDATES = 2
_SHARE_PADDED = 0.5
_MOST_DISGUISED = 0.6  # A copy has up to this share of its words disguised.
_SHARE_PAIRED = 0.1  # This often a threat is shown the next word too, so that it can join the two.
_MOST_EDITS = 4
_SCORED_PASSAGES = 500
_CALIBRATING_CHARACTERS, _FEWEST_TO_CALIBRATE = 100_000, 200
_PROBED = 100
_SEEN_SHARE = 0.02
_WORD = re.compile(r"[^\W\d_]{2,}")

Edit = tuple[int, int, str]
Labels = tuple[int, ...]


class Evasions(Defence):
    tasks = (CLASSIFICATION, MULTI_LABEL)

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        settings, labels = setup.settings, setup.train.labels
        self._target = (
            None if settings.target is None else setup.problem.target_in(settings.target, setup.classes)
        )
        names, vocabulary = settings.defend_against or [], Vocabulary(setup.texts)
        threats = [built_in(name, vocabulary) for name in names]
        self._threats = [threat for threat in threats if not threat.needs_harmless]
        pads = any(threat.needs_harmless for threat in threats)
        self._edits: dict[tuple[int, str], list[tuple[int, int, list[str]]]] = {}
        self._seen: list[int] | None = None
        self._harmless = self._harmless_among(labels) if pads else np.zeros(0, int)
        self._labels = [tuple(map(int, [one] if labels.ndim == 1 else np.flatnonzero(one))) for one in labels]
        self._weights = _word_weights(setup.texts, self._labels)

    def _harmless_among(self, labels: Array) -> Rows:
        assert self._target is not None
        return np.flatnonzero(harmless_rows(labels, self._target))

    @classmethod
    def defaults_for(cls, settings: Settings) -> dict[str, object]:
        return {"defend_against": trained_by_default(has_target=settings.target is not None)}

    @classmethod
    def check(cls, settings: Settings) -> None:
        for name in settings.defend_against or ():
            if built_in(name).needs_harmless and settings.target is None:
                raise UnhorseError(
                    f"{option('defend_against', name)} needs `--target`, the class of the harmless texts."
                )

    @classmethod
    def adapted(cls, start: Start, texts: list[str]) -> Start:
        return start.folded(texts)

    def rows(
        self,
        network: AnyNetwork,
        train: Encoded,
        epoch: int,
        random: np.random.Generator,
        carried: dict[str, Tensor],
    ) -> Encoded:
        """Add a changed copy of some rows. From the second epoch on, it is the worst of a few."""
        (own_random,) = random.spawn(1)  # A resumed epoch draws nothing, and other defences must not notice.
        return carried_rows(train, carried, "evasions/", lambda: self._copies(network, epoch, own_random))

    def calibrate(self, network: AnyNetwork, dev: Encoded) -> None:
        """Discount long texts just so much that padded harmless ones raise few more false alarms."""
        if not isinstance(network, HybridNetwork) or (stretches := network.stretches) is None:
            return
        random = np.random.default_rng(0)
        plain = [dev.sequences[row] for row in random.permutation(self._harmless_among(dev.labels))]
        plain = plain[: np.searchsorted(np.cumsum([len(ids) for ids in plain]), _CALIBRATING_CHARACTERS)]
        if len(plain) < _FEWEST_TO_CALIBRATE:
            return
        space = self.setup.classifier(network).encode([" "])[0]
        groups = zip(*(random.permutation(len(plain)) for _ in range(PASSAGES + 1)), strict=True)
        padded = [np.concatenate([ids for row in group for ids in (plain[row], space)]) for group in groups]

        def harm(power: int) -> Tensor:
            network.power.fill_(power)
            return stretches.harm(logits_of(network, plain + padded))

        network.power.fill_(least_power(*np.split(torch.stack([harm(0), harm(1)]).numpy(), 2, axis=1)))

    def _copies(self, network: AnyNetwork, epoch: int, random: np.random.Generator) -> Encoded:
        texts, labels, model = (
            self.setup.texts,
            self.setup.train.labels,
            self.setup.classifier(network.eval()),
        )
        # A network that scores stretches of a text resists padding without being trained on it.
        repairs = isinstance(network, HybridNetwork)
        is_immune = repairs and network.stretches is not None
        pools = [] if is_immune else self._passages(model, epoch, random)
        if self._seen is None:
            self._seen = [threat for threat in range(len(self._threats)) if self._is_seen(threat, model)]
        if not self._seen and not pools:
            network.train()
            return Encoded([], labels[:0])
        share_copied = _SHARE_COPIED_WITH_REPAIR if repairs else _SHARE_COPIED
        rows = random.permutation(len(texts))[: math.ceil(share_copied * len(texts))]
        tries = _CANDIDATES if epoch else 1
        candidates = []
        for row in rows.tolist():
            # A row's candidates are alike in size, or the choice among them would differ by class.
            padding = (
                int(random.integers(1, PASSAGES + 1)) if pools and random.random() < _SHARE_PADDED else 0
            )
            share = random.uniform(0, _MOST_DISGUISED) if not padding or random.random() < 0.5 else 0
            for _ in range(tries):
                edits = self._disguises(texts[row], self._labels[row], share, random)
                if padding:
                    edits += _padding(texts[row], pools[random.integers(len(pools))], padding, random)
                candidates.append(apply_edits(texts[row], sorted(edits)))
        copies = Encoded(model.encode(candidates), np.repeat(labels[rows], tries, axis=0))
        if tries > 1:
            logits, problem = logits_of(network, copies.sequences), self.setup.problem
            losses = row_losses(problem, logits, targets_of(problem, copies.labels)).numpy()
            worst = losses.reshape(-1, tries).argmax(1)
            copies = copies.take(tries * np.arange(len(rows)) + worst)
        network.train()
        return copies

    def _is_seen(self, threat: int, model: NeuralClassifier) -> bool:
        """Return whether the threat changes what the model reads. One that folding undoes teaches nothing."""
        words = dict.fromkeys(word for text in self.setup.texts[:_PROBED] for word in _WORD.findall(text))
        pairs = [
            (word, word[:first] + form + word[last:])
            for word in list(words)[:_PROBED]
            for first, last, forms in self._offered(threat, word)
            for form in forms
        ]
        plain, changed = (model.tokenizer.encode([one[side] for one in pairs], _PROBED) for side in (0, 1))
        return len(pairs) - sum(map(np.array_equal, plain, changed)) > _SEEN_SHARE * len(pairs)

    def _passages(self, model: NeuralClassifier, epoch: int, random: np.random.Generator) -> list[list[str]]:
        """Return some harmless texts to pad with, and then those of them that an attacker would choose."""
        texts = [self.setup.texts[row] for row in random.permutation(self._harmless)[:_SCORED_PASSAGES]]
        pools = [list(filter(None, map(passage_of, texts)))]
        if epoch and texts:
            assert self._target is not None
            logits = logits_of(model.network, model.encode(texts)).double()
            harm = harm_in(logits, self._target, exclusive=self.setup.problem.exclusive)
            pools.append(passages_from(texts, (-harm).tolist()))
        return [pool for pool in pools if pool]

    def _disguises(self, text: str, labels: Labels, share: float, random: np.random.Generator) -> list[Edit]:
        """Disguise that share of the words, most likely those that speak for a label of the text."""
        if not self._seen or not share:
            return []
        words, weights = list(_WORD.finditer(text)), [self._weights[label] for label in labels]
        ranks = random.gumbel(size=len(words))
        ranks += [max((own.get(word[0].lower(), 0.0) for own in weights), default=0.0) for word in words]
        chosen = np.sort(np.argsort(-ranks)[: min(_MOST_EDITS, math.ceil(share * len(words)))]).tolist()
        edits: list[Edit] = []
        for number, (threat, paired, site, form) in zip(
            chosen, random.random((len(chosen), 4)).tolist(), strict=True
        ):
            start, end = words[number].span()
            if paired < _SHARE_PAIRED and number + 1 < len(words) and words[number + 1].start() == end + 1:
                end = words[number + 1].end()
            offered = self._offered(self._seen[int(threat * len(self._seen))], text[start:end])
            if offered and (not edits or edits[-1][1] <= start):
                first, last, forms = offered[int(site * len(offered))]
                edits.append((start + first, start + last, forms[int(form * len(forms))]))
        return edits

    def _offered(self, threat: int, words: str) -> list[tuple[int, int, list[str]]]:
        """Ask the threat about a word or two. Asking about whole texts would take longer than training."""
        if (threat, words) not in self._edits:
            located = [Word(*word.span(), slice(at, at + 1)) for at, word in enumerate(_WORD.finditer(words))]
            space = self._threats[threat].space(words, located, len(words))
            self._edits[threat, words] = [
                (*span, forms) for span, forms in zip(space.spans, space.replacements, strict=True)
            ]
        return self._edits[threat, words]


def _padding(text: str, pool: Sequence[str], count: int, random: np.random.Generator) -> list[Edit]:
    passages = [pool[number] for number in random.integers(len(pool), size=count)]
    split = random.integers(count + 1)
    before, after = (
        "".join(f"{one} " for one in passages[:split]),
        "".join(f" {one}" for one in passages[split:]),
    )
    return [(0, 0, before), (len(text), len(text), after)]


def _word_weights(texts: Sequence[str], labels: Sequence[Labels]) -> dict[int, dict[str, float]]:
    """Return for each class the logarithm of how much more often its texts hold each word than all do."""
    rows = Counter(label for own in labels for label in own)
    counts: dict[int, Counter[str]] = {label: Counter() for label in rows}
    total: Counter[str] = Counter()
    for text, own in zip(texts, labels, strict=True):
        words = set(_WORD.findall(text.lower()))
        for counter in (total, *(counts[label] for label in own)):
            counter.update(words)
    shares = {label: count / len(labels) for label, count in rows.items()}
    return {
        label: {
            word: 2 * math.log((count / shares[label] + 2) / (total[word] + 2))
            for word, count in held.items()
        }
        for label, held in counts.items()
    }
