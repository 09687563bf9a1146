"""Finds a label of the data among a model's classes."""


def class_number(name: str, classes: list[str], *, by_number: bool = False) -> int | None:
    """Find a class by its name in any case, or as Hugging Face names a class that nobody has named."""
    for spelling in (str, str.casefold):
        spelt = [spelling(known) for known in classes]
        for wanted in (spelling(name), spelling(f"LABEL_{name}")):
            if spelt.count(wanted) == 1:
                return spelt.index(wanted)
    return int(name) if by_number and name.isdecimal() and int(name) < len(classes) else None
