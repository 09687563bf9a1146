"""From what `--threat` names to the threats of an audit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import torch

from unhorse.audit.foreign.function import import_function
from unhorse.errors import UnhorseError, option
from unhorse.registry import THREATS
from unhorse.settings.audit import ALL, SYNONYMS_ALONE, THREAT_NAMES, AuditSettings
from unhorse.text.evasions.vocabulary import Vocabulary
from unhorse.text.texts import Pair
from unhorse.text.threats.catalogue import Setup
from unhorse.text.threats.own import OwnThreat
from unhorse.text.threats.threat import OneHalf, Threat, Together

_OF_SYNONYMS = ("substitutes", "preset")
_LIMITS_OF_MEANING = ("min_similarity", "max_perplexity_ratio")


def default_threats(given: Mapping[str, Any]) -> list[str]:
    """Return every threat, or synonyms alone if one of the `given` settings is for those."""
    searches_words = given.get("attack", "auto") not in ("auto", "disguise")
    return SYNONYMS_ALONE if searches_words or given.keys() & {*_OF_SYNONYMS, *_LIMITS_OF_MEANING} else [ALL]


def spelt(given: Any) -> str:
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
            raise _unknown(one)
        name = spelt(one).rpartition(":")[2].strip("<>")
        while name in (*THREATS, ALL, *own):
            name = f"own {name}"
        own[name] = OwnThreat(name, function)
    return list(own.values())


def _unknown(given: Any) -> UnhorseError:
    name, hint = str(given), ""
    if "," in name:
        hint = " Give each threat by itself, and repeat `--threat`."
    elif close := get_close_matches(name.lower(), [*THREATS, ALL], n=1):
        hint = f" Did you mean {close[0]}?"
    return UnhorseError(
        f"There is no threat {name!r}.{hint} `--threat` takes {THREAT_NAMES}, or file.py:function."
    )


def built_in_names(settings: AuditSettings) -> list[str]:
    named = THREATS if ALL in settings.threat else dict.fromkeys(settings.threat)
    return [name for name in named if name in THREATS]


def check_use(settings: AuditSettings, texts: Sequence[str]) -> None:
    """Refuse settings that these threats or texts would ignore."""
    if settings.fixed_half and not isinstance(texts[0], Pair):
        raise UnhorseError("`--fixed-half` is for sentence pairs. Give two columns as `--text-column`.")
    changed = settings.model_dump(include=set(_OF_SYNONYMS), exclude_defaults=True)
    if changed and "synonyms" not in built_in_names(settings):
        raise UnhorseError(f"{option(min(changed))} does nothing without `--threat synonyms`. Give that too.")


def built_in_threats(settings: AuditSettings, device: torch.device, vocabulary: Vocabulary) -> list[Threat]:
    names = built_in_names(settings)
    return [THREATS[name](Setup(name, settings, device, vocabulary=vocabulary)) for name in names]


def completed(
    built_in: Sequence[Threat],
    own: Sequence[OwnThreat],
    passages: Sequence[str],
    settings: AuditSettings,
    device: torch.device,
) -> list[Threat]:
    """Return all of an audit's threats, now that the harmless `passages` are known. Any union comes last."""
    threats = [
        THREATS[one.name](Setup(one.name, settings, device, passages)) if one.pads else one
        for one in built_in
    ]
    threats += [Threat(one.name, one, "any one of its versions of a text", search="beam") for one in own]
    if settings.fixed_half:
        threats = [
            replace(
                one,
                constraints=OneHalf(
                    one.constraints, "first" if settings.fixed_half == "second" else "second"
                ),
            )
            for one in threats
        ]
    if settings.attack != "auto":
        threats = [replace(one, search=settings.attack) for one in threats]
    if ALL in settings.threat:
        together = Together([one.constraints for one in threats])
        threats.append(Threat(ALL, together, "each threat within its budget", pads=True, last_resort=True))
    return threats
