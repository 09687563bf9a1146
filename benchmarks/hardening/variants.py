"""The models that the benchmarks measure: a baseline, the hardened model, and that model with one change."""

from functools import cached_property

from benchmarks.hardening.sets import HARMLESS, splits
from unhorse.commands.command import command
from unhorse.data.examples import Examples
from unhorse.experiments.hardening.experiment import hardened_model
from unhorse.models.linear.fits import fit_linear
from unhorse.settings.commands import HardenOptions
from unhorse.text.threats.catalogue import trained_by_default

SETTINGS = {
    "hardened": {},
    "monotone": {"model": "monotone"},
    "no-shield": {},
    "no-stretches": {"defend_against": ["invisible"]},  # Its few copies change next to nothing.
    "no-adversary": {"objective": "none"},
    "with-copies": {"defend_against": trained_by_default(has_target=True)},
    "vectors": {"embeddings": "sentence-transformers/all-MiniLM-L6-v2"},
}
NAMES = ["tfidf", *SETTINGS]


def tfidf(train, dev):
    train, dev = (Examples(*map(list, zip(*rows, strict=True))) for rows in (train, dev))
    return fit_linear(train, dev, sorted(set(train.labels)), tfidf=True)


def hardened(train, dev, **settings):
    """Return the model that `harden` hands out, without its audit."""
    return command(HardenOptions)(hardened_model)(train, dev=dev, device="cpu", **settings)


class Lazy:
    """A model that is trained only when a figure of it is missing."""

    def __init__(self, given, name, label, rate=None):
        self._given, self._name, self._label, self._rate = given, name, label, rate

    @cached_property
    def model(self):
        parts = splits(self._given, self._name)
        if self._label == "tfidf":
            return tfidf(parts["train"], parts["dev"])
        aim = {"target": HARMLESS.get(self._name), "false_alarms": self._rate}
        model = hardened(parts["train"], parts["dev"], **aim, **SETTINGS[self._label])
        return model.bare if self._label == "no-shield" else model

    @property
    def classes(self):
        return self.model.classes

    def probabilities(self, texts):
        return self.model.probabilities(texts)
