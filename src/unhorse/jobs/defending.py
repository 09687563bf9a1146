"""From `--defence` and its flags to the rules that it trains against."""

from dataclasses import replace
from pathlib import PurePath

import torch

from unhorse.audit_settings import resolve_audit
from unhorse.data.tokenizer import Tokenizer
from unhorse.errors import UnhorseError
from unhorse.settings import Settings
from unhorse.threats.assembly import constraints_for
from unhorse.threats.constraints import WordConstraints


def trained_against(settings: Settings) -> WordConstraints:
    """Without a defence, the attack's default rules."""
    return _rules(settings.substitutes, settings.attack_preset)


def unseen_by(settings: Settings) -> dict[str, WordConstraints]:
    """The built-in substitutes that the defence never met. WordNet has more of them under `paper`."""
    if settings.defence is None:
        return {}
    met = settings.substitutes or []
    unseen = {"typos": settings.attack_preset} if "typos" not in met else {}
    if "wordnet" not in met or settings.attack_preset != "paper":
        unseen["wordnet"] = "paper"
    return {name: _rules([name], preset) for name, preset in unseen.items()}


def swap_flags(substitutes: list[str] | None, preset: str | None) -> list[str]:
    """They name a set of swaps. A table's folder is left out, since models are passed on."""
    names = sorted(PurePath(one).name for one in substitutes or ())
    return [*(f"--substitutes {name}" for name in names), f"--preset {preset}"] if names else []


def check_has_swaps(rules: WordConstraints, texts: list[str], *, budgeted: bool) -> None:
    words, rules = Tokenizer.of([]), rules if budgeted else replace(rules, max_changed=1)
    if not any(rules.space(text, words.locate(text, len(text)), len(text)).budget for text in texts):
        raise UnhorseError(
            "No training text has a word that may be swapped, so --defence has nothing to do. "
            "Give --substitutes a table for them, or try --attack-preset paper."
        )


def _rules(substitutes: list[str] | None, preset: str | None) -> WordConstraints:
    return constraints_for(resolve_audit({"substitutes": substitutes, "preset": preset}), torch.device("cpu"))
