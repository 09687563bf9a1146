"""From an audit's settings to the swaps that they allow. Pretrained models come through the registry."""

import os
import re
from collections.abc import Sequence

from unhorse.errors import UnhorseError, option
from unhorse.files import user_path
from unhorse.notes import Note
from unhorse.registry import JUDGES, TRANSFORMATIONS
from unhorse.settings.audit import AuditSettings
from unhorse.text.synonyms.constraints import WordConstraints
from unhorse.text.synonyms.transformations import SynonymTable, Transformation
from unhorse.text.texts import well_formed
from unhorse.text.threats.threat import Constraints
from unhorse.text.tokenizer import blank_tokenizer

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


def synonym_constraints(settings: AuditSettings, device: str = "cpu") -> Constraints:
    """Return the swaps that an attack may make, under any preset."""
    constraints: Constraints = constraints_for(settings, device)
    if settings.rules.judged:
        constraints = JUDGES["entailment"](constraints, settings.entailment_model, device)
    return constraints


def constraints_for(settings: AuditSettings, device: str = "cpu") -> WordConstraints:
    """Return the rules on single words. They are all that a defence or a certificate goes by."""
    settings, preset = settings.with_preset(), settings.rules
    sources = [_kind_of(name).build(name, preset, device) for name in settings.substitutes]
    protected = protected_words(settings)
    return WordConstraints(sources, preset.strict, settings.max_changed, settings.max_edits, protected)


def protected_words(settings: AuditSettings) -> frozenset[str]:
    return frozenset(word for given in settings.protect for word in blank_tokenizer().cut(well_formed(given)))


def threat_notes(substitutes: Sequence[str] | None) -> list[Note]:
    """Return the warnings that belong beside any figure that rests on these `substitutes`."""
    warning = (
        "proposes what is fluent, and most of its swaps change the meaning, under this preset. A model that "
        "then changes its answer may be right, so read the examples before trusting the figures."
    )
    risky = [name for name in substitutes or () if _kind_of(name).changes_meaning]
    return [Note("meaning_unguarded", f"--substitutes {name} {warning}") for name in risky]


def _kind_of(name: str) -> type[Transformation]:
    """Say whether `--substitutes` names a registered source, a masked language model or a JSON file."""
    if name in TRANSFORMATIONS:
        return TRANSFORMATIONS[name]
    path = user_path(name)
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a long name.)
        if (path / "config.json").exists():
            return TRANSFORMATIONS["mlm"]
        example = min(path.glob("*.json*"), default=path / "table.json")
        raise UnhorseError(
            f"{option('substitutes', name)} is a folder that holds no model. Name a JSON file, such as "
            f"{example}."
        )
    is_file = os.path.exists(path) or name.lower().endswith((".json", ".gz"))  # noqa: PTH110
    return TRANSFORMATIONS["mlm"] if _HUB_NAME.fullmatch(name) and not is_file else SynonymTable
