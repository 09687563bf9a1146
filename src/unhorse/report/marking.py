"""An explanation's text in pieces, for a page or a terminal to highlight."""

from collections.abc import Iterator

from unhorse.results import Explanation, Push, WordDifference


def edited_pieces(explanation: Explanation) -> Iterator[tuple[str, str | None]]:
    """Each stretch of the original text, with the word that replaces it, if any."""
    text, done = explanation.text, 0
    for edit in explanation.views.nearest_words.edits:
        yield text[done : edit.start], None
        yield text[edit.start : edit.end], edit.word
        done = edit.end
    yield text[done:], None


def hardest(explanation: Explanation, count: int) -> list[tuple[Push, WordDifference]]:
    views = explanation.views
    tokens = zip(views.word_table, views.word_differences, strict=True)
    return sorted(tokens, key=lambda token: -token[0].push)[:count]
