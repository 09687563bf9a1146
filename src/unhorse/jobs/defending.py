"""From `--defence` and its flags to the rules that it trains against."""

import torch

from unhorse.audit_settings import resolve_audit
from unhorse.jobs.auditing import rules_for
from unhorse.settings import Settings
from unhorse.substitutes.rules import Rules


def trained_against(settings: Settings) -> Rules:
    """Without a defence, the attack's default rules."""
    return _rules(settings.substitutes, settings.attack_preset)


def unseen_by(settings: Settings) -> dict[str, Rules]:
    """The built-in substitutes that the defence never met. WordNet has more of them under `paper`."""
    if settings.defence is None:
        return {}
    met = settings.substitutes or []
    unseen = {"typos": "strict"} if "typos" not in met else {}
    if "wordnet" not in met or settings.attack_preset != "paper":
        unseen["wordnet"] = "paper"
    return {name: _rules([name], preset) for name, preset in unseen.items()}


def _rules(substitutes: list[str] | None, preset: str | None) -> Rules:
    return rules_for(resolve_audit({"substitutes": substitutes, "preset": preset}), torch.device("cpu"))
