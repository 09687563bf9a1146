"""What to do about an audit's findings: a sentence, and a command that shields or retrains the model."""

from typing import Any

from unhorse.audit.results import AuditFigures
from unhorse.registry import REGRESSION, THREATS
from unhorse.runtime.provenance import command_for
from unhorse.settings.audit import ALL, AuditSettings
from unhorse.text.threats.catalogue import built_in, threat_names, trained_by_default

_TRAINING_DATA = "TRAINING_DATA"
_ADD_EXAMPLES = "Add the examples, with their labels, to your model's training data."


def advice_on(
    figures: AuditFigures, settings: AuditSettings, model: Any, name: str | None, task: str, out: str | None
) -> tuple[str | None, str | None]:
    """Return the advice and its command. `name` is the model's folder or hub name, and `out` the audit's."""
    fooling = [threat for threat, one in figures.threats.items() if one.counts.fooled and threat != ALL]
    if not figures.counts.fooled:
        return None, None
    if task == REGRESSION:
        return _ADD_EXAMPLES, None

    unread = [threat for threat in threat_names(lambda threat: not threat.learnable) if threat in fooling]
    learnable = [threat for threat in fooling if threat not in unread]
    same_model = model.retraining(name) if name and hasattr(model, "retraining") else None
    if not unread:
        return _to_train(learnable, settings, same_model, out)
    why = (
        f"Training does not cure {', '.join(unread)}: the model must be given the text as its reader gets it."
    )
    if settings.target is not None and not (learnable and same_model):
        return f"{why} To put a shield in front of this model:", _shield_command(unread, settings, name)
    if not learnable:
        return f"{why} unhorse shield does that, given the harmless class.", None
    advice, command = _to_train(learnable, settings, same_model, out)
    return f"{why} unhorse shield does that. {advice}", command


def _shield_command(threats: list[str], settings: AuditSettings, name: str | None) -> str:
    arguments = {
        "model": name or ...,
        "data": _TRAINING_DATA,
        "out": "shielded",
        "target": settings.target,
        "false_alarms": settings.false_alarms,
        "reader": "model" if any(built_in(threat).reader == "model" for threat in threats) else None,
    }
    return command_for("shield", arguments, positional=2)


def _to_train(
    fooling: list[str], settings: AuditSettings, same_model: dict[str, Any] | None, out: str | None
) -> tuple[str, str | None]:
    """`same_model` has the arguments with which `harden` trains the audited model, if it can."""
    harden_knows = [threat for threat in fooling if _is_trainable(threat, settings)]
    needs_examples = [threat for threat in fooling if threat not in harden_knows]
    if needs_examples and out is None:
        return _ADD_EXAMPLES, None
    usual = trained_by_default(has_target=settings.target is not None)
    further = [threat for threat in harden_knows if threat not in usual]
    arguments = {
        "data": [_TRAINING_DATA, out] if needs_examples else _TRAINING_DATA,
        "out": "hardened",
        **(same_model or {}),
        "target": settings.target,
        "false_alarms": settings.false_alarms,
        "defend_against": [*usual, *further] if further else None,
    }
    if same_model:
        advice = "To train this model against what fooled it"
    else:
        advice = f"unhorse cannot retrain this model. {_ADD_EXAMPLES} Or replace it with a new, harder one"
    if needs_examples:
        advice += f" (it learns {', '.join(needs_examples)} from the examples, so audit it on other rows)"
    return f"{advice}:", command_for("harden", arguments)


def _is_trainable(name: str, settings: AuditSettings) -> bool:
    """Say whether `harden --defend-against` trains on this threat as it was audited."""
    if name not in THREATS:
        return False
    threat = built_in(name)
    if threat.needs_harmless and settings.target is None:
        return False
    return not (threat.swaps_words and settings.changed_for_swaps)
