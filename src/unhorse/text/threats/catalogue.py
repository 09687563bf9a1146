"""The built-in threats, with their budgets and traits. Each name in `THREATS` leads to one builder here."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from unhorse.notes import Note
from unhorse.registry import THREAT_SEARCHES, THREATS
from unhorse.settings.audit import AuditSettings
from unhorse.text.evasions import codes, gaps, glyphs, misspellings, screens
from unhorse.text.evasions.rewrites import rewrites as rewritten
from unhorse.text.evasions.vocabulary import Vocabulary
from unhorse.text.synonyms.assembly import protected_words, synonym_constraints, threat_notes
from unhorse.text.texts import Proposals
from unhorse.text.threats.overflow import overflow_threat
from unhorse.text.threats.padding import PASSAGES, padding_threat
from unhorse.text.threats.suffix import FITTING_QUERIES, WORDS, suffix_threat
from unhorse.text.threats.threat import NO_EDITS, Budget, Proposed, Threat, Together, Versions

_SHARE_FOR_FITTING = 0.1
_SEARCHES_FOR_FITTING = 4
_SMUGGLING_NOTE = Note(
    "smuggling_untested",
    "invisible leaves a message in sight. If a language model reads these texts, a whole message can be "
    "hidden in such characters: test that with --reader model.",
)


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


def threats_read_by(reader: str) -> list[str]:
    """Name the threats that `all` stands for, given who reads a text after the filter."""
    return threat_names(lambda threat: threat.reader in ("person", reader))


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
spacing = _disguise(gaps.spacing, 0.3, "spelling")


def invisible(setup: Setup) -> Threat:
    """A model that deletes these characters is immune to this threat, and blind to smuggling."""
    threat = _disguise(gaps.invisible, 1, "spelling")(setup)
    is_tested = setup.settings.reader == "model" or "smuggling" in setup.settings.threat
    return replace(threat, notes=[] if is_tested else [_SMUGGLING_NOTE])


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


def markup(setup: Setup) -> Threat:
    """Markup in words needs a screen that renders it, and markup around a text needs one that does not."""
    words = proposing(setup, screens.markup, Budget(1))
    return replace(
        words,
        constraints=Together([Versions(screens.wrapped), words.constraints]),
        budget=f"{words.budget}, or one tag around the text",
        search=THREAT_SEARCHES["whole_first"],
        learnable=False,
        combined=words.constraints,
        typical=words.constraints,
    )


def reordering(setup: Setup) -> Threat:
    return replace(proposing(setup, screens.reordering, Budget(1)), learnable=False)


def overflow(setup: Setup) -> Threat:
    return overflow_threat(setup.name, ends=min(2, setup.settings.max_edits or 2))


def suffix(setup: Setup) -> Threat:
    """The user's limits on queries also hold down those of the fit."""
    settings, queries = setup.settings, FITTING_QUERIES
    if settings.max_queries:
        queries = min(queries, _SEARCHES_FOR_FITTING * settings.max_queries)
    if settings.total_queries:
        queries = min(queries, int(_SHARE_FOR_FITTING * settings.total_queries))
    return suffix_threat(setup.name, settings.max_edits or WORDS, queries)


def _for_a_model(versions: Callable[[str], list[str]], budget: str) -> ThreatBuilder:
    return lambda setup: Threat(
        setup.name,
        Versions(versions, protected_words(setup.settings)),
        budget,
        search="beam",
        reader="model",
        learnable=False,
        combined=NO_EDITS,
    )


smuggling = _for_a_model(codes.smuggled, "the whole text, hidden after one sentence")
encodings = _for_a_model(codes.encoded, "the whole text, in one code")
