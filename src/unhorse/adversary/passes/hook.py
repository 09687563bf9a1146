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


class _Switch:
    """Applies `edit` to the module's output while one is set, and is inert otherwise."""

    def __init__(self) -> None:
        self.edit: EmbeddingEditor | None = None
        self.compiled = False
        self._eagerly = torch.compiler.disable(self._apply, **_GRAPH_BREAK)  # type: ignore[no-untyped-call]

    def __call__(self, module: nn.Module, inputs: tuple[Any, ...], output: Tensor) -> Any:
        if self.edit is None:
            return None
        if torch.compiler.is_compiling():
            self.compiled = True
        return self._eagerly(inputs, output)

    def _apply(self, inputs: tuple[Any, ...], output: Any) -> Any:
        if self.edit is None:
            return output
        # A transformer's layer may return its hidden states first among other things.
        if type(output) is tuple and output and isinstance(output[0], Tensor):
            return self.edit(inputs, output[0]), *output[1:]
        if not isinstance(output, Tensor):
            raise UnhorseError("The embedding module must return one tensor. Name another as embedding=.")
        return self.edit(inputs, output)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Switch, ()


class Hook:
    """Hooks the module only during a pass, so that between passes the model holds nothing of unhorse's.

    A compiled model is the exception. It does not notice a hook coming and going, so there the hook stays.
    """

    def __init__(self, module: nn.Module) -> None:
        self.module = module
        self._switch = _Switch()
        self._handle: RemovableHandle | None = None

    @property
    def compiled(self) -> bool:
        return self._switch.compiled

    @contextmanager
    def editing(self, edit: EmbeddingEditor) -> Iterator[None]:
        if self._handle is None:
            self._handle = self.module.register_forward_hook(self._switch)
        self._switch.edit = edit
        try:
            yield
        finally:
            self._switch.edit = None
            if not self._switch.compiled:
                self.remove()

    def remove(self) -> None:
        if self._handle is not None:
            self._handle.remove()
            self._handle = None
