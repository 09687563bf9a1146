"""The text and label columns, which are guessed when they are obvious and asked for otherwise."""

from collections.abc import Callable, Sequence

from unhorse.data.labels import ONE_LABEL
from unhorse.data.readers.tables import IN_MEMORY, Table
from unhorse.errors import UnhorseError

# In each pair, the first name outranks the others.
_NAMES = {
    "text": ("text", "review sentence content message body comment tweet document question sms texts"),
    "label": ("label", "class category sentiment target polarity intent topic labels"),
}
SURE_NAMES = frozenset(best for best, _ in _NAMES.values())
KNOWN_NAMES = frozenset(name for best, others in _NAMES.values() for name in (best, *others.split()))


def plain_name(name: str) -> str:
    return name.strip().casefold()


def text_columns(table: Table, wanted: Sequence[str], label: str | None = None) -> list[int]:
    others = [i for i, name in enumerate(table.columns) if label and plain_name(name) == plain_name(label)]
    names: Sequence[str | None] = wanted or [None]
    return [_find(table, "text", name, others, _reads_as_text) for name in names]


def label_column(table: Table, wanted: str | None, texts: list[int]) -> int:
    index = _find(table, "label", wanted, texts, _reads_as_labels)
    if index in texts:
        raise UnhorseError(
            f"{table.columns[index]!r} cannot be both the text and the label. "
            "Give different columns as `--text-column` and `--label-column`."
        )
    return index


def group_column(table: Table, wanted: str, label: int) -> int:
    if (index := _find(table, "group", wanted, [], bool)) == label:
        raise UnhorseError(f"{wanted!r} holds the labels. Give another column as `--group-column`.")
    return index


def _find(
    table: Table, role: str, wanted: str | None, taken: list[int], fits: Callable[[list[object]], bool]
) -> int:
    listing = ", ".join(repr(name[:40]) for name in table.columns[:20])
    if wanted is not None:
        matches = [i for i, name in enumerate(table.columns) if name == wanted] or [
            i for i, name in enumerate(table.columns) if plain_name(name) == plain_name(wanted)
        ]
        if len(matches) != 1:
            problem = "several columns named" if matches else "no column"
            raise UnhorseError(
                f"{table.name} has {problem} {wanted!r}. Its columns are {listing}; "
                f"as `--{role}-column`, give a name that stands there once."
            )
        return matches[0]

    free = {i: plain_name(name) for i, name in enumerate(table.columns) if i not in taken}
    best, others = _NAMES[role]
    matches = [i for i, name in free.items() if name == best] or [
        i for i, name in free.items() if name in others.split()
    ]
    if not matches and len(table.columns) > 1:
        values = {i: [row[i] for row in table.rows if row[i] not in (None, "")] for i in free}
        # A nearly empty column holds remarks, or the ends of texts that ran on.
        matches = [i for i in free if 10 * len(values[i]) > len(table.rows) and fits(values[i])]
    if len(matches) != 1:
        fix = f"Name it with `--{role}-column`."
        if len(matches) > 1:
            fix += " For sentence pairs, name two columns." if role == "text" else f" {ONE_LABEL}"
        elif len(table.columns) == 1 and table.name == IN_MEMORY:
            fix = "Pass texts and labels together, as in (texts, labels)."
        elif len(table.columns) == 1:
            fix += " The first line must name the columns, separated by commas, tabs or semicolons."
        raise UnhorseError(f"{table.name}: cannot tell which column holds the {role}s, of {listing}. {fix}")
    return matches[0]


def _reads_as_text(values: list[object]) -> bool:
    """Return whether most values are distinct, and have several words or may be in an unspaced script."""
    texts = [value.strip() for value in values if isinstance(value, str)]
    wordy = sum((" " in text or not text.isascii()) and any(map(str.isalpha, text)) for text in texts)
    return 2 * wordy > len(values) and 2 * len(set(texts)) > len(values)


def _reads_as_labels(values: list[object]) -> bool:
    return 2 <= len({str(value) for value in values}) <= len(values) / 2
