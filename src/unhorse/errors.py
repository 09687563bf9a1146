"""The one family of errors that unhorse raises on purpose."""

NEEDS_HF = "install the hf extra, from unhorse's folder: pip install '.[hf]'"


class UnhorseError(Exception):
    """Something the user can mend. The message names the cause and the fix."""


class DivergedError(UnhorseError):
    """The training loss stopped being a finite number."""


class GateError(UnhorseError):
    """A result is below what --fail-under asks."""
