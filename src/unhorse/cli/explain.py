from typing import Annotated, Any, Literal

from cyclopts import Parameter

import unhorse
from unhorse.cli.shared import Device, Json, Model, emit
from unhorse.report.terminal import show_explanation


def explain(
    model: Model,
    /,
    *,
    text: Annotated[list[str], Parameter(allow_leading_hyphen=True, json_list=False)],
    label: str | None = None,
    objective: Literal["fgm", "fgsm"] | None = None,
    strength: float | None = None,
    epsilon: float | None = None,
    language_model: str | None = None,
    fluency: float | None = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Show, as words, what the adversary does to one text.

    Example: `unhorse explain run/vanilla --text "A fine film." --strength 1`

    Parameters
    ----------
    text
        The text to perturb. Twice for a sentence pair.
    label
        The class to push away from. By default, the model's prediction.
    objective
        The adversary. By default, the one that the model was trained or compared with.
    strength
        The perturbation's size as a share of the text's own embeddings. By default, as in training.
    epsilon
        The perturbation's absolute size, instead of a strength.
    language_model
        What lm train wrote, or a Hugging Face causal model. By default, the small one kept with MODEL.
    fluency
        From 0, true to the perturbation, to 1, as fluent as can be. By default 0.5.
    """
    given: Any = text[0] if len(text) == 1 else tuple(text)
    result = unhorse.explain(
        model,
        given,
        label=label,
        objective=objective,
        strength=strength,
        epsilon=epsilon,
        language_model=language_model,
        fluency=fluency,
        device=device,
    )
    emit(result, show_explanation(result), json=json)
