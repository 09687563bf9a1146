"""`unhorse explain`."""

import os
from typing import Any

from unhorse.adversary.objectives import OBJECTIVES
from unhorse.audit.searches.goals import decisions_of
from unhorse.commands.command import command
from unhorse.data.reading import given_texts
from unhorse.errors import UnhorseError, option
from unhorse.explanations.explanation import Explainer
from unhorse.explanations.fluent import DEFAULT_FLUENCY
from unhorse.explanations.results import Explanation
from unhorse.models.language.masked import DEFAULT_MASKED_MODEL, MaskedLanguageModel
from unhorse.models.loading import load_language_model, opened_model
from unhorse.models.neural import describe
from unhorse.settings.commands import ExplainOptions
from unhorse.settings.training import RADII
from unhorse.stats.tasks.task import needs_classes
from unhorse.text.texts import as_texts


@command(ExplainOptions)
def explain(options: ExplainOptions) -> Explanation:
    """Find a minimal edit of `text`, and show the adversary's push as words. A sentence pair is a tuple."""
    classifier, notes = opened_model(options.model, options.device)
    needs_classes(classifier, "explain")
    given: Any = options.text
    if not hasattr(classifier, "network"):
        raise UnhorseError("NB-SVM has no embeddings to perturb. Explain a network, such as DIR/vanilla.")
    if not classifier.tokenizer.whole_words():
        raise UnhorseError("This model has no embeddings of words. `unhorse attack` shows what fools it.")
    _, texts = next(given_texts(given if isinstance(given, list) and len(given) == 1 else [given], []))
    (text,) = as_texts(texts, classifier.text_columns)
    if not classifier.tokenizer.locate(text, classifier.max_length):
        raise UnhorseError("`--text` is empty. Give some words to explain.")
    label = str(options.label)
    if options.label is None:
        label = classifier.classes[decisions_of(classifier, classifier.probabilities([text])).item()]
    if label not in classifier.classes:
        raise UnhorseError(f"The model has no class {label!r}. Give `--label` one of {classifier.classes}.")

    perturbation = classifier.perturbation
    radii = options.model_dump(include={*RADII}, exclude_none=True)
    if radii or options.objective not in (None, perturbation.objective):
        perturbation = describe(OBJECTIVES[options.objective or perturbation.objective](**radii))
    language = masked = None
    if options.language_model is not None:
        language = load_language_model(options.language_model, device=options.device)
    if options.masked_model is not None:
        name = os.fspath(options.masked_model)
        refusal = f"{option('masked_model', name)} is no masked language model. Try {DEFAULT_MASKED_MODEL}."
        masked = MaskedLanguageModel(name, classifier.network.device, refusal)
    fluency = DEFAULT_FLUENCY if options.fluency is None else options.fluency
    found = Explainer(classifier, language, masked).explain(text, label, perturbation, fluency)
    return found.model_copy(update={"notes": [*notes, *found.notes]})
