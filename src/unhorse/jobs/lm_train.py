"""`unhorse lm train`."""

import os
from functools import partial
from typing import Any

from unhorse.data.readers.tables import Source
from unhorse.data.reading import Reader
from unhorse.jobs.lm_fits import LMFit
from unhorse.jobs.lm_inputs import lm_objective, read_corpus
from unhorse.jobs.replaying import replayed
from unhorse.lm_results import LMTraining
from unhorse.lm_settings import LMSettings
from unhorse.report.progress import Progress
from unhorse.runtime.devices import choose_device
from unhorse.settings import resolve


def lm_train(
    corpus: Source,
    out: str | os.PathLike[str],
    *,
    dev: Source | None = None,
    test: Source | None = None,
    text_column: str | None = None,
    encoding: str = "utf-8",
    config: str | os.PathLike[str] | None = None,
    device: str = "auto",
    progress: bool = True,
    **settings: Any,
) -> LMTraining:
    """Train one language model on plain text, and leave it in the folder `out`.

    `settings` are the flags of `lm train`, such as `objective="none"`. The same call again resumes.
    """
    asked, target = resolve(config, settings, LMSettings), choose_device(device)
    sources = {"corpus": corpus, "dev": dev, "test": test}
    inputs = read_corpus("lm train", sources, Reader(text_column, encoding=encoding), asked)
    chosen, folder = inputs.settings, inputs.folder(out)
    if stored := folder.finished():
        return replayed(folder.path, stored, LMTraining, visible=progress)

    one = LMFit(inputs, lm_objective(chosen), chosen.seed, folder.work)
    with Progress({"model": 1.0}, chosen.epochs, chosen.epochs, visible=progress) as shown, folder.claimed():
        shown.say(*inputs.overview())
        if not one.done():
            one.run(target, partial(shown.advance, "model"), alone=True)
        result = LMTraining(**inputs.record(folder.path), **dict(one.outcome().run))
        one.keep_in(folder.path)
        folder.finish(result.model_dump_json(indent=2))
    return result
