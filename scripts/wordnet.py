"""A reader of WordNet 3.0's database files."""

from collections import Counter
from dataclasses import dataclass

FILES = {"n": "noun", "v": "verb", "a": "adj", "r": "adv"}
_POS_OF_SENSE_KEY = dict(zip("12345", "nvara", strict=True))


@dataclass(frozen=True)
class Synset:
    words: list[str]
    pointers: list[tuple[str, tuple[str, str]]]
    satellite: bool

    def linked(self, symbol):
        return [key for found, key in self.pointers if found == symbol]


class WordNet:
    """Synsets by (part of speech, offset), each lemma's senses from the commonest, and SemCor's counts."""

    def __init__(self, folder):
        self.synsets, self.senses, self.counts = {}, {}, Counter()
        for pos, name in FILES.items():
            for fields in _rows(folder / f"data.{name}"):
                self.synsets[pos, fields[0]] = _synset(fields)
            for fields in _rows(folder / f"index.{name}"):
                self.senses[fields[0], pos] = [(pos, offset) for offset in fields[-int(fields[2]) :]]
        for key, number, count in _rows(folder / "cntlist.rev"):
            lemma, rest = key.split("%")
            senses = self.senses.get((lemma, _POS_OF_SENSE_KEY[rest[0]]), [])
            if int(number) <= len(senses):
                self.counts[lemma, senses[int(number) - 1]] = int(count)


def _rows(path):
    for line in path.read_text().splitlines():
        if not line.startswith(" "):
            yield line.partition(" | ")[0].split()


def _synset(fields):
    end = 4 + 2 * int(fields[3], 16)
    words, stop = [word.partition("(")[0] for word in fields[4:end:2]], end + 1 + 4 * int(fields[end])
    pointers = [
        (fields[i], (fields[i + 2].replace("s", "a"), fields[i + 1])) for i in range(end + 1, stop, 4)
    ]
    return Synset(words, pointers, fields[2] == "s")
