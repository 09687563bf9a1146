"""From what `--threat` names to the threats of an audit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from unhorse.audit.foreign.function import import_function
from unhorse.audit.foreign.meter import OutOfBudget
from unhorse.audit.scorer import Floats
from unhorse.audit.searches.victim import Victim, VictimError
from unhorse.errors import UnhorseError, option
from unhorse.registry import JUDGES, SEARCHES, THREATS
from unhorse.settings.audit import ALL, SYNONYMS_ALONE, THREAT_NAMES, AuditSettings, unknown_threat
from unhorse.text.evasions.vocabulary import Vocabulary
from unhorse.text.texts import Pair
from unhorse.text.threats.catalogue import Setup, built_in, threats_read_by
from unhorse.text.threats.own import OwnThreat
from unhorse.text.threats.threat import Fitting, Threat

_OF_SYNONYMS = {"substitutes", "preset", "min_similarity", "max_perplexity_ratio"}


def default_threats(given: Mapping[str, Any]) -> list[str]:
    """Return every threat, or synonyms alone if one of the `given` settings is for those."""
    searches_words = given.get("attack", "auto") not in ("auto", "disguise")
    return SYNONYMS_ALONE if searches_words or given.keys() & _OF_SYNONYMS else [ALL]


def stored_name(given: Any) -> str:
    """Return what stands for a threat in stored settings: its name or reference, as the user typed it."""
    return given if isinstance(given, str) else f"<{getattr(given, '__name__', type(given).__name__)}>"


def own_threats(given: Sequence[Any]) -> list[OwnThreat]:
    """Refuse an unknown threat, and return the user's own functions, each under a name of its own."""
    own: dict[str, OwnThreat] = {}
    for one in given:
        if isinstance(one, str) and one in (*THREATS, ALL):
            continue
        function = import_function(one) if isinstance(one, str) and ":" in one else one
        if not callable(function):
            raise unknown_threat(str(one), f"{THREAT_NAMES}, or file.py:function")
        name = stored_name(one).rpartition(":")[2].strip("<>")
        while name in (*THREATS, ALL, *own):
            name = f"own {name}"
        own[name] = OwnThreat(name, function)
    return list(own.values())


def _built_in_names(settings: AuditSettings) -> list[str]:
    usual = threats_read_by(settings.reader) if ALL in settings.threat else []
    return [name for name in dict.fromkeys([*usual, *settings.threat]) if name in THREATS]


def scorecard_names(settings: AuditSettings, own: Sequence[OwnThreat]) -> list[str]:
    """Name the audit's threats without building them."""
    together = [ALL] if ALL in settings.threat else []
    return [*_built_in_names(settings), *(one.name for one in own), *together]


def check_use(settings: AuditSettings, text: str, victim: Victim) -> None:
    """Refuse settings that the threats, texts like this one, or the model would ignore."""
    if settings.fixed_half and not isinstance(text, Pair):
        raise UnhorseError("`--fixed-half` is for sentence pairs. Give two columns as `--text-column`.")
    changed = settings.changed_for_swaps
    if changed and not any(built_in(name).swaps_words for name in _built_in_names(settings)):
        raise UnhorseError(f"{option(min(changed))} does nothing without `--threat synonyms`. Give that too.")
    if hasattr(SEARCHES[settings.attack], "needs_gradient") and not victim.has_gradient:
        search = option("attack", settings.attack)
        raise UnhorseError(f"{search} needs a gradient, which this model lacks. Use `--attack auto`.")


def threats_for(
    settings: AuditSettings, vocabulary: Vocabulary, device: str = "cpu", own: Sequence[OwnThreat] = ()
) -> list[Threat]:
    """Build the threats that the settings name. That may read files and open models."""
    limits = []
    if settings.min_similarity is not None:
        limits.append(JUDGES["similarity"](settings.similarity_model, settings.min_similarity, device))
    if settings.max_perplexity_ratio is not None:
        limits.append(JUDGES["fluency"](settings.fluency_model, settings.max_perplexity_ratio, device))
    threats = [THREATS[name](Setup(name, settings, vocabulary, device)) for name in _built_in_names(settings)]
    threats += [Threat(one.name, one, "any one of its versions of a text", search="beam") for one in own]
    if settings.attack != "auto":
        threats = [replace(threat, search=settings.attack) for threat in threats]
    return [replace(_tolerant(threat), fixed_half=settings.fixed_half, limits=limits) for threat in threats]


def _tolerant(threat: Threat) -> Threat:
    """Let the threat's fit go on if the user's model fails on its queries, or their total is spent."""
    if (fit := threat.fit) is None:
        return threat

    def tolerant_fit(threat: Threat, fitting: Fitting) -> Threat:
        def margins(texts: Sequence[str]) -> Floats:
            try:
                return fitting.margins(texts)
            except (VictimError, OutOfBudget):
                return np.full(len(texts), np.inf)

        return fit(threat, replace(fitting, margins=margins))

    return replace(threat, fit=tolerant_fit)
