"""The models that the benchmarks measure: a baseline, and the hardened model."""

from functools import cached_property

from benchmarks.hardening.sets import HARMLESS, splits
from unhorse.commands.command import command
from unhorse.data.examples import Examples
from unhorse.experiments.hardening.experiment import hardened_model
from unhorse.models.linear.fits import fit_linear
from unhorse.settings.commands import HardenOptions

NAMES = ["tfidf", "hardened"]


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
        return hardened(parts["train"], parts["dev"], **aim)

    @property
    def classes(self):
        return self.model.classes

    def probabilities(self, texts):
        return self.model.probabilities(texts)
