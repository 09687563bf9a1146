"""What `explain` returns."""

from unhorse.results import Edit, Perturbation, Prediction, Record


class NearestWords(Record):
    text: str
    edits: list[Edit]
    perplexity: float | None
    """The text's perplexity under the language model, if there is one. A lower one is more fluent."""


class FluentWords(NearestWords):
    prediction: Prediction
    fluency: float
    """The language model's weight against the perturbation's, from 0 to 1."""


class Push(Record):
    """What the perturbation does to the word that stands from `start` to `end`."""

    word: str
    start: int
    end: int
    nearest: str
    """The word nearest to the perturbed vector: often the word itself."""
    towards: str | None
    """The other word that the perturbation points at best, and that cosine."""
    cosine: float
    push: float
    """The perturbation's length, over the root mean square length of the text's vectors."""


class WordDifference(Record):
    """The perturbation of `word` is most nearly parallel to the step from `source` to `target`."""

    word: str
    source: str | None
    target: str | None
    cosine: float


class MinimalEdit(Record):
    """The fewest fluent changes found that change the prediction. Without `edits`, none were found."""

    text: str
    edits: list[Edit]
    prediction: Prediction


class Views(Record):
    nearest_words: NearestWords
    """The text with each token replaced by the word nearest to its perturbed vector."""
    word_table: list[Push]
    word_differences: list[WordDifference]
    fluent: FluentWords
    """A decoding that a language model also finds likely."""
    minimal: MinimalEdit | None = None
    """Only a result that release 0.1 stored lacks it."""


class Explanation(Record):
    text: str
    label: str
    """The class that the adversary pushes away from."""
    perturbation: Perturbation
    perplexity: float | None
    """The text's perplexity under the language model, if there is one."""
    original: Prediction
    """The prediction for the text."""
    perturbed: Prediction
    """The prediction for the perturbed embeddings."""
    decoded: Prediction
    """The prediction for the nearest words."""
    views: Views
    notes: list[str]
