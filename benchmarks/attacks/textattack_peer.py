"""TextAttack's side of a benchmark. It runs in its own environment: jobs on stdin, results on stdout."""

import contextlib
import gzip
import json
import sys
import time
from pathlib import Path

import nltk

nltk.download = lambda *arguments, **options: True

import safetensors.torch
import tokenizers
import torch
import transformers
from textattack import Attack
from textattack.attack_recipes import DeepWordBugGao2018
from textattack.attack_results import SkippedAttackResult, SuccessfulAttackResult
from textattack.constraints import PreTransformationConstraint
from textattack.constraints.pre_transformation import RepeatModification, StopwordModification
from textattack.goal_functions import UntargetedClassification
from textattack.models.wrappers import ModelWrapper
from textattack.search_methods import GreedyWordSwapWIR
from textattack.transformations import WordSwap

from unhorse.models.networks import Architecture, Network


class BuiltIn(ModelWrapper):
    def __init__(self, folder, architecture):
        self.tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.enable_padding()
        self.model = Network(Architecture(**architecture)).eval()
        self.model.load_state_dict(safetensors.torch.load_file(folder / "model.safetensors"))

    @torch.inference_mode()
    def __call__(self, texts):
        return self.model(torch.tensor([one.ids for one in self.tokenizer.encode_batch_fast(texts)])).softmax(
            1
        )


class Pretrained(ModelWrapper):
    """TextAttack's own wrapper pads every text to 512 tokens. This one pads to the batch's longest."""

    def __init__(self, name):
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self.model = transformers.AutoModelForSequenceClassification.from_pretrained(name).eval()

    @torch.inference_mode()
    def __call__(self, texts):
        return self.model(**self.tokenizer(texts, padding=True, return_tensors="pt")).logits.softmax(1)


class TableSwap(WordSwap):
    def __init__(self, path):
        super().__init__()
        self.table = json.loads(gzip.decompress(Path(path).read_bytes()))

    def _get_replacement_words(self, word):
        return self.table.get(word.lower(), [])


class Quarter(PreTransformationConstraint):
    """At most a quarter of the words. TextAttack's own limit rounds up."""

    def _get_modifiable_indices(self, text):
        full = len(text.attack_attrs["modified_indices"]) >= text.num_words // 4
        return set() if full else set(range(text.num_words))


def word_swaps(victim, job):
    constraints = [RepeatModification(), StopwordModification(), Quarter()]
    search = GreedyWordSwapWIR({"pwws": "weighted-saliency", "greedy": "unk"}[job["search"]])
    return Attack(UntargetedClassification(victim), constraints, TableSwap(job["table"]), search)


def deepwordbug(victim):
    attack = DeepWordBugGao2018.build(victim)
    attack.pre_transformation_constraints.append(Quarter())
    return attack


def run(job):
    built_in = "architecture" in job
    victim = BuiltIn(Path(job["model"]), job["architecture"]) if built_in else Pretrained(job["model"])
    attack = deepwordbug(victim) if job["search"] == "deepwordbug" else word_swaps(victim, job)
    start = time.perf_counter()
    results = [attack.attack(text, label) for text, label in job["rows"]]
    seconds = time.perf_counter() - start
    fooled = [
        (one.original_result.attacked_text, one.perturbed_result.attacked_text)
        for one in results
        if isinstance(one, SuccessfulAttackResult)
    ]
    return {
        "seconds": seconds,
        "right": sum(not isinstance(one, SkippedAttackResult) for one in results),
        "changed": [len(new.attack_attrs["modified_indices"]) / old.num_words for old, new in fooled],
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    with contextlib.redirect_stdout(sys.stderr):
        found = [run(job) for job in json.load(sys.stdin)]
    print(json.dumps(found))
