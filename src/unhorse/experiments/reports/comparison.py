"""The reports of a single fit and of a comparison, and the parts of them that a study shares."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from unhorse.experiments.reports.summary import ARM_NAMES, UNSEEN_NAMES, towards_hardening
from unhorse.experiments.results.classifiers import Comparison, Robustness, Training
from unhorse.experiments.results.language import LMComparison, LMTraining
from unhorse.experiments.results.study import LMStudy, Study
from unhorse.explanations.results import Explanation
from unhorse.registry import MULTI_LABEL
from unhorse.report.blocks import (
    Block,
    Blocks,
    Cell,
    Columns,
    Example,
    Headline,
    Section,
    Table,
    Text,
    Title,
    notes,
    repeat_section,
    table_of_columns,
)
from unhorse.report.charts import INK, Axis, Chart, Estimate, Line, Series, colours_for, vertical
from unhorse.results import Interval, StoredSettings
from unhorse.stats.blocks import MAJORITY, SHARES, differences_chart, majority_line, score_axis, scores_chart
from unhorse.stats.catalogue import metric_in
from unhorse.stats.metrics import percent, points
from unhorse.stats.sentences import majority_sentence, span

Compared = Comparison | LMComparison
Experiment = Compared | Study | LMStudy
Labels = Mapping[str, Cell]
"""Each arm's name and colour."""

_LINES: dict[str, Line] = {"vanilla": "solid", "adversarial": "solid", "noise": "dotted"}
"""The networks' lines. Noise often lies right on top of vanilla."""
_LONG_TEXT = 1000
_WORDS_SHOWN = 6


def training_blocks(result: Training, out: Path | None) -> Blocks:
    metric, test, scores = metric_in(result.settings), result.test_score, result.test_scores
    rows = f"{result.data.test_rows:,} rows"
    first = f"Test {metric.label} {metric.show(test.mean)} (95% interval {span(test, metric)}), on {rows}."
    others = [f"Test {one.label} {one.show(scores[one.name])}." for one in result.other_metrics(scores)]
    yield from _fit_blocks(result, [first, *others], f"{metric.label} {metric.show(result.dev_score)}", out)


def lm_training_blocks(result: LMTraining, out: Path | None) -> Blocks:
    test = f"Test perplexity {result.perplexity:,.1f}, on {result.data.test_tokens:,} tokens."
    yield from _fit_blocks(result, [test], f"perplexity {result.dev_perplexity:,.1f}", out)


def _fit_blocks(result: Training | LMTraining, on_test: list[str], on_dev: str, out: Path | None) -> Blocks:
    epoch = f", at epoch {result.best_epoch} of {len(result.epochs)}" if result.epochs else ""
    yield Headline([*on_test, f"Dev {on_dev}{epoch}."])
    yield from notes(result.notes)
    if out is not None:
        yield Text(f"Model: {out}")


def comparison_blocks(result: Comparison, out: Path | None) -> Blocks:
    data, settings, labels = result.data, result.settings, labels_for(ARM_NAMES, result.arms)
    texts = " and ".join(filter(None, (data.text_column, data.second_text_column)))
    model = settings.model if "transformers" in result.versions else settings.model.upper()
    yield from _opening(
        result, labels, [f"{data.label_column} from {texts}", model, data.split_sizes], other_columns(result)
    )
    yield Text(_what_arms_are(result), "soft", detail=True)
    if result.robustness:
        yield robustness_section(result, result.robustness, labels, perturbs=settings.objective != "none")
    yield from notes(result.notes)
    yield next_steps(result, out, *map(Text, towards_hardening(result)), defended=bool(settings.defence))
    yield from _fooling(result)
    yield from _explained(result.examples)
    yield _curves(result, labels, "dev_loss", "Loss on the unperturbed dev rows. A rise means overfitting.")
    yield from _growth(result, labels)
    yield from _by_class(result, labels)
    yield repeat_section(result, settings_section(result.settings))


def lm_comparison_blocks(result: LMComparison, out: Path | None) -> Blocks:
    data, settings, labels = result.data, result.settings, labels_for(ARM_NAMES, result.arms)
    sizes = f"{data.train_tokens:,} training, {data.dev_tokens:,} dev and {data.test_tokens:,} test tokens"
    yield from _opening(result, labels, ["LSTM language model", f"{data.vocabulary:,} words", sizes], {})
    vectors = (
        "each right word's output vector" if settings.objective == "advsoft" else "the input word vectors"
    )
    size = (
        f"strength {settings.strength:.3g}" if settings.epsilon is None else f"epsilon {settings.epsilon:.3g}"
    )
    yield Text(
        f"Vanilla is ordinary training. Adversarial nudges {vectors} in the direction that hurts most "
        f"({settings.objective}, {size}). Noise nudges as far, at random. Scoring is never perturbed. "
        "Perplexity is the number of words that the model is, in effect, choosing among at each step.",
        "soft",
        detail=True,
    )
    yield from notes(result.notes)
    yield next_steps(result, out, defended=False)
    caption = "The loss that each arm trained on, with its dropout and perturbation."
    yield _curves(result, labels, "train_loss", caption)
    yield repeat_section(result, settings_section(result.settings))


def labels_for(names: Mapping[str, str], arms: Mapping[str, object]) -> Labels:
    """Name and colour the arms. The usual ones have the same colours in every report."""
    colours = colours_for(["vanilla", "adversarial", "noise", *arms])
    return {arm: Cell(names[arm], colour=colours[arm]) for arm in arms}


def _opening(result: Compared, labels: Labels, facts: list[str], more: Columns) -> Blocks:
    metric, name = metric_in(result.settings), result.data.name
    seeds = {arm: [run.test_score for run in figures.runs] for arm, figures in result.arms.items()}
    yield Title(f"{result.verdict} on {name}", [name, *facts, f"{len(seeds['vanilla'])} seeds"])
    yield Headline(result.summary, result.verdict, f"Verdict: {result.verdict}")
    differences = []
    for arm, base, interval in (
        ("adversarial", "vanilla", result.difference),
        ("noise", "vanilla", result.noise_difference),
        ("adversarial", "noise", result.beyond_noise),
    ):
        runs = [own - other for own, other in zip(seeds[arm], seeds[base], strict=True)]
        differences.append(Estimate(f"{labels[arm].text} − {base}", labels[arm].colour, interval, runs))
    caption = (
        f"The verdict rests on the first bar. Arms share seeds and {metric.evidence}, so their own bars can "
        "overlap even where one is better."
    )
    on_dev = {arm: metric.show(figures.dev_score) for arm, figures in result.arms.items()}
    table = table_of_columns("arm", labels, {**score_columns(result), f"dev {metric.label}": on_dev, **more})
    chart = differences_chart(metric, caption, differences)
    yield Section("arms", "", [arms_chart(result, labels), chart, table])


def arms_chart(result: Experiment, labels: Labels) -> Chart:
    estimates = [
        Estimate(labels[name].text, labels[name].colour, arm.test_score, [run.test_score for run in arm.runs])
        for name, arm in result.arms.items()
    ]
    return scores_chart(metric_in(result.settings), estimates)


def score_columns(result: Experiment) -> Columns:
    metric = metric_in(result.settings)
    test = {name: arm.test_score for name, arm in result.arms.items()}
    return {
        f"test {metric.label}": {arm: Cell(metric.show(one.mean), strong=True) for arm, one in test.items()},
        "95% interval": {arm: span(interval, metric) for arm, interval in test.items()},
    }


def other_columns(result: Comparison | Study) -> Columns:
    arms = result.arms.items()
    return {
        f"test {metric.label}": {name: metric.show(arm.test_scores[metric.name]) for name, arm in arms}
        for metric in result.other_metrics(result.arms["vanilla"].test_scores)
    }


def linear_sentence(arms: Mapping[str, object]) -> str:
    return f"{ARM_NAMES['ridge' if 'ridge' in arms else 'nbsvm']} is a linear model on words and word pairs."


def _what_arms_are(result: Comparison) -> str:
    settings, size, sentences = result.settings, result.perturbation, ["Vanilla is ordinary training."]
    if settings.defence:
        sentences.append(f"Only adversarial has the {settings.defence} defence against word swaps.")
    if settings.objective == "none":
        sentences.append("Noise nudges the word vectors at random.")
    else:
        sentences.append(
            "Adversarial also trains on word vectors nudged in the direction that hurts most "
            f"({settings.objective}, {size.radius_name} {size.radius:.3g}). Noise nudges them as far, at "
            "random."
        )
    return " ".join([*sentences, linear_sentence(result.arms)])


def next_steps(result: Experiment, out: Path | None, *more: Text, defended: bool) -> Section:
    """Name the model to keep, and the defended one if there is one."""
    folder, metric = out or Path(), metric_in(result.settings)
    texts = [Text(f"Model to keep (best on dev): {folder / result.best_arm}", "strong")]
    scores = {name: metric.signed(arm.test_score.mean) for name, arm in result.arms.items()}
    if scores[result.best_arm] < max(scores.values()):
        texts.append(Text("Another arm did better on the test rows, which choose nothing.", detail=True))
    if defended:
        texts.append(Text(f"The defended model is in {folder / 'adversarial'}"))
    return Section("next", "What to do", [*texts, *more])


def settings_section(settings: StoredSettings) -> Section:
    lines = (f"{name} = {json.dumps(value)}" for name, value in settings if value is not None)
    return Section("", "All settings, as a --config file", [Text("\n".join(lines), "code")], "folded")


def robustness_section(
    result: Comparison | Study, robustness: Robustness, labels: Labels, *more: str, perturbs: bool
) -> Section:
    """Give the verdict under attack. The terminal has its table only where a defence was the point."""
    settings, verdict, majority = result.settings, robustness.verdict, robustness.majority_accuracy
    sentences = [*re.split(r"(?<=\.) (?=[A-Z])", robustness.summary), *more]
    details = [majority_sentence(majority or 0)]
    blocks: list[Block] = [Headline(sentences, verdict, f"Verdict on robustness: {verdict}", details)]
    if settings.defence:
        blocks.append(_defence_chart(result, robustness, labels, perturbs=perturbs))
        swaps = f"the substitutes that the defence trained against ({', '.join(settings.substitutes)})"
    else:
        swaps = "close English synonyms"
    unseen = " A real adversary would bring other substitutes, as the last columns do."
    method = (
        f"Every fit was attacked on the same {robustness.rows:,} test rows, with {swaps} and up to "
        f"{robustness.max_queries:,} queries a text. Rows with nothing to change: "
        f"{robustness.unchangeable:,}.{unseen if robustness.unseen else ''} The attack command searches one "
        "model harder, and lists the examples."
    )
    blocks += [
        _under_attack(robustness, labels, detail=not settings.defence),
        Text(method, "soft", detail=True),
    ]
    return Section("robustness", "Against real word swaps", blocks)


def _means(intervals: Mapping[str, Interval]) -> dict[str, float]:
    return {arm: interval.mean for arm, interval in intervals.items()}


def _under_attack(robustness: Robustness, labels: Labels, *, detail: bool) -> Table:
    majority = {} if robustness.majority_accuracy is None else {MAJORITY: robustness.majority_accuracy}
    shares = {
        "clean": robustness.clean,
        "under attack": _means(robustness.arms),
        "certified": _means(robustness.certified),
        **{f"unseen: {UNSEEN_NAMES[name]}": _means(arms) for name, arms in robustness.unseen.items()},
    }
    columns: dict[str, dict[str, Cell | str]] = {
        title: {arm: percent(share) for arm, share in (column | majority).items()}
        for title, column in shares.items()
        if column
    }
    for arm, interval in robustness.arms.items():
        columns["under attack"][arm] = Cell(percent(interval.mean), span(interval), strong=True)
    unskilled = {arm: labels[arm]._replace(note="shows no skill") for arm in robustness.trivial}
    return table_of_columns("arm", {**labels, **unskilled, MAJORITY: MAJORITY}, columns, detail=detail)


def _defence_chart(
    result: Comparison | Study, robustness: Robustness, labels: Labels, *, perturbs: bool
) -> Chart:
    layers: list[tuple[str, Mapping[str, float], Line]] = [
        ("Clean", robustness.clean, "pale-bar"),
        ("Under attack", _means(robustness.arms), "bar"),
        ("Certified", _means(robustness.certified), "thick"),
    ]
    arms, series = list(robustness.arms), []
    for title, shares, line in layers:
        if shares:
            series.append(Series([], INK if line == "thick" else "grey", title, line))
        for arm, share in shares.items():
            colour = INK if line == "thick" else labels[arm].colour
            series.append(Series([(0, arms.index(arm)), (share, arms.index(arm))], colour, line=line))
    if robustness.majority_accuracy is not None:
        series.append(vertical(robustness.majority_accuracy, MAJORITY, "dotted"))
    cost = points((result.arms["adversarial"].accuracy or 0) - (result.arms["vanilla"].accuracy or 0))
    proof = (
        "A proof gives the least that a model keeps, and an attack the most. " if robustness.certified else ""
    )
    cause = f"the {result.settings.defence} defence{' and the adversary together' if perturbs else ''}"
    caption = f"{proof}On all test rows, {cause} changed clean accuracy by {cost} points."
    return Chart(caption, Axis("Accuracy", "percent", (0, 1)), [labels[arm].text for arm in arms], series)


def _fooling(result: Comparison) -> Blocks:
    introduction = Text(
        "The audit found these on short test texts. They were searched for against the vanilla model alone, "
        "so any other model has an easier time with them. The table above attacks each model afresh.",
        "soft",
    )
    examples = [
        Example(
            f"Vanilla: {one.before.shown} ⇒ {one.after.shown}",
            one.original,
            one.edits,
            f"Adversarial: {one.adversarial_arm.shown}, {'wrong too' if one.fools_both else 'still right'}",
            short=len(one.original) > _LONG_TEXT,
        )
        for one in result.fooling
    ]
    if examples:
        yield Section(
            "fooling", "Synonyms that fool the vanilla model", [introduction, *examples], detail=True
        )


def _explained(explanations: list[Explanation]) -> Blocks:
    if not explanations:
        return
    blocks: list[Block] = [
        Example(
            f"{one.original.shown} ⇒ {minimal.prediction.shown}",
            one.text,
            minimal.edits,
            short=len(one.text) > _LONG_TEXT,
        )
        for one in explanations
        if (minimal := one.views.minimal) and minimal.edits
    ]
    if explanations[0].views.minimal:
        missed = len(explanations) - len(blocks)
        none_found = f" No edit was found for {missed} of the {len(explanations)} texts that were tried."
        introduction = (
            "Each is the fewest fluent changes found that flip its prediction for a test text. Unlike a "
            "synonym, such a change may change the meaning, so the model may be right to answer differently."
        )
        blocks.insert(0, Text(introduction + (none_found if missed else ""), "soft"))
    how_to_read = Text(
        "At its training size a perturbation seldom changes a word, so here it is grown until the decoded "
        "text fools the adversarial model, or to 100 times that size. The result is seldom language. The "
        "first decoding turns each word into the one nearest to its perturbed vector. The second also weighs "
        "what a small language model of your texts expects; the lower a perplexity, the more likely it finds "
        "the text. Each table has the words pushed hardest, the word that each is pushed towards, and the "
        "difference between two words that is most like its push.",
        "soft",
    )
    cards = [Section("", "", list(one.perturbation_blocks(_WORDS_SHOWN)), "card") for one in explanations]
    title = "The raw perturbation of the word vectors, decoded as words"
    blocks.append(Section("raw", title, [how_to_read, *cards], "folded"))
    yield Section("examples", "What the adversarial model leans on", blocks, detail=True, long=True)


def _curves(result: Compared, labels: Labels, loss: str, loss_caption: str) -> Section:
    """Chart the dev score and the epochs' field `loss`, for each seed."""

    def series(field: str) -> list[Series]:
        lines = []
        for arm, line in _LINES.items():
            lines.append(Series([], labels[arm].colour, labels[arm].text, line))
            for run in result.arms[arm].runs:
                curve = [(number, getattr(epoch, field)) for number, epoch in enumerate(run.epochs, start=1)]
                lines.append(Series(curve, labels[arm].colour, line=line))
                lines.append(
                    Series(curve[run.best_epoch - 1 : run.best_epoch], labels[arm].colour, mark="dot")
                )
        return lines

    metric, epochs = metric_in(result.settings), Axis("Epoch", "count")
    caption = "One line for each seed. The dot is the epoch that was kept."
    charts = [
        Chart(caption, epochs, score_axis(metric, f"Dev {metric.label}"), series("dev_score")),
        Chart(loss_caption, epochs, Axis(loss.replace("_", " ").capitalize()), series(loss)),
    ]
    return Section("curves", "Learning curves", charts, detail=True)


def _growth(result: Comparison, labels: Labels) -> Blocks:
    if not result.perturbed_rows:
        return
    size, series = result.perturbation, []
    for arm, line in _LINES.items():
        curve = [(point.radius, point.accuracy) for point in result.arms[arm].perturbed]
        series.append(Series(curve, labels[arm].colour, labels[arm].text, line, "speck"))
    series += [*majority_line(result.perturbed_majority_accuracy), vertical(size.radius, "Size in training")]
    caption = (
        f"Each model against its own one-step adversary ({size.objective}), on {result.perturbed_rows:,} "
        "test rows. This moves word vectors; it says nothing about swapping real words."
    )
    chart = Chart(
        caption, Axis(f"Perturbation ({size.radius_name})"), Axis("Accuracy", "percent", SHARES), series
    )
    yield Section("growth", "Accuracy as the perturbation grows", [chart], detail=True)


def _by_class(result: Comparison, labels: Labels) -> Blocks:
    rows = []
    for name in result.data.classes:
        scores = [arm.classes[name] for arm in result.arms.values()]
        cells = [Cell(percent(one.recall), f"{one.f1:.3f}") if one.rows else "–" for one in scores]
        rows.append([name, f"{scores[0].rows:,}", *cells])
    if rows:
        kind = "label" if result.settings.task == MULTI_LABEL else "class"
        meaning = "The seeds' mean recall (the share of a class's test rows that is right), with F1 below it."
        table = Table([kind, "rows", *(label.text for label in labels.values())], rows)
        yield Section("classes", f"By {kind}", [Text(meaning, "soft"), table], detail=True, long=True)
