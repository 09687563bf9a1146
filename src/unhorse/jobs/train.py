"""`unhorse train`."""

import os
from typing import Any

from unhorse.data.readers.tables import Source
from unhorse.data.reading import Names, Reader
from unhorse.jobs.inputs import read_inputs
from unhorse.jobs.preparation import prepare
from unhorse.jobs.pretraining import parent_of
from unhorse.jobs.replaying import replayed
from unhorse.models.neural import logits_of
from unhorse.report.progress import Progress, announce
from unhorse.results import Training
from unhorse.runtime.devices import choose_device
from unhorse.runtime.machine import cpu_settings
from unhorse.settings import Settings, resolve
from unhorse.stats.intervals import accuracy_interval
from unhorse.stats.metrics import macro_f1
from unhorse.training.loop import fit


def train(
    data: Source,
    out: str | os.PathLike[str],
    *,
    dev: Source | None = None,
    test: Source | None = None,
    unlabelled: Source | None = None,
    text_column: Names = None,
    label_column: Names = None,
    encoding: str = "utf-8",
    config: str | os.PathLike[str] | None = None,
    device: str = "auto",
    progress: bool = True,
    **settings: Any,
) -> Training:
    """Train one classifier and leave it in the folder `out`.

    `settings` are the training flags, such as `model="cnn"` or `objective="none"`. The same call again goes
    on from the last finished epoch, or returns the stored result.
    """
    asked, target = resolve(config, settings, Settings), choose_device(device)
    reader = Reader(text_column, label_column, encoding)
    inputs = read_inputs("train", data, dev, test, unlabelled, reader, asked)
    chosen, folder = inputs.settings, inputs.folder(out)
    if stored := folder.finished():
        return replayed(folder.path, stored, Training, visible=progress)

    announce(inputs.overview(), visible=progress)
    parent = parent_of(inputs, folder, target, visible=progress)
    with (
        Progress({"model": 1.0}, chosen.epochs, chosen.patience, visible=progress) as shown,
        cpu_settings(target, threads=chosen.pretrained),
    ):
        ready = prepare(inputs, parent)
        with folder.claimed():
            network, epochs = fit(
                ready.problem,
                inputs.objective,
                chosen.seed,
                target,
                folder.work / "checkpoint.safetensors",
                lambda done: shown.advance("model", done),
            )
            predicted = logits_of(network, ready.test.sequences).argmax(1).numpy()
            right = predicted == ready.test.labels
            interval = accuracy_interval(right[None] * 1.0, inputs.test_groups)
            best = ready.problem.best(epochs)
            result = Training(
                **inputs.record(
                    folder.path, ready.truncated, inputs.cautions({"The model": [(epochs, best)]})
                ),
                dev_accuracy=epochs[best - 1].dev_accuracy,
                test_accuracy=interval.mean,
                test_interval=interval,
                test_macro_f1=macro_f1(ready.test.labels, predicted),
                best_epoch=best,
                epochs=epochs,
            )
            ready.finished(network).write(folder.path, replace=True)
            folder.finish(result.model_dump_json(indent=2))
    return result
