"""A hardening run in plain sentences and table rows, for both the terminal and the page."""

from unhorse.experiments.results.hardening import HARDENED, Hardening, ThreatChange
from unhorse.results import Interval
from unhorse.settings.types import listed
from unhorse.stats.metrics import ACCURACY, METRICS, percent
from unhorse.stats.trivial import TRIVIALITIES
from unhorse.stats.verdict import verdict_of

MODEL_NAMES = {
    HARDENED: "Hardened",
    "undefended": "Undefended",
    "earlier": "Earlier model",
    "nbsvm": "NB-SVM",
    "tfidf": "TF-IDF",
}
_BEFORE = {
    "undefended": "the same model, fine-tuned with no defence",
    "earlier": "the model that training started from",
    "nbsvm": "NB-SVM, the quick baseline that did best on the dev rows",
    "tfidf": "TF-IDF of words and characters, the quick baseline that did best on the dev rows",
}
_LARGE_COST = 0.2
_LOW_RECALL = 0.6
_WEAKEST_NAMED = 2


def span(interval: Interval) -> str:
    return f"{percent(interval.low)} to {percent(interval.high)}"


def summarise_hardening(result: Hardening, warnings: list[str]) -> list[str]:
    """Put the `warnings` right after the first sentence, since they qualify every figure."""
    first, *rest = [*_learnt_nothing(result), *_under_attack(result)]
    return [first, *warnings, *rest, *_on_clean_texts(result), *_false_alarms(result)]


def _learnt_nothing(result: Hardening) -> list[str]:
    if result.trivial is None:
        return []
    return [
        f"The hardened model learnt nothing: it {TRIVIALITIES[result.trivial]}. Do not use it. Check the "
        "labels, or add rows."
    ]


def _under_attack(result: Hardening) -> list[str]:
    card = result.robustness
    measure, average = card.measure, card.average

    def moves(row: ThreatChange) -> str:
        return f"{percent(row.arms[result.before].mean)} to {percent(row.arms[HARDENED].mean)}"

    if not average.tested:
        return ["Nothing was tested: no threat had anything to change in a text that a model got right."]
    opening = {
        "better": "Hardening helped",
        "worse": "Hardening hurt",
        "undecided": "There is no verdict" if result.withheld else "Hardening was not shown to help",
    }[result.verdict]
    objection = f", but {result.withheld}" if result.withheld else ""
    sentences = [
        f"{opening}: under the average threat, {measure} goes from {moves(average)}, a change of "
        f"{ACCURACY.show_change(card.difference)}{objection}.",
    ]
    tested = {name: row for name, row in card.threats.items() if row.tested}
    left = {name: row.arms[HARDENED].mean for name, row in tested.items()}
    fooling = sorted((name for name in left if left[name] < card.clean[HARDENED].mean), key=left.__getitem__)
    holds = 2 * card.together.arms[HARDENED].mean >= card.clean[HARDENED].mean
    warning = "" if holds else ", so a determined attacker still gets most texts past it"
    sentences.append(f"Against all threats together it goes from {moves(card.together)}{warning}.")
    if named := [f"{name} ({percent(left[name])})" for name in fooling[:_WEAKEST_NAMED]]:
        sentences[-1] += f" The hardened model is weakest against {listed(named, 'and')}."
    if worse := [name for name, row in tested.items() if verdict_of(row.difference) == "worse"]:
        sentences.append(f"It does worse than before against {listed(worse, 'and')}.")
    sentences.append(f"The model before is {_BEFORE[result.before]}.")
    if average.held_out is None:
        sentences.append(
            "No threat was held out, since the starting model or an audit's examples may have taught any."
        )
    else:
        sentences.append(
            f"With each threat held out of training, the average is {percent(average.held_out.mean)}."
        )
    return sentences


def _on_clean_texts(result: Hardening) -> list[str]:
    metric = METRICS[result.settings.metric]
    after, before = result.models[HARDENED], result.models[result.before]
    changes = [(f"{metric.label} goes", before.score, after.score, result.clean_difference)]
    if before.detection and after.detection and result.recall_difference and result.false_alarms_difference:
        old, new = before.detection, after.detection
        changes = [
            ("recall goes", old.recall, new.recall, result.recall_difference),
            (
                "false alarms go",
                old.false_alarms["clean"],
                new.false_alarms["clean"],
                result.false_alarms_difference,
            ),
            *changes,
        ]
    parts = (
        f"{label} from {percent(old.mean)} to {percent(new.mean)}, a change of {metric.show_change(change)}"
        for label, old, new, change in changes
    )
    return [f"{_cost(result)} clean texts: {'; '.join(parts)}."]


def _cost(result: Hardening) -> str:
    """Open the sentence on clean texts. False alarms are a cost once they rise, and exceed the rate asked."""
    gains = [one for one in (result.clean_difference, result.recall_difference) if one]
    verdicts = list(map(verdict_of, gains))
    detection, rise, asked = (
        result.models[HARDENED].detection,
        result.false_alarms_difference,
        result.false_alarms,
    )
    if "worse" in verdicts:
        return "It has a cost on"
    if detection and rise and asked and rise.mean > 0:
        alarms = detection.false_alarms["clean"]
        if rise.low > 0 or alarms.low > asked:
            return "It has a cost on"
        if alarms.mean > asked:
            return "It may have a cost on"
    if "better" in verdicts:
        return "It also gains on"
    if min(gain.low for gain in gains) < -_LARGE_COST:
        return "The test rows are too few to rule out a large cost on"
    return "No cost was shown on"


def _false_alarms(result: Hardening) -> list[str]:
    if (detection := result.models[HARDENED].detection) is None:
        return []
    clean, disguised, padded = (percent(alarms.mean) for alarms in detection.false_alarms.values())
    subject = (
        "The labels' thresholds were"
        if result.threshold is None
        else f"The threshold is {result.threshold:.4g},"
    )
    harmless = f"{result.target!r} test texts" if result.threshold is not None else "harmless test texts"
    sentences = [
        f"{subject} set on the dev rows with the aim of "
        f"{_rate(result.false_alarms or 0)} false alarms. Of the {harmless} it flags "
        f"{clean} as they are, {disguised} when they are disguised, and {padded} when they are padded."
    ]
    if detection.recall.mean < _LOW_RECALL:
        sentences.append(
            "At that rate many harmful texts pass undisguised. A higher --false-alarms catches more."
        )
    return sentences


def _rate(rate: float) -> str:
    return f"{100 * rate:g}%"


def too_few_for_threshold(rows: int, wanted: int, rate: float) -> str:
    return (
        f"The threshold could not be set for {_rate(rate)} false alarms: {rows:,} harmless dev rows are too "
        f"few. It lets all of those through, and may flag far more new texts. Give a --dev file with "
        f"{wanted:,} harmless rows, or a higher --false-alarms."
    )


def rough_threshold(rows: int, wanted: int, expected: Interval) -> str:
    return (
        f"The threshold rests on {rows:,} harmless dev rows, so on new texts it may give from "
        f"{span(expected)} false alarms. A --dev file with {wanted:,} harmless rows would make it steadier."
    )


def threat_rows(result: Hardening) -> list[tuple[str, ThreatChange]]:
    card = result.robustness
    threats = [(f"{name} (immune)" if row.immune else name, row) for name, row in card.threats.items()]
    return [*threats, ("average threat", card.average), ("all together", card.together)]


def model_columns(result: Hardening) -> dict[str, dict[str, Interval]]:
    """Return the columns of the table of models, each with every model's figure."""
    card, models = result.robustness, result.models.items()
    detections = {name: one.detection for name, one in models if one.detection}
    columns = {
        f"clean {METRICS[result.settings.metric].label}": {name: one.score for name, one in models},
        "clean recall": {name: one.recall for name, one in detections.items()},
        f"{card.measure}, average threat": card.average.arms,
        f"{card.measure}, all together": card.together.arms,
        **{
            title: {name: one.false_alarms[kind] for name, one in detections.items()}
            for kind, title in [
                ("clean", "false alarms"),
                ("disguised", "false alarms, disguised"),
                ("padded", "false alarms, padded"),
            ]
        },
    }
    return {title: column for title, column in columns.items() if column}


def method_sentence(result: Hardening) -> str:
    """Say how large the audit was, and how threats were held out."""
    card = result.robustness
    kind = ("" if result.target is None else "harmful ") + ("test row" if card.rows == 1 else "test rows")
    sentence = (
        f"Each model was attacked on {card.rows:,} {kind}, with up to {card.max_queries:,} queries a threat."
    )
    if any(row.immune for row in card.threats.values()):
        sentence += " Immune means that the threat's own edits provably cannot fool the hardened model."
    if not card.held_out_groups:
        return sentence
    groups = ", and another without ".join(listed(group, "and") for group in card.held_out_groups)
    return (
        f"{sentence} For the held-out column, one fit trained without {groups}. They keep any folding, which "
        "was written with these threats in mind."
    )
