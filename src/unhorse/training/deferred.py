"""AdamW and the running average for an embedding matrix, at the cost of only the rows that a step reads.

A row that is not read has no gradient, but it goes on moving while its momentum fades. That movement is put
off until the row is next read, and then made at once. It is the row's `exp_avg / (√exp_avg_sq + ε)` times a
sum that depends only on the step at which the row was last read. The result is AdamW's, except that one ε
stands for the slightly different ones of those steps.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import embedding

from unhorse.text.batches import PAD

_MOMENTS = ("exp_avg", "exp_avg_sq")
# What a row is owed, with a column for each step at which it may last have been read. See `_catch_up`.
_SHRUNK, _MOVED, _MOVED_IF_TINY, _FADED, _FADED_SQ, _AVERAGE_KEPT, _AVERAGE_OF_ROW, _AVERAGE_MOVED = range(8)
_NOTHING_OWED = np.array([[1.0], [0], [0], [1], [1], [1], [0], [0]])


class DeferredRows:
    """Stands in for the matrix, its average and their optimiser, which are out of date until `settle`.

    All of a step's passes must look up the same ids.
    """

    def __init__(self, matrix: Tensor, average: Tensor, optimizer: torch.optim.Optimizer) -> None:
        self._settings = optimizer.param_groups[0]
        self._state = optimizer.state[matrix]
        if not self._state:
            self._state |= {"step": torch.zeros(()), **{name: torch.zeros_like(matrix) for name in _MOMENTS}}
        self._steps = int(self._state["step"])
        self._originals = [matrix.detach(), average.detach(), *(self._state[name] for name in _MOMENTS)]
        self._all = torch.stack(self._originals, 1)
        self._last_read = np.zeros(len(matrix), np.int64)
        self._owed = _NOTHING_OWED.copy()
        self._ids: Tensor | None = None

    def look_up(self, ids: Tensor) -> Tensor:
        """Do the work of the embedding module, on a copy of the rows that is brought up to date."""
        if self._ids is None:
            self._ids = ids
            self._rows, places = np.unique(np.append(ids.numpy(), PAD), return_inverse=True)
            self._places = torch.from_numpy(places[:-1].reshape(ids.shape))
            self._block = self._all.index_select(0, torch.from_numpy(self._rows))
            self._catch_up(self._block, self._last_read[self._rows])
            self._vectors = self._block[:, 0].clone().requires_grad_()
        assert ids is self._ids
        return embedding(self._places, self._vectors, PAD)

    def step(self) -> None:
        """Take the optimiser's step, with the gradient of the passes since the last one."""
        first, second = self._settings["betas"]
        rate = self._settings["lr"]
        gradient = self._vectors.grad
        assert gradient is not None
        _, _, exp_avg, exp_avg_sq = self._block.unbind(1)
        exp_avg.lerp_(gradient, 1 - first)
        exp_avg_sq.mul_(second).addcmul_(gradient, gradient, value=1 - second)
        self._all.numpy()[self._rows] = self._block.numpy()
        self._ids = None
        self._steps += 1

        self._owed[_FADED] *= first
        self._owed[_FADED_SQ] *= second
        self._last_read[self._rows] = self._owed.shape[1]
        self._owed = owed = np.hstack([self._owed, _NOTHING_OWED])
        owed[:_FADED] *= 1 - rate * self._settings["weight_decay"]
        length = owed[_FADED] * (rate / (1 - first**self._steps))
        owed[_MOVED_IF_TINY] += length
        owed[_MOVED] += length * np.sqrt((1 - second**self._steps) / owed[_FADED_SQ])

    def update_average(self, weight: float) -> None:
        self._owed[_AVERAGE_KEPT:] *= 1 - weight
        self._owed[_AVERAGE_OF_ROW:] += weight * self._owed[[_SHRUNK, _MOVED]]

    def settle(self) -> None:
        """Bring every row up to date, in the matrix, its average and the optimiser's state."""
        self._catch_up(self._all, self._last_read)
        self._last_read[:] = 0
        self._owed = _NOTHING_OWED.copy()
        self._state["step"].fill_(self._steps)
        for original, settled in zip(self._originals, self._all.unbind(1), strict=True):
            original.copy_(settled)

    def _catch_up(self, block: Tensor, last_read: NDArray[np.int64]) -> None:
        owed = self._owed.copy()
        owed[_MOVED_IF_TINY] = self._settings["eps"] * (owed[_MOVED] + 1e-30) / (owed[_MOVED_IF_TINY] + 1e-30)
        factors = torch.from_numpy(owed.astype(np.float32)[:, last_read, None])
        shrunk, moved, epsilon, faded, faded_sq, average_kept, average_of_row, average_moved = factors
        row, average, exp_avg, exp_avg_sq = block.unbind(1)
        direction = exp_avg / exp_avg_sq.sqrt().add_(epsilon)
        average.mul_(average_kept).addcmul_(row, average_of_row).addcmul_(direction, average_moved, value=-1)
        row.mul_(shrunk).addcmul_(direction, moved, value=-1)
        exp_avg.mul_(faded)
        exp_avg_sq.mul_(faded_sq)
