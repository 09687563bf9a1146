import unhorse
from unhorse.cli.shared import Data, Json, Out, RunFlags, TrainingFlags, emit, run_arguments
from unhorse.report.terminal import show_training


def train(
    data: Data,
    /,
    *,
    out: Out,
    flags: RunFlags | None = None,
    json: Json = False,
    settings: TrainingFlags = None,
) -> None:
    """Train one classifier, by default adversarially.

    Example: `unhorse train reviews.csv --out model/ --model cnn`
    """
    result = unhorse.train(data, out, **run_arguments(flags, settings))
    emit(result, show_training(result, out), json=json)
