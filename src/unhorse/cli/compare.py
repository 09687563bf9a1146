import unhorse
from unhorse.cli.shared import Data, Json, Out, RunFlags, TrainingFlags, Workers, emit, run_arguments
from unhorse.report.terminal import show_comparison


def compare(
    data: Data,
    /,
    *,
    out: Out,
    seeds: int | None = None,
    audit_rows: int | None = None,
    workers: Workers = None,
    flags: RunFlags | None = None,
    json: Json = False,
    settings: TrainingFlags = None,
) -> None:
    """Find out whether adversarial training helps: a verdict, a report and every arm's model.

    Example: `unhorse compare reviews.csv --out run/`

    Parameters
    ----------
    seeds
        Fits of each arm, by default 5. More seeds give a narrower interval.
    audit_rows
        Test rows on which each fit is attacked: 200, or 50 in fine-tuning. 0 leaves the audit out.
    """
    result = unhorse.compare(
        data, out, seeds=seeds, audit_rows=audit_rows, workers=workers, **run_arguments(flags, settings)
    )
    emit(result, show_comparison(result, out), json=json)
