"""An audit's report."""

from collections import defaultdict
from itertools import chain, zip_longest

from unhorse.audit.harmless.alarms import VERSIONS
from unhorse.audit.report.summary import details, measure_of, unanswered
from unhorse.audit.results import AdversarialExample, AtThreshold, Audit, Swap, ThreatFigures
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
from unhorse.report.charts import ORANGE, Axis, Chart, Series
from unhorse.report.plain import visible
from unhorse.report.tables import Cell, Row, Table
from unhorse.results import Interval
from unhorse.settings.audit import ALL
from unhorse.stats.blocks import majority_line, majority_row, share_axis
from unhorse.stats.metrics import percent
from unhorse.stats.sentences import counted, span

_INTERVAL, _ALARMS, _EDITS = "95% interval", "false alarms", "edits needed"
_WORDS_PRINTED = 5
_LONGEST_SWAP = 40
_LONGEST_CARD = 1000
_ROWS_LISTED = 100
_EXAMPLES_LISTED = 1000  # More would make the page slow to open.


def audit_blocks(audit: Audit) -> Blocks:
    settings = audit.settings
    facts = [f"Attack on {audit.model}", audit.data, f"{settings.attack} search"]
    if "synonyms" in (audit.threats or settings.threat):
        facts.append(f"synonyms from {', '.join(settings.substitutes)}, {settings.preset} preset")
    yield Title(f"attack on {audit.model}", facts)
    yield _headline(audit)
    yield Section("scorecard", "", [_scorecard(audit), *_example_of_each_threat(audit)])
    yield Section("words", "", list(_words(audit)))
    if audit.total_queries:
        yield Text(f"Texts sent to the model: {audit.total_queries:,}")
    yield from _thresholds(audit)
    yield from notes(audit.notes)
    if audit.advice:
        yield Section("cure", "What to do", [Text(audit.advice), *_cure(audit)])
    yield from _rows_changed(audit)
    yield Section("figures", "Each text's worst case", [*_charts(audit), _outcomes(audit)])
    yield from _all_examples(audit)
    yield repeat_section(audit)


def _headline(audit: Audit) -> Headline:
    if audit.failures:
        failures = [f"Failed: {failure}" for failure in audit.failures]
        others = [sentence for sentence in audit.summary if sentence not in audit.failures]
        return Headline([*failures, *others], "failed", details=details(audit))
    if audit.trivial or any(threat.no_robustness for threat in audit.threats.values()):
        return Headline(audit.summary, "failed", details=details(audit))
    return Headline(audit.summary, "worse" if audit.counts.fooled else "neutral", details=details(audit))


def _name(threat: str) -> str:
    return "all together" if threat == ALL else threat


def _scorecard(audit: Audit) -> Table:
    measure = measure_of(audit)

    def held(interval: Interval) -> dict[str, Cell]:
        share = Cell(percent(interval.mean), share=interval.mean, strong=True)
        return {measure: share, _INTERVAL: Cell(span(interval))}

    rows = [(Cell("none"), held(audit.clean_interval) | _alarms(audit.false_alarms_interval))]
    for name, threat in audit.threats.items():
        cells = {measure: Cell("not tested", "nothing to change")}
        if threat.tested and threat.robust_interval:
            cells = held(threat.robust_interval) | _alarms(
                threat.false_alarms_interval, threat.false_alarms_at_random
            )
            cells[_EDITS] = _edits_needed(threat)
            if audit.baseline and name in audit.baseline.then:
                cells["baseline"] = Cell(percent(audit.baseline.then[name]))
        rows.append((Cell(_name(name), threat.budget, strong=True), cells))
    if len(audit.threats) != 1 and ALL not in audit.threats and audit.counts.tested:
        rows.append((Cell("worst case"), held(audit.robust_interval)))
    for name, share in audit.harmless_intervals.items():
        rows.append((Cell(f"harmless: {name}", "your own texts, unchanged"), _alarms(share)))
    headers = [measure, _INTERVAL, _ALARMS, _EDITS, "baseline"]
    headers = [one for one in headers if one in (_INTERVAL, _EDITS) or any(one in cells for _, cells in rows)]
    filled: list[Row] = [[name, *(cells.get(header, "") for header in headers)] for name, cells in rows]
    return Table(["threat", *headers], [*filled, *majority_row(_majority(audit))])


def _alarms(share: Interval | None, at_random: float | None = None) -> dict[str, Cell]:
    if share is None:
        return {}
    shows_random = at_random is not None and at_random > share.mean
    note = f"{percent(at_random or 0)} at random" if shows_random else span(share)
    return {_ALARMS: Cell(percent(share.mean), note)}


def _thresholds(audit: Audit) -> Blocks:
    if len(audit.thresholds) < 2:
        return
    headers = ["threshold", _ALARMS, *(f"on {name}" for name in audit.harmless), "recall", "under attack"]
    key = (
        "The attack aimed at this audit's threshold only. Its examples also pass any higher one, and say "
        "nothing of a lower one. To audit another, give it as --threshold."
    )
    blocks: list[Block] = [Table(headers, list(map(_at_threshold, audit.thresholds))), Text(key, "soft")]
    yield Section("thresholds", "Choose a threshold", blocks)


def _at_threshold(row: AtThreshold) -> Row:
    shares = map(percent, [row.false_alarms, *row.harmless.values(), row.recall])
    if row.searched:
        threshold = Cell(f"{row.threshold:.4g} (this audit)", strong=True)
        return [threshold, *shares, Cell(percent(row.robust_recall or 0), strong=True)]
    bound = "not searched" if row.robust_recall is None else f"at most {percent(row.robust_recall)}"
    return [str(row.threshold), *shares, bound]


def _majority(audit: Audit) -> float | None:
    return audit.majority_accuracy if measure_of(audit) == "accuracy" else None


def _edits_needed(threat: ThreatFigures) -> Cell:
    if threat.no_robustness:
        return Cell("no robustness", strong=True)
    if threat.immune:
        return Cell("immune")
    if threat.mean_edits is None:
        return Cell("", "none found")
    return Cell(f"{threat.mean_edits:.1f}")


def _example_of_each_threat(audit: Audit) -> Blocks:
    for name, threat in audit.threats.items():
        if threat.example and threat.example.threat == name:
            yield Example(_name(name), threat.example.original, threat.example.edits, short=True)
    key = (
        "An edit changes one word or adds one passage. A character that shows nothing is spelt out, as in "
        "⟨200B⟩."
    )
    if any(threat.immune for threat in audit.threats.values()):
        key += " Immune means that the threat provably cannot fool the model, on any text."
    if any(threat.false_alarms is not None for threat in audit.threats.values()):
        key += (
            f" Under a threat, a false alarm is a harmless text that is flagged in each of up to {VERSIONS} "
            "versions, since an attacker too needs only one to pass. At random means in the first of them."
        )
    yield Text(key, "soft", detail=True)


def _words(audit: Audit) -> Blocks:
    if audit.leans_on:
        yield Text(f"The model leans most on: {', '.join(one.word for one in audit.leans_on[:10])}")
        counts = ", ".join(f"{one.word} ({one.texts:,})" for one in audit.leans_on)
        yield Text(
            f"Texts in which a word is among the three that matter most: {counts}", "soft", detail=True
        )
    elif swaps := [_swap(one) for one in audit.swaps if one.word]:
        yield Text(f"Swaps used most: {', '.join(swaps[:_WORDS_PRINTED])}")
        if rarer := swaps[_WORDS_PRINTED:]:
            yield Text(f"Then: {', '.join(rarer)}", "soft", detail=True)
        yield Text(
            f"On average {percent(audit.mean_changed or 0)} of words changed, with "
            f"{audit.mean_queries:,.0f} queries a text.",
            detail=True,
        )


def _swap(swap: Swap) -> str:
    old, new = (
        text if len(text) <= _LONGEST_SWAP else f"{text[:_LONGEST_SWAP]}…"
        for text in (swap.word, visible(swap.substitute))
    )
    return f"{old} ⇒ {new} ({swap.uses})"


def _cure(audit: Audit) -> Blocks:
    if audit.cure:
        yield Text(audit.cure, "code")
        yield Text("Give it your training data, and keep the audited rows out of that.", "soft", detail=True)


def _rows_changed(audit: Audit) -> Blocks:
    if (change := audit.baseline) is None or not (change.worse or change.fixed):
        return
    lists = [
        Text(f"{title}: {', '.join(map(str, rows[:_ROWS_LISTED]))}{'…' if rows[_ROWS_LISTED:] else ''}")
        for title, rows in (("Rows that got worse", change.worse), ("Rows that were fixed", change.fixed))
        if rows
    ]
    yield Section("baseline", f"Against {change.audit}", lists, detail=True)


def _charts(audit: Audit) -> Blocks:
    measure = measure_of(audit).capitalize()
    for axis, curve, condition in (
        (Axis("Edits", "count"), audit.by_edits, "with at most that many edits"),
        (Axis("Queries", "log"), audit.by_queries[1:], "that took at most that many queries"),
    ):
        left = Series([(point.limit, point.accuracy) for point in curve], ORANGE, mark="speck")
        caption = f"{measure} if only the examples {condition} count."
        yield Chart(caption, axis, share_axis(measure), [left, *majority_line(_majority(audit))])


def _outcomes(audit: Audit) -> Table:
    """Count the texts by outcome. The terminal shows that only if the model left some unanswered."""
    counts = {
        "Wrong before any edit": audit.counts.wrong,
        "Fooled": audit.counts.fooled,
        "Attacked and still right": audit.counts.robust,
        "Right, with nothing to change": audit.counts.unchangeable,
        **{f"Skipped: {reason}": count for reason, count in audit.skipped.items()},
    }
    rows = [[outcome, f"{count:,}"] for outcome, count in counts.items()]
    return Table(["outcome", "texts"], rows, detail=not unanswered(audit))


def _all_examples(audit: Audit) -> Blocks:
    """List the examples with the fewest changes first, the threats taking turns."""
    if not audit.examples:
        return
    by_threat = defaultdict(list)
    for example in sorted(audit.examples, key=lambda example: (len(example.edits), example.words)):
        by_threat[example.threat].append(example)
    listed = list(filter(None, chain(*zip_longest(*by_threat.values()))))[:_EXAMPLES_LISTED]
    first = f"These are the first {len(listed):,}; " if len(listed) < len(audit.examples) else ""
    introduction = Text(
        "Fewest changes first. Each was given to the model again, whole. "
        f"{first}examples.csv and examples.jsonl, beside this page, have all {len(audit.examples):,}.",
        "soft",
    )
    blocks: list[Block] = [introduction, *map(_card, listed)]
    yield Section("examples", "Texts that fool the model", blocks, "searchable", detail=True, long=True)


def _card(example: AdversarialExample) -> Example:
    size = f"{counted(len(example.edits), 'edit')} in {example.words:,} words"
    caption = f"{example.threat} · row {example.row} · {size} · {example.queries:,} queries"
    title = f"{example.before.shown} ⇒ {example.after.shown}"
    if max(len(example.original), len(visible(example.adversarial))) <= _LONGEST_CARD:
        return Example(title, example.original, example.edits, caption)
    caption += f" · shortened from {len(example.adversarial):,} characters"
    return Example(title, example.original, example.edits, caption, short=True)
