"""Results as terminal text."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from json import dumps, loads
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from unhorse.audit.report.summary import measure_of, outcome_rows, scorecard_rows
from unhorse.audit.results import AdversarialExample, Audit
from unhorse.commands.results import Inspection, Predictions
from unhorse.experiments.reports import hardening as hardening_summary
from unhorse.experiments.reports.study import arm_names
from unhorse.experiments.reports.summary import (
    ARM_NAMES,
    Compared,
    arm_scores,
    beside,
    other_scores,
    towards_hardening,
)
from unhorse.experiments.results.classifiers import Comparison, Robustness, Training
from unhorse.experiments.results.hardening import HARDENED, Hardening
from unhorse.experiments.results.language import LMScore, LMTraining
from unhorse.experiments.results.study import Findings, Searched
from unhorse.explanations.results import Explanation, MinimalEdit
from unhorse.models.certificates.report import table_of
from unhorse.models.certificates.results import (
    Certification,
    EditCertification,
    Guarantee,
    PaddingCertification,
)
from unhorse.models.export.results import Export
from unhorse.report.marking import edited_pieces, excerpt, hardest, stages
from unhorse.report.plain import plain, visible
from unhorse.results import (
    CertifiedPrediction,
    Conclusion,
    Edit,
    Interval,
    MultiLabelPrediction,
    PairedConclusion,
    Prediction,
    Record,
)
from unhorse.runtime.provenance import shell_line
from unhorse.stats.catalogue import metric_in
from unhorse.stats.metrics import ACCURACY, percent
from unhorse.stats.predictions.report import arm_table, scope_of
from unhorse.stats.predictions.results import Judgement
from unhorse.stats.sentences import triviality_notes

Lines = Iterator[RenderableType]

_MAJORITY = "majority class"
_TOKENS_SHOWN = 15
_CLASSES_SHOWN = 30
_VERDICT_STYLES = {"better": "bold green", "worse": "bold red", "undecided": "bold yellow"}


def print_result(result: Record, out: Path | None, *, json: bool) -> None:
    if json:
        print(dumps(loads(result.model_dump_json()), indent=2), flush=True)  # This escapes all but ASCII.
        return
    console = Console()
    for line in lines_of(result, out) or ():
        console.print(line, soft_wrap=True)


def lines_of(result: Record, out: Path | None) -> Lines | None:
    return next((show(result, out) for kind, show in _SHOW.items() if isinstance(result, kind)), None)


def show_inspection(result: Inspection, out: None) -> Lines:
    repeats = f"{result.duplicates:,} duplicates, {result.near_duplicates:,} near-duplicates"
    yield plain(f"{result.rows:,} rows read, {result.skipped:,} skipped, {repeats}.", "bold")
    if result.groups is not None:
        yield plain(f"They fall into {result.groups:,} groups.")
    second = "" if result.second_text_column is None else f" and {result.second_text_column!r}"
    yield plain(f"Texts are in column {result.text_column!r}{second}, labels in {result.label_column!r}.")
    yield plain(f"Words in a text: {result.median_words:,} typically, {result.most_words:,} at most.")
    classes = list(result.classes.items())
    rows = [(name, f"{count:,}", percent(count / result.rows)) for name, count in classes[:_CLASSES_SHOWN]]
    if values := result.values:
        yield plain(
            f"Regression: the labels run from {values.least:,.12g} to {values.most:,.12g}. Their median is "
            f"{values.median:,.12g}, their mean {values.mean:,.10g} and their standard deviation "
            f"{values.deviation:,.6g}."
        )
    elif sizes := result.labels_a_row:
        counts = (f"{rows:,} with {size}" for size, rows in sizes.items())
        yield plain(f"Multi-label. Rows by their number of labels: {', '.join(counts)}.")
        yield _table(("label", "rows", "share"), rows)
    else:
        yield _table(("class", "rows", "share"), rows)
    if len(classes) > _CLASSES_SHOWN:
        yield plain(f"{len(classes):,} classes in all; --json lists them.")
    for example in result.examples:
        start = f"{example.text[:150]}…" if len(example.text) > 150 else example.text
        yield plain(f"{example.label}: ", "bold") + plain(start)
    yield from _notes(result.notes)


def show_training(result: Training, out: Path) -> Lines:
    metric, test, dev, scores = (
        metric_in(result.settings),
        result.test_score,
        result.dev_score,
        result.test_scores,
    )
    assert test is not None and dev is not None
    interval = f"95% interval {metric.show(test.low)} to {metric.show(test.high)}"
    yield plain(
        f"Test {metric.label} {metric.show(test.mean)} ({interval}), on {result.data.test_rows:,} rows.",
        "bold",
    )
    for other in beside(metric, scores, result):
        yield plain(
            f"Test {other.label} {other.show(scores[other.name])}.", "bold" if metric == ACCURACY else ""
        )
    yield from _trained(result, f"{metric.label} {metric.show(dev)}", out)


def _trained(result: Training | LMTraining, on_dev: str, out: Path | None) -> Lines:
    epoch = f", at epoch {result.best_epoch} of {len(result.epochs)}" if result.epochs else ""
    yield plain(f"Dev {on_dev}{epoch}.")
    yield from _notes(result.notes)
    if out is not None:
        yield plain(f"Model: {out}")


def show_predictions(result: Predictions, out: Path | None) -> Lines:
    if out is None:
        yield Text("\n").join(map(_labelled, result.predictions))
    else:
        yield plain(f"Wrote {len(result.predictions):,} predictions to {out}")
    for note in _notes(result.notes):  # They go apart from the labels, which may be piped.
        Console(stderr=True).print(note, soft_wrap=True)


def _labelled(one: Prediction) -> Text:
    radius = f"  radius {one.radius}" if isinstance(one, CertifiedPrediction) else ""
    if isinstance(one, MultiLabelPrediction) and one.labels:
        return plain(", ".join(f"{name} {one.probabilities[name]:.3f}" for name in one.labels))
    return plain(one.label if one.probability is None else f"{one.label}  {one.probability:.3f}{radius}")


def show_comparison(result: Compared, out: Path) -> Lines:
    yield from _verdict(result)
    yield _by_arm(ARM_NAMES, _test_columns(result, with_dev=True))
    if robustness := getattr(result, "robustness", None):
        yield plain(f"Verdict on robustness: {robustness.verdict}", _VERDICT_STYLES[robustness.verdict])
        yield plain(robustness.summary)
        yield _attacked(robustness, ARM_NAMES)
    yield from _ending(result, out)
    if isinstance(result, Comparison):
        yield from map(plain, towards_hardening(result))


def show_judgement(result: Judgement, out: Path | None) -> Lines:
    yield from _verdict(result)
    yield _table(*arm_table(result))
    yield plain(f"Scored on {scope_of(result)}.")
    yield from _notes(result.notes)
    if out is not None:
        yield plain(f"Report: {out / 'report.html'}")


def _attacked(robustness: Robustness, names: Mapping[str, str]) -> Table:
    intervals = {"under attack": robustness.arms, "certified": robustness.certified}
    intervals |= {f"unseen: {name}": arms for name, arms in robustness.unseen.items()}
    columns = {
        f"clean, on {robustness.rows:,} rows": {
            arm: percent(share) for arm, share in robustness.clean.items()
        }
    }
    columns |= {
        title: {arm: percent(arms[arm].mean) for arm in arms} for title, arms in intervals.items() if arms
    }
    if robustness.majority_accuracy is not None:
        columns = {
            title: column | {_MAJORITY: percent(robustness.majority_accuracy)}
            for title, column in columns.items()
        }
    return _by_arm(names, columns, absent="–")


def show_audit(result: Audit, out: Path) -> Lines:
    yield from (plain(f"Failed: {failure}", "bold red") for failure in result.failures)
    yield plain(result.summary[0], "bold")
    yield from (plain(line) for line in result.summary[1:] if line not in result.failures)
    yield from (
        _scorecard(result)
        if result.threats
        else [
            _accuracies(
                {"clean": result.clean_interval, "under attack": result.robust_interval},
                result.majority_accuracy,
            )
        ]
    )
    yield _table(("texts", ""), [(name, f"{count:,}") for name, count in outcome_rows(result)])
    if result.leans_on:
        yield plain("The model leans most on: " + ", ".join(one.word for one in result.leans_on[:10]))
    elif swaps := [f"{s.word} ⇒ {visible(s.substitute)} ({s.uses})" for s in result.swaps if s.word]:
        yield plain(
            f"On average {percent(result.mean_changed or 0)} of words changed, "
            f"with {result.mean_queries:,.0f} queries a text."
        )
        yield plain("Swaps used most: " + ", ".join(swaps[:5]))
    if result.total_queries:
        yield plain(f"Texts sent to the model: {result.total_queries:,}")
    yield from _notes(result.notes)
    if result.advice or result.cure:
        yield plain(" ".join(filter(None, (result.advice, result.cure))))
    yield plain(f"Examples: {out / 'examples.csv'}")
    yield plain(f"Report: {out / 'report.html'}")


def _scorecard(result: Audit) -> Lines:
    def cells(name: str, interval: Interval, edits: str = "") -> tuple[str, ...]:
        return name, percent(interval.mean), f"{percent(interval.low)} to {percent(interval.high)}", edits

    threats = scorecard_rows(result)
    rows = [cells("none", result.clean_interval)]
    rows += [
        cells(name, one.robust_interval, edits)
        if one.tested and one.robust_interval
        else (name, "not tested")
        for name, one, edits in threats
    ]
    if result.majority_accuracy is not None and result.clean_recall is None:
        rows.append((_MAJORITY, percent(result.majority_accuracy), "", ""))
    yield _table(("threat", measure_of(result), "95% interval", "edits needed"), rows)
    for (name, one, _), key in zip(threats, result.threats, strict=True):
        if one.example and one.example.threat == key:
            yield _example(name, one.example)


def show_hardening(result: Hardening, out: Path) -> Lines:
    card, before, names = result.robustness, result.before, hardening_summary.MODEL_NAMES

    def cells(arms: Mapping[str, Interval], held_out: Interval | None = None) -> list[str]:
        shown = [
            percent(arms[before].mean),
            percent(arms[HARDENED].mean),
            hardening_summary.span(arms[HARDENED]),
        ]
        return [*shown, percent(held_out.mean)] if held_out else shown

    if result.trivial:
        yield plain(result.summary[0], "bold red")
        yield from map(plain, result.summary[1:])
    else:
        yield from _verdict(result)
    headers = [f"{card.measure} under", "before", "after", "95% interval"]
    rows = [
        (name, *(cells(row.arms, row.held_out) if row.tested else ["not tested"]))
        for name, row in hardening_summary.threat_rows(result)
    ]
    yield _table(
        [*headers, "held out"] if card.average.held_out else headers,
        [("no threat", *cells(card.clean)), *rows],
    )
    yield plain(hardening_summary.method_sentence(result), "dim")
    columns = hardening_summary.model_columns(result).items()
    yield _table(
        ["", *(names[name] for name in result.models)],
        [(title, *(percent(column[name].mean) for name in result.models)) for title, column in columns],
    )
    for title, example in (("Now stopped", result.stopped), ("Still fools it", result.still_fooling)):
        if example:
            yield _example(f"{title} ({example.threat})", example)
    yield from _notes(result.notes)
    yield plain(f"Model: {out / 'model'}")
    yield plain(f"Report: {out / 'report.html'}")
    if result.is_worth_serving:
        export = shell_line(["unhorse", "export", str(out / "model"), "--out", str(out / "served")])
        yield plain(f"To serve it: {export}")


def _example(title: str, example: AdversarialExample) -> Text:
    pieces = excerpt(example.original, example.edits)
    shown = (plain(old) if new is None else plain(visible(new), "bold yellow") for old, new in pieces)
    return plain(f"{title}: ", "bold").append(Text.assemble(*shown, style="not bold"))


def show_certification(result: Certification, out: None) -> Lines:
    trivial, certified = triviality_notes(result.trivial), len(result.certified_rows)
    yield from (plain(note, "bold red") for note in trivial)
    untested = (
        f" Of those {certified:,} texts, {result.unchangeable:,} have no word that may change."
        if result.unchangeable
        else ""
    )
    yield plain(
        f"On {percent(result.certified_accuracy)} of {result.rows:,} texts, the model provably stays "
        f"right under any swaps from {', '.join(result.substitutes)} ({result.preset} preset).{untested}",
        "bold",
    )
    intervals = {"clean": result.clean_interval, "certified": result.certified_interval}
    yield _accuracies(intervals, result.majority_accuracy)
    yield plain(
        "Accuracy under those swaps lies between clean and certified. Other substitutes are not covered."
    )
    yield from _notes([note for note in result.notes if note not in trivial])


def show_guarantee(result: EditCertification | PaddingCertification, out: Path | None) -> Lines:
    headline, *others = result.summary
    yield plain(headline, "bold red" if result.trivial else "bold")
    yield from map(plain, others)
    headers, rows = table_of(result)
    if rows:
        yield _table(headers, rows)
    yield from _notes(result.notes)
    if out is not None:
        yield plain(f"Report: {out / 'report.html'}")


def _accuracies(intervals: Mapping[str, Interval], majority: float | None) -> Table:
    rows = [
        (name, percent(i.mean), f"{percent(i.low)} to {percent(i.high)}") for name, i in intervals.items()
    ]
    if majority is not None:
        rows.append((_MAJORITY, percent(majority), ""))
    return _table(("", "accuracy", "95% interval"), rows)


def _minimal_edit(result: Explanation, minimal: MinimalEdit) -> Lines:
    before, count = _predicted(result.original), len(minimal.edits)
    if count:
        words = "1 word turns" if count == 1 else f"{count} words turn"
        yield plain(f"Minimal edit: {words} {before} into {_predicted(minimal.prediction)}.", "bold")
        yield _marked(result.text, minimal.edits)
    else:
        yield plain(f"Minimal edit: none was found. The model still says {before}.", "bold")
    yield plain(
        "These views show what the model leans on, and may change the meaning. `unhorse attack` keeps it.\n",
        "dim",
    )


def show_explanation(result: Explanation, out: None) -> Lines:
    if minimal := result.views.minimal:
        yield from _minimal_edit(result, minimal)
    size = result.perturbation
    pushing = f"{size.objective} at {size.radius_name} {size.radius:.3g} pushes away from {result.label!r}"
    yield plain(f"The raw perturbation: {pushing}.", "bold")
    given = [
        (stage, _predicted(p), f"{fluency:,.0f}" if fluency else "") for stage, p, fluency in stages(result)
    ]
    yield _table(("the model on the", "predicts", "perplexity"), given, numbers=1)
    yield plain("Nearest words", "bold")
    yield _marked(result.text, result.views.nearest_words.edits)
    if not result.views.nearest_words.edits:
        yield plain(
            "Every word is still nearest to itself. Raise --strength, to 1 or more, to change some.", "dim"
        )
    yield plain("Fluent words", "bold")
    yield _marked(result.text, result.views.fluent.edits)
    if len(result.views.fluent.edits) > len(result.views.nearest_words.edits):
        yield plain(
            "For this view the perturbation was lengthened, until a tenth of the words changed.", "dim"
        )
    rows = [
        (
            push.word,
            push.nearest,
            f"{push.towards} ({push.cosine:.2f})" if push.towards else "",
            f"{pair.target} − {pair.source} ({pair.cosine:.2f})" if pair.source else "",
            f"{push.push:.2f}",
        )
        for push, pair in hardest(result, _TOKENS_SHOWN)
    ]
    yield _table(
        ("word", "⇒ nearest", "pushed towards (cosine)", "nearest difference", "push"), rows, numbers=1
    )
    if len(rows) < len(result.views.word_table):
        yield plain(f"The {len(rows)} words pushed hardest; --json lists all.", "dim")
    yield from _notes(result.notes)


def show_export(result: Export, out: Path | None) -> Lines:
    yield plain(f"Exported{f' to {out}' if out else ''} ({result.size / 1e6:,.1f} MB).", "bold")
    yield plain(
        f"On {result.checked_texts} texts, among them empty, long and odd ones, its {result.output} differ "
        f"from the original's by at most {result.largest_difference:.1g}."
    )
    yield plain(f"Serve it with onnxruntime and tokenizers. It takes {' and '.join(result.inputs)}.")
    if result.thresholds is not None:
        yield plain(
            "A text has each label whose probability reaches its threshold. Those are in config.json."
        )
    if result.threshold is not None:
        yield plain(f"Its threshold, {result.threshold:.4g}, is in config.json.")
    yield from _notes(result.notes)


def show_lm_training(result: LMTraining, out: Path) -> Lines:
    yield plain(f"Test perplexity {result.perplexity:,.1f}, on {result.data.test_tokens:,} tokens.", "bold")
    yield from _trained(result, f"perplexity {result.dev_perplexity:,.1f}", out)


def show_lm_score(result: LMScore, out: None) -> Lines:
    yield plain(f"Perplexity {result.perplexity:,.1f}", "bold")
    yield plain(
        f"Tokens: {result.tokens:,}, with one for each of {result.lines:,} line ends. "
        f"Unknown words: {result.unknown:,}."
    )
    if result.word_perplexity != result.perplexity:
        yield plain(
            f"The model reads pieces of words. For whole words, that is {result.word_perplexity:,.1f}."
        )
    yield from _notes(result.notes)


def show_study(result: Searched, out: Path) -> Lines:
    names, metric = arm_names(result), metric_in(result.plan)
    best = {arm: search.winner.score for arm, search in result.searches.items() if search.winner}
    if result.plan.majority_accuracy is not None:
        best[_MAJORITY] = result.plan.majority_accuracy
    columns = {
        "trials": {arm: str(len(search.trials)) for arm, search in result.searches.items()},
        "best on dev" if metric.tracked else "best on dev, attacked": {
            arm: metric.show(score or 0) for arm, score in best.items()
        },
    }
    if not isinstance(result, Findings):
        yield plain("No verdict yet: this study has not ended.", "bold")
        yield _by_arm(names, columns)
        yield plain(f"Report: {out / 'report.html'}")
        return
    yield from _verdict(result)
    yield _by_arm(names, columns | _test_columns(result, with_dev=False))
    if robustness := getattr(result, "robustness", None):
        yield plain(f"For these winners alone. {robustness.summary}")
        yield _attacked(robustness, names)
    yield plain(f"To train the adversarial winner: {result.rebuild['adversarial']}")
    yield from _ending(result, out)


def _verdict(result: Conclusion | Hardening | Judgement) -> Lines:
    yield plain(f"Verdict: {result.verdict}", _VERDICT_STYLES[result.verdict])
    yield from map(plain, result.summary)


def _test_columns(result: Any, *, with_dev: bool) -> dict[str, dict[str, str]]:
    metric, test, dev = arm_scores(result)
    columns = {
        f"test {metric.label}": {name: metric.show(one.mean) for name, one in test.items()},
        "95% interval": {
            name: f"{metric.show(one.low)} to {metric.show(one.high)}" for name, one in test.items()
        },
    }
    if with_dev:
        columns[f"dev {metric.label}"] = {name: metric.show(score) for name, score in dev.items()}
    for other, scores in other_scores(result):
        columns[f"test {other.label}"] = {name: other.show(score) for name, score in scores.items()}
    return columns


def _by_arm(names: Mapping[str, str], columns: Mapping[str, Mapping[str, str]], absent: str = "") -> Table:
    arms = dict.fromkeys(arm for column in columns.values() for arm in column)
    names = {**names, _MAJORITY: _MAJORITY.capitalize()}
    rows = [
        (names[arm], *(column.get(arm, absent) for column in columns.values()))
        for arm in sorted(arms, key=lambda arm: arm == _MAJORITY)
    ]
    table = _table(("arm", *columns), rows)
    table.columns[0].no_wrap = True  # A narrow terminal would otherwise break a name in mid-word.
    return table


def _ending(result: Any, out: Path) -> Lines:
    yield from _notes(result.notes)
    yield plain(f"Model to keep (best on dev): {out / result.best_arm}")
    if getattr(result.settings, "defence", None):
        yield plain(f"Defended model: {out / 'adversarial'}")
    yield plain(f"Report: {out / 'report.html'}")


def _marked(text: str, edits: Sequence[Edit]) -> Text:
    return Text().join(
        plain(old) if new is None else plain(f"[{old} ⇒ {new.strip()}]", "bold magenta")
        for old, new in edited_pieces(text, edits)
    )


def _predicted(prediction: Prediction) -> str:
    return f"{prediction.label} ({percent(prediction.probability or 0)})"


def _table(headers: Sequence[str], rows: Iterable[Sequence[str]], numbers: int | None = None) -> Table:
    """Make a table whose last `numbers` columns are aligned right. By default all but the first are."""
    table, words = Table(box=box.SIMPLE), 1 if numbers is None else len(headers) - numbers
    for index, header in enumerate(headers):
        table.add_column(header, justify="left" if index < words else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    return table


def _notes(notes: list[str]) -> Lines:
    return (plain(f"Note: {note}", "yellow") for note in notes)


_SHOW: dict[type[Record], Callable[[Any, Any], Lines]] = {
    Inspection: show_inspection,
    Training: show_training,
    Predictions: show_predictions,
    PairedConclusion: show_comparison,
    Hardening: show_hardening,
    Searched: show_study,
    Judgement: show_judgement,
    Audit: show_audit,
    Guarantee: show_guarantee,
    Certification: show_certification,
    Explanation: show_explanation,
    Export: show_export,
    LMTraining: show_lm_training,
    LMScore: show_lm_score,
}
