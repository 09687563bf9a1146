"""Small rules and victims for attacks, and brute force to hold searches against."""

from itertools import combinations, product

import numpy as np

from unhorse.attacks.runner import LabelledText, Runner
from unhorse.data.tokenizer import Tokenizer
from unhorse.threats.constraints import WordConstraints
from unhorse.threats.transformations import SynonymTable


def rules_of(table, *, strict=False, max_changed=1.0, max_edits=None, protected=()):
    source = SynonymTable(table) if isinstance(table, dict) else table
    return WordConstraints([source], strict, max_changed, max_edits, frozenset(protected))


def space_of(text, rules):
    return rules.space(text, Tokenizer.of([]).locate(text, len(text)), len(text))


def offered(text, rules):
    """Each changeable word's substitutes."""
    space = space_of(text, rules)
    return {
        text[start:end]: words for (start, end), words in zip(space.spans, space.substitutes, strict=True)
    }


def attack(victim, rules, texts, search="auto", *, labels=None, max_queries=10**6, target=None, judges=()):
    """Each text's label is by default what the victim says."""
    probabilities = victim.probabilities(texts)
    labels = probabilities.argmax(1).tolist() if labels is None else labels
    classes = [str(number) for number in range(probabilities.shape[1])]
    rows = [
        LabelledText(n, text, str(label), label)
        for n, (text, label) in enumerate(zip(texts, labels, strict=True))
    ]
    return Runner(victim, classes, rules, judges, search, max_queries, target, 0).attempts(rows)


def fewest_edits(probabilities, text, table, budget):
    """By trying every text, with none of the attack's code. None if no text changes the prediction."""
    words, label = text.split(), probabilities([text]).argmax()
    for size in range(1, budget + 1):
        texts = [
            " ".join(dict(zip(places, chosen, strict=True)).get(i, word) for i, word in enumerate(words))
            for places in combinations(range(len(words)), size)
            for chosen in product(*(table.get(words[place], ()) for place in places))
        ]
        if texts and np.any(probabilities(texts).argmax(1) != label):
            return size
    return None
