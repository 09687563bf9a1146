"""Small constraints and transformations for attacks, and brute force to hold searches against."""

import copy
import re
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import tokenizers

from unhorse.audit.rows import LabelledText
from unhorse.audit.searches.runner import Attacker
from unhorse.text.synonyms.constraints import WordConstraints
from unhorse.text.synonyms.transformations import SynonymTable
from unhorse.text.threats.threat import Budget, Proposed, Threat
from unhorse.text.tokenizer import Tokenizer


class Rewrite:
    """Proposes the replacements for every match of a pattern."""

    def __init__(self, pattern, *replacements):
        self.pattern, self.replacements = pattern, replacements

    def propose(self, text, words):
        return [(match.span(), self.replacements) for match in re.finditer(self.pattern, text)]


SPAN_EDITS = {
    "insert": Rewrite(r"\b(?=w[a-f])|$", " wq ", " wr "),
    "delete": Rewrite(r"w[a-i]", ""),
    "split": Rewrite(r"(?<=w)(?=[a-l])", " "),
    "join": Rewrite(r" ", ""),
    "part": Rewrite(r"(?<=w)[g-r]", "a", "b"),
    "two words": Rewrite(r"w[a-i] w[a-r]", "wn"),
}


def constraints_of(*given, strict=False, max_changed=1.0, max_edits=None, protected=()):
    transformations = [SynonymTable(one) if isinstance(one, dict) else one for one in given]
    if not any(isinstance(one, Rewrite) for one in given):
        return WordConstraints(transformations, strict, max_changed, max_edits, frozenset(protected))

    def propose(text):
        words, offers = [match.span() for match in re.finditer(r"\w+", text)], {}
        for span, replacements in (pair for one in transformations for pair in one.propose(text, words)):
            offers.setdefault(span, {}).update(dict.fromkeys(replacements))
        return [(span, list(replacements)) for span, replacements in offers.items()]

    return Proposed(propose, Budget(max_changed, max_edits, rounds_up=False), frozenset(protected))


def by_text(model):
    """Return the victim of a built-in network that is treated as a pretrained one, with no shortcut."""
    network = copy.copy(model.network)
    network.edit_scorer = None
    network.traits = network.traits._replace(is_quick=False)
    return replace(model, network=network).victim()


def dropping_markup(tokenizer):
    """Return the tokenizer with the normaliser that release 0.2 stored, which drops every tag."""
    stored = tokenizers.Tokenizer.from_file(
        str(Path(__file__).parent / "stored/release-0.2/lstm/tokenizer.json")
    )
    backend = tokenizers.Tokenizer.from_str(tokenizer.backend.to_str())
    backend.normalizer = stored.normalizer
    return Tokenizer(backend)


def space_of(text, constraints):
    return constraints.space(text, Tokenizer.of([]).locate(text, len(text)), len(text))


def offered(text, constraints):
    """Return each changeable word's substitutes."""
    space = space_of(text, constraints)
    return {
        text[start:end]: words for (start, end), words in zip(space.spans, space.replacements, strict=True)
    }


def attack(
    victim, constraints, texts, search="auto", *, labels=None, max_queries=10**6, target=None, limits=()
):
    """Attack the texts. Each one's label is by default what the victim says."""
    probabilities = victim.probabilities(texts)
    labels = probabilities.argmax(1).tolist() if labels is None else labels
    classes = [str(number) for number in range(probabilities.shape[1])]
    rows = [
        LabelledText(n, text, str(label), label)
        for n, (text, label) in enumerate(zip(texts, labels, strict=True))
    ]
    threat = Threat("synonyms", constraints, search=search, limits=limits)
    return Attacker(victim, classes, target).attempts(threat, rows, max_queries)


def every_text(text, transformations, budget):
    """Return each text within the budget and its fewest edits, with none of the attack's code."""
    words = [match.span() for match in re.finditer(r"\w+", text)]
    proposals = [pair for transformation in transformations for pair in transformation.propose(text, words)]
    edits = sorted({(*span, new) for span, replacements in proposals for new in replacements})
    texts = {}
    for size in range(1, budget + 1):
        for chosen in combinations(edits, size):
            if all(a[:2] != b[:2] and a[1] <= b[0] for a, b in combinations(chosen, 2)):
                edited = text
                for start, end, new in reversed(chosen):
                    edited = edited[:start] + new + edited[end:]
                texts.setdefault(edited, size)
    return texts


def fewest_edits(probabilities, text, transformations, budget):
    """Return the fewest edits that change the prediction, or None, by trying every text."""
    sizes = every_text(text, transformations, budget)
    label, *predicted = probabilities([text, *sizes]).argmax(1)
    return min(
        (size for size, new in zip(sizes.values(), predicted, strict=True) if new != label), default=None
    )
