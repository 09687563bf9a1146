"""The provable models' defaults, and their starts: features, with weights from the classes' counts."""

import math
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from statistics import median

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import rel_entr
from torch import Tensor

from unhorse.errors import UnhorseError, option
from unhorse.models.kinds import ModelKind
from unhorse.models.networks import ClassifierNetwork, logits_of
from unhorse.models.neural import restore_classifier
from unhorse.models.provable import monotone, votes
from unhorse.models.provable.exact import ExactNetwork, Index
from unhorse.models.provable.tokenizers import (
    FEWEST_WORDS,
    GAP,
    UNLIMITED,
    SingleCharacters,
    SpacedWords,
    is_segmented,
)
from unhorse.models.starts import (
    FEWEST_TEXTS,
    VECTORS,
    BuiltInStart,
    TrainingTexts,
    class_shares,
    nothing_to_learn,
    sample_rows,
)
from unhorse.notes import Note
from unhorse.settings.training import Recipe, Settings
from unhorse.text.batches import Encoded, pad, scoring_batches
from unhorse.text.folding import LEET, folding_table, native_characters
from unhorse.text.texts import SEPARATOR, Pair
from unhorse.text.tokenizer import SPECIAL

Counts = NDArray[np.float32]

_PRETRAINING = ("embeddings", "init", "preset", "pretraining")
_LAYERS = ("embedding_size", "hidden_size", "dropout", "embedding_dropout")
_MOST_EDITS = 14
_MOST_WEIGHTS = 600_000
_MOST_WINDOWS = 60_000
_SAMPLED_CHARACTERS = 1.5e6  # More text would hardly change which windows are chosen.
_WORD_SHARPNESS, _PAIR_SHARPNESS = 5.0, 3.0
_PRIOR_TEXTS = 2
_BIAS_TEXTS = 1000
_BETWEEN_LETTERS = "-_*/·'~|,+•."
_WINDOW_SLOPE, _WINDOW_OFFSET = 0.5, -1.5


def votes_start(recipe: Recipe, data: TrainingTexts) -> BuiltInStart:
    """Start from naive Bayes, so sharpened that most words vote with all that they have."""
    assert recipe.edits is not None
    texts = data.labelled
    labels = data.encoded_labels(recipe.task)
    classes = len(data.classes)
    if median(len(text.split()) for text in texts) < FEWEST_WORDS:
        sentence = (
            "Most texts have fewer than three words between whitespace, and each word has only one "
            "vote. If the language is written without spaces, put them between its words first."
        )
        data.notes.append(Note("unspaced_texts", sentence))
    whole_runs = is_segmented(texts)
    every = SpacedWords.fit(texts, whole_runs=whole_runs)
    train = Encoded(every.encode(texts), labels)
    tokens, counts = _count_by_class(train, classes, lambda ids: ids * (ids > GAP), recipe.vocabulary_size)
    if not len(tokens):
        raise nothing_to_learn("word")
    # A word stands for its token with the lowest id, so those that say most about the class come first.
    information = rel_entr(*class_shares(counts, 5 * _PRIOR_TEXTS)).sum(1)
    ranked = [every.words[token] for token in tokens[np.argsort(-information)]]
    tokenizer = SpacedWords.knowing(ranked, whole_runs=whole_runs)
    renumbered = tokenizer.ids_of(every.words)
    size = len(tokenizer.words)
    train = replace(train, sequences=[renumbered[ids] for ids in train.sequences])

    def words_and_pairs(ids: Tensor) -> Tensor:
        words = votes.nominees(ids)[0]
        return torch.cat([words, votes.pair_keys(words, size)], 1)

    keys, counts = _count_by_class(train, classes, words_and_pairs, size + _MOST_WEIGHTS // classes)
    ratios = _log_ratios(counts)
    is_word = keys < size
    ratios -= (ratios.max(1, keepdims=True) + ratios.min(1, keepdims=True)) / 2
    words = np.zeros((size, classes), np.float32)
    pairs = _PAIR_SHARPNESS * ratios[~is_word]
    words[keys[is_word]] = _WORD_SHARPNESS * ratios[is_word]
    weights = {
        VECTORS: torch.from_numpy(words),
        "pairs": torch.cat([torch.zeros(1, classes), torch.from_numpy(pairs)]),
        "bias": torch.tensor(np.log(np.bincount(labels, minlength=classes) + 1)).float(),
        **Index.of(keys[~is_word]).state_dict(prefix="index."),
    }
    sizes = votes.Sizes(size, int((~is_word).sum()), classes, recipe.edits)
    return BuiltInStart(tokenizer, votes.VotesNetwork, sizes, weights)


def monotone_start(recipe: Recipe, data: TrainingTexts) -> BuiltInStart:
    """Start from the windows that some harmful class has more often than the harmless one."""
    if recipe.target not in data.classes:
        raise UnhorseError(
            f"{option('model', recipe.model)} needs the harmless class as `--target`. "
            f"The classes are {data.classes[:20]}."
        )
    texts = data.labelled
    labels = data.encoded_labels(recipe.task)
    classes = len(data.classes)
    target = data.classes.index(recipe.target)
    tokenizer = SingleCharacters.fit(texts)
    pairs = isinstance(texts[0], Pair)
    views = monotone.Views(len(tokenizer.words), pairs=pairs)
    native = native_characters(texts)
    views.codes[:, len(SPECIAL) :] = _codes(tokenizer.words[len(SPECIAL) :], native)
    drawn = sample_rows(list(map(len, texts)), _SAMPLED_CHARACTERS)
    sample = Encoded(tokenizer.encode([texts[row] for row in drawn]), labels[drawn])
    keys, counts = _count_by_class(sample, classes, lambda ids: views(ids).flatten(1), None)
    ratios = _log_ratios(counts)
    ratios -= ratios[:, target, None].copy()
    evidence = (ratios.clip(0) ** 2 * counts).sum(1)
    chosen = np.argsort(-evidence, kind="stable")[: min(_MOST_WINDOWS, (evidence > 0).sum())]
    if not len(chosen):
        raise nothing_to_learn("piece of harmful text")
    starting = torch.from_numpy(_WINDOW_SLOPE * ratios[chosen] + _WINDOW_OFFSET)
    weights = {
        VECTORS: torch.cat([torch.zeros(1, classes), starting]),
        "bias": torch.zeros(classes),
        **Index.of(keys[chosen]).state_dict(prefix="index."),
        **views.state_dict(prefix="views."),
    }
    sizes = monotone.Sizes(len(tokenizer.words), len(chosen), classes, target, pairs)
    start = BuiltInStart(tokenizer, monotone.MonotoneNetwork, sizes, weights)
    weights["bias"] = _halfway_bias(start.build(), sample.take(np.arange(len(sample))[:_BIAS_TEXTS]), target)
    return start


def _halfway_bias(network: ClassifierNetwork, sample: Encoded, target: int) -> Tensor:
    """Return the bias that puts each class's boundary halfway between its texts and the harmless ones."""
    logits, labels = logits_of(network, sample.sequences), torch.from_numpy(sample.labels)
    sums = torch.zeros(network.classes, network.classes).index_add_(0, labels, logits - logits[:, [target]])
    means = sums / (labels.bincount(minlength=network.classes)[:, None] + 1)
    return -(means.diagonal() + means[target]) / (2 * monotone.BIAS_SCALE)


def _codes(alphabet: Sequence[str], native: set[str]) -> Tensor:
    """Give each character its code in each view: the letters alone, the shape, and the plain text."""
    leet = {sign: letter for sign, letter in LEET.items() if sign not in _BETWEEN_LETTERS}
    folded = folding_table(native)
    numbers: dict[str, int] = {}

    def code(seen: str, *, runs: bool) -> int:
        even = 2 * numbers.setdefault(seen, len(numbers) + 2)  # Lower codes have their own meanings.
        return even + 1 if runs else even

    def codes(character: str) -> list[int]:
        if character == SEPARATOR.strip():
            return [monotone.BETWEEN_HALVES] * len(monotone.WIDTHS)
        if unicodedata.combining(character):  # The other views see a word alike with and without its marks.
            return [0, 0, code(character, runs=True)]
        plain = folded.get(character, character).lower()
        is_letter = unicodedata.category(plain[0])[0] in "LM"
        is_gap = plain in f" {_BETWEEN_LETTERS}"
        letter = leet.get(plain, plain).replace("l", "i")
        shape = "0" if plain.isdigit() else plain
        if is_letter:
            shape = "a"
        return [
            code(letter, runs=True) if is_letter or plain in leet else 0,
            0 if is_gap else code(shape, runs=shape != "0"),
            monotone.SPACE if plain == " " else code(plain, runs=not plain.isdigit()),
        ]

    return torch.tensor([codes(character) for character in alphabet]).T


def _count_by_class(
    train: Encoded, classes: int, keys_of: Callable[[Tensor], Tensor], most: int | None
) -> tuple[NDArray[np.int64], Counts]:
    """Return the commonest nonzero keys that are in several texts, and those texts' counts by class."""
    held = []
    for rows in scoring_batches(train.sequences, ExactNetwork.tokens_at_once):
        keys = np.sort(keys_of(torch.from_numpy(pad(train.sequences, rows))).numpy())
        held.append((keys * classes + train.labels[rows, None])[np.diff(keys, prepend=0) != 0])
    with_class, texts = np.unique(np.concatenate(held), return_counts=True)
    keys, numbers = np.unique(with_class // classes, return_inverse=True)
    totals = np.bincount(numbers, texts)
    chosen = np.argsort(-totals, kind="stable")[: (totals >= FEWEST_TEXTS).sum()][:most]
    places = np.full(len(keys), len(chosen))
    places[chosen] = np.arange(len(chosen))
    counts = np.zeros((len(chosen) + 1, classes), np.float32)
    counts[places[numbers], with_class % classes] = texts
    return keys[chosen], counts[:-1]


def _log_ratios(counts: Counts) -> Counts:
    """Return the logarithm of how often each class has each feature, apart from how common the class is."""
    _, prior = class_shares(counts, _PRIOR_TEXTS)
    return np.asarray(np.log(counts / prior + _PRIOR_TEXTS * counts.shape[1]))


def _check(settings: Settings) -> None:
    if settings.max_length not in (None, UNLIMITED):
        raise UnhorseError(
            f"{option('model', settings.model)} reads all of a text, or an attacker could push words past "
            "the limit. Leave out `--max-length`."
        )


def _schedule(settings: Settings, rows: int, *, steps: int, rate: float) -> dict[str, object]:
    """Return the learning rates, and a batch size and a number of epochs that come to about so many steps."""
    batch_size = settings.batch_size or min(128, max(16, rows // 100))
    return {
        "batch_size": batch_size,
        "epochs": min(30, max(2, round(steps * batch_size / rows))),
        "max_length": UNLIMITED,
        "learning_rate": rate,
        "embedding_learning_rate": rate,
    }


def _votes_defaults(settings: Settings, texts: Sequence[str], _: Sequence[str]) -> dict[str, object]:
    words = median(len(text.split()) for text in texts)
    edits = min(_MOST_EDITS, max(1, round(math.sqrt(words))))
    return _schedule(settings, len(texts), steps=400, rate=0.03) | {"edits": edits, "vocabulary_size": 50_000}


def _monotone_defaults(settings: Settings, texts: Sequence[str], _: Sequence[str]) -> dict[str, object]:
    return _schedule(settings, len(texts), steps=500, rate=0.05)


VOTES = ModelKind(
    proves=True,
    defaults=_votes_defaults,
    start=votes_start,
    restore=partial(restore_classifier, votes.VotesNetwork, votes.Sizes, SpacedWords),
    refused_settings=[*_PRETRAINING, *_LAYERS],
    own_settings=["edits"],
    check=_check,
)
MONOTONE = ModelKind(
    proves=True,
    defaults=_monotone_defaults,
    start=monotone_start,
    restore=partial(restore_classifier, monotone.MonotoneNetwork, monotone.Sizes, SingleCharacters),
    refused_settings=[*_PRETRAINING, *_LAYERS, "vocabulary_size"],
    own_settings=["target"],
    check=_check,
)
