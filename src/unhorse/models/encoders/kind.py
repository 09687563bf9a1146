"""Makes a kind of model of an encoder of words: its defaults, vocabulary and starting weights."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from unhorse.errors import UnhorseError, option
from unhorse.files import user_path
from unhorse.models.encoders.word_vectors import (
    check_coverage,
    read_embeddings,
    vector_source,
    vectors_for,
)
from unhorse.models.kinds import DROPOUTS, ModelKind, sizes_of_init
from unhorse.models.language.recurrent import LanguageModel
from unhorse.models.networks import Architecture, Encoder, Network
from unhorse.models.neural import restore_classifier
from unhorse.models.starts import (
    FEWEST_TEXTS,
    VECTORS,
    BuiltInStart,
    TrainingTexts,
    nothing_to_learn,
    settings_for,
)
from unhorse.registry import TASKS
from unhorse.runtime.machine import CPU
from unhorse.settings.space import log_range
from unhorse.settings.training import Recipe, Settings
from unhorse.text.batches import PAD
from unhorse.text.tokenizer import MARKS, UNKNOWN, Tokenizer

_BYTES_A_TOKEN = 5
_TOKEN_BUDGET = 48e6  # About ten minutes of adversarial training for the LSTM, on one core.
_WORTH_A_LANGUAGE_MODEL = 1e6  # Unlabelled tokens.


def encoder_kind(encoder: type[Encoder]) -> ModelKind:
    return ModelKind(
        defaults=partial(_defaults, encoder),
        start=partial(_start, encoder),
        restore=partial(restore_classifier, Network, Architecture, Tokenizer),
        tasks=TASKS,
        check=_check,
        ranges=DROPOUTS | {"weight_decay": log_range(0.1, 100, 3)},
        sizes_from_init=["embedding_size", "hidden_size"] if encoder.inherits_lstm else ["embedding_size"],
        encoder=encoder,
    )


def embedding_rate(tokens: float) -> float:
    """Return the embedding matrix's default learning rate. More text gives more steps to overfit it in."""
    return float(f"{min(0.005, 0.7 / math.sqrt(tokens)):.1g}")


def _check(settings: Settings) -> None:
    if settings.pretraining and (source := vector_source(settings)):
        raise UnhorseError(f"{option(source)} is pretrained already. Leave out `--pretraining`.")


def _defaults(
    encoder: type[Encoder], settings: Settings, texts: Sequence[str], unlabelled: Sequence[str]
) -> dict[str, object]:
    max_length = settings.max_length or 1000
    tokens = sum(min(len(text.encode()) / _BYTES_A_TOKEN, max_length) for text in texts)
    defaults: dict[str, object] = {
        "epochs": min(30, max(5, round(_TOKEN_BUDGET / tokens))),
        "max_length": max_length,
        "batch_size": 32,
        "learning_rate": 0.003,
        "embedding_learning_rate": embedding_rate(tokens),
        "embedding_size": 64,
        "hidden_size": 64,
        "dropout": 0.2,
        "embedding_dropout": 0.25,
        "vocabulary_size": 20_000,
        **encoder.defaults,
    }
    if settings.embeddings is not None:
        return defaults | {"embedding_size": None}
    if settings.init is not None:
        shape = LanguageModel.read(user_path(settings.init), CPU).network.shape
        return defaults | sizes_of_init(settings, asdict(shape))
    has_much_text = sum(len(text.encode()) for text in unlabelled) >= _WORTH_A_LANGUAGE_MODEL * _BYTES_A_TOKEN
    pretraining = settings.pretraining or ("lm" if has_much_text and encoder.inherits_lstm else "vectors")
    if pretraining == "lm" and encoder.inherits_lstm:
        defaults["hidden_size"] = 256
    return defaults | {"pretraining": pretraining}


def _start(encoder: type[Encoder], recipe: Recipe, data: TrainingTexts) -> BuiltInStart:
    assert recipe.vocabulary_size is not None
    every_word = Tokenizer.fit(data.texts)
    sequences = every_word.encode(data.texts, recipe.max_length)
    counts = every_word.texts_with(sequences)
    given = read_embeddings(recipe.embeddings, list(counts), recipe.vocabulary_size)
    known = given if data.lm is None else _rows_in(data.lm)
    data.notes.extend(check_coverage(recipe, counts, known))

    # A word with a given vector means something even if training shows it once, or never.
    words = [word for word, count in counts.items() if count >= FEWEST_TEXTS or word in known]
    words += every_word.single_tokens([word for word in known if word not in counts])
    if not words:
        raise nothing_to_learn("word")
    tokenizer = Tokenizer.of(words[: recipe.vocabulary_size])
    renumbered = tokenizer.ids_of(every_word.words)
    sequences = [renumbered[ids] for ids in sequences]

    if data.lm is not None:
        vectors = _inherited_vectors(data.lm, tokenizer.words)
    else:
        vectors = vectors_for(given, tokenizer.words, sequences, recipe.embedding_size)
    weights = {VECTORS: torch.from_numpy(vectors)}
    if data.lm is not None and encoder.inherits_lstm:
        weights |= data.lm.network.lstm.state_dict(prefix="encoder.lstm.")
    sizes = settings_for(Architecture, recipe) | {"embedding_size": vectors.shape[1]}
    architecture = Architecture(recipe.model, len(vectors), len(data.classes), **sizes)
    return BuiltInStart(tokenizer, Network, architecture, weights)


def _rows_in(lm: LanguageModel) -> dict[str, int]:
    """Return each word's row, in lower case as a classifier has it. Of several cases, the commonest wins."""
    rows: dict[str, int] = {}
    for row, word in list(enumerate(lm.tokenizer.words))[len(MARKS) :]:
        rows.setdefault(word.lower(), row)
    return rows


def _inherited_vectors(lm: LanguageModel, words: list[str]) -> NDArray[np.float32]:
    """Return a language model's embeddings (Dai and Le, 2015). A new word starts beside the unknown one."""
    known = _rows_in(lm)
    matrix = lm.network.embedding.weight.detach().numpy()
    rows = np.array([known.get(word, UNKNOWN) for word in words])
    vectors: NDArray[np.float32] = matrix[rows]
    is_new = rows == UNKNOWN
    vectors[is_new] += np.random.default_rng(0).normal(0, 0.1 * matrix.std(), vectors[is_new].shape)
    vectors[PAD] = 0
    vectors[UNKNOWN] = matrix[UNKNOWN]
    return vectors
