"""Results as terminal text. Users' text is never read as markup or as control codes."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from unhorse.lm_results import LMArm, LMComparison, LMScore, LMTraining
from unhorse.report.marking import edited_pieces, hardest, stages
from unhorse.report.study_summary import arm_names, score_text
from unhorse.report.summary import ARM_NAMES, outcome_rows, percent
from unhorse.results import (
    Arm,
    Audit,
    Certification,
    Comparison,
    Edit,
    Explanation,
    Inspection,
    Interval,
    Prediction,
    Predictions,
    Robustness,
    Training,
)
from unhorse.study_results import LMStudy, Searched, Study

Lines = Iterator[RenderableType]

_TOKENS_SHOWN = 15
_CLASSES_SHOWN = 30
_VERDICT_STYLES = {"better": "bold green", "worse": "bold red", "undecided": "bold yellow"}
# Control characters, and those that reorder the text around them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str, style: str = "") -> Text:
    return Text(_UNSAFE.sub(lambda match: " " if match[0].isspace() else "\ufffd", text), style)


def show_inspection(result: Inspection) -> Lines:
    yield plain(
        f"{result.rows:,} rows read, {result.skipped:,} skipped, {result.duplicates:,} duplicates.", "bold"
    )
    second = "" if result.second_text_column is None else f" and {result.second_text_column!r}"
    yield plain(f"Texts are in column {result.text_column!r}{second}, labels in {result.label_column!r}.")
    yield plain(f"Words in a text: {result.median_words:,} typically, {result.most_words:,} at most.")
    classes = list(result.classes.items())
    rows = [(name, f"{count:,}", percent(count / result.rows)) for name, count in classes[:_CLASSES_SHOWN]]
    yield _table(("class", "rows", "share"), rows)
    if len(classes) > _CLASSES_SHOWN:
        yield plain(f"{len(classes):,} classes in all; --json lists them.")
    for example in result.examples:
        yield plain(f"{example.label}: ", "bold") + plain(
            example.text[:150] + "…" * (len(example.text) > 150)
        )
    yield from _notes(result.notes)


def show_training(result: Training, out: Path) -> Lines:
    low, high = result.test_interval.low, result.test_interval.high
    yield plain(
        f"Test accuracy {percent(result.test_accuracy)} (95% interval {percent(low)} to {percent(high)}), "
        f"on {result.data.test_rows:,} rows.",
        "bold",
    )
    if result.shows_macro_f1:
        yield plain(f"Test macro-F1 {percent(result.test_macro_f1)}.", "bold")
    yield plain(
        f"Dev accuracy {percent(result.dev_accuracy)}, at epoch {result.best_epoch} of {len(result.epochs)}."
    )
    yield from _notes(result.notes)
    yield plain(f"Model: {out}")


def show_predictions(result: Predictions, out: Path | None) -> Lines:
    if out is None:
        yield Text("\n").join(plain(f"{p.label}  {p.probability:.3f}") for p in result.predictions)
    else:
        yield plain(f"Wrote {len(result.predictions):,} predictions to {out}")


def show_comparison(result: Comparison, out: Path) -> Lines:
    yield plain(f"Verdict: {result.verdict}", _VERDICT_STYLES[result.verdict])
    yield from map(plain, result.summary)
    rows = [
        (
            ARM_NAMES[name],
            percent(arm.accuracy),
            f"{percent(arm.low)} to {percent(arm.high)}",
            percent(arm.dev_accuracy),
            *[percent(arm.macro_f1)] * result.shows_macro_f1,
        )
        for name, arm in result.arms.items()
    ]
    yield _table(
        ("arm", "test accuracy", "95% interval", "dev accuracy", *["test macro-F1"] * result.shows_macro_f1),
        rows,
    )
    if robustness := result.robustness:
        yield plain(f"Verdict on robustness: {robustness.verdict}", _VERDICT_STYLES[robustness.verdict])
        yield plain(robustness.summary)
        yield _attacked(robustness, ARM_NAMES)
    yield from _ending(result, out)


def _attacked(found: Robustness, names: Mapping[str, str]) -> Table:
    columns = {"under attack": found.arms} | ({"certified": found.certified} if found.certified else {})
    columns |= {f"unseen: {name}": arms for name, arms in found.unseen.items()}
    rows = [
        (
            names[arm],
            percent(found.clean[arm]),
            *(percent(column[arm].mean) if arm in column else "–" for column in columns.values()),
        )
        for arm in found.arms
    ]
    return _table(("arm", f"clean, on {found.rows:,} rows", *columns), rows)


def show_audit(result: Audit, out: Path) -> Lines:
    yield plain(result.summary[0], "bold")
    yield from map(plain, result.summary[1:])
    yield _accuracies({"clean": result.clean_interval, "under attack": result.robust_interval})
    yield _table(("texts", ""), [(name, f"{count:,}") for name, count in outcome_rows(result)])
    if result.mean_changed is not None:
        yield plain(
            f"On average {percent(result.mean_changed)} of words changed, "
            f"with {result.mean_queries:,.0f} queries a text."
        )
        yield plain(
            "Swaps used most: " + ", ".join(f"{s.word} ⇒ {s.substitute} ({s.uses})" for s in result.swaps[:5])
        )
    yield from _notes(result.notes)
    yield plain(f"Examples: {out / 'examples.csv'}")
    yield plain(f"Report: {out / 'report.html'}")


def show_certification(result: Certification) -> Lines:
    yield plain(
        f"On {percent(result.certified_accuracy)} of {result.rows:,} texts, the model provably stays "
        f"right under any swaps from {', '.join(result.substitutes)} ({result.preset} preset).",
        "bold",
    )
    yield _accuracies({"clean": result.clean_interval, "certified": result.certified_interval})
    yield plain("Accuracy under those swaps lies between the two. Other substitutes are not covered.")
    yield from _notes(result.notes)


def _accuracies(intervals: Mapping[str, Interval]) -> Table:
    rows = [
        (name, percent(i.mean), f"{percent(i.low)} to {percent(i.high)}") for name, i in intervals.items()
    ]
    return _table(("", "accuracy", "95% interval"), rows)


def show_explanation(result: Explanation) -> Lines:
    size = result.perturbation
    yield plain(
        f"{size.objective} at {size.radius_name} {size.radius:.3g} pushes away from {result.label!r}.", "bold"
    )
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
    yield plain(
        "Both show what the adversary wants, and may change the meaning. `unhorse attack` keeps it.", "dim"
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


def show_lm_training(result: LMTraining, out: Path) -> Lines:
    yield plain(f"Test perplexity {result.perplexity:,.1f}, on {result.data.test_tokens:,} tokens.", "bold")
    yield plain(
        f"Dev perplexity {result.dev_perplexity:,.1f}, at epoch {result.best_epoch} of {len(result.epochs)}."
    )
    yield from _notes(result.notes)
    yield plain(f"Model: {out}")


def show_lm_score(result: LMScore) -> Lines:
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


def show_lm_comparison(result: LMComparison, out: Path) -> Lines:
    yield plain(f"Verdict: {result.verdict}", _VERDICT_STYLES[result.verdict])
    yield from map(plain, result.summary)
    rows = [
        (
            ARM_NAMES[name],
            f"{arm.perplexity:,.1f}",
            f"{arm.low:,.1f} to {arm.high:,.1f}",
            f"{arm.dev_perplexity:,.1f}",
        )
        for name, arm in result.arms.items()
    ]
    yield _table(("arm", "test perplexity", "95% interval", "dev perplexity"), rows)
    yield from _ending(result, out)


def show_study(result: Searched, out: Path) -> Lines:
    names, metric = arm_names(result), result.plan.metric
    chosen_by = "best on dev" + ", attacked" * (metric == "robust_accuracy")
    rows = {
        arm: [
            names[arm],
            str(len(search.trials)),
            score_text(search.winner.score, metric)
            if search.winner and search.winner.score is not None
            else "",
        ]
        for arm, search in result.searches.items()
    }
    if not isinstance(result, Study | LMStudy):
        yield plain("No verdict yet: this study has not ended.", "bold")
        yield _table(("arm", "trials", chosen_by), rows.values())
        yield plain(f"Report: {out / 'report.html'}")
        return
    yield plain(f"Verdict: {result.verdict}", _VERDICT_STYLES[result.verdict])
    yield from map(plain, result.summary)
    by_f1 = isinstance(result, Study) and result.shows_macro_f1
    for name, arm in result.arms.items():
        mean = arm.perplexity if isinstance(arm, LMArm) else arm.accuracy
        own = rows.setdefault(name, [names[name], "", ""])
        own += [score_text(mean, metric), f"{score_text(arm.low, metric)} to {score_text(arm.high, metric)}"]
        own += [percent(arm.macro_f1)] if by_f1 and isinstance(arm, Arm) else []
    tested = "test perplexity" if metric == "perplexity" else "test accuracy"
    yield _table(
        ("arm", "trials", chosen_by, tested, "95% interval", *["test macro-F1"] * by_f1), rows.values()
    )
    if isinstance(result, Study) and result.robustness:
        yield plain(f"For these winners alone. {result.robustness.summary}")
        yield _attacked(result.robustness, names)
    yield plain(f"To train the adversarial winner: {result.rebuild['adversarial']}")
    yield from _ending(result, out)


def _ending(result: Comparison | LMComparison | Study | LMStudy, out: Path) -> Lines:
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
    return f"{prediction.label} ({percent(prediction.probability)})"


def _table(headers: Sequence[str], rows: Iterable[Sequence[str]], numbers: int | None = None) -> Table:
    """The last `numbers` columns are right-aligned: by default, all but the first."""
    table, words = Table(box=box.SIMPLE), 1 if numbers is None else len(headers) - numbers
    for index, header in enumerate(headers):
        table.add_column(header, justify="left" if index < words else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    return table


def _notes(notes: list[str]) -> Lines:
    return (plain(f"Note: {note}", "yellow") for note in notes)
