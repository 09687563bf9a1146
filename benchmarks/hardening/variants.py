"""The models that the benchmarks measure: baselines, the hardened model, and that model less one part."""

from functools import cached_property

from benchmarks.hardening.sets import hardened, splits, trained
from unhorse.data.examples import Examples
from unhorse.stats.metrics import ACCURACY
from unhorse.tasks.hardening.tfidf import Tfidf

VECTORS = "sentence-transformers/all-MiniLM-L6-v2"
SETTINGS = {
    "hardened": {},
    "vectors": {"embeddings": VECTORS},
    "no-adversary": {"objective": "none"},
}
NAMES = ["nbsvm", "tfidf", *SETTINGS]


class Lazy:
    """A model that is trained, or found again, only when a figure of it is missing."""

    def __init__(self, given, name, label):
        self._given, self._name, self._label = given, name, label

    @cached_property
    def _model(self):
        given, name, label = self._given, self._name, self._label
        if label == "tfidf":
            train, dev = (Examples(*map(list, zip(*splits(given, name)[part]))) for part in ("train", "dev"))
            return Tfidf(train, dev, sorted(set(train.labels)), ACCURACY)
        settings = {"model": "nbsvm"} if label == "nbsvm" else hardened(name, **SETTINGS[label])
        return trained(given, name, label, **settings)[1]

    @property
    def victim(self):
        if self._label != "tfidf":
            return self._model
        return lambda texts: [dict(zip(self.classes, row)) for row in self.probabilities(texts).tolist()]

    @property
    def classes(self):
        return self._model.classes

    def probabilities(self, texts):
        return self._model.probabilities(texts)
