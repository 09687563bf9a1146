"""What `certify` returns, with its sentences and its reports."""

from abc import abstractmethod
from pathlib import Path

from pydantic import Field

from unhorse.report.blocks import Block, Blocks, Headline, Section, Text, Title, notes, repeat_section
from unhorse.report.charts import BLUE, ORANGE, Axis, Chart, Series, horizontal
from unhorse.report.result import Result
from unhorse.report.tables import Table, table_of_columns
from unhorse.results import Interval, Noted, Provenance, Record, Triviality
from unhorse.stats.blocks import majority_line, majority_row, share_axis
from unhorse.stats.metrics import percent
from unhorse.stats.sentences import counted, majority_sentence, span, triviality_notes


class Certification(Result, Noted):
    clean_accuracy: float
    """The share of the rows that the model gets right before any edit."""
    certified_accuracy: float
    """The share of the rows that provably stay right."""
    clean_interval: Interval
    """The 95% interval of `clean_accuracy`."""
    certified_interval: Interval
    """The 95% interval of `certified_accuracy`."""
    rows: int
    """The number of rows that a proof was tried on."""
    certified_rows: list[int]
    """Their places among the data's rows, counted from 1."""
    substitutes: list[str]
    """The sources of the swaps that the proof covers."""
    preset: str
    """The preset whose rules limit those swaps."""
    majority_accuracy: float | None = None
    """What always predicting the majority class scores on those rows, and could be certified for."""
    trivial: Triviality | None = None
    """Why the model shows no skill, if it shows none."""
    unchangeable: int = 0
    """Certified texts in which no word has a substitute, so that there was nothing to prove."""

    def blocks(self, out: Path | None) -> Blocks:
        trivial = triviality_notes(self.trivial)
        proof = (
            f"On {percent(self.certified_accuracy)} of {self.rows:,} texts, the model provably stays right "
            f"under any swaps from {', '.join(self.substitutes)} ({self.preset} preset)."
        )
        if self.unchangeable:
            certified = len(self.certified_rows)
            proof += f" Of those {certified:,} texts, {self.unchangeable:,} have no word that may change."
        yield Headline([*trivial, proof], "failed" if trivial else "neutral")
        shares = {"clean": self.clean_interval, "certified": self.certified_interval}
        rows = [[name, percent(share.mean), span(share)] for name, share in shares.items()]
        yield Table(["", "accuracy", "95% interval"], [*rows, *majority_row(self.majority_accuracy)])
        yield Text(
            "Accuracy under those swaps lies between clean and certified. Other substitutes are not covered."
        )
        yield from notes(note for note in self.notes if note not in trivial)


class Guarantee(Certification, Provenance):
    """A certificate that holds whatever words the attacker knows, so it has no substitutes and no preset."""

    substitutes: list[str] = Field(default=[], exclude=True)
    preset: str = Field(default="", exclude=True)
    unchangeable: int = Field(default=0, exclude=True)
    summary: list[str] = Field(default=[])
    """The findings in sentences, the main one first."""
    model: str
    """The model's name, as it was given."""
    data: str
    """The data's name."""

    @abstractmethod
    def _sentences(self) -> list[str]: ...

    @abstractmethod
    def _figures(self) -> list[Block]: ...

    def with_summary(self) -> Certification:
        return self.model_copy(update={"summary": [*triviality_notes(self.trivial), *self._sentences()]})

    def blocks(self, out: Path | None) -> Blocks:
        yield Title(f"certificate for {self.model}", [f"Certificate for {self.model}", self.data])
        yield Headline(self.summary, "failed" if self.trivial else "neutral")
        yield Section("figures", "", self._figures())
        yield from notes(self.notes)
        yield repeat_section(self)


class AfterEdits(Record):
    edits: int
    """The number of word edits."""
    certified_accuracy: float
    """The share of the rows that provably stay right under so many."""
    attacked_accuracy: float | None
    """What an attack with any words leaves. It is measured only for a report."""


class EditCertification(Guarantee):
    edits: int
    """The number of word edits that `certified_accuracy` is for."""
    median_radius: int | None
    """The most edits to which at least half of all the texts are certified, if half are right at all."""
    by_edits: list[AfterEdits]
    """The figures for each number of edits, from none."""
    threshold: float | None = None
    """The model's own threshold, if it has one. The proof is about the decisions that it makes."""

    def _sentences(self) -> list[str]:
        words = "1 word is" if self.edits == 1 else f"{self.edits:,} words are"
        within = span(self.certified_interval)
        sentences = [
            f"On {percent(self.certified_accuracy)} of {self.rows:,} texts, the model provably stays right "
            f"whichever {words} replaced, inserted or deleted (95% interval {within}).",
            "A word is any string without whitespace.",
        ]
        if self.median_radius:
            radius = counted(self.median_radius, "edit")
            sentences[-1] += f" At least half of the texts are certified to {radius}."
        if self.threshold is not None:
            sentences.append(
                f"This holds for decisions at the model's own threshold, {self.threshold:.4g}, and not for "
                "its likeliest class."
            )
        if self.majority_accuracy is not None:
            sentences.append(f"{majority_sentence(self.majority_accuracy)} No edit would change that.")
        return sentences

    def _figures(self) -> list[Block]:
        certified = {one.edits: one.certified_accuracy for one in self.by_edits}
        attacked = {
            one.edits: one.attacked_accuracy for one in self.by_edits if one.attacked_accuracy is not None
        }
        series = [
            Series(list(attacked.items()), ORANGE, "Under attack" if attacked else "", "dashed", "ring"),
            Series(list(certified.items()), BLUE, "Certified", mark="dot"),
            *majority_line(self.majority_accuracy),
        ]
        caption = (
            "An edit replaces, inserts or deletes a word. No attacker can push accuracy below the certified "
            "line. The attack, which may use any words, reached the rings. Where they lie on it, the proof "
            "is exact."
        )
        columns = {
            title: {str(edits): percent(share) for edits, share in shares.items()}
            for title, shares in (("certified accuracy", certified), ("under attack", attacked))
        }
        return [
            Chart(caption, Axis("Word edits", "count"), share_axis("Accuracy"), series),
            table_of_columns("edits", {str(edits): f"{edits:,}" for edits in certified}, columns),
        ]


class FalseAlarms(Record):
    joined: int
    """The number of harmless rows that each text is made of."""
    characters: int
    """The texts' median length."""
    texts: int
    """The number of texts."""
    rate: float
    """The share of them that is flagged."""


class PaddingCertification(Guarantee):
    """Its rows are the harmful ones, and its accuracies are recalls."""

    target: str
    """The harmless class."""
    threshold: float | None
    """The score from which a text counts as caught, if there is one."""
    false_alarms: float | None
    """The share of the harmless rows that is flagged, if there are any."""
    false_alarms_interval: Interval | None
    """The 95% interval of `false_alarms`."""
    by_length: list[FalseAlarms]
    """The false alarms on ever longer harmless texts."""

    def _sentences(self) -> list[str]:
        proof = (
            f"Of {self.rows:,} texts that are not {self.target!r}, {percent(self.certified_accuracy)} "
            "provably stay caught, whatever is added before or after them "
            f"(95% interval {span(self.certified_interval)})."
        )
        at = "" if self.threshold is None else f" at the threshold {self.threshold:.4g}"
        if alarms := self.false_alarms_interval:
            price = (
                f"False alarms{at}: {percent(alarms.mean)} (95% interval {span(alarms)}). The price is that "
                "they can only rise as a harmless text grows."
            )
        else:
            price = (
                f"False alarms{at} were not measured: that needs rows of {self.target!r}. Catching every "
                "text would certify 100%."
            )
        return [proof, "Changes inside a text are not covered.", price]

    def _figures(self) -> list[Block]:
        if not self.by_length:
            return []
        single = [(one.characters, one.rate) for one in self.by_length if one.joined == 1]
        joined = [(one.characters, one.rate) for one in self.by_length if one.joined > 1]
        series = [
            horizontal(0, line="none"),
            Series(single, BLUE, "As they are", mark="dot"),
            Series(joined, ORANGE, "Several joined", "dashed", "dot"),
        ]
        caption = "The price of the guarantee: false alarms against the length of harmless texts."
        length = Axis("Characters in a harmless text", "log")
        rows = []
        for one in self.by_length:
            name = "as they are" if one.joined == 1 else f"{one.joined} joined"
            rows.append([name, f"{one.characters:,}", f"{one.texts:,}", percent(one.rate)])
        return [
            Chart(caption, length, Axis("False alarms", "percent"), series),
            Table(["harmless texts", "median characters", "texts", "false alarms"], rows),
        ]
