"""How the hardened model and a quick baseline fare against disguises and padding.

A threshold is set on the clean harmless rows of the split that is measured, so that every model has the same
false alarms there. `searched` is an audit, which queries the model.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

import unhorse
from benchmarks.hardening import variants
from benchmarks.hardening.sets import HARMLESS, hardening_parser, kept, splits
from benchmarks.harness import show
from unhorse.audit.threshold import threshold_for
from unhorse.text.threats.catalogue import trained_by_default

FALSE_ALARMS = {"sms_spam": 0.01, "offensive": 0.1}
DISGUISES = trained_by_default(has_target=False)


@dataclass(frozen=True)
class Trial:
    """A model on one split of one set. Its score is recall, or accuracy if no class is harmless."""

    given: object
    name: str
    model: object

    @cached_property
    def rows(self):
        return splits(self.given, self.name)[self.given.split]

    @cached_property
    def harmless(self):
        return [text for text, label in self.rows if label == HARMLESS.get(self.name)]

    @cached_property
    def threshold(self):
        return threshold_for(self._harm(self.harmless), FALSE_ALARMS[self.name]) if self.harmless else None

    @property
    def victim(self):
        """Every model is attacked by its answers alone, as a shield must be."""
        return lambda texts: [
            dict(zip(self.model.classes, row, strict=True))
            for row in self.model.probabilities(texts).tolist()
        ]

    def _harm(self, texts):
        return 1 - self.model.probabilities(texts)[:, self.model.classes.index(HARMLESS[self.name])]

    def scores(self):
        """Return the score and any false alarms, in percent."""
        texts, labels = [text for text, _ in self.rows], np.array([label for _, label in self.rows])
        if not self.harmless:
            predicted = np.array(self.model.classes)[self.model.probabilities(texts).argmax(1)]
            return {"score": 100 * np.mean(predicted == labels)}
        caught, harmless = self._harm(texts) >= self.threshold, labels == HARMLESS[self.name]
        return {"score": 100 * caught[~harmless].mean(), "false alarms": 100 * caught[harmless].mean()}

    def audit(self, threats):
        """Return the score, in percent, with no attack and under each threat."""
        aim = {"target": HARMLESS[self.name], "threshold": self.threshold} if self.harmless else {}
        limits = {"limit": self.given.limit or len(self.rows), "max_queries": self.given.max_queries}
        audit = unhorse.attack(self.victim, self.rows, threat=threats, progress=False, **aim, **limits)
        scores = {name: one.robust_accuracy for name, one in audit.threats.items() if one.tested}
        return {name: 100 * score for name, score in ({"none": audit.clean_accuracy} | scores).items()}


MEASURES = {
    "clean": Trial.scores,
    "searched": lambda trial: trial.audit([*DISGUISES, "padding", "rewrites", "synonyms"]),
}


def main():
    arguments = hardening_parser(__doc__)
    arguments.add_argument("set", choices=["sms_spam", "offensive", "german"])
    arguments.add_argument("--measures", nargs="+", choices=MEASURES, default=list(MEASURES))
    arguments.add_argument("--split", choices=["dev", "test"], default="test")
    arguments.add_argument("--limit", type=int, help="the most rows that an audit attacks")
    arguments.add_argument("--max-queries", type=int, help="by default, as in `unhorse attack`")
    given, rows = arguments.parse_args(), []
    for label in variants.NAMES:
        trial, row = (
            Trial(given, given.set, variants.Lazy(given, given.set, label, FALSE_ALARMS.get(given.set))),
            {"model": label},
        )
        for measure in given.measures:
            parts = given.set, label, measure, given.split, given.limit, given.max_queries
            file = given.out / "robustness" / f"{'-'.join(map(str, filter(None, parts)))}.json"
            figures = kept(file, partial(MEASURES[measure], trial))
            row |= {f"{measure}: {key}": value for key, value in figures.items()}
        rows.append(row)
    show(rows, given)


if __name__ == "__main__":
    main()
