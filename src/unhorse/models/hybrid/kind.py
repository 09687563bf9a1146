"""The hybrid as a kind of model: its defaults, and its start, perhaps from an earlier model's weights."""

from collections import Counter
from collections.abc import Sequence

import torch

from unhorse.errors import UnhorseError, option
from unhorse.files import user_path
from unhorse.models.encoders.word_vectors import (
    check_coverage,
    read_embeddings,
    vectors_for,
)
from unhorse.models.hybrid.linear import linear_part
from unhorse.models.hybrid.migration import migrated
from unhorse.models.hybrid.network import HybridNetwork, Sizes
from unhorse.models.hybrid.stretches import Stretches
from unhorse.models.kinds import DROPOUTS, ModelKind, sizes_of_init
from unhorse.models.neural import NeuralClassifier
from unhorse.models.starts import (
    FEWEST_TEXTS,
    VECTORS,
    BuiltInStart,
    TrainingTexts,
    nothing_to_learn,
    settings_for,
)
from unhorse.models.storage import Stored, reading_model
from unhorse.registry import CLASSIFICATION, MULTI_LABEL, TASKS
from unhorse.runtime.machine import CPU
from unhorse.settings.training import Recipe, Settings
from unhorse.shields import bare_folder
from unhorse.stats.tasks.task import task_in
from unhorse.text.batches import Encoded
from unhorse.text.pieces import Pieces, cutter, with_vectors
from unhorse.text.tokenizer import SPECIAL

_FEWEST_STEPS, _FEWEST_EPOCHS = 150, 6
_MOST_PIECES, _PIECE_WEIGHTS = 20_000, 300_000


def _check(settings: Settings) -> None:
    if settings.pretraining == "lm":
        raise UnhorseError("`--pretraining lm` is not for `--model hybrid`. Leave it out.")


def _defaults(settings: Settings, texts: Sequence[str], unlabelled: Sequence[str]) -> dict[str, object]:
    batch_size = settings.batch_size or min(64, max(8, len(texts) // 24))
    defaults: dict[str, object] = {
        "epochs": min(30, max(_FEWEST_EPOCHS, round(_FEWEST_STEPS * batch_size / len(texts)))),
        "patience": 2,
        "max_length": 5000,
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
    """Make the start. The linear part of `--init` is fitted anew, but for the words that these texts lack."""
    earlier = _earlier_model(recipe, data.classes)
    task, labels = TASKS[recipe.task](), data.encoded_labels(recipe.task)
    target = None if recipe.target is None else task.target_in(recipe.target, data.classes)

    blank = cutter()
    heads = (blank.head(text, recipe.max_length) for text in data.texts)
    counts = Counter(word for text in heads for word in dict.fromkeys(blank.cut(text)))
    known = earlier[1].known if earlier else {}
    common = [word for word, count in counts.most_common() if count >= FEWEST_TEXTS]
    words = list(dict.fromkeys([*known.values(), *common]))[: max(len(known), recipe.vocabulary_size or 0)]
    if not words:
        raise nothing_to_learn("word")
    tokenizer = Pieces.learn(words, list(counts), min(_MOST_PIECES, _PIECE_WEIGHTS // len(data.classes)))

    sequences = tokenizer.encode(data.texts, recipe.max_length)
    given = read_embeddings(recipe.embeddings, words, len(words))
    if recipe.embeddings is not None:
        data.notes.extend(check_coverage(recipe, {word: counts[word] for word in words}, given))
    by_word = with_vectors(sequences, tokenizer.vectors)
    vectors = torch.from_numpy(
        vectors_for(given, [""] * len(SPECIAL) + words, by_word, recipe.embedding_size)
    )
    weights = {}
    if earlier is not None:
        weights = dict(earlier[0].state_dict())
        kept = weights[VECTORS][[*SPECIAL.values(), *known]]
        # The new words' vectors were learnt on other axes, so they start short.
        vectors = torch.cat([kept, 0.1 * vectors[len(kept) :]])
    train = Encoded(sequences[: len(labels)], labels)
    linear = linear_part(train, tokenizer.spellings(), len(data.classes), task)
    for row, (earlier_row, word) in enumerate(known.items(), len(SPECIAL)):
        if earlier and word not in counts:
            linear.words[row] = earlier[0].linear.words[earlier_row]
    weights |= linear.state_dict(prefix="linear.") | {VECTORS: vectors}
    sizes = Sizes(
        words=tokenizer.vectors,
        tokens=len(linear.words),
        pairs=len(linear.pairs),
        pair_slots=linear.slots,
        classes=len(data.classes),
        **settings_for(Sizes, recipe),
    )
    against_padding = {} if target is None else {"stretches": Stretches.for_rows(train, target)}
    return BuiltInStart(tokenizer, HybridNetwork, sizes, weights, against_padding)


def _earlier_model(recipe: Recipe, classes: list[str]) -> tuple[HybridNetwork, Pieces] | None:
    """Return the network and the tokenizer of `--init`, which must be for the same task and classes."""
    if recipe.init is None:
        return None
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
        return HybridNetwork.restore(migrated(stored), CPU)


def _read_init(init: str) -> Stored:
    stored = Stored.read(bare_folder(user_path(init)))
    if stored.config.get("model") != HybridNetwork.name:
        raise UnhorseError(
            f"{option('init', init)} holds no hybrid model, and `--model hybrid` can start only from one."
        )
    return stored


def _restore(stored: Stored, device: torch.device) -> NeuralClassifier:
    stored = migrated(stored)
    return NeuralClassifier.from_config(*HybridNetwork.restore(stored, device), stored.config, stored.folder)


HYBRID = ModelKind(
    defaults=_defaults,
    start=_start,
    restore=_restore,
    tasks=(CLASSIFICATION, MULTI_LABEL),
    refused_settings=["preset"],
    check=_check,
    ranges=DROPOUTS,
    pools_stretches=True,
    sizes_from_init=["embedding_size", "hidden_size"],
)
