"""`unhorse lm score`."""

import math
import os
from collections.abc import Iterator
from itertools import islice

import numpy as np

from unhorse.data.corpora import lines_of, name_of
from unhorse.data.readers.tables import Source
from unhorse.data.reading import Reader
from unhorse.data.streams import END, Stream
from unhorse.errors import UnhorseError
from unhorse.jobs.lm_inputs import unknown_words
from unhorse.lm_results import LMScore
from unhorse.models.language.causal import CausalModel
from unhorse.models.language.recurrent import token_losses
from unhorse.models.loading import load_language_model

_LINES_AT_ONCE = 1000
_LARGEST_LOSS = 700  # Its exponential is about the largest float.


def lm_score(
    model: str | os.PathLike[str],
    corpus: Source,
    *,
    text_column: str | None = None,
    encoding: str = "utf-8",
    device: str = "auto",
) -> LMScore:
    """The perplexity on `corpus` of what `lm_train` wrote, or of a Hugging Face causal model."""
    notes: list[str] = []
    lines = lines_of(corpus, Reader(text_column, encoding=encoding), notes)
    loaded = load_language_model(model, device=device)
    if isinstance(loaded, CausalModel):
        return _by_line(loaded, name_of(corpus), lines, notes)
    stream = Stream.of(name_of(corpus), lines, loaded.tokenizer)
    ids = stream.read_by(loaded.tokenizer)
    perplexity = math.exp(token_losses(loaded.network, ids).mean(dtype=np.float64))
    return LMScore(
        perplexity=perplexity,
        word_perplexity=perplexity,
        tokens=len(ids),
        lines=int((ids == END).sum()),
        unknown=unknown_words(stream, ids, notes),
        notes=notes,
    )


def _by_line(model: CausalModel, name: str, lines: Iterator[str], notes: list[str]) -> LMScore:
    loss, tokens, words, count, unknown = 0.0, 0, 0, 0, 0
    texts = filter(None, map(str.strip, lines))
    while some := list(islice(texts, _LINES_AT_ONCE)):
        encoded = model.encode(some)
        loss += model.loss(encoded)
        tokens += sum(len(ids) + 1 for ids in encoded)
        words += sum(len(text.split()) + 1 for text in some)
        unknown += sum(ids.count(model.unknown) for ids in encoded)
        count += len(some)
    if not count:
        raise UnhorseError(f"{name} holds no text, so there is nothing to score.")
    return LMScore(
        perplexity=math.exp(loss / tokens),
        word_perplexity=math.exp(min(_LARGEST_LOSS, loss / words)),
        tokens=tokens,
        lines=count,
        unknown=unknown,
        notes=notes,
    )
