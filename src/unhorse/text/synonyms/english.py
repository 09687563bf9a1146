"""What the constraints know of English. scripts/derive_english.py makes the tables, from WordNet."""

import gzip
import json
import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


NEGATIONS = word_set(
    "no not never none nothing nobody nowhere neither nor cannot without non hardly barely scarcely seldom "
    "rarely dont doesnt didnt isnt wasnt arent werent cant couldnt wont wouldnt shouldnt hasnt havent aint"
)
NUMBERS = word_set(
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred thousand "
    "million billion hundreds thousands millions billions dozen dozens half once twice first second third "
    "fourth fifth sixth seventh eighth ninth tenth"
)
# These are articles, pronouns, prepositions, conjunctions and auxiliaries.
STOP_WORDS = word_set(
    "a an the this that these those some any each all both such other own same i me my myself we us our ours "
    "ourselves you your yours yourself he him his himself she her hers herself it its itself they them their "
    "theirs themselves what which who whom whose when where why how there here about above after against at "
    "before below between by down during for from in into of off on out over through to under until up with "
    "and but or if because as while so than then no nor not am is are was were be been being have has had "
    "having do does did doing can could will would shall should may might must"
)
_DETERMINERS = word_set("a an the this these those my your his its our their every another some no")
_BEFORE_ADJECTIVE = _DETERMINERS | word_set("very so too quite pretty rather is was are were be been it's")
_BEFORE_VERB = word_set("i you we they he she who to will would can could should must might don't didn't n't")
_SILENT_H = ("hour", "honest", "honor", "honour", "heir")
_CONSONANT_SOUND = ("eu", "one", "once", "uni", "use", "usu", "uti", "uto", "ubi", "ura", "unan")
CLITICS = word_set("s re ve ll d m t em")
# WordNet lists these as plain adjectives and adverbs, but each has a grammar of its own.
_IRREGULAR = {"best": "JJS", "worst": "JJS", "better": "JJR", "worse": "JJR"}
FUNCTION_WORDS = CLITICS | word_set(
    "able again ago almost already also anyway away back else enough even ever every far few fewer however "
    "instead just last least less like little many more most much next now only quite several since still "
    "though too very well worth yet"
)
APOSTROPHES = "'’‘`´"
_APOSTROPHE = f"[{APOSTROPHES}]"
_AFTER_APOSTROPHE = re.compile(rf"{_APOSTROPHE} ?$")
_NEGATED = re.compile(rf"( n ?|(?<=n) ?){_APOSTROPHE} ?t\b", re.IGNORECASE)


@dataclass(frozen=True)
class English:
    synonyms: dict[str, list[str]]
    """Each word's synonyms in every sense, inflected like the word."""
    close_synonyms: dict[str, dict[str, list[str]]]
    """The synonyms in common senses, by part of speech. Under "any" are the forms that have only one."""
    tags: dict[str, str]
    """Each form's likeliest Penn Treebank tag."""
    poles: dict[str, list[int]]
    """Two words are opposites if two of their numbers here differ only in the last bit."""
    phrases: frozenset[str]

    def close_to(self, word: str, before: str, after: str) -> list[str]:
        """Return close synonyms. A word of several parts of speech has none unless `before` tells which."""
        if self.tags.get(word) == self.tags.get(after, "")[:2] == "NN" and after not in STOP_WORDS:
            return []  # It is the first half of a compound, such as "film student".
        possible = {
            "any": before not in _BEFORE_VERB or self.tags.get(word) != "NN",
            "v": before in _BEFORE_VERB,
            "a": before in _BEFORE_ADJECTIVE,
            "n": before in _DETERMINERS or self.tags.get(before, "").startswith("JJ"),
        }
        tables = (self.close_synonyms[part] for part in possible if possible[part])
        return next((table[word] for table in tables if word in table), [])

    def tag_of(self, word: str) -> str:
        """Return the word's likeliest tag, or an empty string if WordNet lacks it."""
        return _IRREGULAR.get(word) or self.tags.get(word, "")

    def are_opposites(self, word: str, other: str) -> bool:
        theirs = self.poles.get(other, ())
        return any(pole ^ 1 in theirs for pole in self.poles.get(word, ()))

    def are_alike(self, word: str, other: str) -> bool:
        """Return whether both have the same part of speech and inflection. Words that WordNet lacks pass."""
        return len({self.tags.get(word), self.tags.get(other)} - {None}) < 2


@cache
def english() -> English:
    tables = json.loads(gzip.decompress(files(__package__).joinpath("english.json.gz").read_bytes()))
    del tables["notice"]
    return English(**tables | {"phrases": frozenset(tables["phrases"])})


def in_contraction(text: str, start: int, end: int) -> bool:
    """Return whether a word is a contraction or a piece of one, as in it's, it 's, ca n't and don ' t."""
    word = text[start:end]
    if word.lower() in CLITICS and _AFTER_APOSTROPHE.search(text, max(0, start - 2), start):
        return True
    return bool(re.search(_APOSTROPHE, word) or _NEGATED.match(text, end))


def takes_an(word: str) -> bool:
    if word.startswith(("unim", "unin", "unid", *_SILENT_H)):
        return True
    return word[0] in "aeiou" and not word.startswith(_CONSONANT_SOUND)
