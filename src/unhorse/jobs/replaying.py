"""The result of a run that has ended, when its command comes again."""

from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from unhorse.errors import UnhorseError, unreadable
from unhorse.report.progress import announce
from unhorse.results import Audit, Record

Result = TypeVar("Result", bound=Record)


def result_in(folder: Path, stored: dict[str, Any], kind: type[Result]) -> Result:
    try:
        return kind.model_validate(stored)
    except ValidationError as error:
        raise unreadable(folder / "result.json") from error


def replayed(folder: Path, stored: dict[str, Any], kind: type[Result], *, visible: bool) -> Result:
    """A model that is gone is named, since the command would seem to have made it.

    A verdict is still of use without its models, so only a run that is all model is refused.
    """
    result = result_in(folder, stored, kind)
    lines = [f"This is the stored result in {folder}. Give another --out to run afresh."]
    for arm in [] if isinstance(result, Audit) else getattr(result, "arms", [""]):
        if not all(any((folder / arm).glob(name)) for name in ("config.json", "model*.safetensors")):
            gone = f"This run has ended, but the model in {folder / arm} is gone."
            if not arm:
                raise UnhorseError(f"{gone} Copy it back, or name another --out to train again.")
            lines.append(gone)
    announce(lines, visible=visible)
    return result
