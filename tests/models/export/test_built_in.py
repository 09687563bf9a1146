"""Exports of the built-in networks, of NB-SVM, and of any module over any tokenizer."""

import json
import zlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import tokenizers
import torch
from scipy.sparse import csr_array
from serving import PAIRS, TEXTS, assert_serves, serve

import unhorse
from unhorse.models.export.parts import parts_from_ids
from unhorse.models.neural import NeuralClassifier, describe
from unhorse.text.tokenizer import Tokenizer

STORED = Path(__file__).parents[2] / "stored/v1"
WORDS = "superb witty dull lazy fine poor awful the story of a plot film , . ‖ x and".split()  # noqa: SIM905


def classifier(network, columns):
    return NeuralClassifier(network.eval(), Tokenizer.of(WORDS), list("abc"), 50, describe(None), columns)


def test_a_network_is_served_on_empty_long_and_odd_texts(network, tmp_path):
    model = classifier(network, ["text"])
    result = unhorse.export(model, tmp_path)
    assert_serves(tmp_path, model)
    assert (result.inputs, result.pairs, result.notes) == (["input_ids"], False, [])
    (output,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").get_outputs()
    assert (output.name, output.shape) == ("probabilities", ["texts", 3])


def test_a_network_is_served_on_pairs_that_are_cut_at_the_end(network, tmp_path):
    model = classifier(network, ["premise", "hypothesis"])
    assert unhorse.export(model, tmp_path).pairs
    assert_serves(tmp_path, model, PAIRS)


@pytest.mark.parametrize("columns", [["text"], ["premise", "hypothesis"]])
def test_nbsvm_is_served(columns, tmp_path):
    model = replace(unhorse.load(STORED / "compare/nbsvm"), text_columns=columns)
    unhorse.export(model, tmp_path)
    seen = (STORED / "data.csv").read_text().splitlines()
    assert_serves(tmp_path, model, PAIRS if len(columns) == 2 else [TEXTS, [""], seen])


@pytest.mark.parametrize("count", [1, 2, 3, 4, 7, 8, 9])
def test_nbsvm_finds_its_first_and_last_ngram(count, tmp_path):
    model = unhorse.load(STORED / "compare/nbsvm")
    features = replace(model.features, codes=model.features.codes[:count])
    model = replace(model, features=features, weights=model.weights[-count - 1 :])
    unhorse.export(model, tmp_path)
    assert_serves(tmp_path, model, [features.tokenizer.words[2:14]])


def test_a_sparse_nbsvm_is_refused(tmp_path):
    model = unhorse.load(STORED / "compare/nbsvm")
    with pytest.raises(unhorse.UnhorseError, match=r"NB-SVM .* sparse"):
        unhorse.export(replace(model, weights=csr_array(model.weights)), tmp_path / "out")
    assert not list(tmp_path.iterdir())


class HashedPairs(torch.nn.Module):
    """Reads each word's largest hash of a pair of characters. The number of words depends on the ids."""

    def __init__(self):
        super().__init__()
        self.embedding = torch.nn.Embedding(97, 2, padding_idx=0)

    def forward(self, ids):
        hashes = (ids * 31 + torch.nn.functional.pad(ids[:, 1:], (0, 1))) % 97
        words = (ids == 1).long().cumsum(1)
        largest = ids.new_zeros(ids.shape[0], words.max() + 1).scatter_reduce(1, words, hashes, "amax")
        return self.embedding(largest).sum(1)


@dataclass
class Characters:
    """A kind of model that unhorse does not know."""

    network: torch.nn.Module
    tokenizer: tokenizers.Tokenizer
    classes, text_columns, threshold, target = ("ham", "spam"), ("text",), 0.75, "ham"

    def probabilities(self, texts):
        rows = [self.tokenizer.encode(text).ids[:20] or [1] for text in texts]
        return np.array([self.network(torch.tensor([row])).softmax(1)[0].tolist() for row in rows])

    def export_parts(self):
        return parts_from_ids(self.network, self.tokenizer, 20, pairs=False)


def test_any_module_over_any_tokenizer_is_served_and_keeps_its_threshold(tmp_path, capfd):
    vocabulary = {sign: index for index, sign in enumerate(["<pad>", *"?abcdefghijklmnopqrstuvwxyz"])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [], unk_token="?"))
    tokenizer.normalizer = tokenizers.normalizers.Replace("3", "e")
    torch.manual_seed(0)
    model = Characters(HashedPairs(), tokenizer)
    unhorse.export(model, tmp_path)
    assert_serves(tmp_path, model)
    assert (serve(tmp_path, ["fr33"]) == serve(tmp_path, ["free"])).all()
    assert json.loads((tmp_path / "config.json").read_text()) == {
        "format": 1,
        "task": "classification",
        "thresholds": None,
        "classes": ["ham", "spam"],
        "threshold": 0.75,
        "target": "ham",
        "inputs": ["input_ids"],
        "pairs": False,
        "labels": {},
        "false_alarms": None,
        "text_columns": ["text"],
        "crc32": zlib.crc32((tmp_path / "model.onnx").read_bytes()),
    }
    assert capfd.readouterr() == ("", "")
    assert (tokenizer.padding, tokenizer.truncation, model.network.training) == (None, None, True)


class LargeNumbers(torch.nn.Module):
    """Compares numbers on both sides of 2**31, and counts those that come out odd."""

    def forward(self, ids):
        large = ids * (2**27 + 1)
        found = [
            torch.minimum(large, 2**32 - large),
            torch.maximum(large, 2**32 - large),
            large.clamp(max=6),
            large.clamp(min=2**31),
            large.clamp(2**29, 2**31),
        ]
        odd = (torch.stack(found) % 2 * (ids > 0)).sum((0, 2))
        return torch.stack([odd, odd * 0], 1) / 20


def test_large_whole_numbers_are_compared_exactly(tmp_path):
    vocabulary = {sign: index for index, sign in enumerate(["<pad>", *"?abcdefghijklmnopqrstuvwxyz"])}
    model = Characters(
        LargeNumbers(), tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [], unk_token="?"))
    )
    unhorse.export(model, tmp_path)
    assert_serves(tmp_path, model)
