"""NB-SVM as a module from ids to logits."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn.functional import pad

from unhorse.models.export.layout import ExportError
from unhorse.models.export.parts import Parts, parts_from_ids
from unhorse.models.linear.features import Weights, WordNGrams
from unhorse.text.batches import PAD


def linear_parts(features: WordNGrams, weights: Weights, *, pairs: bool) -> Parts:
    if isinstance(weights, csr_array):
        raise ExportError("it is an NB-SVM of so many classes that its weights are sparse")
    scores = _NGramScores(features.codes, weights)
    return parts_from_ids(scores, features.tokenizer.backend, None, pairs=pairs)


class _NGramScores(nn.Module):
    """Adds up the weights of a text's distinct words and word pairs."""

    ngrams: Tensor
    weights: Tensor
    bias: Tensor

    def __init__(self, ngrams: NDArray[np.int64], weights: NDArray[np.float32]) -> None:
        super().__init__()
        self.steps = len(ngrams).bit_length()
        self.count = len(ngrams)
        # The entry after the last n-gram is larger than every code, and a search that overshoots reads it.
        self.register_buffer("ngrams", torch.tensor(np.append(ngrams, 2**62)))
        self.register_buffer("weights", torch.tensor(weights))
        self.register_buffer("bias", torch.tensor(weights[-1], dtype=torch.float64))

    def forward(self, ids: Tensor) -> Tensor:
        following = pad(ids[:, 1:], (0, 1), value=PAD)
        pairs = (ids * 2**32 + following).masked_fill(following == PAD, PAD)
        codes = torch.cat([ids, pairs], 1).sort(1).values
        places = self._search(codes)
        # Sorted, a repeat follows its equal, and padding comes first.
        counted = (self.ngrams[places] == codes) & (codes != pad(codes[:, :-1], (1, 0), value=PAD))
        return (counted.double()[:, None] @ self.weights[places].double())[:, 0] + self.bias

    def _search(self, codes: Tensor) -> Tensor:
        """Count the n-grams below each code by binary search, since ONNX has no `searchsorted`."""
        places = torch.zeros_like(codes)
        for step in reversed(range(self.steps)):
            below = self.ngrams[(places + (2**step - 1)).clamp(max=self.count)] < codes
            places = places + below.long() * 2**step
        return places
