"""How the names of classes are written, ordered and matched, in labels and in a model's answers."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

_WHOLE = re.compile(r"-?(0|[1-9]\d*)(\.0+)?")
_UNNAMED = re.compile(r"^LABEL_(?=\d+$)", re.IGNORECASE)  # Hugging Face's name for a class without one.


def class_name(value: object) -> str:
    """Spell a class so that 1, 1.0, "1" and True are one."""
    name = str(value).strip()
    name = {"true": "1", "false": "0"}.get(name.lower(), name)
    return name.partition(".")[0] if _WHOLE.fullmatch(name) else name


def are_numbers(names: Iterable[str]) -> bool:
    """Say whether the classes have only numbers for names, such as 0 or LABEL_0."""
    return all(_WHOLE.fullmatch(_UNNAMED.sub("", name)) for name in names)


def sorted_classes(names: Iterable[str]) -> list[str]:
    """Sort classes as scikit-learn does: by value if they are all whole numbers."""
    distinct = sorted(set(names))
    return sorted(distinct, key=float) if all(map(_WHOLE.fullmatch, distinct)) else distinct


def class_numbers(names: Sequence[str], classes: Sequence[str]) -> list[int | None]:
    """Find each name among the classes: exactly or else, if only one fits, in another case or spelling."""
    found: dict[str, int] = {}
    for spell in (str, str.casefold, class_name, lambda name: _UNNAMED.sub("", name)):
        if not (lacking := [name for name in names if name not in found]):
            break
        spellings = list(map(spell, classes))
        counts = Counter(spellings)
        places = {spelling: at for at, spelling in enumerate(spellings) if counts[spelling] == 1}
        found |= {name: places[spell(name)] for name in lacking if spell(name) in places}
    return [found.get(name) for name in names]


def class_number(name: str, classes: Sequence[str], *, by_number: bool = False) -> int | None:
    """Find one class by its name or, with `by_number`, by its place from 0."""
    (number,) = class_numbers([name], classes)
    if number is None and by_number and name.isdecimal() and int(name) < len(classes):
        return int(name)
    return number
