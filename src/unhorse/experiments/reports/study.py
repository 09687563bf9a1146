"""A study in plain sentences, and its report."""

from math import inf
from pathlib import Path

import numpy as np

from unhorse.experiments.reports.comparison import (
    ARM_NAMES,
    Arms,
    estimates_of,
    linear_sentence,
    next_steps,
    other_columns,
    robustness_section,
)
from unhorse.experiments.results.study import Findings, LMStudy, Searched, Study, StudyPlan, Trial
from unhorse.report.blocks import Block, Blocks, Headline, Section, Text, Title, notes, repeat_section
from unhorse.report.charts import Axis, Chart, Estimate, Series, colours_for, horizontal
from unhorse.report.tables import Cell, Columns, Row, Table, table_of_columns
from unhorse.settings.space import own_name
from unhorse.settings.training import RADII
from unhorse.stats.blocks import (
    MAJORITY,
    arms_section,
    differences_chart,
    majority_line,
    score_axis,
    verdict_headline,
)
from unhorse.stats.catalogue import metric_in
from unhorse.stats.metrics import percent
from unhorse.stats.sentences import opening, summarise
from unhorse.stats.verdict import verdict_of

_CORRECTED = "corrected 95% interval"


def arm_names(searched: Searched) -> dict[str, str]:
    tuned = {arm: search for arm, search in searched.searches.items() if arm not in ("vanilla", "noise")}
    return ARM_NAMES | {arm: f"Adversarial ({search.objective})" for arm, search in tuned.items()}


def budget_text(plan: StudyPlan) -> str:
    return f"{plan.budget:g} {plan.unit[:-1] if plan.budget == 1 else plan.unit}"


def overview(plan: StudyPlan) -> str:
    arms = ", ".join(map(own_name, plan.spaces))
    return f"Searching {arms} with {budget_text(plan)} each, by dev {metric_in(plan).label}."


def trial_name(objective: str, number: int) -> str:
    return f"{own_name(objective)} trial {number + 1}"


def trial_line(plan: StudyPlan, objective: str, trial: Trial) -> str:
    name = trial_name(objective, trial.number)
    if trial.score is None:
        return f"{name} {trial.state}. {trial.error}"
    ending = ", cut short." if trial.state == "pruned" else "."
    return f"{name}: {metric_in(plan).show(trial.score)} in {trial.seconds:.0f} s{ending}"


def summarise_study(findings: Findings) -> list[str]:
    """Word the verdict as a comparison does, and add what only a search can show."""
    metric, names = metric_in(findings.plan), arm_names(findings)
    winners = findings.contrasts["adversarial"].winners_difference
    trials = min(len(findings.searches[arm].trials) for arm in ("vanilla", "adversarial"))
    if trials < 2:
        but = f", but {findings.withheld}" if findings.withheld else ""
        return [
            f"{opening(findings.verdict)}: one trial in an arm says nothing of the luck of its search. "
            f"Raise --{findings.plan.unit}.",
            f"Between the winners alone, {metric.label} changed by {metric.show_change(winners)}{but}.",
        ]
    noise = findings.contrasts.get("noise")
    sentences = summarise(
        metric,
        findings,
        noise.difference if noise and not noise.withheld else None,
        findings.beyond_noise,
        interval=_CORRECTED,
        noise="Tuned random noise",
        needs="more dev and test data, trials or seeds",
    )
    alone = "undecided" if findings.withheld else verdict_of(winners, metric)
    if findings.verdict == "undecided" and alone != "undecided":
        sentences.append(
            f"Taken alone, the adversarial winner is {alone} than vanilla's, by "
            f"{metric.show_change(winners)}. That may be the luck of this search, or of trying several arms."
        )
    sentences += [
        f"There is no verdict on {names[arm]} against vanilla: {contrast.withheld}."
        for arm, contrast in findings.contrasts.items()
        if contrast.withheld and arm != "adversarial"
    ]
    return sentences + [
        f"{names[arm]} was {contrast.verdict} than vanilla, by "
        f"{metric.show_change(contrast.difference, _CORRECTED)}."
        for arm, contrast in findings.contrasts.items()
        if contrast.verdict != "undecided"
        and arm != "adversarial"
        and (arm, contrast.verdict) != ("noise", "better")
    ]


def running_study_blocks(result: Searched) -> Blocks:
    trials = sum(len(search.trials) for search in result.searches.values())
    luck = (
        "Scores here are on the dev data, and the best of them are partly luck. The verdict comes when the "
        "winners have been trained again and tested."
    )
    yield _title("running", result.plan)
    state = f"No verdict yet: this study has not ended. Trials so far: {trials:,}."
    yield Headline([state, luck], details=[luck])
    yield table_of_columns("arm", {**_labels(result), MAJORITY: MAJORITY}, _search_columns(result))
    yield from _search_sections(result, "The leaders", rebuild={})


def study_blocks(result: Study, out: Path | None) -> Blocks:
    arms = estimates_of(result, arm_names(result))
    yield from _findings(result, arms, result.settings.model, other_columns(result))
    yield Text(linear_sentence(arms), "soft", detail=True)
    scope = "This verdict is for the winners alone: it leaves out the search's luck and the number of arms."
    yield from robustness_section(result, arms, scope)
    yield from _ending(result, out)


def lm_study_blocks(result: LMStudy, out: Path | None) -> Blocks:
    yield from _findings(result, estimates_of(result, arm_names(result)), "LSTM language model", {})
    yield from _ending(result, out)


def _labels(result: Searched) -> dict[str, Cell]:
    """Name and colour the arms that were searched."""
    names = arm_names(result)
    colours = colours_for(names)
    return {arm: Cell(names[arm], colour=colours[arm]) for arm in result.searches}


def _title(state: str, plan: StudyPlan, *more: str) -> Title:
    search = "random search" if plan.search == "random" else "TPE with pruning"
    facts = [plan.name, search, f"{budget_text(plan)} an arm", f"chosen by dev {metric_in(plan).label}"]
    return Title(f"{state} on {plan.name}", [*facts, *more])


def _search_columns(result: Searched) -> Columns:
    metric = metric_in(result.plan)
    best = {arm: search.winner.score for arm, search in result.searches.items() if search.winner}
    best[MAJORITY] = result.plan.majority_accuracy
    title = "best on dev" if metric.tracked else "best on dev, attacked"
    return {
        "trials": {arm: str(len(search.trials)) for arm, search in result.searches.items()},
        title: {arm: metric.show(score) for arm, score in best.items() if score is not None},
    }


def _findings(result: Study | LMStudy, arms: Arms, model: str, more: Columns) -> Blocks:
    metric = metric_in(result.plan)
    yield _title(result.verdict, result.plan, model, f"{len(arms['vanilla'].runs)} fresh seeds")
    yield verdict_headline(result.verdict, result.summary)
    thick, thin, rows = [], [], []
    for row, (key, contrast) in enumerate(result.contrasts.items()):
        arm, winners = arms[key], contrast.winners_difference
        thick.append(Estimate(f"{arm.name} − Vanilla", arm.colour, contrast.difference))
        thin.append(Series([(winners.low, row + 0.2), (winners.high, row + 0.2)], arm.colour, line="thin"))
        p_value = "< 0.001" if contrast.p_value < 0.001 else f"{contrast.p_value:.3f}"
        rows.append(
            [arm.name, contrast.verdict, metric.show_change(contrast.difference, _CORRECTED), p_value]
        )
    caption = (
        f"The verdict rests on the thick bar, in {metric.label}, which covers seeds, test data, the luck of "
        "the search and the number of arms. The thin one covers only the first two."
    )
    chart = differences_chart(metric, caption, thick, *thin)
    yield arms_section(metric_in(result.settings), arms, chart, {**_search_columns(result), **more})
    yield Table(["against vanilla", "verdict", "difference", "Holm's p"], rows, text_columns=3, detail=True)
    method = "Each arm's best trial was trained again on fresh seeds, and only those fits saw the test data."
    yield Text(method, "soft", detail=True)


def _ending(result: Study | LMStudy, out: Path | None) -> Blocks:
    yield from notes(result.notes)
    rebuild = Text("To train the adversarial winner, on the first of the fresh seeds:")
    yield next_steps(result, out, rebuild, Text(result.rebuild["adversarial"], "code"))
    yield from _search_sections(result, "The winners", result.rebuild)
    yield repeat_section(result)


def _search_sections(result: Searched, title: str, rebuild: dict[str, str]) -> Blocks:
    plan = result.plan
    labels = _labels(result)
    if any(search.best_of for search in result.searches.values()):
        yield Section("budget", "Which arm wins at which budget", list(_best_of(result, labels)), detail=True)
    elif plan.search == "tpe":
        reason = "they need independent trials, and TPE's build on each other"
        yield Text(f"There are no curves of the expected best: {reason}.", "soft", detail=True)
    charts = [*_by_radius(result, labels), *_importance(result, labels)]
    yield Section("settings", "Which settings matter", charts, detail=True)
    cards: list[Block] = [
        Section("", labels[arm].text, list(_trials(result, arm, rebuild.get(arm))), "card")
        for arm in result.searches
    ]
    if plan.majority_accuracy is not None:
        rule = (
            f"Always predicting the majority class scores {percent(plan.majority_accuracy)} on the attacked "
            "dev rows. A trial that is nearly constant, or not clearly better than that class on clean "
            "texts, scores 0."
        )
        cards.insert(0, Text(rule, "soft"))
    yield Section("winners", title, cards, detail=True, long=True)


def _trials(result: Searched, arm: str, rebuild: str | None) -> Blocks:
    metric = metric_in(result.plan)
    search = result.searches[arm]
    space = result.plan.spaces[search.objective]
    if winner := search.winner:
        minutes = sum(trial.seconds for trial in search.trials) / 60
        yield Text(
            f"Trial {winner.number + 1} scored {metric.show(winner.score or 0)} on dev. "
            f"Trials: {len(search.trials)}, in {minutes:.1f} minutes."
        )
        settings: list[Row] = [
            [name.replace("_", " "), Cell(str(winner.settings[name]), strong=True), str(values).strip("[]")]
            for name, values in space.items()
        ]
        if settings:
            yield Table(["setting", "value", "searched"], settings)
    else:
        yield Text("No trial has finished well.")
    if rebuild:
        yield Text(rebuild, "code")
    rows: list[Row] = [
        [
            str(trial.number + 1),
            "–" if trial.score is None else metric.show(trial.score),
            f"{trial.seconds:.1f}",
            *(str(trial.settings[name]) for name in space),
            Cell(trial.state, trial.error or ""),
        ]
        for trial in search.trials
    ]
    if rows:
        headers = ["trial", "dev", "seconds", *(name.replace("_", " ") for name in space), "ending"]
        yield Section("", "All trials", [Table(headers, rows)], "folded")


def _dev_axis(result: Searched, title: str) -> Axis:
    """Return an axis of dev scores without the worst tenth of the trials, which would flatten the rest."""
    metric = metric_in(result.plan)
    trials = [trial for search in result.searches.values() for trial in search.trials]
    scores = [trial.score for trial in trials if trial.score is not None]
    bottom, top = np.quantile(scores, (0, 0.9) if metric.lower_is_better else (0.1, 1)).tolist()
    if (majority := result.plan.majority_accuracy) is not None:
        bottom, top = min(bottom, majority), max(top, majority)
    margin = max(0.15 * (top - bottom), 0.003 * top, 1e-3)
    return score_axis(metric, f"{title} {metric.label}", (bottom - margin, top + margin))


def _best_of(result: Searched, labels: dict[str, Cell]) -> Blocks:
    by_trials = (
        "The best dev score to expect from that many trials. Shaded: an 80% band for its median, which runs "
        "to the edge where the trials set no bound."
    )
    by_time = "The same against time. An adversarial trial usually costs more."
    for field, axis, caption in (
        ("trials", Axis("Trials", "count"), by_trials),
        ("seconds", Axis("Seconds of fitting"), by_time),
    ):
        series = []
        for arm, search in result.searches.items():
            curve = [(getattr(point, field), point) for point in search.best_of]
            lower = [(spent, -inf if point.low is None else point.low) for spent, point in curve]
            upper = [(spent, inf if point.high is None else point.high) for spent, point in curve]
            expected = [(spent, point.expected) for spent, point in curve]
            series.append(Series([*lower, *reversed(upper)], labels[arm].colour, line="band"))
            series.append(Series(expected, labels[arm].colour, labels[arm].text))
            series.append(Series(expected[-1:], labels[arm].colour, mark="speck"))
        series += majority_line(result.plan.majority_accuracy)
        yield Chart(caption, axis, _dev_axis(result, "Expected best dev"), series)


def _by_radius(result: Searched, labels: dict[str, Cell]) -> Blocks:
    if not any(search.winner for search in result.searches.values()):
        return
    for radius in RADII:
        series = majority_line(result.plan.majority_accuracy)
        sizes = []
        for arm, search in result.searches.items():
            tried = [
                (float(trial.settings[radius]), result.plan.guessing if trial.score is None else trial.score)
                for trial in search.trials
                if radius in trial.settings
            ]
            sizes += [size for size, _ in tried]
            if tried:
                series.append(Series(tried, labels[arm].colour, labels[arm].text, "none", "dot"))
            elif arm == "vanilla" and search.winner:
                best = search.winner.score or 0
                series.append(horizontal(best, "Best vanilla", "dashed", labels[arm].colour))
        if sizes:
            axis = Axis(f"Perturbation ({radius})", "log" if 0 < 10 * min(sizes) < max(sizes) else "linear")
            caption = "A dot for each trial, whose other settings vary too. The worst sit on the edge."
            yield Chart(caption, axis, _dev_axis(result, "Dev"), series)


def _importance(result: Searched, labels: dict[str, Cell]) -> list[Block]:
    shares = {arm: search.importance for arm, search in result.searches.items() if search.importance}
    if not shares:
        reason = "Ranking the settings takes ten trials in an arm, with different settings and scores."
        return [Text(reason, "soft")]
    names = {name: name.replace("_", " ") for own in shares.values() for name in own}
    columns = {labels[arm].text: {name: percent(own[name]) for name in own} for arm, own in shares.items()}
    meaning = (
        "Each setting's share of importance: how far the best quarter of an arm's trials stand out in it. "
        "Under about 30 trials, this is a rough guide."
    )
    return [Text(meaning, "soft"), table_of_columns("setting", names, columns)]
