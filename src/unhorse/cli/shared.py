"""Flags that several commands take, and how a result is printed."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter
from pydantic import BaseModel
from rich.console import Console, RenderableType

from unhorse.errors import UnhorseError
from unhorse.results import Record
from unhorse.settings import Settings
from unhorse.study_settings import StudySettings


def _no_option(kind: object, path: Path | None) -> None:
    if str(path).startswith("-") and str(path) != "-":
        raise UnhorseError(f"Unknown option: {path}. See --help.")


Input = Annotated[Path, Parameter(allow_leading_hyphen=True, validator=_no_option)]
"""A path, or - for standard input."""
Data = Annotated[
    Input,
    Parameter(
        help="A CSV, TSV, Excel, JSON, Parquet or fastText file; a folder for each class; or - for a pipe."
    ),
]
Model = Annotated[str, Parameter(help="What train wrote, an arm of compare, or a Hugging Face classifier.")]
Out = Annotated[Path, Parameter(help="A new folder for the results. The same command again resumes.")]
Dev = Annotated[
    Input | None, Parameter(help="Rows for early stopping. By default, a tenth of the training rows.")
]
Test = Annotated[Input | None, Parameter(help="Rows for the final score. By default, a fifth of DATA.")]
Unlabelled = Annotated[
    Input | None,
    Parameter(help="More texts, without labels, to pretrain on. vat and smart also train on them."),
]
TextColumn = Annotated[
    list[str] | None,
    Parameter(help="The column of texts, where not obvious. Twice for sentence pairs.", json_list=False),
]
LabelColumn = Annotated[
    list[str] | None, Parameter(help="The column of labels, where that is not obvious.", json_list=False)
]
LabelMap = Annotated[
    list[str] | None,
    Parameter(
        help="LABEL=CLASS, where the data and the model name a class differently. May be repeated.",
        allow_leading_hyphen=True,
        json_list=False,
    ),
]
Encoding = Annotated[str, Parameter(help="The encoding of text files, such as cp1252 or utf-16.")]
Config = Annotated[Path | None, Parameter(help="A TOML file of training settings. Flags override it.")]
Device = Annotated[str, Parameter(help="cpu, cuda, cuda:N or mps; auto takes a GPU if there is one.")]
Json = Annotated[bool, Parameter(help="Print the result as JSON, alone on stdout.", show_default=False)]
TrainingFlags = Annotated[Settings | None, Parameter(name="*", group="Training settings")]
StudyFlags = Annotated[StudySettings | None, Parameter(name="*", group="The search")]
Workers = Annotated[
    int | None,
    Parameter(help="Fits at once. By default one a core, or one in all on a GPU or in fine-tuning."),
]
Ray = Annotated[str | None, Parameter(help="Run the fits on the Ray cluster at this address.")]


@Parameter(name="*")
@dataclass(frozen=True)
class RunFlags:
    dev: Dev = None
    test: Test = None
    unlabelled: Unlabelled = None
    text_column: TextColumn = None
    label_column: LabelColumn = None
    encoding: Encoding = "utf-8"
    config: Config = None
    device: Device = "auto"


def run_arguments(flags: RunFlags | None, settings: Settings | None) -> dict[str, Any]:
    return asdict(flags or RunFlags()) | typed(settings)


def typed(settings: BaseModel | None) -> dict[str, Any]:
    """Only those that were typed, so that defaults do not override a --config file."""
    return {} if settings is None else settings.model_dump(exclude_unset=True)


def emit(result: Record, lines: Iterable[RenderableType], *, json: bool) -> None:
    if json:
        print(result.model_dump_json(indent=2, ensure_ascii=True), flush=True)
        return
    console = Console()
    for line in lines:
        console.print(line, soft_wrap=True)
