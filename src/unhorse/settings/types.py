"""The types and marks that options are declared with."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from types import SimpleNamespace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Generic, TypeVar, get_type_hints

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    SkipValidation,
    field_validator,
)
from pydantic.fields import FieldInfo

from unhorse.settings.urls import without_secrets

T = TypeVar("T")
Given = TypeVar("Given")
Held = TypeVar("Held")
Part = TypeVar("Part", bound="Options")


class Mark(Enum):
    SEARCHABLE = auto()
    """A study may tune the setting."""
    BUILT_IN_ONLY = auto()
    """A Hugging Face model has no use for the setting."""
    OF_OBJECTIVE = auto()
    """The setting is an argument of the objectives that have one of that name."""
    OF_DEFENCE = auto()
    """The setting needs a defence, and the arms without one go without it."""


class Options(BaseModel):
    """Some options that belong together. A command's options inherit from several such parts."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )
    group: ClassVar[str]
    """The heading of these options in --help. A config file may hold the options of any part that has one."""

    @field_validator("model", "behind", check_fields=False)
    @classmethod
    def _hide_secrets(cls, model: object) -> object:
        """Hold an endpoint's URL so that no result, command or message can show its password or token."""
        return without_secrets(model)

    @classmethod
    def marked(cls, mark: Mark) -> list[str]:
        return [name for name, field in cls.model_fields.items() if mark in field.metadata]

    @classmethod
    def public_fields(cls) -> dict[str, FieldInfo]:
        """Return the options that users can give, the positional ones first."""
        fields = [(name, field) for name, field in cls.model_fields.items() if field.init is not False]
        return dict(sorted(fields, key=lambda named: named[1].kw_only is not False))

    def part(self, kind: type[Part]) -> Part:
        """Return the options of one part. Those that this command lacks keep their defaults."""
        return kind.model_validate(self.given(kind))

    def given(self, part: "type[Options]") -> dict[str, Any]:
        """Return the options of `part` that the user gave."""
        return {name: getattr(self, name) for name in part.model_fields if name in self.model_fields_set}


@dataclass(frozen=True, eq=False)
class Flag:
    """Says how the command line parses an option, where that does not follow from the option's type."""

    type: Any = str
    """None keeps the option off the command line."""
    choices: Collection[str] = ()
    hyphen: bool = False
    """Whether a value may start with a hyphen."""
    repeats: bool = False
    """Whether the flag may be repeated to give a list."""
    required: bool = False
    """Whether the command line asks for it by its flag, though in Python it is positional or optional."""
    name: str | None = None
    """What --help calls a positional argument, if not by its name in Python."""


@dataclass(frozen=True, eq=False)
class Accepts:
    type: Any


if TYPE_CHECKING:

    class Converts(Generic[Given, Held]):
        """The type of an option that callers may give as `Given`, and that validation turns into `Held`."""

        def __get__(self, options: object, owner: object) -> Held: ...
        def __set__(self, options: object, value: Given) -> None: ...

else:

    class Converts:
        def __class_getitem__(cls, types):
            return Annotated[types[1], Accepts(types[0])]


def default(value: object) -> Any:
    """Return the default of a `Converts` option, in a form that type checkers accept."""
    return value


def plain_type(field: FieldInfo) -> Any:
    """Return an option's type without its limits, which only the resolver is to check and to word."""
    return get_type_hints(SimpleNamespace(__annotations__={"option": field.annotation}))["option"]


def _as_text(given: object) -> object:
    return os.fspath(given) if isinstance(given, os.PathLike) else given


def _a_path(given: object) -> object:
    if not isinstance(given, str | os.PathLike):
        raise ValueError("It must be a path")
    return given


def as_list(given: object) -> list[object]:
    return list(given) if isinstance(given, list | tuple | set) else [given]


def one_of(names: Collection[str]) -> AfterValidator:
    def check(name: str) -> str:
        if name not in names:
            raise ValueError(f"It must be {listed(names)}")
        return name

    return AfterValidator(check)


def listed(names: Collection[str], last: str = "or") -> str:
    *others, final = names
    return f"{', '.join(others)} {last} {final}" if others else final


Count = Annotated[int, Field(ge=1)]
Width = Annotated[int, Field(ge=1, le=4096)]
Radius = Annotated[float, Field(ge=0, le=1e6)]
Rate = Annotated[float, Field(gt=0, le=1e6)]
Dropout = Annotated[float, Field(ge=0, lt=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]
Name = Annotated[str, Field(min_length=1), BeforeValidator(_as_text)]
Names = Annotated[list[Name], Field(min_length=1), BeforeValidator(as_list), Flag(repeats=True)]
PathName = str | os.PathLike[str]
CheckedPath = Annotated[PathName, PlainValidator(_a_path)]
PathNames = PathName | Sequence[PathName]
OptionalPath = Converts[PathName | None, Name | None]

Searchable = Annotated[T, Mark.SEARCHABLE]
BuiltInOnly = Annotated[T, Mark.BUILT_IN_ONLY]
OfObjective = Annotated[T, Mark.OF_OBJECTIVE]
OfDefence = Annotated[T, Mark.OF_DEFENCE]
Unchecked = Annotated[T, SkipValidation]
"""An option that the code which uses it checks, such as data or a model in memory."""
