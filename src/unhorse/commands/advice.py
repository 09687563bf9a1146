"""What to do about an audit's findings: a sentence, and a command that shields or retrains the model."""

from typing import Any

from unhorse.audit.results import AuditFigures
from unhorse.registry import REGRESSION, THREATS
from unhorse.runtime.provenance import command_for
from unhorse.settings.audit import ALL, AuditSettings
from unhorse.settings.types import listed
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

    same_model = model.retraining(name) if name and hasattr(model, "retraining") else None
    undone = [threat for threat in fooling if threat in THREATS and _is_undone(threat, settings)]
    has_proofs = getattr(model, "certified_against", None) in ("edits", "padding")  # A shield voids them.
    if undone and not hasattr(model, "bare") and not has_proofs:
        rest = [threat for threat in fooling if threat not in undone]
        limit = (
            f" It does nothing against {listed(rest, 'and')}, which only training can cure." if rest else ""
        )
        advice = f"A shield guards against {listed(undone, 'and')} with no retraining.{limit} To fit one:"
        return advice, _shield_command(undone, settings, name)
    unread = threat_names(lambda threat: not threat.learnable)
    learnable = [threat for threat in fooling if threat not in unread]
    if fooling and not learnable:
        return f"Training does not cure {listed(fooling, 'and')}. Limit what such texts may hold.", None
    return _to_train(learnable, settings, same_model, out, shielded=not has_proofs)


def _is_undone(name: str, settings: AuditSettings) -> bool:
    """Say whether a shield helps against a built-in threat. It has no windows without a target."""
    threat = built_in(name)
    if threat.needs_harmless:
        return settings.target is not None
    return name in trained_by_default(has_target=False) or not threat.learnable


def _shield_command(threats: list[str], settings: AuditSettings, name: str | None) -> str:
    arguments = {
        "model": name or ...,
        "data": "HELD_OUT_DATA",  # Rows that the model trained on would set too low a threshold.
        "out": "shielded",
        "target": settings.target,
        "false_alarms": settings.false_alarms,
        "reader": "model" if any(built_in(threat).reader == "model" for threat in threats) else None,
    }
    return command_for("shield", arguments, positional=2)


def _to_train(
    fooling: list[str],
    settings: AuditSettings,
    same_model: dict[str, Any] | None,
    out: str | None,
    *,
    shielded: bool,
) -> tuple[str, str | None]:
    """`same_model` has the arguments with which `harden` trains the audited model, if it can."""
    harden_knows = [threat for threat in fooling if _is_trainable(threat, settings)]
    needs_examples = [threat for threat in fooling if threat not in harden_knows]
    if needs_examples and out is None:
        return _ADD_EXAMPLES, None
    usual = trained_by_default(has_target=settings.target is not None)
    further = [threat for threat in harden_knows if threat not in usual]
    still_needed = [threat for threat in usual if built_in(threat).needs_harmless or not shielded]
    arguments = {
        "data": [_TRAINING_DATA, out] if needs_examples else _TRAINING_DATA,
        "out": "hardened",
        **(same_model or {}),
        "target": settings.target,
        "false_alarms": settings.false_alarms,
        "defend_against": [*still_needed, *further] if further else None,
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
