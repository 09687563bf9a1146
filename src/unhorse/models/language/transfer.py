"""A classifier's start from a trained language model (Dai and Le, 2015)."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from unhorse.models.language.recurrent import LanguageModel
from unhorse.text.batches import PAD
from unhorse.text.tokenizer import MARKS, UNKNOWN


def words_of(model: LanguageModel) -> dict[str, int]:
    """Return each word's row, in lower case as a classifier has it. Of several cases, the commonest wins."""
    rows: dict[str, int] = {}
    for row, word in list(enumerate(model.tokenizer.words))[len(MARKS) :]:
        rows.setdefault(word.lower(), row)
    return rows


def inherit(
    model: LanguageModel, words: list[str], *, lstm: bool
) -> tuple[NDArray[np.float32], dict[str, Tensor] | None]:
    """Return the embeddings of `words`, and perhaps the LSTM. A new word starts beside the unknown one."""
    known, matrix = words_of(model), model.network.embedding.weight.detach().numpy()
    rows = np.array([known.get(word, UNKNOWN) for word in words])
    vectors = matrix[rows]
    new = vectors[rows == UNKNOWN]
    vectors[rows == UNKNOWN] += np.random.default_rng(0).normal(0, 0.1 * matrix.std(), new.shape)
    vectors[PAD], vectors[UNKNOWN] = 0, matrix[UNKNOWN]
    return vectors, model.network.lstm.state_dict(prefix="lstm.") if lstm else None
