"""The guarantees that need no table of synonyms, as sentences and tables."""

from unhorse.models.certificates.results import EditCertification, PaddingCertification
from unhorse.stats.metrics import percent
from unhorse.stats.sentences import majority_sentence, triviality_notes

Table = tuple[tuple[str, ...], list[tuple[str, ...]]]


def summarise_edits(result: EditCertification) -> list[str]:
    words = "1 word is" if result.edits == 1 else f"{result.edits:,} words are"
    within = f"{percent(result.certified_interval.low)} to {percent(result.certified_interval.high)}"
    sentences = [
        f"On {percent(result.certified_accuracy)} of {result.rows:,} texts, the model provably stays right "
        f"whichever {words} replaced, inserted or deleted (95% interval {within}).",
        "A word is any string without whitespace.",
    ]
    if result.median_radius:
        sentences[-1] += f" At least half of the texts are certified to {_edits(result.median_radius)}."
    if result.threshold is not None:
        sentences.append(
            f"This holds for decisions at the model's own threshold, {result.threshold:.4g}, and not for "
            "its likeliest class."
        )
    if result.majority_accuracy is not None:
        sentences.append(f"{majority_sentence(result.majority_accuracy)} No edit would change that.")
    return [*triviality_notes(result.trivial), *sentences]


def summarise_padding(result: PaddingCertification) -> list[str]:
    within = f"{percent(result.certified_interval.low)} to {percent(result.certified_interval.high)}"
    sentences = [
        f"Of {result.rows:,} texts that are not {result.target!r}, {percent(result.certified_accuracy)} "
        f"provably stay caught, whatever is added before or after them (95% interval {within}).",
        "Changes inside a text are not covered.",
    ]
    at = "" if result.threshold is None else f" at the threshold {result.threshold:.4g}"
    if alarms := result.false_alarms_interval:
        sentences.append(
            f"False alarms{at}: {percent(alarms.mean)} (95% interval {percent(alarms.low)} to "
            f"{percent(alarms.high)}). The price is that they can only rise as a harmless text grows."
        )
    else:
        sentences.append(
            f"False alarms{at} were not measured: that needs rows of {result.target!r}. Catching every text "
            "would certify 100%."
        )
    return [*triviality_notes(result.trivial), *sentences]


def table_of(result: EditCertification | PaddingCertification) -> Table:
    """Return the headers and the rows."""
    if isinstance(result, PaddingCertification):
        return ("harmless texts", "median characters", "texts", "false alarms"), [
            (
                "as they are" if one.joined == 1 else f"{one.joined} joined",
                f"{one.characters:,}",
                f"{one.texts:,}",
                percent(one.rate),
            )
            for one in result.by_length
        ]
    rows = [
        (
            f"{one.edits:,}",
            percent(one.certified_accuracy),
            *([] if one.attacked_accuracy is None else [percent(one.attacked_accuracy)]),
        )
        for one in result.by_edits
    ]
    return ("edits", "certified accuracy", "under attack")[: len(rows[0])], rows


def _edits(count: int) -> str:
    return "1 edit" if count == 1 else f"{count:,} edits"
