"""Serves an export from its files, as a user would, and compares its answers with the original's."""

import random
from collections.abc import Iterator, Sequence

import numpy as np
import onnxruntime
import tokenizers
from numpy.typing import NDArray

from unhorse.models.export.parts import ExportError
from unhorse.models.storage import Classifier
from unhorse.stats.tasks.task import task_of
from unhorse.text.texts import Text

# The tolerance is relative, since a confident model's errors would otherwise hide near 0 and 1.
_TOLERANCE, _NEGLIGIBLE = 1e-3, 1e-12
_ROUGH = 1e-5
_FIELDS = {"input_ids": "ids", "attention_mask": "attention_mask"}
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


def feed(encodings: Sequence[tokenizers.Encoding], inputs: Sequence[str]) -> dict[str, NDArray[np.int64]]:
    return {name: np.array([getattr(one, _FIELDS[name]) for one in encodings], np.int64) for name in inputs}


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
    added = " ".join(
        token.content for token in tokenizer.get_added_tokens_decoder().values() if not token.special
    )
    for tokens in (1, 2, 9, 40):
        yield "single texts", [text(tokens)]
    yield "texts of different lengths", [text(tokens) for tokens in range(1, 33, 2)]
    yield "empty texts", [""]
    yield "empty texts", ["", "", ""]
    yield "empty texts", ["", text(5), ""]
    yield "odd texts", [*_ODD, f"{text(3)} {added[:200]}"]
    yield "long texts", [text(2 * limit), text(3), text(limit * 3 // 4)]
