"""The models that shields are measured on, and what may stand in front of them.

The two peers need `pip install symspellpy confusables`.
"""

import re
from functools import cache
from importlib.resources import files

import numpy as np

import unhorse
from benchmarks.hardening.peers import pipeline
from benchmarks.hardening.sets import HARMLESS, splits
from unhorse.audit.threshold import threshold_for
from unhorse.models.loading import load_sigmoids

SMALL_BERT = "google/bert_uncased_L-2_H-128_A-2"
FRONTS = ["bare", "confusables", "symspellpy", "shield"]


def harm_function(given, name, model):
    """Return a function from texts to their probabilities of being harmful."""
    parts, target = splits(given, name), HARMLESS[name]
    if model == "toxic-bert":
        bert, known = load_sigmoids("unitary/toxic-bert", "cpu"), {}

        def harms(texts):
            if new := [text for text in dict.fromkeys(texts) if text not in known]:
                known.update(zip(new, bert.probabilities(new).max(1), strict=True))
            return np.array([known[text] for text in texts])

        return harms
    if model == "encoder":
        folder, rows = given.out / f"encoder-{name}", {part: parts[part] for part in ("dev", "test")}
        settings = {"model": SMALL_BERT, "objective": "none", "epochs": 2, "learning_rate": 3e-4}
        unhorse.train(parts["train"], folder, **rows, **settings, progress=False)
        encoder = unhorse.load(folder)
        return lambda texts: 1 - encoder.probabilities(texts)[:, encoder.classes.index(target)]
    fitted = pipeline(parts["train"], characters=model == "characters")
    return lambda texts: 1 - fitted.predict_proba(list(texts))[:, list(fitted.classes_).index(target)]


def _confusables():
    from confusables import normalize

    plain = cache(lambda sign: sign if sign.isascii() else (normalize(sign, True) or [sign])[0])
    return lambda text: "".join(map(plain, text))


def _symspellpy():
    from symspellpy import SymSpell, Verbosity

    speller = SymSpell()
    speller.load_dictionary(str(files("symspellpy") / "frequency_dictionary_en_82_765.txt"), 0, 1)

    @cache
    def corrected(word):
        return speller.lookup(word.lower(), Verbosity.TOP, include_unknown=True)[0].term

    return lambda text: re.sub(r"\w{3,}", lambda word: corrected(word[0]), text)


class Filter:
    """A model behind one of the `FRONTS`, with a threshold that the dev rows set for a `rate`."""

    def __init__(self, harms, front, dev, target, rate):
        self.target, self.harms = target, harms
        if front == "shield":
            labels = ["harmless" if label == target else "harmful" for _, label in dev]
            self.shield = unhorse.Shield(self._answers(harms), "harmless", false_alarms=rate)
            self.shield.fit([text for text, _ in dev], labels)
            column, self.threshold = self.shield.classes.index("harmful"), self.shield.threshold
            self.harms = lambda texts: self.shield.probabilities(texts)[:, column]
            return
        if front != "bare":
            change = {"confusables": _confusables, "symspellpy": _symspellpy}[front]()
            self.harms = lambda texts: harms(list(map(change, texts)))
        self.threshold = threshold_for(self.harms([text for text, label in dev if label == target]), rate)

    @staticmethod
    def _answers(harms):
        return lambda texts: [{"harmless": 1 - harm, "harmful": harm} for harm in harms(texts).tolist()]

    def flagged(self, texts):
        return 100 * float(np.mean(self.harms(texts) >= self.threshold))

    def recalls(self, rows, threats, **limits):
        """Return the recall under each threat, against an attacker who searches through the front."""
        rows = [(text, "harmless" if label == self.target else "harmful") for text, label in rows]
        aim = {"target": "harmless", "threshold": self.threshold}
        audit = unhorse.attack(
            self._answers(self.harms), rows, threat=threats, progress=False, **aim, **limits
        )
        found = {name: one.robust_accuracy for name, one in audit.threats.items() if name in threats}
        return {name: 100 * share for name, share in ({"none": audit.clean_accuracy} | found).items()}
