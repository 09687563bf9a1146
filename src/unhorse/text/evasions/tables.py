"""Look-alike letters, spellings and homophones. scripts/derive_evasions.py makes the tables; see NOTICE."""

import gzip
import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files


@dataclass(frozen=True)
class Tables:
    twins: dict[str, str]
    """The letters of other scripts that most fonts draw just like each letter."""
    near_twins: dict[str, str]
    """The letters that a reader takes for each letter, although they look a little different."""
    accented: dict[str, str]
    """Each letter's forms with one accent or stroke."""
    alphabets: list[dict[int, str]]
    """The fancy alphabets, such as bold and circled, as tables for `str.translate`."""
    small_capitals: dict[int, str]
    """The one of them that Unicode's normal forms leave as it is."""
    rare_alphabets: list[dict[int, str]]
    """Those that only a whole word is written in, such as flags and parenthesised letters."""
    homophones: dict[str, str]
    """The common Chinese characters that sound just like each one."""
    common_words: frozenset[str]
    """English words in lower case, which a disguise must not spell by accident."""
    other_spelling: dict[str, str]
    """The British spelling of each American one, and the reverse."""


@cache
def tables() -> Tables:
    stored = json.loads(gzip.decompress(files(__package__).joinpath("tables.json.gz").read_bytes()))
    return Tables(
        twins=stored["twins"],
        near_twins=stored["near_twins"],
        accented=stored["accented"],
        alphabets=[str.maketrans(alphabet) for alphabet in stored["alphabets"].values()],
        small_capitals=str.maketrans(stored["alphabets"]["small capitals"]),
        rare_alphabets=[str.maketrans(alphabet) for alphabet in stored["rare_alphabets"].values()],
        homophones={one: group.replace(one, "") for group in stored["homophones"] for one in group},
        common_words=frozenset(stored["common_words"]),
        other_spelling=stored["british"] | {new: old for old, new in stored["british"].items()},
    )
