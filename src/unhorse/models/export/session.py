"""Runs an export's graph and tokenizer, with only onnxruntime and tokenizers."""

import os
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import onnxruntime
import tokenizers
from numpy.typing import NDArray

from unhorse.audit.scorer import Floats
from unhorse.text.batches import scoring_batches
from unhorse.text.texts import Pair
from unhorse.text.tokenizer import head_of, in_chunks

_FATAL_ONLY = 4
# These are the tokens of one call, and the padding that costs as much as a further call.
_WITH_ATTENTION, _WITHOUT_ATTENTION = (2048, 32), (2**14, 1024)
_FIELDS = {"input_ids": "ids", "attention_mask": "attention_mask"}


def feed(encodings: Sequence[tokenizers.Encoding], inputs: Sequence[str]) -> dict[str, NDArray[np.int64]]:
    """Return the graph's inputs for texts that the tokenizer has padded."""
    return {name: np.array([getattr(one, _FIELDS[name]) for one in encodings], np.int64) for name in inputs}


class Session:
    """Batches texts of about one length, so that none pays for a longer neighbour."""

    def __init__(self, graph: bytes, tokenizer: bytes) -> None:
        self.graph, self.tokenizer = graph, tokenizer
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        options.enable_mem_pattern = False  # It would keep a plan for every shape of batch.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if (threads := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
            options.intra_op_num_threads = int(threads)
        self.runtime = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self.inputs: list[str] = [one.name for one in self.runtime.get_inputs()]
        self.width: int = self.runtime.get_outputs()[0].shape[1]
        self._encoder = tokenizers.Tokenizer.from_buffer(tokenizer)
        self._pad: int = self._encoder.padding["pad_id"]
        self._encoder.no_padding()
        cut = self._encoder.truncation
        self._limit: int | None = cut["max_length"] if cut and cut["direction"] == "right" else None

    def __reduce__(self) -> tuple[Any, ...]:
        return Session, (self.graph, self.tokenizer)

    def outputs(self, texts: Sequence[str]) -> Floats:
        return np.concatenate([np.zeros((0, self.width)), *map(self._outputs, in_chunks(texts))])

    def _outputs(self, texts: Sequence[str]) -> Floats:
        given = [self._start_of(text) for text in texts]
        encoded = [one.ids for one in self._encoder.encode_batch_fast(given)]
        lengths = np.array([len(ids) for ids in encoded])
        sequences = [np.array(ids or [self._pad], np.int32) for ids in encoded]
        outputs = np.empty((len(texts), self.width))
        sizes = _WITH_ATTENTION if "attention_mask" in self.inputs else _WITHOUT_ATTENTION
        for rows in scoring_batches(sequences, *sizes):
            ids = np.full((len(rows), len(sequences[rows[0]])), self._pad, np.int64)
            for place, row in enumerate(rows):
                ids[place, : len(sequences[row])] = sequences[row]
            mask = (np.arange(ids.shape[1]) < lengths[rows, None]).astype(np.int64)
            inputs = {"input_ids": ids, "attention_mask": mask}
            outputs[rows] = self.runtime.run(None, {name: inputs[name] for name in self.inputs})[0]
        return outputs

    def _start_of(self, text: str) -> str | tuple[str, str]:
        """Cut what the model will not read. The tokenizer would join every cut piece of a pair's halves."""
        if (limit := self._limit) is not None:
            text = head_of(text, limit, self._count)
        return (text.first, text.second) if isinstance(text, Pair) else text

    def _count(self, text: str) -> int:
        return len(self._uncut.encode(text, add_special_tokens=False))

    @cached_property
    def _uncut(self) -> tokenizers.Tokenizer:
        tokenizer = tokenizers.Tokenizer.from_str(self._encoder.to_str())
        tokenizer.no_truncation()
        return tokenizer
