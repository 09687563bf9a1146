"""The one family of errors that unhorse raises on purpose."""

import re

_EXTRAS = {"export": "onnx onnxruntime", "hf": "transformers accelerate", "ray": "ray"}
_OPTION = re.compile(r"`--([a-z][a-z-]*)(?: ([^`]+))?`")
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?(e[-+]\d+)?")


class UnhorseError(Exception):
    """Something that the user can mend. The message names the cause and the fix.

    A message writes each option in backticks, as a flag with or without a value. Python users read
    `--max-length 9` as `max_length=9`, and the command line shows it without the backticks.
    """

    @property
    def template(self) -> str:
        """The message as it was written, for quoting it in another one."""
        return super().__str__()

    def __str__(self) -> str:
        return _OPTION.sub(_as_keyword, self.template)

    def with_flags(self) -> str:
        """Return the message as the command line shows it."""
        return _OPTION.sub(lambda option: option[0].strip("`"), self.template)


class DivergedError(UnhorseError):
    """The training loss stopped being a finite number."""


class GateError(UnhorseError):
    """A result is below what --fail-under asks, or worse than its --baseline."""


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def option(name: str, value: object = None) -> str:
    """Spell a keyword, and perhaps its value, as an error's message needs it."""
    return f"`{flag(name)}`" if value is None else f"`{flag(name)} {value}`"


def _as_keyword(found: re.Match[str]) -> str:
    keyword, value = found[1].replace("-", "_"), found[2]
    if value is None:
        return f"`{keyword}`"
    return f"`{keyword}={value if _NUMBER.fullmatch(value) else repr(value)}`"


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
