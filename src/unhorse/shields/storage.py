"""A shield's files: plain JSON, which names no code."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from unhorse.errors import unreadable
from unhorse.files import read_versioned, write_atomically
from unhorse.shields import SHIELD
from unhorse.shields.lexicon import CREDIT, Lexicon
from unhorse.shields.reader import Reader
from unhorse.shields.scorer import Shielded
from unhorse.shields.windows import Windows

_LEXICON = "lexicon.json"
_FORMAT = 1


def write_shield(folder: Path, shield: Shielded, behind: dict[str, Any]) -> None:
    """`behind` says how to open the model again. The file that marks a shield comes last."""
    lexicon = {"format": _FORMAT, "credit": CREDIT, **vars(shield.reader.lexicon)}
    write_atomically(folder / _LEXICON, json.dumps(lexicon, default=sorted, separators=(",", ":")))
    stored = {
        "format": _FORMAT,
        "classes": shield.classes,
        "target": shield.target,
        "threshold": shield.threshold,
        "false_alarms": shield.false_alarms,
        "bare_threshold": shield.bare_threshold,
        "near_miss": shield.near_miss,
        "surely_caught": shield.surely_caught,
        "windows": shield.windows and asdict(shield.windows),
        "behind": behind,
    }
    write_atomically(folder / SHIELD, json.dumps(stored, indent=2))


def read_shield(folder: Path) -> tuple[dict[str, Any], list[str], dict[str, Any]]:
    """Return the fields of a `Shielded` but for its model and task, then its classes, and what is behind."""
    stored, lexicon = (read_versioned(folder / name, _FORMAT) for name in (SHIELD, _LEXICON))
    try:
        fields = {
            "reader": Reader(TypeAdapter(Lexicon).validate_python(lexicon)),
            "windows": TypeAdapter(Windows | None).validate_python(stored["windows"]),
            "bare_threshold": stored["bare_threshold"],
            "near_miss": float(stored["near_miss"]),
            "surely_caught": float(stored["surely_caught"]),
            "target": stored["target"],
            "threshold": TypeAdapter(float | None).validate_python(stored["threshold"]),
            "false_alarms": stored["false_alarms"],
        }
        return fields, list(stored["classes"]), dict(stored["behind"])
    except (ValidationError, ValueError, LookupError, TypeError) as error:
        raise unreadable(folder / SHIELD) from error
