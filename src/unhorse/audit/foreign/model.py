"""Calls the user's own function or object, within the meter's limits."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from scipy.special import expit, softmax

from unhorse.audit.foreign.answers import Answers, PartialScoresError, unpacked
from unhorse.audit.foreign.function import importing_for
from unhorse.audit.foreign.meter import Meter
from unhorse.audit.searches.victim import VictimError
from unhorse.errors import UnhorseError
from unhorse.text.texts import Pair

WHAT_TO_RETURN = (
    "It must take a list of texts and return, for each, a row of class probabilities, one score between "
    "0 and 1, or a label."
)
_METHODS = ("predict_proba", "__call__", "decision_function", "predict")
_SQUASHED = (
    "The model has no predict_proba, so its decision_function went through a sigmoid, or a softmax for more "
    "than two classes. Those scores rank texts as the model does, but are not calibrated probabilities."
)


class ForeignModel:
    def __init__(self, model: Any, reference: str | None, meter: Meter) -> None:
        """`reference` is the `module:name` that the model was imported by, if any."""
        if hasattr(model, "config") and hasattr(model, "get_input_embeddings"):
            raise UnhorseError(
                "Give a Hugging Face model by its folder or hub name, which has its tokenizer."
            )
        method = next((name for name in _METHODS if callable(getattr(model, name, None))), None)
        if method is None:
            raise UnhorseError(
                f"The {type(model).__name__} is no function, and has no predict_proba, decision_function or "
                f"predict. {WHAT_TO_RETURN}"
            )
        self._call: Callable[[list[Any]], Any] = model if method == "__call__" else getattr(model, method)
        self._reference, self._meter = reference, meter
        method = getattr(model, "__name__", None) if hasattr(model, "__self__") else method
        self._gives_margins = method == "decision_function"
        self.notes = [_SQUASHED] if self._gives_margins else []
        names = getattr(getattr(self._call, "__self__", model), "classes_", None)
        self.classes = None if names is None else [str(name) for name in names]
        """The names of its classes or columns, as in scikit-learn, where they are known."""
        is_pipeline = any(base.__name__ == "TextClassificationPipeline" for base in type(model).__mro__)
        self.gives_sigmoids = is_pipeline and gives_sigmoids(model.model.config)
        """Whether it is known to score each class on its own, even where its rows happen to sum to 1."""
        if is_pipeline:
            self._call = partial(_all_scores, model)
        predict = getattr(model, "predict", None)
        has_both = callable(predict) and method not in ("predict", "__call__")
        self.decider = ForeignModel(predict, reference, meter) if has_both else None
        """Its `predict`, where that is a second method beside the one that gives scores."""

    def answers(self, texts: Sequence[str]) -> list[Answers]:
        """Return the answers in order, in as many parts as it took calls."""
        return [part for batch in self._meter.batches(texts) for part in self._halving(batch)]

    def _halving(self, texts: Sequence[str]) -> list[Answers]:
        """Halve a batch that fails, since it may only be too large."""
        self._meter.spend(len(texts))
        try:
            return [self._asked(texts)]
        except PartialScoresError:
            raise
        except Exception as error:
            if len(texts) < 2:
                raise VictimError(f"{type(error).__name__}: {error}") from error
        half = len(texts) // 2
        return self._halving(texts[:half]) + self._halving(texts[half:])

    def _asked(self, texts: Sequence[str]) -> Answers:
        given = [(text.first, text.second) if isinstance(text, Pair) else text for text in texts]
        try:
            with importing_for(self._reference):
                answers = unpacked(self._call(given), len(texts), self.classes)
        except SystemExit as error:
            raise RuntimeError("it called sys.exit") from error
        self.classes = self.classes or answers.columns
        if not self._gives_margins or answers.scores is None:
            return answers
        squash = expit if answers.scores.shape[1] == 1 else partial(softmax, axis=1)
        return Answers(squash(answers.scores), answers.columns)


def _all_scores(pipeline: Any, texts: list[Any]) -> list[dict[str, float]]:
    """Return a transformers pipeline's score for every class, in the order of its model's outputs."""
    names = [name for _, name in sorted(pipeline.model.config.id2label.items())]
    inputs = [{"text": text[0], "text_pair": text[1]} if isinstance(text, tuple) else text for text in texts]
    rows = ({entry["label"]: entry["score"] for entry in row} for row in pipeline(inputs, top_k=None))
    return [{name: row[name] for name in names} for row in rows]


def gives_sigmoids(config: Any) -> bool:
    """Say whether each logit of a Hugging Face model is meant for a sigmoid. A regression's output is not."""
    problem = config.problem_type
    return bool(
        problem == "multi_label_classification" or (config.num_labels == 1 and problem != "regression")
    )
