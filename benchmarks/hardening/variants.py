"""The models that the benchmarks measure: baselines, the hardened model, and that model less one part."""

from contextlib import nullcontext
from functools import cached_property
from unittest.mock import patch

from benchmarks.hardening.sets import hardened, splits, trained
from unhorse.data.examples import Examples
from unhorse.models.linear.fits import fit_linear
from unhorse.text.threats.catalogue import trained_by_default

VECTORS = "sentence-transformers/all-MiniLM-L6-v2"
SETTINGS = {
    "hardened": {},
    "vectors": {"embeddings": VECTORS},
    "monotone": {"model": "monotone"},
    "no-adversary": {"objective": "none"},
    "no-copies": {"defend_against": ["padding"]},  # So every threat on characters is held out.
    "no-stretches": {"defend_against": trained_by_default(has_target=False)},
}
# No setting takes these parts out, so a constant is replaced.
PATCHES = {
    "no-repair": ("spelling._MOST_REPAIRED", 1),
    "no-network": ("network._NETWORK_SHARE", 0),
    "no-linear": ("network._LINEAR_SHARE", 0),
}
NAMES = ["nbsvm", "tfidf", *SETTINGS, *PATCHES]
_TRAINED_AS = {"no-network": "hardened", "no-linear": "hardened"}  # The two parts learn apart.


def patched(label):
    if label not in PATCHES:
        return nullcontext()
    name, value = PATCHES[label]
    return patch(f"unhorse.models.hybrid.{name}", value)


class Lazy:
    """A model that is trained, or found again, only when a figure of it is missing."""

    def __init__(self, given, name, label):
        self._given, self._name, self._label = given, name, label

    @cached_property
    def _model(self):
        given, name, label = self._given, self._name, self._label
        if label == "tfidf":
            train, dev = (
                Examples(*map(list, zip(*splits(given, name)[part], strict=True)))
                for part in ("train", "dev")
            )
            return fit_linear(train, dev, sorted(set(train.labels)), tfidf=True)
        settings = {"model": "nbsvm"} if label == "nbsvm" else hardened(name, **SETTINGS.get(label, {}))
        return trained(given, name, _TRAINED_AS.get(label, label), **settings)[1]

    @property
    def victim(self):
        if self._label != "tfidf":
            return self._model
        return lambda texts: [
            dict(zip(self.classes, row, strict=True)) for row in self.probabilities(texts).tolist()
        ]

    @property
    def classes(self):
        return self._model.classes

    def probabilities(self, texts):
        return self._model.probabilities(texts)
