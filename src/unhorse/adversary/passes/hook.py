"""The forward hook that perturbs the embedding module's output."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from unhorse.errors import UnhorseError

EmbeddingEditor = Callable[[tuple[Any, ...], Tensor], Tensor]

_REASON = "unhorse perturbs the embeddings here, so compile without fullgraph=True"
_GRAPH_BREAK = {"reason": _REASON} if torch.__version__ >= "2.8" else {}


class Hook:
    """Hooks a module only during a pass, so that between passes the model holds nothing of unhorse's.

    A compiled model is the exception. It does not notice a hook coming and going, so there it stays, inert.
    """

    def __init__(self) -> None:
        self.compiled = False
        self._edit: EmbeddingEditor | None = None
        self._handle: RemovableHandle | None = None
        self._eagerly = torch.compiler.disable(self._apply, **_GRAPH_BREAK)  # type: ignore[no-untyped-call]

    @contextmanager
    def editing(self, module: nn.Module, edit: EmbeddingEditor) -> Iterator[None]:
        if self._handle is None:
            self._handle = module.register_forward_hook(self)
        self._edit = edit
        try:
            yield
        finally:
            self._edit = None
            if not self.compiled:
                self.remove()

    def remove(self) -> None:
        if self._handle is not None:
            self._handle.remove()
            self._handle = None

    def __call__(self, module: nn.Module, inputs: tuple[Any, ...], output: Tensor) -> Any:
        if self._edit is None:
            return None
        if torch.compiler.is_compiling():
            self.compiled = True
        return self._eagerly(inputs, output)

    def _apply(self, inputs: tuple[Any, ...], output: Any) -> Any:
        if self._edit is None:
            return output
        # A transformer's layer may return its hidden states first among other things.
        if type(output) is tuple and output and isinstance(output[0], Tensor):
            return self._edit(inputs, output[0]), *output[1:]
        if not isinstance(output, Tensor):
            raise UnhorseError("The embedding module must return one tensor. Name another as embedding=.")
        return self._edit(inputs, output)

    def __reduce__(self) -> tuple[Any, ...]:
        return Hook, ()
