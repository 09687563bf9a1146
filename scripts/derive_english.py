"""Derive the English tables that ship with unhorse from WordNet 3.0, as in Debian's wordnet-base.

    python scripts/derive_english.py [/usr/share/wordnet]

Every table is by inflected form, so that an attack needs no tagger or inflector.
"""

import gzip
import json
import sys
from collections import Counter, defaultdict
from functools import cache
from itertools import product
from pathlib import Path

import lemminflect
from wordnet import WordNet

TARGET = Path(__file__).resolve().parents[1] / "src/unhorse/text/synonyms/english.json.gz"
TAGS = {"n": ("NN", "NNS"), "v": ("VB", "VBZ", "VBG", "VBD", "VBN"), "a": ("JJ", "JJR", "JJS"), "r": ("RB",)}
UNIVERSAL = {"n": "NOUN", "v": "VERB", "a": "ADJ", "r": "ADV"}
ONE_PART_OF_SPEECH = 0.85  # With a smaller share of a form's uses, the word before it must tell.


@cache
def forms(lemma, pos):
    """Tag -> spelling, of the forms that the lexicon attests."""
    found = lemminflect.getAllInflections(lemma, UNIVERSAL[pos]) if pos != "r" else {}
    spelt = {tag: found[tag][0] for tag in TAGS[pos] if tag in found and found[tag][0].isalpha()}
    if "VBD" in spelt:
        spelt.setdefault("VBN", spelt["VBD"])
    if spelt.get("NNS") == lemma:  # A mass noun.
        del spelt["NNS"]
    return spelt | {TAGS[pos][0]: lemma}


def is_word(lemma):
    return lemma.isalpha() and lemma.islower() and len(lemma) > 1


class English:
    def __init__(self, net):
        self.net = net
        self.readings = defaultdict(lambda: defaultdict(list))  # Form -> (lemma, part of speech) -> tags.
        for (lemma, pos), keys in net.senses.items():
            # The index has names in lower case too. Their synsets do not.
            if is_word(lemma) and any(lemma in net.synsets[key].words for key in keys):
                for tag, form in forms(lemma, pos).items():
                    self.readings[form][lemma, pos].append(tag)
        self.shares = {form: self._shares(form) for form in self.readings}

    def _shares(self, form):
        """(lemma, synset) -> its share of the form's uses. Unseen senses get a little, by their rank."""
        weights = Counter()
        for (lemma, pos), tags in self.readings[form].items():
            # SemCor counts lemmas, and a lemma's uses spread over its forms.
            spread = 1 if pos in "ar" and form == lemma else 0.7 if tags == ["NN"] else 0.3
            for rank, key in enumerate(self.net.senses[lemma, pos], 1):
                weights[lemma, key] = spread * (self.net.counts[lemma, key] + 1 / rank**2)
        total = weights.total()
        return {sense: weight / total for sense, weight in weights.most_common()}

    def inflected(self, form, lemma, other, pos):
        """`other`, inflected as `form` is from `lemma`. None unless every reading gives one spelling."""
        spellings = {forms(other, pos).get(tag) for tag in self.readings[form][lemma, pos]}
        return spellings.pop() if len(spellings) == 1 else None

    def synonyms(self, form):
        """Commonest sense first."""
        for lemma, key in self.shares[form]:
            words = self.net.synsets[key].words
            for other in filter(is_word, words if lemma in words else []):
                if (spelt := self.inflected(form, lemma, other, key[0])) not in (None, form):
                    yield spelt

    def kin(self, lemma, pos):
        """The lemma's synsets, and those one step away: similar, related or more general."""
        own = set(self.net.senses.get((lemma, pos), ()))
        if pos == "r":  # WordNet links adverbs only through their adjectives.
            own |= {other for key in own for other in self.net.synsets[key].linked("\\")}
        return own | {other for key in own for sign in "&^$@" for other in self.net.synsets[key].linked(sign)}

    def close_synonyms(self, groups):
        """Part of speech -> form -> substitutes. Under "any" are the forms that have no other common one."""
        found = defaultdict(lambda: defaultdict(dict))
        for pos, replaced, others in groups:
            for lemma, other in product(replaced, replaced + others):
                if lemma == other or not self.kin(lemma, pos) & self.kin(other, pos):
                    continue
                # Comparatives live in idioms: "get worse", "know better".
                for form in dict.fromkeys(form for tag, form in forms(lemma, pos).items() if tag != "JJR"):
                    # SemCor counts a participle with its verb, even where it is an adjective.
                    participle = pos == "a" and form.endswith(("ing", "ed"))
                    sure = participle or self.part_share(form, pos) >= ONE_PART_OF_SPEECH
                    if (spelt := self.inflected(form, lemma, other, pos)) not in (None, form):
                        found["any" if sure else pos][form][spelt] = None
        return {pos: {form: list(words) for form, words in table.items()} for pos, table in found.items()}

    def part_share(self, form, pos):
        return sum(share for (_, key), share in self.shares[form].items() if key[0] == pos)

    def tag(self, form):
        """The form's likeliest reading."""
        pos = max("nvar", key=lambda pos: self.part_share(form, pos))
        lemma = next(lemma for lemma, key in self.shares[form] if key[0] == pos)
        return self.readings[form][lemma, pos][0]

    def poles(self):
        """Form -> numbers. Two forms are opposites if two of their numbers differ only in the last bit."""
        numbers, pairs = defaultdict(set), 0
        for key, synset in self.net.synsets.items():
            for opposite in sorted({other for other in synset.linked("!") if other > key}):
                numbers[key].add(2 * pairs)
                numbers[opposite].add(2 * pairs + 1)
                pairs += 1
        for key, synset in self.net.synsets.items():
            for head in synset.linked("&") if synset.satellite else []:
                numbers[key] |= numbers[head]
        for key, synset in self.net.synsets.items():
            for adjective in synset.linked("\\") if key[0] == "r" else []:
                numbers[key] |= numbers[adjective]
        found = {form: {n for _, key in shares for n in numbers[key]} for form, shares in self.shares.items()}
        return {form: sorted(held) for form, held in found.items() if held}

    def phrases(self):
        """WordNet's set phrases, with the head inflected."""
        found = set()
        for lemma, pos in self.net.senses:
            parts = lemma.replace("-", "_").split("_")
            if len(parts) > 1 and all(map(str.isalpha, parts)):
                head = 0 if pos == "v" else len(parts) - 1
                for form in forms(parts[head], pos).values() if pos in "nv" else [parts[head]]:
                    found.add(" ".join([*parts[:head], form, *parts[head + 1 :]]))
        return found


def reviewed():
    """From close_words.txt: (part of speech, words that may be replaced, other stand-ins), and phrases."""
    groups, phrases, section = [], set(), None
    for line in Path(__file__).with_name("close_words.txt").read_text().splitlines():
        if line.startswith("["):
            section = line.strip("[]")
        elif line and not line.startswith("#") and section == "phrases":
            phrases.update(line.split(", "))
        elif line and not line.startswith("#"):
            replaced, _, others = line.partition(">")
            groups.append((section, replaced.split(), others.split()))
    return groups, phrases


def derive(folder):
    english = English(WordNet(folder))
    every, (groups, phrases) = sorted(english.readings), reviewed()
    return {
        "notice": TARGET.with_name("WORDNET-LICENSE").read_text(),
        "synonyms": {form: found for form in every if (found := list(dict.fromkeys(english.synonyms(form))))},
        "close_synonyms": english.close_synonyms(groups),
        "tags": {form: english.tag(form) for form in every},
        "poles": english.poles(),
        "phrases": sorted(phrase for phrase in english.phrases() | phrases if phrase.count(" ") <= 2),
    }


if __name__ == "__main__":
    tables = derive(Path(sys.argv[1] if len(sys.argv) > 1 else "/usr/share/wordnet"))
    TARGET.write_bytes(
        gzip.compress(json.dumps(tables, separators=(",", ":"), sort_keys=True).encode(), mtime=0)
    )
