"""The sentences and reports of a single fit and of a comparison, and the parts that a study shares."""

import re
from collections.abc import Mapping
from pathlib import Path

from unhorse.experiments.results.classifiers import Arm, Comparison, Robustness, Training
from unhorse.experiments.results.language import LMComparison, LMTraining
from unhorse.experiments.results.study import LMStudy, Study
from unhorse.explanations.results import Explanation
from unhorse.registry import MULTI_LABEL, REGRESSION
from unhorse.report.blocks import (
    Block,
    Blocks,
    Example,
    Headline,
    Section,
    Text,
    Title,
    notes,
    repeat_section,
)
from unhorse.report.charts import Axis, Chart, Estimate, Line, Series, colours_for, vertical
from unhorse.report.tables import Cell, Columns, Table, table_of_columns
from unhorse.results import Interval, StoredSettings
from unhorse.stats.blocks import (
    MAJORITY,
    arms_section,
    differences_chart,
    majority_line,
    paired,
    score_axis,
    share_axis,
    share_cell,
    verdict_headline,
)
from unhorse.stats.catalogue import metric_in
from unhorse.stats.metrics import UNDER_ATTACK, Metric, percent, points
from unhorse.stats.sentences import MUCH_UNTESTED, majority_sentence, span
from unhorse.stats.trivial import TRIVIALITIES
from unhorse.stats.verdict import verdict_of

ARM_NAMES = {
    "vanilla": "Vanilla",
    "adversarial": "Adversarial",
    "noise": "Noise",
    "nbsvm": "NB-SVM",
    "ridge": "Ridge",
}
Compared = Comparison | LMComparison
Experiment = Compared | Study | LMStudy
Arms = Mapping[str, Estimate]

_LINES: dict[str, Line] = {"vanilla": "solid", "adversarial": "solid", "noise": "dotted"}
"""The networks' lines. Noise often lies right on top of vanilla."""
_UNSEEN_NAMES = {"typos": "typos", "wordnet": "synonyms of every sense"}
_LONG_TEXT = 1000
_WORDS_SHOWN = 6


def training_blocks(result: Training, out: Path | None) -> Blocks:
    metric = metric_in(result.settings)
    test = f"{metric.show(result.test_score.mean)} (95% interval {span(result.test_score, metric)})"
    sentences = [f"Test {metric.label} {test}, on {result.data.test_rows:,} rows."]
    for other in result.other_metrics(result.test_scores):
        sentences.append(f"Test {other.label} {other.show(result.test_scores[other.name])}.")
    return _fit_blocks(result, sentences, f"{metric.label} {metric.show(result.dev_score)}", out)


def lm_training_blocks(result: LMTraining, out: Path | None) -> Blocks:
    test = f"Test perplexity {result.perplexity:,.1f}, on {result.data.test_tokens:,} tokens."
    return _fit_blocks(result, [test], f"perplexity {result.dev_perplexity:,.1f}", out)


def _fit_blocks(result: Training | LMTraining, on_test: list[str], on_dev: str, out: Path | None) -> Blocks:
    epoch = f", at epoch {result.best_epoch} of {len(result.epochs)}" if result.epochs else ""
    yield Headline([*on_test, f"Dev {on_dev}{epoch}."])
    yield from notes(result.notes)
    if out is not None:
        yield Text(f"Model: {out}")


def comparison_blocks(result: Comparison, out: Path | None) -> Blocks:
    data, settings = result.data, result.settings
    arms = estimates_of(result, ARM_NAMES)
    texts = " and ".join(filter(None, (data.text_column, data.second_text_column)))
    facts = [f"{data.label_column} from {texts}", settings.model, data.split_sizes]
    yield from _opening(result, arms, facts, other_columns(result))
    if settings.objective == "none":
        nudges = "Noise nudges the word vectors at random."
    else:
        nudges = _nudges(settings, "the word vectors")
    defence = f" Only adversarial has the {settings.defence} defence." if settings.defence else ""
    yield Text(
        f"Vanilla is ordinary training.{defence} {nudges} {linear_sentence(arms)}", "soft", detail=True
    )
    yield from robustness_section(result, arms)
    yield from notes(result.notes)
    yield next_steps(result, out, *map(Text, towards_hardening(result)))
    yield from _fooling(result)
    yield from _explained(result.examples)
    yield _curves(result, arms, "dev_loss", "Loss on the unperturbed dev rows. A rise means overfitting.")
    yield from _growth(result, arms)
    yield from _by_class(result, arms)
    yield repeat_section(result, result.settings)


def lm_comparison_blocks(result: LMComparison, out: Path | None) -> Blocks:
    data, settings = result.data, result.settings
    arms = estimates_of(result, ARM_NAMES)
    sizes = f"{data.train_tokens:,} training, {data.dev_tokens:,} dev and {data.test_tokens:,} test tokens"
    yield from _opening(result, arms, ["LSTM language model", f"{data.vocabulary:,} words", sizes], {})
    vectors = "each right word's output vector" if settings.objective == "advsoft" else "the input vectors"
    yield Text(
        f"Vanilla is ordinary training. {_nudges(settings, vectors)} Scoring is never perturbed. Perplexity "
        "is the number of words that the model is, in effect, choosing among at each step.",
        "soft",
        detail=True,
    )
    yield from notes(result.notes)
    yield next_steps(result, out)
    caption = "The loss that each arm trained on, with its dropout and perturbation."
    yield _curves(result, arms, "train_loss", caption)
    yield repeat_section(result, result.settings)


def _nudges(settings: StoredSettings, vectors: str) -> str:
    radius = "strength" if settings.epsilon is None else "epsilon"
    return (
        f"Adversarial also trains with {vectors} nudged in the direction that hurts most "
        f"({settings.objective}, {radius} {getattr(settings, radius):.3g}). Noise nudges as far, at random."
    )


def estimates_of(result: Experiment, names: Mapping[str, str]) -> Arms:
    colours = colours_for(names)
    return {
        key: Estimate(names[key], colours[key], arm.test_score, [run.test_score for run in arm.runs])
        for key, arm in result.arms.items()
    }


def _opening(result: Compared, arms: Arms, facts: list[str], more: Columns) -> Blocks:
    metric = metric_in(result.settings)
    seeds = f"{len(arms['vanilla'].runs)} seeds"
    yield Title(f"{result.verdict} on {result.data.name}", [result.data.name, *facts, seeds])
    yield verdict_headline(result.verdict, result.summary)
    differences = [
        paired(arms["adversarial"], arms["vanilla"], result.difference),
        paired(arms["noise"], arms["vanilla"], result.noise_difference),
        paired(arms["adversarial"], arms["noise"], result.beyond_noise),
    ]
    caption = (
        f"The verdict rests on the first bar. Arms share seeds and {metric.evidence}, so their own bars can "
        "overlap even where one is better."
    )
    on_dev = {f"dev {metric.label}": {key: metric.show(arm.dev_score) for key, arm in result.arms.items()}}
    yield arms_section(metric, arms, differences_chart(metric, caption, differences), {**on_dev, **more})


def other_columns(result: Comparison | Study) -> Columns:
    arms = result.arms.items()
    return {
        f"test {metric.label}": {name: metric.show(arm.test_scores[metric.name]) for name, arm in arms}
        for metric in result.other_metrics(result.arms["vanilla"].test_scores)
    }


def linear_sentence(arms: Mapping[str, object]) -> str:
    return f"{ARM_NAMES['ridge' if 'ridge' in arms else 'nbsvm']} is a linear model on words and word pairs."


def next_steps(result: Experiment, out: Path | None, *more: Text) -> Section:
    """Name the model to keep, and the defended one if there is one."""
    folder = out or Path()
    metric = metric_in(result.settings)
    texts = [Text(f"Model to keep (best on dev): {folder / result.best_arm}", "strong")]
    scores = {name: metric.signed(arm.test_score.mean) for name, arm in result.arms.items()}
    if scores[result.best_arm] < max(scores.values()):
        texts.append(Text("Another arm did better on the test rows, which choose nothing.", detail=True))
    if result.settings.defence:
        texts.append(Text(f"The defended model is in {folder / 'adversarial'}"))
    return Section("next", "What to do", [*texts, *more])


def robustness_section(result: Comparison | Study, arms: Arms, *more: str) -> Blocks:
    """Give the verdict under attack. The terminal has its table only where a defence was the point."""
    if (robustness := result.robustness) is None:
        return
    defence = result.settings.defence
    sentences = [*re.split(r"(?<=\.) (?=[A-Z])", robustness.summary), *more]
    details = [majority_sentence(robustness.majority_accuracy or 0)]
    label = f"Verdict on robustness: {robustness.verdict}"
    blocks: list[Block] = [Headline(sentences, robustness.verdict, label, details)]
    swaps = "close English synonyms"
    if defence:
        swaps = f"the substitutes that the defence trained against ({', '.join(result.settings.substitutes)})"
    method = (
        f"Every fit was attacked on the same {robustness.rows:,} test rows, with {swaps} and up to "
        f"{robustness.max_queries:,} queries a text. Rows with nothing to change: "
        f"{robustness.unchangeable:,}. The attack command searches one model harder, and lists the examples."
    )
    if defence:
        cost = points((result.arms["adversarial"].accuracy or 0) - (result.arms["vanilla"].accuracy or 0))
        method += f" On all test rows, the {defence} defence changed clean accuracy by {cost} points."
    if robustness.unseen:
        method += " A real adversary would bring other substitutes, as the last columns do."
    blocks += [_under_attack(robustness, arms, detail=not defence), Text(method, "soft", detail=True)]
    yield Section("robustness", "Against real word swaps", blocks)


def _under_attack(robustness: Robustness, arms: Arms, *, detail: bool) -> Table:
    attacked = {"under attack": robustness.arms, "certified": robustness.certified}
    attacked |= {f"unseen: {_UNSEEN_NAMES[name]}": shares for name, shares in robustness.unseen.items()}
    columns = {"clean": {key: Cell(percent(share)) for key, share in robustness.clean.items()}}
    for title, shares in attacked.items():
        columns[title] = {key: share_cell(share) for key, share in shares.items()}
    if robustness.majority_accuracy is not None:
        for column in filter(None, columns.values()):
            column[MAJORITY] = Cell(percent(robustness.majority_accuracy))
    names = {
        key: Cell(arm.name, "shows no skill" if key in robustness.trivial else "", colour=arm.colour)
        for key, arm in arms.items()
    }
    return table_of_columns("arm", {**names, MAJORITY: MAJORITY}, columns, detail=detail)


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
        title = "Synonyms that fool the vanilla model"
        yield Section("fooling", title, [introduction, *examples], detail=True)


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


def _curves(result: Compared, arms: Arms, loss: str, loss_caption: str) -> Section:
    """Chart the dev score and the epochs' field `loss`, for each seed."""

    def series(field: str) -> list[Series]:
        lines = []
        for key, line in _LINES.items():
            lines.append(Series([], arms[key].colour, arms[key].name, line))
            for run in result.arms[key].runs:
                curve = [(number, getattr(epoch, field)) for number, epoch in enumerate(run.epochs, start=1)]
                lines.append(Series(curve, arms[key].colour, line=line))
                kept = curve[run.best_epoch - 1 : run.best_epoch]
                lines.append(Series(kept, arms[key].colour, mark="dot"))
        return lines

    metric = metric_in(result.settings)
    epochs = Axis("Epoch", "count")
    caption = "One line for each seed. The dot is the epoch that was kept."
    charts = [
        Chart(caption, epochs, score_axis(metric, f"Dev {metric.label}"), series("dev_score")),
        Chart(loss_caption, epochs, Axis(loss.replace("_", " ").capitalize()), series(loss)),
    ]
    return Section("curves", "Learning curves", charts, detail=True)


def _growth(result: Comparison, arms: Arms) -> Blocks:
    if not result.perturbed_rows:
        return
    size = result.perturbation
    series = []
    for key, line in _LINES.items():
        curve = [(point.radius, point.accuracy) for point in result.arms[key].perturbed]
        series.append(Series(curve, arms[key].colour, arms[key].name, line, "speck"))
    series += [*majority_line(result.perturbed_majority_accuracy), vertical(size.radius, "Size in training")]
    caption = (
        f"Each model against its own one-step adversary ({size.objective}), on {result.perturbed_rows:,} "
        "test rows. This moves word vectors; it says nothing about swapping real words."
    )
    chart = Chart(caption, Axis(f"Perturbation ({size.radius_name})"), share_axis("Accuracy"), series)
    yield Section("growth", "Accuracy as the perturbation grows", [chart], detail=True)


def _by_class(result: Comparison, arms: Arms) -> Blocks:
    rows = []
    for name in result.data.classes:
        scores = [arm.classes[name] for arm in result.arms.values()]
        cells = [Cell(percent(one.recall), f"{one.f1:.3f}") if one.rows else "–" for one in scores]
        rows.append([name, f"{scores[0].rows:,}", *cells])
    if rows:
        kind = "label" if result.settings.task == MULTI_LABEL else "class"
        meaning = "The seeds' mean recall (the share of a class's test rows that is right), with F1 below it."
        table = Table([kind, "rows", *(arm.name for arm in arms.values())], rows)
        yield Section("classes", f"By {kind}", [Text(meaning, "soft"), table], detail=True, long=True)


def summarise_baseline(metric: Metric, arms: Mapping[str, Arm], baseline: str, lead: Interval) -> list[str]:
    """Say so if the linear model beat every network. `lead` is its score minus the adversarial arm's."""
    scores = {name: metric.signed(arm.test_scores[metric.name]) for name, arm in arms.items()}
    if (linear := scores.pop(baseline)) <= max(scores.values()):
        return []
    claim = "A linear model wins" if verdict_of(lead, metric) == "better" else "A linear model may do as well"
    gap = "difference from" if metric.lower_is_better else "lead over"
    return [
        f"{claim}: {ARM_NAMES[baseline]} scores {metric.show(metric.unsigned(linear))}, "
        f"and its {gap} the adversarial arm is {metric.show_change(lead)}."
    ]


def towards_hardening(result: Comparison) -> list[str]:
    """Say how NB-SVM fares under disguise, if it is the model to keep, and what would do better."""
    sentences = []
    if disguised := result.linear_under_disguise:
        within = " of predictions near enough to their labels" if result.settings.task == REGRESSION else ""
        under = " and ".join(f"{percent(share)} with {name}" for name, share in disguised.threats.items())
        sentences.append(
            f"When attacked on {disguised.rows:,} test rows, {ARM_NAMES[result.best_arm]} goes from "
            f"{percent(disguised.clean)}{within} to {under}."
        )
    if result.settings.task == REGRESSION:
        return sentences
    return [*sentences, "If people may try to evade the model, train one against that with unhorse harden."]


def summarise_robustness(robustness: Robustness, withheld: str | None, out_of_queries: float) -> str:
    """`out_of_queries` is the share of the texts on which a defended model outlasted the queries."""
    claim = {
        "better": "Against word swaps it helped",
        "worse": "Against word swaps it hurt",
        "undecided": "Against word swaps, no difference was shown",
    }[robustness.verdict]
    change = f"{UNDER_ATTACK.label} changed by {UNDER_ATTACK.show_change(robustness.difference)}"
    sentences = [f"{claim}: {change}."]
    if withheld:
        sentences = [f"Against word swaps there is no verdict: {change}, but {withheld}."]
    if out_of_queries:
        sentences.append(
            f"On {percent(out_of_queries)} of the texts the attack on the defended model ran out of queries, "
            "so `unhorse attack` may fool more."
        )
    if MUCH_UNTESTED * robustness.unchangeable >= robustness.rows * max(robustness.clean.values()):
        sentences.append(
            f"Of the {robustness.rows:,} rows, {robustness.unchangeable:,} had nothing to change: they count "
            "as right for the models that got them right, but were not tested."
        )
    if robustness.tolerance is not None:
        sentences.append(
            f"A prediction counts as right within {robustness.tolerance:g} of its label, and always "
            f"predicting one number scores up to {percent(robustness.majority_accuracy or 0)}."
        )
    elif robustness.majority_accuracy is not None:
        sentences.append(majority_sentence(robustness.majority_accuracy))
    for kind, fault in TRIVIALITIES.items():
        if arms := [arm for arm, trivial in robustness.trivial.items() if trivial == kind]:
            sentences.append(f"Arms that show no robustness, since a fit {fault}: {', '.join(arms)}.")
    if robustness.skipped:
        sentences.append(
            f"Rows left out since some fit could not be attacked on them: {robustness.skipped:,}."
        )
    return " ".join(sentences)
