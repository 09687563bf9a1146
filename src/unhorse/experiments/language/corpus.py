"""From the user's arguments to a language model's text, as split streams of ids."""

from dataclasses import dataclass

from unhorse.data.corpora import lines_of, name_of
from unhorse.data.readers.tables import as_path
from unhorse.data.reading import Reader
from unhorse.data.streams import Ids, Stream, is_tokenised, repeated_share, unknown_words
from unhorse.experiments.results.language import CorpusSummary
from unhorse.experiments.run import Origin
from unhorse.settings.commands import LMOptions
from unhorse.settings.data import reading_options
from unhorse.settings.language import LMSettings
from unhorse.text.tokenizer import Tokenizer

_WORTH_A_NOTE = 0.05


@dataclass(frozen=True)
class SplitCorpus:
    tokenizer: Tokenizer
    train: Ids
    dev: Ids
    test: Ids
    settled: dict[str, object]
    """The settings that reading the text has decided."""


def read_corpus(options: LMOptions, settings: LMSettings, notes: list[str]) -> tuple[SplitCorpus, Origin]:
    """Read and split the text. `notes` is added to."""
    sources = {"corpus": options.corpus, "dev": options.dev, "test": options.test}
    given = {name: source for name, source in sources.items() if source is not None}
    readers = Reader(**reading_options(options)).for_each(given)
    lines = {name: lines_of(source, readers[name], notes) for name, source in given.items()}
    spaces = settings.tokens == "spaces"
    if settings.tokens == "auto":
        spaces, lines["corpus"] = is_tokenised(lines["corpus"])
    cutter = Tokenizer.for_lines([], spaces=spaces)
    streams = {name: Stream.of(name_of(given[name]), lines[name], cutter) for name in given}
    hashes = {name: streams[name].digest() if name in given else None for name in sources}
    lacking = [name for name in ("test", "dev") if name not in given]
    parts = streams["corpus"].split(len(lacking), settings.seed) if lacking else [streams["corpus"]]
    streams |= dict(zip(["corpus", *lacking], parts, strict=True))

    words = streams["corpus"].vocabulary(settings.vocabulary_size)
    tokenizer = Tokenizer.for_lines(words, spaces=spaces)
    train, dev, test = (streams[name].read_by(tokenizer) for name in ("corpus", "dev", "test"))
    unknown = unknown_words(streams["test"], test, notes)
    if (repeated := repeated_share(test, [train, dev])) > _WORTH_A_NOTE:
        notes.append(
            f"Lines that repeat a training or dev line make up {repeated:.0%} of the test text. "
            "They flatter the perplexity; remove repeats for a clean figure."
        )
    data = CorpusSummary(
        name=name_of(given["corpus"]),
        train_tokens=len(train),
        dev_tokens=len(dev),
        test_tokens=len(test),
        vocabulary=len(tokenizer.words),
        test_unknown=unknown,
    )
    tokens = "spaces" if spaces else "words"
    paths = {name: ... if as_path(source) is None else name_of(source) for name, source in given.items()}
    description = (
        f"{data.name}: {data.train_tokens:,} training, {data.dev_tokens:,} dev and {data.test_tokens:,} "
        f"test tokens (--tokens {tokens}); a vocabulary of {data.vocabulary:,}."
    )
    corpus = SplitCorpus(tokenizer, train, dev, test, {"tokens": tokens, "vocabulary_size": len(words)})
    return corpus, Origin(data, paths | reading_options(options), hashes, description, notes)
