"""The user's own hard cases, as further rows to train on: harmless texts, and what their threats write."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from unhorse.audit.harmless.files import named_sources, read_harmless
from unhorse.audit.threats import own_threats
from unhorse.data.duplicates import groups_of
from unhorse.data.examples import Examples, is_harmless
from unhorse.data.reading import Reading
from unhorse.data.splits import Splits
from unhorse.errors import UnhorseError, option
from unhorse.notes import Note
from unhorse.settings.commands import HardenOptions
from unhorse.settings.types import as_list
from unhorse.text.texts import Pair
from unhorse.text.threats.own import OwnThreat

_MOST_REPORTED = 1000
_COPIED_SHARE = 0.5
_BUILT_IN_KINDS = ("clean", "disguised", "padded", "attacked")


@dataclass(frozen=True)
class HardCases:
    rows: Examples
    """The harmless texts to train on."""
    reported: dict[str, list[str]]
    """Each file's other texts, on which false alarms are counted."""
    threats: list[OwnThreat]
    digest: str | None

    def added_to(self, train: Examples, seed: int) -> Examples:
        """Add the texts, and each threat's copy of half of all rows. A copy is in its original's group."""
        rows = Examples.joined([train, self.rows])
        if not self.threats:
            return rows
        rows = replace(rows, groups=list(map(str, groups_of(rows.texts, rows.labels, rows.groups))))
        random, parts = np.random.default_rng(seed), [rows]
        for threat in self.threats:
            drawn = rows.take(np.flatnonzero(random.random(len(rows)) < _COPIED_SHARE).tolist())
            copies = replace(drawn, texts=[_version(threat, text, random) for text in drawn.texts])
            parts.append(
                copies.take(row for row, text in enumerate(drawn.texts) if copies.texts[row] != text)
            )
        return Examples.joined(parts)


def _version(threat: OwnThreat, text: str, random: np.random.Generator) -> str:
    if isinstance(text, Pair):
        return Pair(_version(threat, text.first, random), _version(threat, text.second, random))
    versions = threat.versions(text)
    return versions[random.integers(len(versions))] if versions else text


def read_hard_cases(options: HardenOptions, like: Reading, splits: Splits, notes: list[Note]) -> HardCases:
    """Half of each `--harmless` file is trained on, and false alarms are counted on the rest."""
    given = [] if options.threat is None else as_list(options.threat)
    if len(threats := own_threats(given)) < len(given):
        raise UnhorseError(
            "Here `--threat` takes your own file.py:function. The built-in threats are audited anyway, and "
            "`--defend-against` trains on one."
        )
    digests = [threat.tried_on(splits.train.texts[:200]) for threat in threats]
    sources, target = named_sources(options.harmless), options.target
    label = next((one for one in splits.train.labels if is_harmless(one, target)), None)
    if sources and (target is None or label is None):
        raise UnhorseError("`--harmless` needs `--target`, the class of the harmless texts.")
    numbers = {name: int(name != target) for name in splits.classes}
    trained: list[str] = []
    reported = {}
    for name, source in sources.items():
        file = read_harmless(name, source, like, numbers, 0, options.encoding)
        learnt, others = _halves([row.text for row in file.rows], splits, options.seed or 0)
        if not others:
            raise UnhorseError(
                f"Every text of {option('harmless', name)} is in the data already. Leave it out."
            )
        trained += learnt
        reported[f"own {name}" if name in _BUILT_IN_KINDS else name] = others
        sentence = f"texts to train on: {len(learnt):,}. False alarms are counted on {len(others):,} others."
        notes += [*file.notes, Note("harmless_halves", sentence).about(name)]
        digests.append(file.digest)
    digest = hashlib.sha256(json.dumps(digests).encode()).hexdigest()[:16] if digests else None
    return HardCases(Examples(trained, [label or ""] * len(trained)), reported, threats, digest)


def _halves(texts: Sequence[str], splits: Splits, seed: int) -> tuple[list[str], list[str]]:
    """Split by groups of near-copies, and leave out those that the data has too."""
    groups = groups_of([*texts, *(text for part in splits.parts for text in part.texts)])
    own = groups[: len(texts)]
    drawn = np.random.default_rng(seed).permutation(np.setdiff1d(own, groups[len(texts) :]))
    reported = drawn[::2][:_MOST_REPORTED]
    first, second = (np.flatnonzero(np.isin(own, half)) for half in (np.setdiff1d(drawn, reported), reported))
    return [texts[row] for row in first.tolist()], [texts[row] for row in second.tolist()]
