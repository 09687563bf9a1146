from dataclasses import asdict, dataclass
from typing import Annotated, Any

from cyclopts import App, Parameter

import unhorse
from unhorse.cli.shared import (
    Config,
    Device,
    Encoding,
    Input,
    Json,
    Out,
    Ray,
    StudyFlags,
    Workers,
    emit,
    typed,
)
from unhorse.lm_settings import LMSettings
from unhorse.report.terminal import show_lm_comparison, show_lm_score, show_lm_training, show_study

Corpus = Annotated[
    Input, Parameter(help="A text file with a sentence or text on each line, a folder of them, or a table.")
]
Column = Annotated[str | None, Parameter(help="In a table, the column of texts, where not obvious.")]
Settings = Annotated[LMSettings | None, Parameter(name="*", group="Training settings")]

lm = App(
    name="lm",
    help="Train, score and compare language models.\n\nExample: `unhorse lm train corpus.txt --out lm/`",
)


@Parameter(name="*")
@dataclass(frozen=True)
class CorpusFlags:
    dev: Annotated[
        Input | None, Parameter(help="Text that picks the epoch. By default, a tenth of CORPUS.")
    ] = None
    test: Annotated[
        Input | None, Parameter(help="Text for the final score. By default, a tenth of CORPUS.")
    ] = None
    text_column: Column = None
    encoding: Encoding = "utf-8"
    config: Config = None
    device: Device = "auto"


@lm.command(sort_key=0)
def train(
    corpus: Corpus,
    /,
    *,
    out: Out,
    flags: CorpusFlags | None = None,
    json: Json = False,
    settings: Settings = None,
) -> None:
    """Train one LSTM language model, by default adversarially.

    Example: `unhorse lm train train.txt --dev valid.txt --test test.txt --out lm/`
    """
    result = unhorse.lm_train(corpus, out, **_arguments(flags, settings))
    emit(result, show_lm_training(result, out), json=json)


@lm.command(sort_key=1)
def score(
    model: Annotated[str, Parameter(help="What lm train wrote, or a Hugging Face causal model.")],
    corpus: Corpus,
    /,
    *,
    text_column: Column = None,
    encoding: Encoding = "utf-8",
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Give a language model's perplexity on a text.

    Example: `unhorse lm score lm/ test.txt`
    """
    result = unhorse.lm_score(model, corpus, text_column=text_column, encoding=encoding, device=device)
    emit(result, show_lm_score(result), json=json)


@lm.command(sort_key=2)
def compare(
    corpus: Corpus,
    /,
    *,
    out: Out,
    seeds: Annotated[int | None, Parameter(help="Fits of each arm, by default 5.")] = None,
    workers: Workers = None,
    flags: CorpusFlags | None = None,
    json: Json = False,
    settings: Settings = None,
) -> None:
    """Find out whether adversarial training lowers perplexity: a verdict, a report and every arm's model.

    Example: `unhorse lm compare corpus.txt --out run/ --seeds 3`
    """
    result = unhorse.lm_compare(corpus, out, seeds=seeds, workers=workers, **_arguments(flags, settings))
    emit(result, show_lm_comparison(result, out), json=json)


@lm.command(sort_key=3)
def study(
    corpus: Corpus,
    /,
    *,
    out: Out,
    search: StudyFlags = None,
    workers: Workers = None,
    ray: Ray = None,
    flags: CorpusFlags | None = None,
    json: Json = False,
    settings: Settings = None,
) -> None:
    """Tune every arm with one budget, and compare the best language models of each.

    Example: `unhorse lm study corpus.txt --out study/ --trials 20`
    """
    result = unhorse.lm_study(
        corpus, out, workers=workers, ray=ray, **_arguments(flags, settings), **typed(search)
    )
    emit(result, show_study(result, out), json=json)


def _arguments(flags: CorpusFlags | None, settings: LMSettings | None) -> dict[str, Any]:
    return asdict(flags or CorpusFlags()) | typed(settings)
