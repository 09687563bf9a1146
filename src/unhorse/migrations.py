"""What earlier releases stored, brought up to date as it is read.

No other module knows that there were any, but for `models.hybrid.migration`.

Release 0.1 wrote format 1 of `run.json`, and 0.2 format 2. Both wrote format 1 of `result.json`.
"""

import ast
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from statistics import mean, median
from typing import Any, NamedTuple

from unhorse.errors import UnhorseError, unreadable
from unhorse.files import read_versioned
from unhorse.notes import Note
from unhorse.registry import CLASSIFICATION, TASKS

Stored = dict[str, Any]

RUN_RECORD = "run.json"
RUN_FORMAT = 3
RESULT_FORMAT = 2

# The settings that 0.2 added, with the values that 0.1 had without naming them.
_SCHEDULE = dict.fromkeys(("start", "every", "warmup"))
_OF_CLASSIFIERS = dict.fromkeys(("defend_against", "target", "edits", "positive", "false_alarms"))
_OF_AUDITS = dict.fromkeys(("total_queries", "threshold", "false_alarms", "tolerance", "fixed_half"))
_OF_EVASIONS = {"defence": "evasions", "substitutes": ["wordnet"], "attack_preset": "strict"}
_DISGUISES = {"typos", "repeats", "case", "leet", "lookalikes", "invisible", "spacing"}
_AUDIT_DEFAULTS_OF_0_1 = {
    "attack": "auto",
    "preset": "strict",
    "substitutes": ["wordnet"],
    "protect": [],
    "seed": 0,
    "max_changed": 0.25,
    "similarity_model": "sentence-transformers/all-MiniLM-L6-v2",
    "fluency_model": "distilbert/distilgpt2",
}


class StoredRun(NamedTuple):
    format: int
    """The format that the record has on disk."""
    identity: Stored


def stored_run(folder: Path) -> StoredRun | None:
    """Return the record of the run that a folder holds, with today's keys, or None if it holds none."""
    if not os.path.exists(path := folder / RUN_RECORD):  # noqa: PTH110 (Path.exists raises on a long name.)
        return None
    record = read_versioned(path, RUN_FORMAT)
    try:
        identity = _identity_of_0_1(record["identity"]) if record["format"] == 1 else dict(record["identity"])
    except (LookupError, AttributeError, TypeError, ValueError, SyntaxError) as error:
        raise unreadable(path) from error
    if identity.get("hash.groups", "") is None:  # 0.2 wrote that when it resumed a run of 0.1.
        del identity["hash.groups"]
    if record["format"] < RUN_FORMAT and identity.get("command") == "harden":
        identity = _without_hardening_defaults(identity)
    return StoredRun(record["format"], identity)


def _without_hardening_defaults(identity: Stored) -> Stored:
    """Drop what `harden` set by itself in 0.2 and now does not, so that the same command finds its run."""
    implied: Stored = {"max_length": 20_000} if identity.get("setting.model") == "hybrid" else {}
    against = identity.get("setting.defend_against") or []
    if identity.get("setting.defence") == "evasions" and set(against) - {"padding"} == _DISGUISES:
        implied |= _OF_EVASIONS | {"defend_against": against}
    implied = {f"setting.{name}": value for name, value in implied.items()}
    return {key: value for key, value in identity.items() if key not in implied or implied[key] != value}


def _identity_of_0_1(stored: Mapping[str, Any]) -> Stored:
    """Translate an identity whose keys were phrases of messages."""
    identity: Stored = {}
    for phrase, value in stored.items():
        name = phrase.split()[-1].removeprefix("--").replace("-", "_")
        if phrase.startswith("--"):
            identity[f"setting.{name}"] = value
        elif phrase.startswith("the hash of"):
            identity["hash.victim" if phrase == "the hash of the model" else f"hash.{name}"] = value
        elif arm := re.fullmatch("the space of the (.+) arm", phrase):
            dimensions = (dimension.split(" ", 1) for dimension in value.split("; ") if dimension)
            key = "space.none" if arm[1] == "vanilla" else f"space.{arm[1]}"
            identity[key] = {setting: _dimension(text) for setting, text in dimensions}
        else:
            identity[name] = value
    if identity.get("command") == "attack":
        identity["setting.threat"] = ["synonyms"]
    return identity


def _dimension(text: str) -> object:
    if ends := re.fullmatch(r"(\S+) to (\S+)( \(log\))?", text):
        return {"low": float(ends[1]), "high": float(ends[2]), "log": bool(ends[3])}
    return ast.literal_eval(text)


def has_stale_fits(folder: Path) -> bool:
    """Say whether an earlier release began this run. Its fits may rest on other splits and vocabularies."""
    run = stored_run(folder)
    return run is not None and run.format < RUN_FORMAT


def upgraded_result(stored: Stored, folder: Path) -> Stored:
    """Return the content of any command's `result.json` in today's format."""
    if stored["format"] == RESULT_FORMAT:
        return stored
    result: Stored = stored | {"format": RESULT_FORMAT}
    if "settings" not in result:
        return result
    if "counts" in result:
        return _upgraded_audit(result)
    if "window" in result["settings"]:  # It is a language model's.
        return result | {"settings": _SCHEDULE | result["settings"]}
    result["settings"] = _SCHEDULE | _OF_CLASSIFIERS | {"task": CLASSIFICATION} | result["settings"]
    if "models" in result:
        return result if "trivial" in result else result | {"trivial": _hardened_triviality(result, folder)}
    return _with_test_scores(result)


def _with_test_scores(result: Stored) -> Stored:
    """Give the figures of a training, comparison or study of 0.1 under the keys that serve every metric."""
    if all("test_score" in part for part in result.get("arms", {"": result}).values()):
        return result
    by_f1 = result["settings"]["metric"] == "macro-f1"
    field = "macro_f1" if by_f1 else "accuracy"

    def scores(accuracy: float, low: float, high: float, macro_f1: float) -> Stored:
        own = (
            {"mean": macro_f1, "low": 0, "high": 1} if by_f1 else {"mean": accuracy, "low": low, "high": high}
        )
        return {"test_score": own, "test_scores": {"accuracy": accuracy, "macro-f1": macro_f1}}

    if by_f1:
        note = "This run stored no interval for a model's own macro-F1, so the widest one is shown."
        result = result | {"notes": [*result["notes"], Note("no_interval", note)]}
    if "arms" not in result:
        interval, kept = result["test_interval"], result["epochs"][result["best_epoch"] - 1]
        figures = scores(interval["mean"], interval["low"], interval["high"], result["test_macro_f1"])
        return result | figures | {"dev_score": kept[f"dev_{field}"]}
    arms = {}
    for name, arm in result["arms"].items():
        runs = [run | {"test_score": run[f"test_{field}"]} for run in arm["runs"]]
        arms[name] = arm | scores(arm["accuracy"], arm["low"], arm["high"], arm["macro_f1"]) | {"runs": runs}
    return result | {"arms": arms}


def _hardened_triviality(result: Stored, folder: Path) -> str | None:
    """Say why a model that 0.2 hardened learnt nothing, by today's rule on its stored predictions."""
    import numpy as np

    detection = result["models"]["hardened"]["detection"]
    if detection and detection["recall"]["low"] > detection["false_alarms"]["clean"]["high"]:
        return None
    if not (path := folder / "predictions.json").exists():
        poor_fits = ("gives the same answer", "did no better on dev")
        return "no better" if any(words in note for note in result["notes"] for words in poor_fits) else None
    saved, settings = read_versioned(path, 1), result["settings"]
    task, classes = TASKS[settings["task"]](), saved["classes"]

    def encoded(labels: list[Any]) -> Any:
        if task.exclusive:
            return task.encode(labels, classes)
        return np.array([[name in row for name in classes] for row in labels], np.int8)

    metric = next(metric for metric in task.reported if metric.name == settings["metric"])
    return task.triviality(
        encoded(saved["labels"]), encoded(saved["arms"]["model"][0]["predictions"]), metric
    )


def _upgraded_audit(audit: Stored) -> Stored:
    """Give an audit of 0.1, which knew only synonyms, its scorecard and the list of the settings given."""
    if "threats" in audit:
        return audit
    settings, examples = audit["settings"], audit["examples"]
    chosen = [name for name, value in settings.items() if value != _AUDIT_DEFAULTS_OF_0_1.get(name)]
    synonyms = {
        **{key: audit[key] for key in ("robust_accuracy", "robust_interval", "counts")},
        "budget": f"up to {settings['max_changed']:.0%} of the words",
        "mean_edits": mean(len(example["edits"]) for example in examples) if examples else None,
        "mean_characters": None,
        "median_queries": median(example["queries"] for example in examples) if examples else None,
        "example": examples[0] if examples else None,
    }
    return audit | {
        "settings": _OF_AUDITS | {"threat": ["synonyms"]} | settings,
        "given": sorted(set(chosen) - {"max_queries", "max_edits"}),  # The model's speed chose those two.
        "threats": {"synonyms": synonyms},
    }


def audit_defaults_in(folder: Path) -> Stored:
    """Return the settings of the audit in this folder that were defaults in its release, and are no longer.

    With them, the command that began the audit still finds it.
    """
    run = stored_run(folder)
    if run is None or run.format == RUN_FORMAT:
        return {}
    if run.identity.get("setting.threat", ["synonyms"]) != ["synonyms"]:
        return {}
    settings = {name.removeprefix("setting."): value for name, value in run.identity.items()}
    return {"threat": ["synonyms"], **contextual_budget(settings)}


def contextual_budget(settings: Mapping[str, Any]) -> Stored:
    """Return the budget of a stored audit under the contextual preset, whose default was 10 edits in 0.2."""
    if settings.get("preset") == "contextual" and settings.get("max_edits") == 10:
        return {"max_edits": 10}
    return {}


def false_alarms_asked_of(model_folder: Path) -> float | None:
    """Return the rate that a model's threshold was set for, which 0.2 kept only with the run around it."""
    identity = _identity_in(model_folder.absolute().parent)
    return identity.get("setting.false_alarms") if identity.get("command") == "harden" else None


def was_trained_on(model_folder: Path, digest: str) -> bool:
    """Say whether the run in or around a model's folder trained on the data with this hash.

    Before 0.3, only `harden` left a record of the rows themselves with its model.
    """
    identity = _identity_in(model_folder) or _identity_in(model_folder.absolute().parent)
    return identity.get("command") != "attack" and identity.get("hash.data") == digest[:16]


def _identity_in(folder: Path) -> Stored:
    with suppress(UnhorseError):  # Another program's run.json may lie there.
        if run := stored_run(folder):
            return run.identity
    return {}
