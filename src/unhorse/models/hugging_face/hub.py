"""Opening Hugging Face models, from the hub or a folder. No code that comes with a model is run."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from unhorse.data.vectors import Vectors
from unhorse.errors import UnhorseError, needs
from unhorse.files import user_path
from unhorse.runtime.failures import is_device_failure
from unhorse.runtime.host import is_at_least, keeping_python_random_state, process_wide
from unhorse.runtime.machine import keeping_random_state
from unhorse.runtime.provenance import record_revision
from unhorse.shields import bare_folder
from unhorse.text.subwords import Subwords

_NO_LIMIT = 1_000_000
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)


def is_hub_name(name: object) -> bool:
    """Say whether it looks like `owner/model`, and is no path that exists."""
    if not isinstance(name, str) or not _HUB_NAME.fullmatch(name):
        return False
    return not os.path.exists(name)  # noqa: PTH110 (Path.exists raises on a long name.)


@process_wide
def _quietly() -> Iterator[None]:
    import transformers

    logging: Any = transformers.logging
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    yield
    logging.set_verbosity(level)
    if bars:
        logging.enable_progress_bar()


@contextmanager
def library(name: str) -> Iterator[Any]:
    """Give the transformers package without its logging, and turn its failures into one message."""
    if find_spec("transformers") is None:
        raise UnhorseError(f"{name} is no built-in model or folder. For a Hugging Face model, {needs('hf')}")
    try:
        with keeping_python_random_state(), _quietly():
            yield import_module("transformers")
    except Exception as error:  # It raises errors of the hub, of HTTP, of safetensors and of its own.
        if isinstance(error, UnhorseError | MemoryError) or is_device_failure(error):
            raise
        cause = str(error).strip().split("\n")[0][:300].rstrip(".")
        absent = " There is no folder of that name." if is_hub_name(name) else ""
        raise UnhorseError(
            f"Cannot use {name} as a Hugging Face model ({cause}).{absent} Give a folder that holds one, or "
            "a name on the hub, such as distilbert/distilbert-base-uncased."
        ) from error


def open_config(name: str) -> Any:
    with library(name) as transformers:
        config = transformers.AutoConfig.from_pretrained(_location(name), trust_remote_code=False)
        _forget_kernels(config, transformers.PretrainedConfig)
    is_local = os.path.isfile(user_path(name) / "config.json")  # noqa: PTH113
    if not is_local and (snapshot := _cached_folder(name)):
        record_revision(name, snapshot.name)
    return config


def _forget_kernels(part: object, config_type: type) -> None:
    """Drop a config's choice of kernels, which may name code on the hub to run (CVE-2026-4372)."""
    if isinstance(part, config_type):
        fields = vars(part)
        fields |= {name: None for name in fields if name.endswith("_implementation_internal")}
        part = fields
    if isinstance(part, dict | list | tuple):
        for inner in part.values() if isinstance(part, dict) else part:
            _forget_kernels(inner, config_type)


def _cached_folder(name: str) -> Path | None:
    """Return the folder of a hub model in the cache. It is named for the model's commit."""
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(name, "config.json")
    return Path(config).parent if isinstance(config, str) else None


def open_tokenizer(name: str) -> Subwords:
    with library(name) as transformers:
        # A "[SEP]" or "</s>" in the user's text is text.
        options = {"trust_remote_code": False, "split_special_tokens": True}
        try:
            backend = transformers.AutoTokenizer.from_pretrained(_location(name), **options)
        except ValueError as error:
            if "TokenizersBackend" not in str(error):  # Transformers 4 knows that class by its old name.
                raise
            backend = transformers.PreTrainedTokenizerFast.from_pretrained(_location(name), **options)
    if not backend.is_fast or len(backend) <= len(backend.all_special_ids):
        raise UnhorseError(f"{name} has no tokenizer.json. Save its tokenizer there with save_pretrained.")
    if backend.pad_token is None:
        backend.pad_token = backend.eos_token or backend.unk_token
    if backend.pad_token is None:
        raise UnhorseError(f"The tokenizer of {name} has no token to pad with. Give it a pad_token.")
    backend.padding_side = "right"
    return Subwords(backend)


def open_model(name: str, kind: str, config: Any = None, **options: Any) -> tuple[Any, set[str]]:
    """Return the model in float32, and the names of the weights that its files lack.

    A `config` must come from `open_config`, which makes it safe.
    """
    options |= {"config": open_config(name) if config is None else config}
    with library(name) as transformers:
        if is_at_least(transformers.__version__, 4, 56):
            options |= {"dtype": torch.float32, "use_kernels": False}
        else:
            options["torch_dtype"] = torch.float32
        model, report = getattr(transformers, kind).from_pretrained(
            _location(name), trust_remote_code=False, output_loading_info=True, **options
        )
    return model, set(report["missing_keys"])


def open_trained(name: str, kind: str, **options: Any) -> tuple[Any, set[str]]:
    """Open a model for evaluation, without using up any of torch's random numbers."""
    with keeping_random_state():
        model, missing = open_model(name, kind, **options)
    return model.eval(), missing


def length_limit(config: Any, tokenizer: Subwords) -> int:
    """Return the most tokens that the model can read. Many tokenizers declare no limit."""
    positions = getattr(config, "max_position_embeddings", None) or _NO_LIMIT
    declared = tokenizer.backend.model_max_length
    if positions < 0:
        positions = _NO_LIMIT
    elif getattr(config, "pad_token_id", None) == 1 and not config.is_encoder_decoder:
        positions -= 2  # RoBERTa and its kin count positions from after the padding id.
    return int(min(positions, declared))


def embedding_vectors(name: str, wanted: list[str], others: int) -> Vectors:
    """Return the mean of each word's token embeddings, for those `wanted` and `others` common words."""
    tokenizer = open_tokenizer(name)
    matrix = open_trained(name, "AutoModel")[0].get_input_embeddings().weight.detach().numpy()
    known = set(wanted)
    spare = [word for word in tokenizer.whole_words().values() if word == word.lower() and word not in known]
    words = wanted + spare[:others]
    return {
        word: matrix[ids].mean(0)
        for word, ids in zip(words, tokenizer.pieces(words), strict=True)
        if ids and tokenizer.backend.unk_token_id not in ids
    }


def _location(name: str) -> str:
    if is_hub_name(name):
        return name
    if os.path.isfile((folder := bare_folder(user_path(name))) / "config.json"):  # noqa: PTH113
        return str(folder)
    # With `--model gpt2 --out gpt2`, transformers would take the run's new folder for the model.
    if _HUB_NAME.fullmatch(name) and Path(name, "run.json").exists() and (snapshot := _cached_folder(name)):
        return str(snapshot)
    raise UnhorseError(f"There is no config.json in {name}. Name a folder that save_pretrained wrote.")
