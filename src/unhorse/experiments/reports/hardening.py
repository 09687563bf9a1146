"""A hardening run in plain sentences, and its report."""

from collections.abc import Mapping
from pathlib import Path

from unhorse.audit.results import AdversarialExample
from unhorse.experiments.results.hardening import HARDENED, Hardening
from unhorse.report.blocks import Blocks, Example, Headline, Section, Text, Title, notes, repeat_section
from unhorse.report.tables import Cell, Row, Table
from unhorse.results import Interval
from unhorse.settings.types import listed
from unhorse.stats.blocks import share_cell, verdict_headline
from unhorse.stats.metrics import ACCURACY, METRICS, percent
from unhorse.stats.sentences import counted
from unhorse.stats.verdict import verdict_of

_MODEL_NAMES = {
    HARDENED: "Hardened",
    "shielded": "Shielded",
    "bare": "Bare",
    "undefended": "Undefended",
    "earlier": "Earlier model",
    "nbsvm": "NB-SVM",
    "tfidf": "TF-IDF",
}
_BEFORE = {
    "bare": "the same one, with no shield",
    "undefended": "the same model, fine-tuned with no defence",
    "earlier": "the model that training started from",
    "nbsvm": "NB-SVM, the quick baseline that did best on the dev rows",
    "tfidf": "TF-IDF of words and characters, the quick baseline that did best on the dev rows",
}
_WRITTEN_FOR_THEM = "The shield was written with these kinds of threat in mind."
_NOTHING_HELD_OUT = "No threat was held out: the starting model or the examples may have taught any."
_LARGE_COST = 0.2
_LOW_RECALL = 0.6
_WEAKEST_NAMED = 2


def summarise_hardening(result: Hardening, warnings: list[str]) -> list[str]:
    """`warnings` says that the threshold could not be set, if so. That qualifies every figure."""
    if result.trivial:
        return [result.unfit(result.trivial), *warnings, *_details(result, threshold_set=not warnings)]
    first, *others = _under_attack(result)
    sentences = [
        first,
        *warnings,
        *others,
        _on_clean_texts(result),
        *_on_changed_harmless_texts(result),
        *result.costs(),
    ]
    detection = result.models[result.after].detection
    if detection and warnings:
        sentences.append("A higher --false-alarms needs fewer dev rows.")
    elif detection and detection.recall.mean < _LOW_RECALL:
        sentences.append("Many harmful texts pass undisguised. A higher --false-alarms catches more.")
    return [*sentences, *_details(result, threshold_set=not warnings)]


def _move(result: Hardening, shares: Mapping[str, Interval]) -> str:
    return f"from {percent(shares[result.before].mean)} to {percent(shares[result.after].mean)}"


def _under_attack(result: Hardening) -> list[str]:
    card = result.robustness
    if not any(share.mean for share in card.clean.values()):
        verb = "rightly classified" if result.target is None else "caught"
        return [f"Nothing could be attacked: the models {verb} none of the {_attacked_rows(result)}."]
    if not card.average.tested:
        return ["Nothing was tested: no threat had anything to change in a text that a model got right."]
    opening = {
        "better": f"{result.cure} helped",
        "worse": f"{result.cure} hurt",
        "undecided": "There is no verdict" if result.withheld else f"{result.cure} was not shown to help",
    }[result.verdict]
    objection = f", but {result.withheld}" if result.withheld else ""
    holds = 2 * card.together.arms[result.after].mean >= card.clean[result.after].mean
    warning = "" if holds else ", so a determined attacker still gets most texts past it"
    sentences = [
        f"{opening}: under the average threat, {card.measure} goes {_move(result, card.average.arms)}, a "
        f"change of {ACCURACY.show_change(card.difference)}{objection}.",
        f"Against all threats together it goes {_move(result, card.together.arms)}{warning}.",
    ]
    if worse := [name for name, row in card.threats.items() if verdict_of(row.difference) == "worse"]:
        sentences.append(f"It does worse than before against {listed(worse, 'and')}.")
    if shared := [name for name, row in card.threats.items() if result.after in row.no_robustness]:
        sentences.append(
            f"Its recall under {listed(shared, 'and')} is no robustness: it also flags harmless texts that "
            "are changed in the same way."
        )
    return sentences


def _clean_figures(result: Hardening) -> dict[str, dict[str, Interval]]:
    """Return each figure on all the test rows, by model. Without a target there is only the run's metric."""
    scores = {name: one.score for name, one in result.models.items()}
    figures = {METRICS[result.settings.metric].label: scores}
    if detections := {name: one.detection for name, one in result.models.items() if one.detection}:
        figures["recall"] = {name: one.recall for name, one in detections.items()}
        for kind in detections[result.after].false_alarms:
            title = "false alarms" if kind == "clean" else f"false alarms, {kind}"
            figures[title] = {name: one.false_alarms[kind] for name, one in detections.items()}
    return figures


def _clean_changes(result: Hardening) -> dict[str, Interval]:
    changes = {
        "recall": result.recall_difference,
        "false alarms": result.false_alarms_difference,
        METRICS[result.settings.metric].label: result.clean_difference,
    }
    return {name: change for name, change in changes.items() if change}


def _on_clean_texts(result: Hardening) -> str:
    figures = _clean_figures(result)
    moves = [f"{name} {_move(result, figures[name])}" for name in _clean_changes(result)]
    return f"{_cost(result)} clean texts: {', '.join(moves)}."


def _cost(result: Hardening) -> str:
    """Open the sentence on clean texts. False alarms are a cost once they rise, and exceed the rate asked."""
    gains = [gain for gain in (result.clean_difference, result.recall_difference) if gain]
    verdicts = list(map(verdict_of, gains))
    if "worse" in verdicts:
        return "It has a cost on"
    detection = result.models[result.after].detection
    rise = result.false_alarms_difference
    if detection and rise and result.false_alarms and rise.mean > 0:
        alarms = detection.false_alarms["clean"]
        if rise.low > 0 or alarms.low > result.false_alarms:
            return "It has a cost on"
        if alarms.mean > result.false_alarms:
            return "It may have a cost on"
    if "better" in verdicts:
        return "It also gains on"
    if min(gain.low for gain in gains) < -_LARGE_COST:
        return "The test rows are too few to rule out a large cost on"
    return "No cost was shown on"


def _on_changed_harmless_texts(result: Hardening) -> list[str]:
    """Give the false alarms on the user's own texts, and on others if they exceed the interval before."""
    before, after = result.models[result.before].detection, result.models[result.after].detection
    if before is None or after is None:
        return []
    sentences = []
    for kind, alarms in after.false_alarms.items():
        move = f"from {percent(before.false_alarms[kind].mean)} to {percent(alarms.mean)}"
        if kind not in ("clean", "disguised", "padded"):
            sentences.append(f"On the harmless texts of {kind!r}, false alarms go {move}.")
        elif kind != "clean" and alarms.mean > before.false_alarms[kind].high:
            sentences.append(f"On {kind} harmless texts, false alarms rise {move}.")
    return sentences


def _details(result: Hardening, *, threshold_set: bool = True) -> list[str]:
    """Return the last sentences of the summary, which change nothing about what to do."""
    card = result.robustness
    sentences = _under_attack(result)[:1] if result.trivial else []
    sentences.append(f"The model before is {_BEFORE[result.before]}.")
    if result.candidates:
        measure = "recall" if result.target else METRICS[result.settings.metric].label
        scores = [f"{name} ({percent(score)})" for name, score in result.candidates.items()]
        sentences.append(
            f"By {measure} on held-out rows, {scores[0]} was kept over {listed(scores[1:], 'and')}."
        )
    left = {name: row.arms[result.after].mean for name, row in card.threats.items() if row.tested}
    weakest = sorted(left, key=left.__getitem__)[:_WEAKEST_NAMED]
    clean = card.clean[result.after].mean
    if named := [f"{name} ({percent(left[name])})" for name in weakest if left[name] < clean]:
        sentences.append(f"The {result.after} model is weakest against {listed(named, 'and')}.")
    if card.average.held_out is None:
        sentences.append(_WRITTEN_FOR_THEM if result.shielded else _NOTHING_HELD_OUT)
    elif card.average.tested:
        average = percent(card.average.held_out.mean)
        sentences.append(f"With each threat held out of training, the average is {average}.")
    changes = [f"in {name} {ACCURACY.show_change(change)}" for name, change in _clean_changes(result).items()]
    sentences.append(f"With no attack, the change is {listed(changes, 'and')}.")
    if result.threshold is not None:
        sentences.append(f"The threshold is {result.threshold:.4g}.")
    if result.false_alarms is not None and threshold_set:
        sentences.append(
            f"Thresholds were set on {result.threshold_rows}, "
            f"for {100 * result.false_alarms:g}% false alarms."
        )
    return sentences


def hardening_blocks(result: Hardening, out: Path | None) -> Blocks:
    data = result.data
    yield Title(f"{result.cure.lower()} on {data.name}", [data.name, result.settings.model, data.split_sizes])
    if result.trivial:
        warning = result.unfit(result.trivial)  # A stored summary may lack it.
        others = [sentence for sentence in result.summary if sentence != warning]
        yield Headline([warning, *others], "failed", details=_details(result))
    else:
        yield verdict_headline(result.verdict, result.summary, _details(result))
    if result.robustness.average.tested:
        title = f"{result.robustness.measure.capitalize()} under each threat"
        method = Text(_method(result), "soft", detail=True)
        yield Section("scorecard", title, [_scorecard(result), method], detail=bool(result.trivial))
    yield from notes(result.notes)
    if out is not None:
        yield Section("next", "What to do", list(result.next_steps(out)))
    examples = [
        *_example("Fooled the model before, and no longer does", result.stopped),
        *_example(f"Still fools the {result.after} model", result.still_fooling),
    ]
    if examples:
        yield Section("examples", "Examples", examples, detail=True)
    title = "Beside the baselines" if result.baselines else "Side by side"
    yield Section("models", title, list(_side_by_side(result)), detail=True)
    yield repeat_section(result, result.settings)


def _example(title: str, example: AdversarialExample | None) -> Blocks:
    if example:
        caption = f"{example.threat} · {example.label}, taken for {example.after.label}"
        yield Example(title, example.original, example.edits, caption, short=True)


def _scorecard(result: Hardening) -> Table:
    def cells(arms: Mapping[str, Interval], held_out: Interval | None = None) -> list[Cell]:
        return [
            share_cell(share, bar=True)
            for share in (arms[result.before], arms[result.after], held_out)
            if share
        ]

    card = result.robustness
    threats = {f"{name} (immune)" if row.immune else name: row for name, row in card.threats.items()}
    headers = [f"{card.measure} under", f"before ({_MODEL_NAMES[result.before]})", "after"]
    if any(row.held_out for row in threats.values()):
        headers.append("held out")
    rows: list[Row] = [["no threat", *cells(card.clean)]]
    alarms = [
        {name: one.detection.false_alarms["clean"] for name, one in result.models.items() if one.detection}
    ]
    for name, row in (threats | {"average threat": card.average, "all together": card.together}).items():
        figures = cells(row.arms, row.held_out) if row.tested else [Cell("not tested", "nothing to change")]
        rows.append([Cell(name, row.budget, strong=True), *figures])
        alarms.append(row.false_alarms if row.tested else {})
    if not card.together.false_alarms:
        return Table(headers, rows)
    for cells_of_row, shares in zip(rows, alarms, strict=True):
        cells_of_row += [""] * (len(headers) - len(cells_of_row))
        if shares.keys() >= {result.before, result.after}:
            cells_of_row.append(
                Cell(percent(shares[result.after].mean), f"before: {percent(shares[result.before].mean)}")
            )
    return Table([*headers, "false alarms after"], rows)


def _attacked_rows(result: Hardening) -> str:
    return counted(result.robustness.rows, "test row" if result.target is None else "harmful test row")


def _method(result: Hardening) -> str:
    """Say how large the audit was, how threats were held out, and what the intervals cover."""
    card = result.robustness
    sentences = [
        f"Each model was attacked on {_attacked_rows(result)}, with up to {card.max_queries:,} queries a "
        "threat. The attacker searches through the model as it is served, and a longer search may fool it "
        "more."
    ]
    if any(row.immune for row in card.threats.values()):
        sentences.append(
            f"Immune means that the threat's own edits provably cannot fool the {result.after} model."
        )
    if groups := ", and another without ".join(listed(group, "and") for group in card.held_out_groups):
        sentences.append(
            f"For the held-out column, one fit trained without {groups}. They keep any shield, which was "
            "written with these threats in mind."
        )
    sentences.append(
        "The 95% intervals cover the choice of test rows. Each model is one fit, so they do not cover luck "
        "in training."
    )
    return " ".join(sentences)


def _side_by_side(result: Hardening) -> Blocks:
    card = result.robustness
    figures = _clean_figures(result)
    if card.average.tested:
        figures[f"{card.measure}, average threat"] = card.average.arms
        figures[f"{card.measure}, all together"] = card.together.arms
    rows: list[Row] = [
        [title, *(share_cell(row[name]) for name in result.models)] for title, row in figures.items()
    ]
    yield Table(["", *(_MODEL_NAMES[name] for name in result.models)], rows)
    meaning = f"{result.baselines} The first row gives each clean test row its likeliest class.".strip()
    if result.target is not None:
        meaning += (
            " The others use each model's own threshold. Harmless texts are disguised at random, or padded "
            "with four other harmless texts: a filter that flags whatever is odd or long shows here."
        )
    yield Text(meaning, "soft")
