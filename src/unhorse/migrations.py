"""What earlier releases stored, brought up to date as it is read."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from unhorse.errors import UnhorseError
from unhorse.files import stored_run
from unhorse.registry import built_in_models

_LAST_RUN_FORMAT_OF_0_2 = 2


def audit_defaults_in(folder: Path) -> dict[str, Any]:
    """Return the settings of the audit in this folder that were defaults in its release, and are no longer.

    With them, the command that began the audit still finds it.
    """
    version, identity = stored_run(folder) or (None, {})
    if version is None or version > _LAST_RUN_FORMAT_OF_0_2:
        return {}
    if identity.get("setting.threat", ["synonyms"]) != ["synonyms"]:
        return {}
    settings = {name.removeprefix("setting."): value for name, value in identity.items()}
    return {"threat": ["synonyms"], **contextual_budget(settings)}


def has_stale_fits(folder: Path, model: str, texts: Sequence[str] | None) -> bool:
    """Say whether a run's unfinished fits may rest on another vocabulary than today's. It errs towards yes.

    Up to 0.2, the built-in models dropped the words in markup, and the provable ones some marks. `texts` are
    the training texts, if they are at hand.
    """
    version, _ = stored_run(folder) or (None, {})
    if version is None or version > _LAST_RUN_FORMAT_OF_0_2:
        return False
    if texts is None:
        return True
    if model in ("votes", "monotone") and not all(map(str.isascii, texts)):
        return True
    return model in built_in_models() and any(re.search("[<>]", text.replace("<br />", "")) for text in texts)


def contextual_budget(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the budget of a stored audit under the contextual preset, whose default was 10 edits in 0.2."""
    return (
        {"max_edits": 10} if (settings.get("preset"), settings.get("max_edits")) == ("contextual", 10) else {}
    )


def false_alarms_asked_of(model_folder: Path) -> float | None:
    """Return the rate that a model's threshold was set for, which 0.2 kept only with the run around it."""
    try:
        _, identity = stored_run(model_folder.absolute().parent) or (None, {})
    except UnhorseError:  # Another program's run.json may lie there.
        return None
    return identity.get("setting.false_alarms") if identity.get("command") == "harden" else None


def was_trained_on(model_folder: Path, digest: str) -> bool:
    """Say whether the run in or around a model's folder trained on the data with this hash.

    Before 0.3, only `harden` left a record of the rows themselves with its model.
    """
    for folder in (model_folder, model_folder.absolute().parent):
        with suppress(UnhorseError):  # Another program's run.json may lie there.
            if run := stored_run(folder):
                _, identity = run
                stored = identity.get("hash.data", identity.get("the hash of the data"))
                return identity.get("command") != "attack" and stored == digest[:16]
    return False
