"""An edited text in pieces, for a page or a terminal to highlight."""

from collections.abc import Iterator, Sequence

from unhorse.explanations.results import Explanation, Push, WordDifference
from unhorse.results import Edit, Prediction


def edited_pieces(text: str, edits: Sequence[Edit]) -> Iterator[tuple[str, str | None]]:
    """Yield each stretch of the original text, with the word that replaces it, if any."""
    done = 0
    for edit in edits:
        yield text[done : edit.start], None
        yield text[edit.start : edit.end], edit.word
        done = edit.end
    yield text[done:], None


def stages(explanation: Explanation) -> list[tuple[str, Prediction, float | None]]:
    """List what the classifier was given, its prediction and, if that was a text, its perplexity."""
    views = explanation.views
    return [
        ("original text", explanation.original, explanation.perplexity),
        ("perturbed embeddings", explanation.perturbed, None),
        ("nearest words", explanation.decoded, views.nearest_words.perplexity),
        ("fluent words", views.fluent.prediction, views.fluent.perplexity),
    ]


def hardest(explanation: Explanation, count: int) -> list[tuple[Push, WordDifference]]:
    views = explanation.views
    tokens = zip(views.word_table, views.word_differences, strict=True)
    return sorted(tokens, key=lambda token: -token[0].push)[:count]


def excerpt(text: str, edits: Sequence[Edit], context: int = 80) -> Iterator[tuple[str, str | None]]:
    """Yield the same pieces, with the long stretches of unchanged text and long insertions cut short."""
    pieces = list(edited_pieces(text, edits))
    for index, (old, new) in enumerate(pieces):
        if new is not None:
            yield old, new if len(new) <= 2 * context else f"{new[:context]}…{new[-context // 2 :]}"
        elif len(old) <= 2 * context + 1:
            yield old, None
        else:
            first, last = index == 0, index == len(pieces) - 1
            yield f"{'' if first else old[:context]}…{'' if last else old[-context:]}", None
