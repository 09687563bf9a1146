"""From split texts to what a network trains on, and from the trained network to a classifier."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import torch

from unhorse.data.batches import Encoded
from unhorse.data.subwords import Subwords
from unhorse.data.tokenizer import Tokenizer
from unhorse.data.vectors import Vectors, read_vectors
from unhorse.defences.augment import Augment
from unhorse.defences.clustering import Certified, Triplet
from unhorse.defences.synonyms import by_id, widened, word_table
from unhorse.errors import UnhorseError
from unhorse.files import user_path
from unhorse.jobs.corpus import labelled
from unhorse.jobs.defending import check_has_swaps, swap_flags, trained_against
from unhorse.jobs.inputs import Inputs
from unhorse.jobs.recipes import is_vector_file
from unhorse.models import hub
from unhorse.models.language.recurrent import LanguageModel
from unhorse.models.language.transfer import inherit, words_of
from unhorse.models.networks import Architecture, FreshStart
from unhorse.models.neural import AnyNetwork, NeuralClassifier, describe
from unhorse.models.ngrams import NGrams
from unhorse.models.pretrained import PretrainedStart
from unhorse.models.word_vectors import given_vectors, starting_vectors
from unhorse.training.classifying import ClassifierTraining

_WIDEST = 60_000  # Words, with substitutes. Every step updates the whole table.
_MIN_TEXTS = 2  # A word in only one training text can teach nothing but that text's label.


@dataclass(frozen=True)
class Prepared:
    inputs: Inputs
    tokenizer: Tokenizer | Subwords
    problem: ClassifierTraining
    test: Encoded
    truncated: int

    @property
    def classifier(self) -> Callable[[AnyNetwork], NeuralClassifier]:
        """It holds none of the data, so that it is light to send to a worker."""
        inputs, settings = self.inputs, self.inputs.settings
        return partial(
            NeuralClassifier,
            tokenizer=self.tokenizer,
            classes=inputs.splits.classes,
            max_length=settings.max_length,
            perturbation=describe(inputs.objective),
            text_columns=inputs.main.text_columns,
            defence=settings.defence,
            defended_against=swap_flags(settings.substitutes, settings.attack_preset),
        )

    def finished(self, network: AnyNetwork) -> NeuralClassifier:
        """As it is saved: with the language model that makes its perturbations readable."""
        return replace(self.classifier(network), ngrams=self._ngrams)

    @cached_property
    def _ngrams(self) -> NGrams:
        return NGrams.fit(self.inputs.splits.train.texts + self.inputs.unlabelled)


def prepare(inputs: Inputs, parent: LanguageModel | None = None) -> Prepared:
    """`parent` is the language model that a built-in network starts from."""
    settings, splits = inputs.settings, inputs.splits
    tokenizer, start, rows = _pretrained(inputs) if settings.pretrained else _fresh(inputs, parent)
    rules = None if settings.defence is None else trained_against(settings)
    defence: Augment | Triplet | Certified | None = None
    if rules is not None:
        check_has_swaps(rules, splits.train.texts, budgeted=settings.defence == "augment")
    if rules is not None and isinstance(tokenizer, Tokenizer) and isinstance(start, FreshStart):
        table = word_table(rules, tokenizer.words, splits.train.texts)
        tokenizer, vectors = widened(tokenizer.words, start.vectors, table, _WIDEST)
        start = replace(start, architecture=replace(start.architecture, words=len(vectors)), vectors=vectors)
        if settings.defence != "augment":
            defence = (Triplet if settings.defence == "triplet" else Certified)(by_id(tokenizer, table))
    sequences = [tokenizer.encode(part.texts, settings.max_length) for part in splits.parts]
    full = [
        text
        for part, encoded in zip(splits.parts, sequences, strict=True)
        for text, ids in zip(part.texts, encoded, strict=True)
        if len(ids) == settings.max_length
    ]
    train, dev, test = labelled(splits, sequences)
    unlabelled = tokenizer.encode(inputs.unlabelled, settings.max_length)
    # In a study, any arm may need them.
    not_words = (
        tokenizer.not_words(rows) if settings.objective == "iadvt" or inputs.command == "study" else ()
    )
    problem = ClassifierTraining(train, dev, unlabelled, start, not_words, settings)
    ready = Prepared(inputs, tokenizer, problem, test, tokenizer.longer_than(full, settings.max_length))
    if rules is not None and settings.defence == "augment":
        defence = Augment(rules, splits.train.texts, ready.classifier)
    return replace(ready, problem=replace(problem, defence=defence))


def prepare_both(inputs: Inputs, parent: LanguageModel | None) -> tuple[Prepared, Prepared]:
    """For the arms with the defence, if there is one, and for those without."""
    ready = prepare(inputs, parent)
    return ready, ready if inputs.settings.defence is None else prepare(inputs.undefended(), parent)


def _pretrained(inputs: Inputs) -> tuple[Subwords, PretrainedStart, int]:
    tokenizer = hub.open_tokenizer(inputs.settings.model)
    start = PretrainedStart(
        inputs.settings.model, inputs.splits.classes, tokenizer.backend.pad_token_id, inputs.settings.dropout
    )
    with torch.random.fork_rng([]):
        network = start.build().eval()  # Download once, and fail before the folder is made.
    (sample,) = tokenizer.encode(["a few words"], inputs.settings.max_length)
    network.check(start.name, torch.from_numpy(sample).long()[None])
    return tokenizer, start, len(network.embedding.weight)


def _fresh(inputs: Inputs, parent: LanguageModel | None) -> tuple[Tokenizer, FreshStart, int]:
    settings, texts = inputs.settings, inputs.splits.train.texts + inputs.unlabelled
    assert settings.vocabulary_size is not None
    whole = Tokenizer.fit(texts)
    read = whole.encode(texts, settings.max_length)
    counts = whole.texts_with(read)
    given = _given(settings.embeddings, list(counts), settings.vocabulary_size)
    known = given if parent is None else words_of(parent)
    if source := settings.init or settings.embeddings:
        name = "--init" if settings.init else "--embeddings"
        if not any(word in known for word in list(counts)[: settings.vocabulary_size]):
            raise UnhorseError(f"{name} {source} has no word of the training texts. Check its language.")
        if (covered := sum(n for word, n in counts.items() if word in known) / sum(counts.values())) < 0.8:
            inputs.notes.append(
                f"{name} has vectors for only {covered:.0%} of the words in the training texts."
            )
    # A word with a given vector means something even if training shows it once, or never.
    words = [word for word, count in counts.items() if count >= _MIN_TEXTS or word in known]
    words += whole.single_tokens([word for word in known if word not in counts])
    if not words:
        raise UnhorseError(
            "No word occurs in more than one training text, so there is nothing to learn from. "
            "Add rows, or check --text-column."
        )
    tokenizer = Tokenizer.of(words[: settings.vocabulary_size])
    renumber = tokenizer.ids_of(whole.words)
    read = [renumber[ids] for ids in read]
    encoder = None
    if parent is not None:
        vectors, encoder = inherit(parent, tokenizer.words, lstm=settings.model == "lstm")
    elif given:
        vectors = given_vectors(given, tokenizer.words, read, settings.embedding_size)
    else:
        assert settings.embedding_size is not None
        vectors = starting_vectors(read, len(tokenizer.words), settings.embedding_size)
    shape = settings.model_dump(include={"hidden_size", "dropout", "embedding_dropout"})
    architecture = Architecture(
        "lstm" if settings.model == "lstm" else "cnn",
        len(vectors),
        len(inputs.splits.classes),
        vectors.shape[1],
        **shape,
    )
    return tokenizer, FreshStart(architecture, vectors, encoder), len(vectors)


def _given(source: str | None, words: list[str], size: int) -> Vectors:
    if source is None:
        return {}
    others = max(0, size - len(words))
    if is_vector_file(source):
        return read_vectors(user_path(source), set(words), others)
    return hub.embedding_vectors(source, words, others)
