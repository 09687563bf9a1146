"""The built-in threats and their budgets. Each name in `THREATS` leads to one builder here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import torch

from unhorse.settings.audit import AuditSettings
from unhorse.text.evasions import characters
from unhorse.text.evasions.rewrites import rewrites as rewritten
from unhorse.text.evasions.vocabulary import Vocabulary
from unhorse.text.synonyms.assembly import max_edits, protected_words, synonym_constraints
from unhorse.text.synonyms.transformations import Proposals
from unhorse.text.threats.padding import LONGEST, NEUTRAL, PASSAGES, Padding
from unhorse.text.threats.threat import Budget, Proposed, Threat


@dataclass(frozen=True)
class Setup:
    """What a threat is built from."""

    name: str
    settings: AuditSettings
    """The settings as the user gave them, without the defaults that depend on the model."""
    device: torch.device
    passages: Sequence[str] = ()
    """Harmless texts from the data."""
    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    """The words of the data's texts, which no disguise may spell."""

    def limited(self, budget: Budget) -> Budget:
        """Return a threat's own budget, with any limit that the user gave in place of its own."""
        if "max_changed" in self.settings.model_fields_set:
            budget = replace(budget, share=self.settings.max_changed, rounds_up=False)
        return replace(budget, most=self.settings.max_edits or budget.most)


ThreatBuilder = Callable[[Setup], Threat]


def proposing(propose: Callable[[str], Proposals], usual: Budget, *, disguises: bool = True) -> ThreatBuilder:
    """Make a threat of a function. If it `disguises` words, none may become another word of the data."""

    def build(setup: Setup) -> Threat:
        budget, vocabulary = setup.limited(usual), setup.vocabulary if disguises else Vocabulary()
        proposed = Proposed(propose, budget, protected_words(setup.settings), vocabulary)
        return Threat(setup.name, proposed, str(budget))

    return build


# A reader must undo a misspelling, so only some words may have one. The other disguises cost them nothing.
typos = proposing(characters.typos, Budget(0.3))
repeats = proposing(characters.repeats, Budget(0.5))
case = proposing(characters.case, Budget(1))
leet = proposing(characters.leet, Budget(0.5))
lookalikes = proposing(characters.lookalikes, Budget(1))
invisible = proposing(characters.invisible, Budget(1))
spacing = proposing(characters.spacing, Budget(0.3))
rewrites = proposing(rewritten, Budget(None), disguises=False)


def padding(setup: Setup) -> Threat:
    most = setup.settings.max_edits or PASSAGES
    budget = f"up to {most} {'passage' if most == 1 else 'passages'} of {LONGEST} characters"
    return Threat(setup.name, Padding(setup.passages or NEUTRAL, most), budget, pads=True)


def synonyms(setup: Setup) -> Threat:
    budget = Budget(setup.settings.max_changed, max_edits(setup.settings))
    return Threat(setup.name, synonym_constraints(setup.settings, setup.device), str(budget), search="auto")
