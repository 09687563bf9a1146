"""The built-in threats, with their budgets and traits. Each name in `THREATS` leads to one builder here."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from unhorse.registry import THREATS
from unhorse.settings.audit import AuditSettings
from unhorse.text.evasions import gaps, glyphs, misspellings
from unhorse.text.evasions.rewrites import rewrites as rewritten
from unhorse.text.evasions.vocabulary import Vocabulary
from unhorse.text.synonyms.assembly import protected_words, synonym_constraints, threat_notes
from unhorse.text.texts import Proposals
from unhorse.text.threats.padding import PASSAGES, padding_threat
from unhorse.text.threats.threat import Budget, Proposed, Threat


@dataclass(frozen=True)
class Setup:
    """What a threat is built from."""

    name: str
    settings: AuditSettings = field(default_factory=AuditSettings)
    """The settings as the user gave them, without the defaults that depend on the model."""
    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    """The words of the data's texts, which no disguise may spell."""
    device: str = "cpu"


ThreatBuilder = Callable[[Setup], Threat]


def built_in(name: str, vocabulary: Vocabulary | None = None) -> Threat:
    """Return a threat with its usual budget."""
    return THREATS[name](Setup(name, vocabulary=vocabulary or Vocabulary()))


def threat_names(having: Callable[[Threat], bool]) -> list[str]:
    """Name the built-in threats that have a trait, as in `threat_names(lambda threat: threat.quick)`."""
    return [name for name in THREATS if having(built_in(name))]


def trained_by_default(*, has_target: bool) -> list[str]:
    """Name the threats that `harden` trains on. Those that need no target are the disguises."""
    return threat_names(lambda threat: threat.trained and (has_target or not threat.needs_harmless))


def proposing(setup: Setup, propose: Callable[[str], Proposals], budget: Budget) -> Threat:
    """Make a threat of a function from a text to its edits. The user's limits replace the `budget`."""
    settings = setup.settings
    if "max_changed" in settings.model_fields_set:
        budget = replace(budget, share=settings.max_changed, rounds_up=False)
    budget = replace(budget, most=settings.max_edits or budget.most)
    proposed = Proposed(propose, budget, protected_words(settings), setup.vocabulary)
    return Threat(setup.name, proposed, str(budget))


def _disguise(
    propose: Callable[[str], Proposals], share: float, family: str, *, quick: bool = False
) -> ThreatBuilder:
    return lambda setup: replace(
        proposing(setup, propose, Budget(share)), trained=True, family=family, quick=quick
    )


# A reader must undo a misspelling, so only some words may have one. The other disguises cost them nothing.
typos = _disguise(misspellings.typos, 0.3, "spelling", quick=True)
repeats = _disguise(misspellings.repeats, 0.5, "spelling")
case = _disguise(glyphs.case, 1, "other")
leet = _disguise(glyphs.leet, 0.5, "other", quick=True)
lookalikes = _disguise(glyphs.lookalikes, 1, "other")
invisible = _disguise(gaps.invisible, 1, "spelling")
spacing = _disguise(gaps.spacing, 0.3, "spelling")


def padding(setup: Setup) -> Threat:
    return padding_threat(setup.name, setup.settings.max_edits or PASSAGES)


def rewrites(setup: Setup) -> Threat:
    """Unlike a disguise, a rewrite is meant to spell a real word."""
    return proposing(replace(setup, vocabulary=Vocabulary()), rewritten, Budget(None))


def synonyms(setup: Setup) -> Threat:
    settings = setup.settings.with_preset()
    budget = str(Budget(settings.max_changed, settings.max_edits))
    notes = [] if settings.rules.judged else threat_notes(settings.substitutes)
    return Threat(
        setup.name,
        synonym_constraints(settings, setup.device),
        budget,
        search="auto",
        swaps_words=True,
        notes=notes,
    )
