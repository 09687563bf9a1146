"""`unhorse lm score`."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from unhorse.commands.command import command
from unhorse.data.corpora import lines_of, name_of
from unhorse.data.reading import Reader
from unhorse.data.streams import END, Stream
from unhorse.errors import UnhorseError
from unhorse.experiments.language.corpus import unknown_words
from unhorse.experiments.results.language import LMScore
from unhorse.models.language.causal import CausalModel
from unhorse.models.language.recurrent import token_losses
from unhorse.models.loading import load_language_model
from unhorse.settings.commands import LMScoreOptions
from unhorse.settings.data import reading_options

_LINES_AT_ONCE = 1000
_LARGEST_LOSS = 700  # Its exponential is about the largest float.


@command(LMScoreOptions)
def lm_score(options: LMScoreOptions) -> LMScore:
    """Measure the perplexity on `corpus` of what `lm_train` wrote, or of a Hugging Face causal model."""
    corpus = options.corpus
    notes: list[str] = []
    lines = lines_of(corpus, Reader(**reading_options(options)), notes)
    loaded = load_language_model(options.model, device=options.device)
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
