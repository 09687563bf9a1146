"""The hybrid as a kind of model: its defaults, and its start, perhaps from an earlier model's weights."""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch

from unhorse.errors import UnhorseError, option
from unhorse.files import user_path
from unhorse.models.encoders.word_vectors import (
    check_coverage,
    read_embeddings,
    vectors_for,
)
from unhorse.models.hybrid.linear import linear_part, new_words
from unhorse.models.hybrid.network import HybridNetwork, Sizes
from unhorse.models.hybrid.spelling import Speller, loose_spellings
from unhorse.models.hybrid.stretches import Stretches
from unhorse.models.kinds import DROPOUTS, ModelKind, sizes_of_init
from unhorse.models.neural import NeuralClassifier
from unhorse.models.starts import VECTORS, BuiltInStart, TrainingTexts, nothing_to_learn, settings_for
from unhorse.models.storage import Stored, reading_model
from unhorse.registry import CLASSIFICATION, MULTI_LABEL, TASKS
from unhorse.runtime.machine import CPU
from unhorse.settings.training import Recipe, Settings
from unhorse.stats.tasks.task import task_in
from unhorse.text.batches import Encoded
from unhorse.text.characters import RESERVED, Characters

_FEWEST_STEPS, _FEWEST_EPOCHS = 150, 6
_MOST_DIGITS_LEARNT = 2


def _check(settings: Settings) -> None:
    if settings.pretraining == "lm":
        raise UnhorseError("`--pretraining lm` is not for `--model hybrid`. Leave it out.")


def _defaults(settings: Settings, texts: Sequence[str], unlabelled: Sequence[str]) -> dict[str, object]:
    batch_size = settings.batch_size or min(64, max(8, len(texts) // 24))
    defaults: dict[str, object] = {
        "epochs": min(30, max(_FEWEST_EPOCHS, round(_FEWEST_STEPS * batch_size / len(texts)))),
        "patience": 2,
        "max_length": 20_000,
        "batch_size": batch_size,
        "learning_rate": 0.004,
        "embedding_learning_rate": 0.008,
        "embedding_size": 48,
        "hidden_size": 64,
        "dropout": 0.2,
        "embedding_dropout": 0.25,
        "vocabulary_size": 20_000,
    }
    if settings.init is None:
        return defaults
    return defaults | sizes_of_init(settings, _read_init(settings.init).config["architecture"])


def _start(recipe: Recipe, data: TrainingTexts) -> BuiltInStart:
    """Make the start. All that the model of `--init` knows keeps its place."""
    earlier, earlier_tokenizer = _earlier_model(recipe, data.classes)
    labels = data.encoded_labels(recipe.task)
    target = None if recipe.target is None else TASKS[recipe.task]().target_in(recipe.target, data.classes)

    tokenizer = Characters.learn(data.texts, earlier_tokenizer)
    heads = (tokenizer.head(text, recipe.max_length) for text in data.texts)
    words_by_text = [list(dict.fromkeys(map(sys.intern, tokenizer.cut(text)))) for text in heads]
    counts = Counter(word for words in words_by_text for word in words)
    known = set(tokenizer.known)
    candidates = Counter({word: n for word, n in counts.items() if word not in known and _is_learnt(word)})
    assert recipe.vocabulary_size is not None
    room = recipe.vocabulary_size - len(known)
    words = [*tokenizer.known, *new_words(words_by_text, labels, candidates, room, target)]
    if not words:
        raise nothing_to_learn("word")
    tokenizer = replace(tokenizer, known=words)
    total = max(1, counts.total())
    speller = Speller.of(tokenizer, [max(1, counts[word]) / total for word in words])

    sequences = speller.word_ids(tokenizer.encode(data.texts, recipe.max_length))
    given = read_embeddings(recipe.embeddings, words, len(words))
    if recipe.embeddings is not None:
        data.notes.extend(check_coverage(recipe, {word: counts[word] for word in words}, given))
    vectors = torch.from_numpy(vectors_for(given, [""] * RESERVED + words, sequences, recipe.embedding_size))
    weights = {}
    if earlier is not None:
        weights = dict(earlier.state_dict())
        # The new words' vectors were learnt on other axes, so they start short.
        vectors = torch.cat([weights[VECTORS], 0.1 * vectors[earlier.architecture.words :]])
    train = Encoded(sequences[: len(labels)], labels)
    earlier_linear = earlier.linear if earlier else None
    linear = linear_part(train, loose_spellings(words), len(data.classes), earlier_linear)
    weights |= speller.state_dict(prefix="speller.") | linear.state_dict(prefix="linear.")
    weights[VECTORS] = vectors
    sizes = Sizes(
        characters=len(tokenizer.words),
        words=speller.words,
        word_slots=speller.slots,
        pairs=len(linear.pairs),
        pair_slots=linear.slots,
        classes=len(data.classes),
        **settings_for(Sizes, recipe),
    )
    against_padding = {} if target is None else {"stretches": Stretches.for_rows(train, target)}
    network = partial(HybridNetwork, features=linear.features)
    return BuiltInStart(tokenizer, network, sizes, weights, against_padding)


def _is_learnt(word: str) -> bool:
    """Say whether a word gets a vector. A starred one is repaired, and a long number read by its length."""
    return "*" not in word[1:] and sum(map(str.isdigit, word)) <= _MOST_DIGITS_LEARNT


def _earlier_model(recipe: Recipe, classes: list[str]) -> tuple[HybridNetwork | None, Characters | None]:
    """Return the network and the tokenizer of `--init`, which must be for the same task and classes."""
    if recipe.init is None:
        return None, None
    stored = _read_init(recipe.init)
    init = option("init", recipe.init)
    if (known := stored.config["classes"]) != classes:
        raise UnhorseError(
            f"{init} has the classes {known[:20]}, and the data has {classes[:20]}. Use the same labels, or "
            "leave `--init` out."
        )
    if (task := task_in(stored.config).name) != recipe.task:
        raise UnhorseError(
            f"{init} is a {task} model, and the data was read as {recipe.task}. Give {option('task', task)}, "
            "or leave `--init` out."
        )
    with reading_model(user_path(recipe.init)):
        return HybridNetwork.restore(stored, CPU)


def _read_init(init: str) -> Stored:
    stored = Stored.read(user_path(init))
    if stored.config.get("model") != HybridNetwork.name:
        raise UnhorseError(
            f"{option('init', init)} holds no hybrid model, and `--model hybrid` can start only from one."
        )
    return stored


def _restore(stored: Stored, device: torch.device) -> NeuralClassifier:
    return NeuralClassifier.from_config(*HybridNetwork.restore(stored, device), stored.config, stored.folder)


HYBRID = ModelKind(
    defaults=_defaults,
    start=_start,
    restore=_restore,
    tasks=(CLASSIFICATION, MULTI_LABEL),
    refused_settings=["preset"],
    check=_check,
    ranges=DROPOUTS,
    sizes_from_init=["embedding_size", "hidden_size"],
)
