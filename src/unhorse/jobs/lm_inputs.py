"""From the arguments of `lm train` or `lm compare` to split streams, and the record that repeats the run."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unhorse.adversary.objectives import Objective
from unhorse.data.corpora import lines_of, name_of
from unhorse.data.readers.tables import Source, as_path
from unhorse.data.reading import Reader
from unhorse.data.streams import END, Ids, Stream, comes_tokenised, repeated_share
from unhorse.data.tokenizer import UNKNOWN, Tokenizer
from unhorse.files import RunFolder, user_path
from unhorse.jobs.recipes import idle_notes, objective_for, objective_settings
from unhorse.jobs.repeating import command_for, reader_arguments, versions
from unhorse.lm_results import CorpusSummary
from unhorse.lm_settings import LMRecipe, LMSettings
from unhorse.models.language.recurrent import Shape
from unhorse.models.language.softmax import AdvSoft
from unhorse.settings import flag
from unhorse.training.modelling import LanguageModelTraining

_STRENGTHS = {"fgm": 0.05, "advsoft": 0.005}  # The others keep their own.
_WORTH_A_NOTE = 0.05


@dataclass(frozen=True)
class LMInputs:
    command: str
    tokenizer: Tokenizer
    problem: LanguageModelTraining
    test: Ids
    data: CorpusSummary
    notes: list[str]
    digests: dict[str, str | None]
    arguments: dict[str, object]

    @property
    def settings(self) -> LMRecipe:
        return self.problem.settings

    @property
    def sources(self) -> dict[str, object]:
        """The arguments that name and read the text."""
        return {name: value for name, value in self.arguments.items() if name not in LMSettings.model_fields}

    def recipe_for(self, settings: LMSettings) -> LMRecipe:
        """For other settings, on the same tokens."""
        return _recipe(
            settings,
            len(self.problem.train),
            **self.settings.model_dump(include={"tokens", "vocabulary_size"}),
        )

    def folder(self, out: str | os.PathLike[str], **extra: object) -> RunFolder:
        flags = {flag(name): value for name, value in (self.settings.model_dump() | extra).items()}
        return RunFolder(user_path(out), {"command": self.command, **self.digests, **flags})

    def overview(self) -> list[str]:
        data = self.data
        return [
            f"{data.name}: {data.train_tokens:,} training, {data.dev_tokens:,} dev and {data.test_tokens:,} "
            f"test tokens (--tokens {self.settings.tokens}); a vocabulary of {data.vocabulary:,}.",
            *(f"Note: {note}" for note in self.notes),
        ]

    def record(self, out: Path, **extra: object) -> dict[str, Any]:
        """The fields that every run's result has."""
        options = self.arguments | extra | {"out": str(out)}
        return {
            "data": self.data,
            "settings": self.settings,
            "command": command_for(self.command, {"corpus": options.pop("corpus")}, options),
            "versions": versions(pretrained=False),
            "notes": self.notes,
        }


def lm_objective(settings: LMSettings) -> Objective | AdvSoft | None:
    settings = _with_strength(settings)
    if settings.objective != "advsoft":
        return objective_for(settings)
    return AdvSoft(settings.strength or settings.epsilon or 0.0, relative=settings.epsilon is None)


def _with_strength(settings: LMSettings) -> LMSettings:
    if settings.strength is None and settings.epsilon is None:
        return settings.model_copy(update={"strength": _STRENGTHS.get(settings.objective)})
    return settings


def read_corpus(
    command: str, sources: Mapping[str, Source | None], reader: Reader, settings: LMSettings
) -> LMInputs:
    """`sources` has the corpus, and the dev and test texts or None."""
    given = {name: source for name, source in sources.items() if source is not None}
    notes = idle_notes(settings)
    lines = {name: lines_of(source, reader, notes) for name, source in given.items()}
    spaces = settings.tokens == "spaces"
    if settings.tokens == "auto":
        spaces, lines["corpus"] = comes_tokenised(lines["corpus"])
    cutter = Tokenizer.for_lines([], spaces=spaces)
    streams = {name: Stream.of(name_of(given[name]), lines[name], cutter) for name in given}
    digests = {
        f"the hash of {'the corpus' if name == 'corpus' else flag(name)}": (
            streams[name].digest() if name in given else None
        )
        for name in sources
    }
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
    recipe = _recipe(settings, len(train), tokens="spaces" if spaces else "words", vocabulary_size=len(words))
    shape = Shape(len(tokenizer.words), recipe.embedding_size, recipe.hidden_size, recipe.dropout)
    data = CorpusSummary(
        name=name_of(given["corpus"]),
        train_tokens=len(train),
        dev_tokens=len(dev),
        test_tokens=len(test),
        vocabulary=shape.words,
        test_unknown=unknown,
    )
    arguments: dict[str, object] = {
        name: ... if as_path(one) is None else name_of(one) for name, one in given.items()
    }
    arguments |= reader_arguments(reader) | settings.model_dump(exclude_defaults=True)
    return LMInputs(
        command,
        tokenizer,
        LanguageModelTraining(train, dev, shape, recipe),
        test,
        data,
        notes,
        digests,
        arguments,
    )


def unknown_words(stream: Stream, read: Ids, notes: list[str]) -> int:
    """How many of the stream's words became unknown when it was `read`. Many add to `notes`."""
    unknown = int((read == UNKNOWN).sum() - (stream.ids == UNKNOWN).sum())
    if (share := unknown / max(1, int((read != END).sum()))) > _WORTH_A_NOTE:
        notes.append(
            f"The model does not know {share:.0%} of the scored words. It scores them all as one unknown "
            "word, which is easier to guess, so compare this perplexity only within one vocabulary."
        )
    return unknown


def _recipe(settings: LMSettings, length: int, **found: object) -> LMRecipe:
    settings = _with_strength(settings)
    own = {} if settings.objective == "advsoft" else objective_settings(settings)
    return settings.recipe(length, **found, **own)
