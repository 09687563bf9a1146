"""The hybrids of release 0.2, as today's network and tokenizer. Their weights stay as they are.

They read characters, and took an unknown word for the known one that was nearest in spelling. So that they
decide as they did, the tokenizer gets each real word of their language, with the row that it was taken for.
Disguises are left to a shield.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from typing import Any, cast

import numpy as np
from tokenizers import Regex, normalizers, pre_tokenizers

from unhorse.audit.scorer import Classifier
from unhorse.models.shielding import Shield
from unhorse.models.storage import Stored
from unhorse.shields.fitting import shield_from_words
from unhorse.shields.lexicon import Lexicon, lexicon_for
from unhorse.text.folding import LEET, lookalikes
from unhorse.text.pieces import CONTINUES, LONG_NUMBERS, word_pieces
from unhorse.text.tokenizer import SPECIAL, UNKNOWN, UNSPACED, Tokenizer

_MOST_DIGITS = 14
_FIRST_WORD = 2 + _MOST_DIGITS  # The rows before it are padding, any unknown word, and numbers by length.
_MIX = (0.5, 0.7)
_CHARACTERS_A_TOKEN = 4
_SIGNS = "*@$€¢|+"
_LETTER = rf"[\p{{L}}\p{{M}}\p{{N}}{_SIGNS}&&[^{UNSPACED}]]"
_SEPARATOR = rf"[\p{{P}}\p{{S}}&&[^{_SIGNS}!]]"
_WORD = rf"{_LETTER}+(?:!{_LETTER}+)*|(?!(?<={_LETTER}){_SEPARATOR}{_LETTER})\S"
_SHORTEST = 3
_MOST_REPAIRED = 12_000
_TYPO_COST = 4.0
_TELLING_WORDS = 400
_RUN = re.compile(r"(.)(?=\1)")


def is_migrated(config: Mapping[str, object]) -> bool:
    return config.get("model") == "hybrid" and config.get("format") in (1, 2)


def migrated(stored: Stored) -> Stored:
    """Return the files as they would be written today."""
    if not is_migrated(stored.config):
        return stored
    old, sizes = stored.weights, dict(stored.config["architecture"])
    known = old["words"].tobytes().decode().split()
    characters = stored.tokenizer.words
    folded = {one: characters[to] for one, to in zip(characters, old["plain"].tolist(), strict=True)}
    backend = stored.tokenizer.backend
    backend.normalizer = normalizers.Sequence([backend.normalizer, *_folding(folded)])
    backend.pre_tokenizer = pre_tokenizers.Split(Regex(_WORD), "removed", invert=True)
    real = " ".join(lexicon_of(tuple(known[:_TELLING_WORDS])).frequencies)
    rows = _rows(
        tuple(known),
        tuple(old["speller.rarity"].tolist()),
        backend.normalizer.normalize_str(real),
        tuple(np.abs(old["linear.words"][:, :-1]).sum(1).tolist()),
    )
    backend.model = word_pieces(list(rows))
    weights = {
        name: one for name, one in old.items() if name.split(".")[0] not in ("words", "plain", "speller")
    }
    weights["rows"] = np.array(list(rows.values()), np.int32).T.copy()
    del sizes["characters"], sizes["word_slots"]
    sizes |= {"tokens": sizes["words"], "mix": _MIX, "counts_repeats": True}
    length = max(1, stored.config["max_length"] // _CHARACTERS_A_TOKEN)
    config = {**stored.config, "architecture": sizes, "max_length": length}
    return replace(stored, config=config, weights=weights, tokenizer=Tokenizer(backend))


def with_any_shield(model: Any) -> Classifier:
    """Put a shield in front of a migrated hybrid, at its own threshold. Any other model stays as it is."""
    config = model.folder and model.folder / "config.json"
    if not config or not is_migrated(json.loads(config.read_bytes())):
        return cast(Classifier, model)
    known = tuple(model.tokenizer.known.values())
    shield = shield_from_words(
        model, model.task, lexicon_of(known[:_TELLING_WORDS]), known, model.target, 2 * model.max_length
    )
    return Shield.of(
        replace(
            shield, threshold=model.threshold, bare_threshold=model.threshold, false_alarms=model.false_alarms
        )
    )


def _folding(folded: dict[str, str]) -> Iterator[normalizers.Normalizer]:
    changed = sorted((to, one) for one, to in folded.items() if to not in (one, one.lower()))
    for to, pairs in groupby(changed, lambda pair: pair[0]):
        yield normalizers.Replace(Regex(f"[{re.escape(''.join(one for _, one in pairs))}]"), to)
    yield normalizers.Lowercase()
    yield normalizers.Replace(Regex(LONG_NUMBERS), "0")


@lru_cache(1)
def lexicon_of(known: tuple[str, ...]) -> Lexicon:
    """Return the lexicon for the language of a vocabulary, whose first words are the commonest."""
    return lexicon_for([" ".join(known[start : start + 20]) for start in range(0, len(known), 20)], [])


@lru_cache(1)  # A retraining opens its start several times.
def _rows(
    known: Sequence[str], rarity: Sequence[float], real: str, sizes: Sequence[float]
) -> dict[str, tuple[int, int]]:
    """Return each piece's row where it ends its word, and where more follows. `sizes` ranks the rows."""
    speller = _Speller(known, rarity)
    own = {word: (row, row) for word, row in (SPECIAL | speller.rows).items()}
    rows = own | {CONTINUES + word: pair for word, pair in own.items() if len(word) >= _SHORTEST}
    for digits in range(1, 60):
        numbers = ["0" * digits] if digits > 2 else [f"{number:0{digits}}" for number in range(10**digits)]
        rows = dict.fromkeys(numbers, (1 + min(digits, _MOST_DIGITS),) * 2) | rows
    found = {word: speller.nearest(word) for word in real.split() if word not in rows}
    for word in sorted(found, key=len):
        first, *others = found[word]
        cut = next((cut for cut in range(len(word) - 1, 0, -1) if word[:cut] in rows), 0)
        pieces = rows.get(word[:cut], [0, 0])[1], rows.get(CONTINUES + word[cut:], [0])[0]
        if pieces != (first, *others):
            rows[word] = max(found[word], key=sizes.__getitem__), first
    return {word: rows[word] for word in [*SPECIAL, *rows]}


class _Speller:
    """Finds the known words that an unknown real one was taken for."""

    def __init__(self, known: Sequence[str], rarity: Sequence[float]) -> None:
        self.rows, self.rarity = {word: row for row, word in enumerate(known, _FIRST_WORD)}, rarity
        self.letters = str.maketrans(LEET | lookalikes())
        last_first = list(reversed(self.rows.items()))  # An earlier word wins.
        self.loose = {self._loose(word): row for word, row in last_first}
        repaired = [(word, row) for word, row in last_first if len(word) >= _SHORTEST and word.isalpha()]
        self.slips = {
            self._loose(one): row for word, row in repaired[-_MOST_REPAIRED:] for one in _slips(word)
        }

    def _loose(self, word: str) -> str:
        return _RUN.sub("", word.translate(self.letters))

    def nearest(self, word: str) -> tuple[int, ...]:
        word, loose = self._loose(word), self.loose.get
        if whole := loose(word):
            return (whole,)
        places = range(len(word))
        near = [
            self.slips.get(word),
            *(
                loose(word[:at] + word[at + 1 + (word[at - 1 : at] == word[at + 1 : at + 2]) :])
                for at in places
            ),
            *(self.slips.get(f"{word[:at]}*{word[at + 1 :]}") for at in places),
        ]
        mended = min(filter(None, near), default=0)
        heads, tails = [loose(word[:at], 0) for at in places], [loose(word[at:], 0) for at in places]
        halves = [
            (int(self.rarity[head] + self.rarity[tail]), head, tail)
            for head, tail in zip(heads, tails, strict=True)
            if head and tail
        ]
        if halves and (not mended or min(halves)[0] < self.rarity[mended] + _TYPO_COST):
            return min(halves)[1:]
        head, tail = (
            next(filter(None, ends), 0) for ends in (heads[: _SHORTEST - 1 : -1], tails[1 : 1 - _SHORTEST])
        )
        return (mended,) if mended else tuple(filter(None, (head, tail))) or (UNKNOWN,)


def _slips(word: str) -> list[str]:
    """Return the word with each one letter left out, starred to match any, or swapped with the next."""
    swapped = [word[:at] + word[at + 1] + word[at] + word[at + 2 :] for at in range(len(word) - 1)]
    return [word[:at] + sign + word[at + 1 :] for sign in ("", "*") for at in range(len(word))] + swapped
