"""A network as the victim: it also tells where its gradient points."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unhorse.attacks.queries import Floats, Oracle, Query
from unhorse.attacks.victims import Victim
from unhorse.data.tokenizer import Word
from unhorse.models.neural import NeuralClassifier, logits_of, padded_batches
from unhorse.threats.space import State


class NeuralVictim(Victim):
    """A network of any kind, which also gives gradients."""

    has_gradient = True
    default_queries = 2000

    def __init__(self, model: NeuralClassifier) -> None:
        super().__init__(model.probabilities)
        self._model, self.smooth = model, model.defence is None

    def reads(self, text: str, located: list[Word]) -> int:
        model = self._model
        if not model.tokenizer.longer_than([text], model.max_length):
            return len(text)
        return max((word.end for word in model.tokenizer.locate(text, model.max_length)), default=0)

    def _logits(self, texts: list[str]) -> Floats:
        return logits_of(self._model.network, self._model.encode(texts)).double().numpy()

    def _slopes(self, questions: Sequence[Query]) -> list[Floats]:
        network, found = self._model.network, {}
        sequences, tokens = zip(*(self._placed(q.asker, q.state) for q in questions), strict=True)
        for rows, ids in padded_batches(list(sequences), network):
            embeddings = network.embed(ids).detach().requires_grad_()
            # cuDNN refuses to differentiate an LSTM in evaluation mode.
            with torch.enable_grad(), torch.backends.cudnn.flags(enabled=False):
                logits = network.classify(embeddings, ids)
                signs = [
                    questions[row].asker.goal.signs(line)
                    for row, line in zip(rows, logits.detach().cpu().numpy(), strict=True)
                ]
                (gradient,) = torch.autograd.grad(logits, embeddings, logits.new_tensor(np.array(signs)))
            for row, by_token in zip(rows, gradient.cpu(), strict=True):
                asker, (first, last) = questions[row].asker, tokens[row]
                summed = torch.nn.functional.pad(by_token.double().cumsum(0), (0, 0, 1, 0))
                sites = asker.space.sites[asker.space.swaps]
                found[row] = (
                    torch.linalg.vecdot((summed[last] - summed[first]).float()[sites], self._shifts(asker))
                    .double()
                    .numpy()
                )
        return [found[row] for row in range(len(questions))]

    def _placed(self, asker: Oracle, state: State) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """The state's ids, and (2, sites): where each site's tokens start and end among them."""
        model, space = self._model, asker.space
        text = space.render(state)
        growth = np.zeros(len(space.spans) + 1, dtype=np.int64)
        for move in state:
            start, end = space.spans[space.sites[move]]
            growth[space.sites[move] + 1] = len(space.spellings[move]) - (end - start)
        words = {word.start: word.tokens for word in model.tokenizer.locate(text, model.max_length)}
        tokens = [
            words.get(start + shift, slice(0, 0))
            for (start, _), shift in zip(space.spans, growth.cumsum(), strict=False)
        ]
        return model.encode([text])[0], np.array([(found.start, found.stop) for found in tokens]).T

    @torch.no_grad()
    def _shifts(self, asker: Oracle) -> Tensor:
        """(swaps, width): from each word's vector to its substitute's. A word is its pieces' mean."""
        if "shifts" not in asker.memo:
            space, network = asker.space, self._model.network
            pieces = [ids or [0] for ids in self._model.tokenizer.pieces(space.spellings)]
            flat = torch.tensor([index for ids in pieces for index in ids], device=network.device)
            counts = torch.tensor([len(ids) for ids in pieces])
            vectors = torch.segment_reduce(network.embedding(flat).float().cpu(), "mean", lengths=counts)
            asker.memo["shifts"] = vectors[space.swaps] - vectors[space.undoing(tuple(space.swaps))]
        shifts: Tensor = asker.memo["shifts"]
        return shifts
