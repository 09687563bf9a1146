"""An objective of your own: FGM that spends its whole radius on the few words that matter most."""

from dataclasses import dataclass

import unhorse


@dataclass(frozen=True, kw_only=True)
class TopWords(unhorse.Objective):
    words: int = 3

    def direction(self, gradient, batch):
        pull = gradient.norm(dim=2) * batch.mask
        bar = pull.topk(min(self.words, pull.shape[1])).values[:, -1:]
        return gradient * (pull >= bar)[:, :, None]
