"""Certificates in plain sentences, and their reports."""

from unhorse.models.certificates.results import (
    Certification,
    EditCertification,
    Guarantee,
    PaddingCertification,
)
from unhorse.report.blocks import Block, Blocks, Headline, Section, Text, Title, notes, repeat_section
from unhorse.report.charts import BLUE, ORANGE, Axis, Chart, Series, horizontal
from unhorse.report.tables import Table, table_of_columns
from unhorse.stats.blocks import majority_line, majority_row, share_axis
from unhorse.stats.metrics import percent
from unhorse.stats.sentences import counted, majority_sentence, span, triviality_notes


def summarise_edits(result: EditCertification) -> list[str]:
    words = "1 word is" if result.edits == 1 else f"{result.edits:,} words are"
    within = span(result.certified_interval)
    sentences = [
        f"On {percent(result.certified_accuracy)} of {result.rows:,} texts, the model provably stays right "
        f"whichever {words} replaced, inserted or deleted (95% interval {within}).",
        "A word is any string without whitespace.",
    ]
    if result.median_radius:
        sentences[-1] += (
            f" At least half of the texts are certified to {counted(result.median_radius, 'edit')}."
        )
    if result.threshold is not None:
        sentences.append(
            f"This holds for decisions at the model's own threshold, {result.threshold:.4g}, and not for "
            "its likeliest class."
        )
    if result.majority_accuracy is not None:
        sentences.append(f"{majority_sentence(result.majority_accuracy)} No edit would change that.")
    return [*triviality_notes(result.trivial), *sentences]


def summarise_padding(result: PaddingCertification) -> list[str]:
    within = span(result.certified_interval)
    sentences = [
        f"Of {result.rows:,} texts that are not {result.target!r}, {percent(result.certified_accuracy)} "
        f"provably stay caught, whatever is added before or after them (95% interval {within}).",
        "Changes inside a text are not covered.",
    ]
    at = "" if result.threshold is None else f" at the threshold {result.threshold:.4g}"
    if alarms := result.false_alarms_interval:
        sentences.append(
            f"False alarms{at}: {percent(alarms.mean)} (95% interval {span(alarms)}). The price is that "
            "they can only rise as a harmless text grows."
        )
    else:
        sentences.append(
            f"False alarms{at} were not measured: that needs rows of {result.target!r}. Catching every text "
            "would certify 100%."
        )
    return [*triviality_notes(result.trivial), *sentences]


def swaps_blocks(result: Certification) -> Blocks:
    trivial = triviality_notes(result.trivial)
    proof = (
        f"On {percent(result.certified_accuracy)} of {result.rows:,} texts, the model provably stays right "
        f"under any swaps from {', '.join(result.substitutes)} ({result.preset} preset)."
    )
    if result.unchangeable:
        certified = len(result.certified_rows)
        proof += f" Of those {certified:,} texts, {result.unchangeable:,} have no word that may change."
    yield Headline([*trivial, proof], "failed" if trivial else "neutral")
    shares = {"clean": result.clean_interval, "certified": result.certified_interval}
    rows = [[name, percent(share.mean), span(share)] for name, share in shares.items()]
    yield Table(["", "accuracy", "95% interval"], [*rows, *majority_row(result.majority_accuracy)])
    yield Text(
        "Accuracy under those swaps lies between clean and certified. Other substitutes are not covered."
    )
    yield from notes(note for note in result.notes if note not in trivial)


def edits_blocks(result: EditCertification) -> Blocks:
    certified = {one.edits: one.certified_accuracy for one in result.by_edits}
    attacked = {
        one.edits: one.attacked_accuracy for one in result.by_edits if one.attacked_accuracy is not None
    }
    series = [
        Series(list(attacked.items()), ORANGE, "Under attack" if attacked else "", "dashed", "ring"),
        Series(list(certified.items()), BLUE, "Certified", mark="dot"),
        *majority_line(result.majority_accuracy),
    ]
    caption = (
        "An edit replaces, inserts or deletes a word. No attacker can push accuracy below the certified "
        "line. The attack, which may use any words, reached the rings. Where they lie on it, the proof is "
        "exact."
    )
    chart = Chart(caption, Axis("Word edits", "count"), share_axis("Accuracy"), series)
    columns = {
        title: {str(edits): percent(share) for edits, share in shares.items()}
        for title, shares in (("certified accuracy", certified), ("under attack", attacked))
    }
    table = table_of_columns("edits", {str(edits): f"{edits:,}" for edits in certified}, columns)
    return _guarantee_blocks(result, [chart, table])


def padding_blocks(result: PaddingCertification) -> Blocks:
    if not result.by_length:
        return _guarantee_blocks(result, [])
    single = [(one.characters, one.rate) for one in result.by_length if one.joined == 1]
    joined = [(one.characters, one.rate) for one in result.by_length if one.joined > 1]
    series = [
        horizontal(0, line="none"),
        Series(single, BLUE, "As they are", mark="dot"),
        Series(joined, ORANGE, "Several joined", "dashed", "dot"),
    ]
    caption = "The price of the guarantee: false alarms against the length of harmless texts."
    length = Axis("Characters in a harmless text", "log")
    rows = []
    for one in result.by_length:
        name = "as they are" if one.joined == 1 else f"{one.joined} joined"
        rows.append([name, f"{one.characters:,}", f"{one.texts:,}", percent(one.rate)])
    table = Table(["harmless texts", "median characters", "texts", "false alarms"], rows)
    return _guarantee_blocks(result, [Chart(caption, length, Axis("False alarms", "percent"), series), table])


def _guarantee_blocks(result: Guarantee, figures: list[Block]) -> Blocks:
    yield Title(f"certificate for {result.model}", [f"Certificate for {result.model}", result.data])
    yield Headline(result.summary, "failed" if result.trivial else "neutral")
    yield Section("figures", "", figures)
    yield from notes(result.notes)
    yield repeat_section(result)
