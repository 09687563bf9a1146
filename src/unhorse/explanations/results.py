"""What `explain` returns."""

from pathlib import Path
from typing import Any, ClassVar

from unhorse.report.blocks import Blocks, Example, Headline, Text, notes
from unhorse.report.result import Result
from unhorse.report.tables import Table
from unhorse.results import Edit, Noted, Perturbation, Prediction, Record

_WORDS_SHOWN = 10


class NearestWords(Record):
    text: str
    """The text with the edits made."""
    edits: list[Edit]
    """The changes, as spans of the original."""
    perplexity: float | None
    """The text's perplexity under the language model, if there is one. A lower one is more fluent."""


class FluentWords(NearestWords):
    prediction: Prediction
    """The model's prediction for `text`."""
    fluency: float
    """The language model's weight against the perturbation's, from 0 to 1."""


class Push(Record):
    """What the perturbation does to the word that stands from `start` to `end`."""

    word: str
    """The word in the text."""
    start: int
    """The index of its first character."""
    end: int
    """The index after its last character."""
    nearest: str
    """The word nearest to the perturbed vector: often the word itself."""
    towards: str | None
    """The other word that the perturbation points at best."""
    cosine: float
    """The cosine between the perturbation and the way to that word."""
    push: float
    """The perturbation's length, over the root mean square length of the text's vectors."""


class WordDifference(Record):
    """The perturbation of `word` is most nearly parallel to the step from `source` to `target`."""

    word: str
    """The word in the text."""
    source: str | None
    """The word that the step starts from."""
    target: str | None
    """The word that it leads to."""
    cosine: float
    """The cosine between that step and the perturbation."""


class MinimalEdit(Record):
    """The fewest fluent changes found that change the prediction. Without `edits`, none were found."""

    text: str
    """The text with the edits made."""
    edits: list[Edit]
    """The changes, as spans of the original."""
    prediction: Prediction
    """The model's prediction for `text`."""


class Views(Record):
    nearest_words: NearestWords
    """The text with each token replaced by the word nearest to its perturbed vector."""
    word_table: list[Push]
    """What the perturbation does to each token."""
    word_differences: list[WordDifference]
    """Each token's perturbation, as the difference of two words."""
    fluent: FluentWords
    """A decoding that a language model also finds likely."""
    minimal: MinimalEdit | None = None
    """Only a result that release 0.1 stored lacks it."""


class Explanation(Result, Noted):
    main_table: ClassVar = "word_table"

    text: str
    """The text that is explained."""
    label: str
    """The class that the adversary pushes away from."""
    perturbation: Perturbation
    """The objective that perturbed the embeddings, and how far."""
    perplexity: float | None
    """The text's perplexity under the language model, if there is one."""
    original: Prediction
    """The prediction for the text."""
    perturbed: Prediction
    """The prediction for the perturbed embeddings."""
    decoded: Prediction
    """The prediction for the nearest words."""
    views: Views
    """The minimal edit, and the perturbation turned into words."""

    def tables(self) -> dict[str, Any]:
        return super().tables() | {"word_table": self.views.word_table}

    def blocks(self, out: Path | None) -> Blocks:
        minimal = self.views.minimal
        before = self.original.shown
        if minimal and minimal.edits:
            words = "1 word turns" if len(minimal.edits) == 1 else f"{len(minimal.edits)} words turn"
            yield Headline([f"Minimal edit: {words} {before} into {minimal.prediction.shown}."])
            yield Example("", self.text, minimal.edits)
        elif minimal:
            yield Headline([f"Minimal edit: none was found. The model still says {before}."])
        yield Text(
            "These views show what the model leans on, and may change the meaning, unlike an attack.", "soft"
        )
        yield from self.perturbation_blocks(_WORDS_SHOWN)
        if len(self.views.word_table) > _WORDS_SHOWN:
            yield Text(f"These are the {_WORDS_SHOWN} words pushed hardest; --json lists all.", "soft")
        if len(self.views.fluent.edits) > len(self.views.nearest_words.edits):
            yield Text("For the fluent words, the perturbation grew until a tenth of them changed.", "soft")
        if not self.views.nearest_words.edits:
            yield Text("Every word is still nearest to itself. --strength 1 or more changes some.", "soft")
        yield from notes(self.notes)

    def perturbation_blocks(self, most_words: int) -> Blocks:
        """Show the raw perturbation: its decodings, their predictions, and the words pushed hardest."""
        size = self.perturbation
        nearest, fluent = self.views.nearest_words, self.views.fluent
        step = f"{size.objective} at {size.radius_name} {size.radius:.3g}"
        yield Text(f"The raw perturbation: {step} pushes away from {self.label!r}.", "strong")
        yield Example("Nearest words", self.text, nearest.edits)
        yield Example("Fluent words", self.text, fluent.edits)
        inputs = [
            ("original text", self.original, self.perplexity),
            ("perturbed embeddings", self.perturbed, None),
            ("nearest words", self.decoded, nearest.perplexity),
            ("fluent words", fluent.prediction, fluent.perplexity),
        ]
        rows = [
            [name, prediction.shown, f"{perplexity:,.0f}" if perplexity else ""]
            for name, prediction, perplexity in inputs
        ]
        yield Table(["the model on the", "predicts", "perplexity"], rows, text_columns=2)
        words = zip(self.views.word_table, self.views.word_differences, strict=True)
        rows = [
            [
                push.word,
                push.nearest,
                f"{push.towards} ({push.cosine:.2f})" if push.towards else "",
                f"{pair.target} − {pair.source} ({pair.cosine:.2f})" if pair.source else "",
                f"{push.push:.2f}",
            ]
            for push, pair in sorted(words, key=lambda word: -word[0].push)[:most_words]
        ]
        headers = ["word", "⇒ nearest", "pushed towards (cosine)", "nearest difference", "push"]
        yield Table(headers, rows, text_columns=4)
