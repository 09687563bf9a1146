from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import unhorse
from unhorse.cli.shared import (
    Data,
    Json,
    Out,
    Ray,
    RunFlags,
    StudyFlags,
    TrainingFlags,
    Workers,
    emit,
    run_arguments,
    typed,
)
from unhorse.report.terminal import show_study


def study(
    data: Data,
    /,
    *,
    out: Out,
    search: StudyFlags = None,
    select: Literal["accuracy", "robust"] | None = None,
    audit_rows: int | None = None,
    workers: Workers = None,
    ray: Ray = None,
    flags: RunFlags | None = None,
    json: Json = False,
    settings: TrainingFlags = None,
) -> None:
    """Tune every arm with one budget: is the best adversarial model better than the best vanilla one?

    A training setting that you give stays fixed, and is not searched.

    Example: `unhorse study reviews.csv --out study/ --trials 30`

    Parameters
    ----------
    select
        What picks the winners and decides the verdict: accuracy, or robust for that under word swaps.
    audit_rows
        Rows on which a fit is attacked: 200, or 50 in fine-tuning. 0 leaves the audit out.
    """
    arguments = run_arguments(flags, settings) | typed(search)
    result = unhorse.study(
        data, out, select=select, audit_rows=audit_rows, workers=workers, ray=ray, **arguments
    )
    emit(result, show_study(result, out), json=json)


def study_report(
    folder: Annotated[Path, Parameter(help="The --out of study or lm study.")], /, *, json: Json = False
) -> None:
    """Draw a study's report, even while it is still running.

    Example: `unhorse study-report study/`
    """
    result = unhorse.study_report(folder)
    emit(result, show_study(result, folder), json=json)
