"""From `--defence` and its flags to the rules that it trains against."""

import torch

from unhorse.audit_settings import AuditSettings
from unhorse.jobs.auditing import rules_for
from unhorse.settings import Settings
from unhorse.substitutes.rules import Rules


def trained_against(settings: Settings) -> Rules:
    """Without a defence, the attack's default rules."""
    asked = {"substitutes": settings.substitutes, "preset": settings.attack_preset}
    return rules_for(AuditSettings.model_validate({n: v for n, v in asked.items() if v}), torch.device("cpu"))


def unseen_by(settings: Settings) -> dict[str, Rules]:
    """The built-in substitutes that the defence never met. WordNet has more of them under `paper`."""
    if settings.defence is None:
        return {}
    met = settings.substitutes or []
    unseen = {"typos": "strict"} if "typos" not in met else {}
    if "wordnet" not in met or settings.attack_preset != "paper":
        unseen["wordnet"] = "paper"
    return {
        name: rules_for(
            AuditSettings.model_validate({"substitutes": [name], "preset": preset}), torch.device("cpu")
        )
        for name, preset in unseen.items()
    }
