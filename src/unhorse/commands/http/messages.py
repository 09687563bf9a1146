"""What the server reads and writes. These classes also make its OpenAPI page."""

import json
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from unhorse.audit.scorer import Floats
from unhorse.audit.searches.goals import decisions_of
from unhorse.shields.reasons import Reasons
from unhorse.stats.tasks.task import task_of
from unhorse.text.texts import Pair, well_formed

_Text = Annotated[str, BeforeValidator(lambda given: well_formed(given) if isinstance(given, str) else given)]
_SHAPE = (
    'The body must be {"inputs": [texts]}, and may also have "flag" and "explain", each true or false. '
    'A sentence pair is {"text": ..., "text_pair": ...}.'
)


class RefusalError(Exception):
    """A status other than success, with a sentence that quotes nothing of the request."""

    def __init__(self, status: int, sentence: str) -> None:
        self.status, self.sentence = status, sentence


class _Message(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", use_attribute_docstrings=True)


class TextPair(_Message):
    text: _Text
    text_pair: _Text


class Question(_Message):
    inputs: list[_Text | TextPair] | _Text
    """The texts, or the sentence pairs. One text may stand alone."""
    flag: bool = False
    """Answer with an object for each text, which has the decision beside the scores."""
    explain: bool = False
    """For a shield: add its reasons to that object."""

    @classmethod
    def read(cls, body: bytes) -> "Question":
        try:
            # Unlike pydantic's own parser, this one takes half of an emoji.
            return cls.model_validate(json.loads(body))
        except ValidationError:
            raise RefusalError(422, _SHAPE) from None
        except (ValueError, RecursionError):
            raise RefusalError(400, "The body is not JSON in UTF-8.") from None

    def texts(self) -> list[str]:
        given = [self.inputs] if isinstance(self.inputs, str) else self.inputs
        return [one if isinstance(one, str) else Pair(one.text, one.text_pair) for one in given]


class Score(_Message):
    label: str
    score: float
    """The label's probability, or a regression's number."""


class Decision(_Message):
    labels: list[str]
    """The text's class at the model's threshold, or all of its labels. A regression gives none."""
    flagged: bool | None
    """Whether it is not of the harmless class, or has any label. It is null if the model knows neither."""
    scores: list[Score]
    explanation: Reasons | None = None


class Health(_Message):
    status: str
    task: str
    classes: list[str]
    target: str | None
    threshold: float | None
    """A text is flagged while the scores of all classes but the target add up to at least this."""
    thresholds: list[float] | None
    """Among several labels, a text has each whose score reaches its own threshold."""
    shielded: bool
    max_bytes: int
    max_texts: int


class Problem(_Message):
    error: str


def answers(model: Any, question: Question, outputs: Floats, reasons: list[Reasons]) -> list[Any]:
    """Return each text's scores or its `Decision`, as JSON values."""
    task, classes, target = task_of(model), model.classes, getattr(model, "target", None)
    if task.exclusive:
        labels = [[classes[number]] for number in decisions_of(model, outputs)]
    else:
        labels = [getattr(task.prediction(row, classes), "labels", None) for row in outputs]  # type: ignore[misc]
    found: list[Any] = []
    for place, (row, own) in enumerate(zip(outputs.tolist(), labels, strict=True)):
        # Clients take the first entry for the decision, and at a threshold that may not be the likeliest.
        order = np.lexsort((np.negative(row), [name not in (own or ()) for name in classes]))
        scores = [{"label": classes[number], "score": row[number]} for number in order]
        if not (question.flag or question.explain):
            found.append(scores)
            continue
        can_flag = own is not None and (target is not None or not task.exclusive)
        flagged = any(name != target for name in own) if can_flag else None
        why = {"explanation": reasons[place].model_dump(mode="json")} if reasons else {}
        found.append({"labels": own or [], "flagged": flagged, "scores": scores, **why})
    return found
