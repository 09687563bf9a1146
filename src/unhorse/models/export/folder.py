"""An export's folder. It appears only once its files, served as a user would, give the model's answers."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
from numpy.typing import NDArray

from unhorse.audit.scorer import Classifier, Scorer
from unhorse.errors import UnhorseError, option
from unhorse.files import contents_of, staging_in, write_atomically
from unhorse.models.export.layout import FILES, ExportError, is_export
from unhorse.models.export.scorer import Exported
from unhorse.models.export.session import Session, feed
from unhorse.notes import Note
from unhorse.runtime.failures import is_device_failure
from unhorse.stats.tasks.task import task_of
from unhorse.text.texts import Text, as_texts

# The tolerance is relative, since a confident model's errors would otherwise hide near 0 and 1.
_TOLERANCE, _NEGLIGIBLE = 1e-3, 1e-12
_ROUGH = 1e-5
_UNLIMITED = 2000  # This many tokens are a long text for a model that reads texts of any length.
_BEHIND_SHIELD = 1e-3  # A shield turns rough sigmoids into odds, and discounts those.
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
    """An export as docs/serving.md serves it: in one batch, which its tokenizer pads."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.tokenizer = tokenizers.Tokenizer.from_buffer(session.tokenizer)

    def probabilities(self, texts: Sequence[Text]) -> NDArray[np.float32]:
        inputs = feed(self.tokenizer.encode_batch_fast(list(texts)), self.session.inputs)
        found: NDArray[np.float32] = self.session.runtime.run(None, inputs)[0]
        return found


def may_be_the_same(folder: Path, names: set[str]) -> bool:
    """Say whether a folder holds an export, bare or shielded, which may turn out to equal the new one."""
    return names.issubset(FILES) or any(is_export(folder / name) for name in names)


def converted(model: Any) -> tuple[Exported, list[float], list[Note]]:
    """Return the model as an export, with its difference from the model on each text of the check."""
    if isinstance(model, Exported):
        return model, [], []
    from unhorse.runtime.machine import usual_modes  # Only a conversion needs torch.

    with usual_modes():
        return _converted(model)


def _converted(model: Any) -> tuple[Exported, list[float], list[Note]]:
    from unhorse.models.export.conversion import convert

    parts = model.export_parts()
    session = Session(convert(parts, len(model.classes), task_of(model)), parts.tokenizer.to_str().encode())
    served, pairs = Served(session), len(model.text_columns) == 2
    notes: list[Note] = []
    found = differences(served, model, pairs=pairs)
    if not model.text_columns:  # A model from elsewhere may be meant for either.
        try:
            found = found + differences(served, model, pairs=True)
            pairs = True
        except Exception:  # The libraries raise nothing narrower.
            sentence = "Give this export single texts only. On sentence pairs it differs from the original."
            notes.append(Note("single_texts_only", sentence))
    own = {name: getattr(model, name, None) for name in ("threshold", "target", "false_alarms")}
    exported = Exported(session, model.classes, task_of(model), list(model.text_columns), pairs, **own)
    return exported, found, notes


def check_shield(served: Scorer, original: Scorer, bare: Exported) -> list[float]:
    """Return the same differences between a shield around the export and that around the original."""
    texts = as_texts([(text, text) for text in _ODD] if len(bare.text_columns) == 2 else _ODD, [])
    given, wanted = served.probabilities(texts), original.probabilities(texts)
    if not np.allclose(given, wanted, _TOLERANCE, _BEHIND_SHIELD):
        raise ExportError("behind the shield, its ONNX form gives other answers than the original")
    return list(map(float, np.abs(given - wanted).max(1)))


@contextmanager
def refusing(name: str) -> Iterator[None]:
    try:
        yield
    except ExportError as error:
        raise UnhorseError(f"Cannot export {name}: {error}. Nothing was written.") from error
    except Exception as error:  # torch, onnxruntime, tokenizers and the model each raise their own.
        if isinstance(error, MemoryError | UnhorseError) or is_device_failure(error):
            raise
        cause = str(error).strip().split("\n")[0][:300].rstrip(".")
        message = f"Cannot export {name}: it does not convert to ONNX ({cause}). Nothing was written."
        raise UnhorseError(message) from error


def publish(files: dict[str, bytes], out: Path) -> None:
    """Write the files that `out` lacks, in order. A new folder appears whole, and so does a subfolder."""
    try:
        is_new = not out.exists()
        held = set() if is_new else contents_of(out)
        parts = list(dict.fromkeys(name.partition("/")[0] for name in files))
        present = [name for name in files if name.partition("/")[0] in held]
        if held.difference(parts) or not all(_holds(out / name, files[name]) for name in present):
            raise UnhorseError(f"{option('out', out)} holds other files. Name a new or empty folder.")
        with staging_in(out.parent if is_new else out) as staging:
            for name in files.keys() - present:
                write_atomically(staging / name, files[name])
            if is_new:
                staging.rename(out)
            else:  # It cannot be replaced whole, since it may be a mount or the working folder.
                for part in (part for part in parts if part not in held):
                    (staging / part).rename(out / part)
    except OSError as error:
        raise UnhorseError(f"Cannot write {out}: {error.strerror}.") from error


def _holds(file: Path, content: bytes) -> bool:
    return file.is_file() and file.read_bytes() == content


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
