"""An export's folder. It appears only once its files, served as a user would, give the model's answers."""

import json
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnxruntime
import tokenizers
from numpy.typing import NDArray

from unhorse.audit.scorer import Classifier
from unhorse.errors import UnhorseError, option
from unhorse.files import contents_of, staging_in, write_atomically
from unhorse.models.export.conversion import convert, feed
from unhorse.models.export.parts import ExportError
from unhorse.models.export.results import Export
from unhorse.notes import Note
from unhorse.runtime.failures import is_device_failure
from unhorse.stats.tasks.task import task_of
from unhorse.text.texts import Text

FORMAT = 1
# The config goes last, so that a folder with one is whole.
_FILES = ("model.onnx", "tokenizer.json", "config.json")
_IN_CONFIG = {"classes", "threshold", "target", "inputs", "pairs", "task", "thresholds"}
# The tolerance is relative, since a confident model's errors would otherwise hide near 0 and 1.
_TOLERANCE, _NEGLIGIBLE = 1e-3, 1e-12
_ROUGH = 1e-5
_UNLIMITED = 2000  # This many tokens are a long text for a model that reads texts of any length.
_FATAL_ONLY = 4
_ODD = [
    " ",
    "\t\r\n",
    "\x00\x1b",
    "\u200b\u202e\ufeff",
    "?",
    "FR33 pr1ze!!! C a l l 0800-123 n\u200bow, w\u0456nner: https://example.com/?a=1",
    "Schön, scho\u0308n, STRAẞE, İstanbul, ＦＵＬＬ 𝐛𝐨𝐥𝐝 ½ ﬁne",
    "これは文です。 这是一句话。 ภาษาไทย مرحبا Привет",
    "👩\u200d👩\u200d👧 🇩🇪 🙂🙂🙂",
    "<b>It’s</b> &amp; <br /> <!-- not --> ‖",
    "[CLS] [SEP] [PAD] [MASK] <s> </s> <pad> <unk> <mask> <|endoftext|>",
    "a" * 300,
]


class Served:
    """The contents of an export's files, opened with only onnxruntime and tokenizers."""

    def __init__(self, graph: bytes, tokenizer: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        self.session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self.tokenizer = tokenizers.Tokenizer.from_buffer(tokenizer)
        self.inputs: list[str] = [one.name for one in self.session.get_inputs()]

    def probabilities(self, texts: Sequence[Text]) -> NDArray[np.float32]:
        encodings = self.tokenizer.encode_batch_fast(list(texts))
        found: NDArray[np.float32] = self.session.run(None, feed(encodings, self.inputs))[0]
        return found


def is_export(names: set[str]) -> bool:
    """Say whether a folder holds only an export, which may turn out to be the same as the new one."""
    return names.issubset(_FILES)


def write_export(model: Classifier, name: str, out: Path) -> Export:
    """Export the model to `out`. Errors call it by `name`."""
    if not hasattr(model, "export_parts"):
        raise UnhorseError(f"Cannot export {name}: only unhorse's and Hugging Face's classifiers can be.")
    with _refusing(name):
        parts = model.export_parts()
        graph = convert(parts, len(model.classes), task_of(model))
        tokenizer = parts.tokenizer.to_str().encode()
        result = _check_export(Served(graph, tokenizer), model, len(graph) + len(tokenizer))
    config = json.dumps({"format": FORMAT, **result.model_dump(include=_IN_CONFIG)}, indent=2).encode()
    try:
        _publish(dict(zip(_FILES, (graph, tokenizer, config), strict=True)), out)
    except OSError as error:
        raise UnhorseError(f"Cannot write {out}: {error.strerror}.") from error
    return result


def _check_export(served: Served, model: Classifier, size: int) -> Export:
    pairs = len(model.text_columns) == 2
    notes: list[Note] = []
    found = differences(served, model, pairs=pairs)
    if not model.text_columns:  # A model from elsewhere may be meant for either.
        try:
            found = found + differences(served, model, pairs=True)
            pairs = True
        except Exception:  # The libraries raise nothing narrower.
            sentence = "Give this export single texts only. On sentence pairs it differs from the original."
            notes.append(Note("single_texts_only", sentence))
    task = task_of(model)
    thresholds_for = getattr(task, "thresholds_for", None)
    return Export(
        task=task.name,
        output=task.output_name,
        thresholds=thresholds_for(len(model.classes)).tolist() if thresholds_for else None,
        classes=model.classes,
        threshold=getattr(model, "threshold", None),
        target=getattr(model, "target", None),
        inputs=served.inputs,
        pairs=pairs,
        size=size,
        checked_texts=len(found),
        largest_difference=max(found),
        notes=notes,
    )


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    try:
        yield
    except ExportError as error:
        raise UnhorseError(f"Cannot export {name}: {error}. Nothing was written.") from error
    except Exception as error:  # torch, onnxruntime, tokenizers and the model each raise their own.
        if isinstance(error, MemoryError) or is_device_failure(error):
            raise
        cause = str(error).strip().split("\n")[0][:300].rstrip(".")
        message = f"Cannot export {name}: it does not convert to ONNX ({cause}). Nothing was written."
        raise UnhorseError(message) from error


def _publish(files: dict[str, bytes], out: Path) -> None:
    """Write the files that `out` lacks. A new folder appears whole."""
    is_new = not out.exists()
    held = set() if is_new else contents_of(out)
    if any((out / name).read_bytes() != files.get(name) for name in held):
        raise UnhorseError(f"{option('out', out)} holds other files. Name a new or empty folder.")
    with staging_in(out.parent if is_new else out) as staging:
        missing = [name for name in files if name not in held]
        for name in missing:
            write_atomically(staging / name, files[name])
        if is_new:
            staging.rename(out)
        else:  # It cannot be replaced whole, since it may be a mount or the working folder.
            for name in missing:
                (staging / name).rename(out / name)


def differences(served: Served, original: Classifier, *, pairs: bool) -> list[float]:
    """Return the largest difference between the outputs on each text, or refuse the export."""
    task = task_of(original)
    # A regression's numbers count from the labels' mean, or near 1e9 no error would show.
    origin = getattr(task, "mean", 0.0)
    answers = []
    for kind, texts in _batches(served.tokenizer):
        batch = [*zip(texts, texts[1:] + texts[:1], strict=True)] if pairs else texts
        given = served.probabilities(batch).astype(np.float64)
        answers.append((kind, given - origin, original.probabilities(batch) - origin))
    slack = _NEGLIGIBLE
    if not task.exclusive:  # Allow for onnxruntime's rough sigmoid, and for a number near the origin.
        largest = max(np.abs(wanted).max() for _, _, wanted in answers)
        slack = _ROUGH * max(largest, getattr(task, "tolerance", 1) or 0) + 2 * np.spacing(abs(origin))
    for kind, given, wanted in answers:
        if given.shape != wanted.shape or not np.allclose(given, wanted, _TOLERANCE, slack):
            what = f"pairs of {kind}" if pairs else kind
            raise ExportError(f"its ONNX form gives other {task.output_name} than the original on {what}")
    return [float(row) for _, given, wanted in answers for row in np.abs(given - wanted).max(1)]


def _batches(tokenizer: tokenizers.Tokenizer) -> Iterator[tuple[str, list[str]]]:
    """Yield named batches. Most texts are drawn from the vocabulary, so that they move the model's answer."""
    draw = random.Random(0)
    vocabulary = sorted(tokenizer.get_vocab().values())

    def text(tokens: int) -> str:
        return str(tokenizer.decode(draw.choices(vocabulary, k=tokens)))

    limit = tokenizer.truncation["max_length"] if tokenizer.truncation else _UNLIMITED
    added = " ".join(one.content for one in tokenizer.get_added_tokens_decoder().values() if not one.special)
    for tokens in (1, 2, 9, 40):
        yield "single texts", [text(tokens)]
    yield "texts of different lengths", [text(tokens) for tokens in range(1, 33, 2)]
    yield "empty texts", [""]
    yield "empty texts", ["", "", ""]
    yield "empty texts", ["", text(5), ""]
    yield "odd texts", [*_ODD, f"{text(3)} {added[:200]}"]
    yield "long texts", [text(2 * limit), text(3), text(limit * 3 // 4)]
