"""The one family of errors that unhorse raises on purpose."""

_EXTRAS = {"hf": "transformers accelerate", "ray": "ray"}


class UnhorseError(Exception):
    """Something the user can mend. The message names the cause and the fix."""


class DivergedError(UnhorseError):
    """The training loss stopped being a finite number."""


class GateError(UnhorseError):
    """A result is below what --fail-under asks."""


def needs(extra: str) -> str:
    return (
        f"install the {extra} extra: pip install '.[{extra}]' in unhorse's folder, or from anywhere "
        f"pip install {_EXTRAS[extra]}"
    )


def too_new(stored: object, number: object) -> UnhorseError:
    return UnhorseError(f"{stored} has format {number}, from a newer release. Upgrade unhorse.")


def unreadable(stored: object) -> UnhorseError:
    return UnhorseError(
        f"{stored} is damaged or was not written by unhorse. Copy it again, or use another folder."
    )
