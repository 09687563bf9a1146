"""`unhorse explain`."""

import os
from typing import Literal

from unhorse.adversary.objectives import OBJECTIVES
from unhorse.data.examples import Text, as_texts
from unhorse.data.reading import typed
from unhorse.errors import UnhorseError
from unhorse.explanations.explanation import Explainer
from unhorse.explanations.fluent import DEFAULT_FLUENCY
from unhorse.models.loading import load, load_language_model
from unhorse.models.neural import NeuralClassifier, describe, objective_of
from unhorse.models.storage import Classifier
from unhorse.results import Explanation


def explain(
    model: str | os.PathLike[str] | Classifier,
    text: Text,
    *,
    label: str | None = None,
    objective: Literal["fgm", "fgsm"] | None = None,
    strength: float | None = None,
    epsilon: float | None = None,
    language_model: str | os.PathLike[str] | None = None,
    fluency: float | None = None,
    device: str = "auto",
) -> Explanation:
    """Show, as words, how the adversary pushes `text` away from `label`.

    A sentence pair is a tuple. By default the label is the model's own prediction, and the adversary the
    one it was trained against. `language_model` is what `lm_train` wrote, or a Hugging Face causal model; by
    default, the small one that is kept with the classifier. `fluency` is its weight, from 0 to 1.
    """
    fluency = DEFAULT_FLUENCY if fluency is None else fluency
    if not 0 <= fluency <= 1:
        raise UnhorseError(f"--fluency must be from 0 (faithful) to 1 (fluent), not {fluency}.")
    classifier = load(model, device=device) if isinstance(model, str | os.PathLike) else model
    if not isinstance(classifier, NeuralClassifier):
        raise UnhorseError("NB-SVM has no embeddings to perturb. Explain a network, such as DIR/vanilla.")
    (text,) = as_texts(next(typed([text], []))[1], classifier.text_columns)
    if not classifier.tokenizer.locate(text, classifier.max_length):
        raise UnhorseError("--text is empty. Give some words to explain.")
    if objective not in (None, "fgm", "fgsm"):
        raise UnhorseError(f"--objective must be fgm or fgsm, not {objective!r}.")
    label = classifier.classes[classifier.probabilities([text]).argmax()] if label is None else str(label)
    if label not in classifier.classes:
        raise UnhorseError(f"The model has no class {label!r}. Give --label one of {classifier.classes}.")

    trained = classifier.perturbation
    if strength is None and epsilon is None and objective in (None, trained.objective):
        chosen = objective_of(trained)
    else:
        chosen = OBJECTIVES[objective or trained.objective](strength=strength, epsilon=epsilon)
    language = None if language_model is None else load_language_model(language_model, device=device)
    return Explainer(classifier, language).explain(text, label, describe(chosen), fluency)
