"""Calls the user's own function or object, within the meter's limits."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from scipy.special import expit, softmax

from unhorse.audit.foreign.function import importing_for
from unhorse.audit.foreign.meter import Meter
from unhorse.audit.foreign.sender import Sender
from unhorse.audit.searches.victim import VictimError
from unhorse.errors import UnhorseError
from unhorse.stats.predictions.answers import EVERY_SCORE, unpacked
from unhorse.stats.predictions.arrays import Column, column_of
from unhorse.text.texts import Pair

WHAT_TO_RETURN = (
    "It must take a list of texts and return, for each, a row of class probabilities, one score between "
    "0 and 1, or a label."
)
_METHODS = ("predict_proba", "probabilities", "__call__", "decision_function", "predict")


class ForeignModel:
    def __init__(self, model: Any, reference: str | None, meter: Meter) -> None:
        """`reference` is the `module:name` that the model was imported by, if any."""
        if hasattr(model, "config") and hasattr(model, "get_input_embeddings"):
            raise UnhorseError("Give a Hugging Face model by its folder or hub name, with its tokenizer.")
        method = next((name for name in _METHODS if callable(getattr(model, name, None))), None)
        if method is None:
            raise UnhorseError(
                f"The {type(model).__name__} is no function, and has no predict_proba, decision_function or "
                f"predict. {WHAT_TO_RETURN}"
            )
        self.source = model
        self.reference = reference
        self.meter = meter
        self.is_remote: bool = getattr(model, "is_remote", False)
        """Whether it is an endpoint, whose code may change with no trace here."""
        self.sender = Sender(
            self._ask, meter, f"The endpoint {model.__name__}" if self.is_remote else "The model"
        )
        self._call: Callable[[list[Any]], Any] = model if method == "__call__" else getattr(model, method)
        self._header: list[str] | None = None
        self.gives_margins = "decision_function" in (method, getattr(model, "__name__", None))
        owner = getattr(self._call, "__self__", model)
        self.listed_classes = list(map(str, getattr(owner, "classes_", getattr(owner, "classes", ()))))
        is_pipeline = any(base.__name__ == "TextClassificationPipeline" for base in type(model).__mro__)
        self.gives_sigmoids = is_pipeline and gives_sigmoids(model.model.config)
        """Whether it is known to score each class on its own, even where its rows happen to sum to 1."""
        if is_pipeline:
            self._call = partial(_all_scores, model)
        has_both = callable(getattr(model, "predict", None)) and method not in ("predict", "__call__")
        self.predict = ForeignModel(model.predict, reference, meter) if has_both else None
        """Its `predict`, where that is a second method beside the one that gives scores."""

    @property
    def classes(self) -> list[str]:
        """The names of its columns or classes, if it has given any so far."""
        return self._header or self.listed_classes

    def answers(self, texts: Sequence[str]) -> list[Column]:
        """Return the answers in order, in as many parts as it took calls."""
        parts = [part for batch in self.meter.batches(texts) for part in self.sender.answers(batch)]
        for header in (list(map(str, part.header)) for part in parts if part.header):
            self._header = self._header or header
            if set(header) != set(self._header):
                raise UnhorseError(
                    f"The model scores the classes {self._header[:10]} for one text, and {header[:10]} for "
                    f"another. {EVERY_SCORE}"
                )
        return parts

    def _ask(self, texts: Sequence[str]) -> Column:
        given = [(text.first, text.second) if isinstance(text, Pair) else text for text in texts]
        try:
            with importing_for(self.reference):
                returned = self._call(given)
                is_squeezed = hasattr(returned, "__len__") and getattr(returned, "ndim", 1) == 0
                column = unpacked(column_of("its answers", [returned] if is_squeezed else returned))
        except SystemExit as error:
            raise RuntimeError("it called sys.exit") from error
        if len(column) != len(texts):
            raise ValueError(f"it gave {len(column)} answers for {len(texts)} texts")
        if not self.gives_margins:
            return column
        margins = column.values
        return replace(column, values=expit(margins) if margins.ndim == 1 else softmax(margins, axis=1))


def _all_scores(pipeline: Any, texts: list[Any]) -> list[dict[str, float]]:
    """Return a transformers pipeline's score for every class, in the order of its model's outputs."""
    names = [name for _, name in sorted(pipeline.model.config.id2label.items())]
    inputs = [{"text": text[0], "text_pair": text[1]} if isinstance(text, tuple) else text for text in texts]
    rows = ({entry["label"]: entry["score"] for entry in row} for row in pipeline(inputs, top_k=None))
    return [{name: row[name] for name in names} for row in rows]


def gives_sigmoids(config: Any) -> bool:
    """Say whether each logit of a Hugging Face model is meant for a sigmoid. A regression's output is not."""
    if config.num_labels == 1:
        return bool(config.problem_type != "regression")
    return bool(config.problem_type == "multi_label_classification")


class Probe:
    """The few queries that show what form a model's answers take, before the audit starts."""

    def __init__(self, model: ForeignModel, sample: Sequence[str]) -> None:
        self.model = model
        self.sample = sample
        self.seen: list[Column] = []
        self._failure: VictimError | None = None
        model.sender.control = sample[-1]
        for text in sample:
            self.answer(text)
        if not self.seen:  # One bad text must not end an audit, but a failure on all does.
            advice = getattr(model.source, "what_to_return", WHAT_TO_RETURN)
            message = f"{model.sender.name} fails on the data ({self._failure}). {advice}"
            raise UnhorseError(message) from self._failure

    @property
    def names(self) -> list[str]:
        """The different answers so far, as labels."""
        return sorted({name for answer in self.seen for name in answer.distinct()[0]})

    def answer(self, text: str) -> list[str]:
        """Ask about one more text, and return the answer as a label, or nothing if the model fails on it."""
        try:
            self.seen += self.model.answers([text])
        except VictimError as error:
            self._failure = self._failure or error
            return []
        return self.seen[-1].distinct()[0]
