"""Finding the module of a model that embeds its words."""

import re
from typing import Any

import torch
from torch import nn

from unhorse.errors import UnhorseError

_NOT_WORDS = re.compile(r"(^|[._])(pos(?!t)|wpe|seg|type|rel(at|_))[^.]*$", re.IGNORECASE)


def find_embedding(model: nn.Module, given: nn.Module | str | None) -> nn.Module:
    if not isinstance(model, nn.Module):
        raise UnhorseError(f"The model must be a torch.nn.Module, not a {type(model).__name__}.")
    modules = dict(model.named_modules())
    if any(isinstance(module, nn.DataParallel) for module in modules.values()):
        raise UnhorseError(
            "DataParallel splits a batch out of the adversary's sight. Use DistributedDataParallel."
        )
    if given is None:
        embedding = _declared(modules) or _only_word_embedding(modules)
    elif isinstance(given, str):
        try:
            embedding = model.get_submodule(given)
        except AttributeError:
            names = ", ".join(_embeddings(modules)) or "none"
            raise UnhorseError(f"The model has no module {given!r}. Its embeddings are: {names}.") from None
    elif any(given is module for module in modules.values()):
        embedding = given
    else:
        raise UnhorseError(
            "embedding= must be one of the model's own modules, or its name, and not a weight."
        )
    if isinstance(embedding, torch.jit.ScriptModule):
        raise UnhorseError("TorchScript runs no hooks. Train the model first, and script it afterwards.")
    if isinstance(embedding, nn.EmbeddingBag):
        raise UnhorseError(
            "nn.EmbeddingBag pools its words before they can be perturbed. Use nn.Embedding and a mean."
        )
    return embedding


def config_of(model: nn.Module) -> Any:
    """Return the configuration of the outermost Hugging Face model within `model`, or None."""
    holders = (module for module in model.modules() if hasattr(type(module), "get_input_embeddings"))
    return getattr(next(holders, None), "config", None)


def _declared(modules: dict[str, nn.Module]) -> nn.Module | None:
    """Return the module that the outermost Hugging Face models name as their input embedding."""
    declared: dict[str, nn.Module] = {}
    holder: Any
    for name, holder in modules.items():
        inside = any(outer == "" or name.startswith(outer + ".") for outer in declared)
        if inside or not hasattr(type(holder), "get_input_embeddings"):
            continue
        # The module that BART or T5 names only lends its weight to the encoder's own, and is never called.
        encoders = (module for path, module in holder.named_modules() if path.split(".")[-1] == "encoder")
        try:
            embedding = getattr(next(encoders, None), "embed_tokens", None) or holder.get_input_embeddings()
        except NotImplementedError:
            continue
        if embedding is not None:
            declared[name] = embedding
    if len(set(declared.values())) > 1:
        raise UnhorseError(
            f"The model holds several text models ({', '.join(declared)}). Pass one's embedding module "
            f"as embedding=, such as model.{next(iter(declared))}.get_input_embeddings()."
        )
    return next(iter(declared.values()), None)


def _only_word_embedding(modules: dict[str, nn.Module]) -> nn.Module:
    names = _embeddings(modules)
    words = [name for name in names if not _NOT_WORDS.search(name)]
    if len(words) != 1:
        listing = f"these embeddings: {', '.join(names)}" if names else "no nn.Embedding"
        raise UnhorseError(f"The model has {listing}. Pass the module that embeds words as embedding=.")
    return modules[words[0]]


def _embeddings(modules: dict[str, nn.Module]) -> list[str]:
    return [
        name
        for name, module in modules.items()
        if isinstance(module, nn.Embedding | nn.EmbeddingBag)
        or getattr(module, "original_name", "") == "Embedding"
    ]
