"""The built-in tokenizer: lower-cased words and punctuation, with offsets into the user's own text."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain, pairwise, takewhile

import numpy as np
import tokenizers
from numpy.typing import NDArray
from tokenizers import Regex, models, normalizers, pre_tokenizers, trainers

from unhorse.text.batches import PAD, Sequences
from unhorse.text.texts import MARKUP, WORDLESS_TAG, Pair

UNKNOWN = 1
SPECIAL = {"<pad>": PAD, "<unk>": UNKNOWN}
MARKS = ("<eos>", "<unk>")
"""These are a language model's special tokens. It never pads, and ends each line instead."""
UNSPACED_RUN = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u4e00-\u9fff]{8}")

# In these scripts, each character is a token.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[\w&&[^{UNSPACED}]]"
TOKEN = rf"{_LETTER}+(?:'{_LETTER}+)*|[^\s\p{{Cc}}\p{{Cf}}]"
INVISIBLE = r"[\p{Cf}\p{Default_Ignorable_Code_Point}]"
ENTITIES = {
    " ": "&nbsp;",
    '"': "&quot;",
    "'": "&apos;|&#0?39;|&#x27;",
    "<": "&lt;",
    ">": "&gt;",
    "&": "&amp;",
}
# The library's encodings weigh over 100 bytes a token, so it gets only this many characters at once.
_AT_ONCE = 100_000
# A piece of a longer text ends after whitespace, unless it has none.
_PIECE = re.compile(rf".{{1,{_AT_ONCE}}}(?:\Z|(?<=\s))|.{{{_AT_ONCE}}}", re.DOTALL)
_CHARACTER_CLASS = re.compile(r"\[(?:[^\[\]]|\[(?:[^\[\]]|\[[^\[\]]*\])*\])+\]")
_CHARACTERS_A_TOKEN = 12  # This is ample for most texts, so the first start that is tried is long enough.
_SPARE_TOKENS = 128  # A cut changes only the last word or entity, which has fewer tokens than this.


def head_of(
    text: str,
    tokens: int,
    count: Callable[[str], int],
    dropped: str | None = None,
) -> str:
    """Return a start of the text whose first `tokens` are those of the whole. `count` counts tokens.

    Unless it is the whole, it has more tokens than that. Each half of a pair is cut apart. `dropped` is the
    pattern of the tags that the tokenizer does not read.
    """
    size = _CHARACTERS_A_TOKEN * (tokens + _SPARE_TOKENS)
    if isinstance(text, Pair) and size < len(text):
        halves = text.first, text.second
        return Pair(*(head_of(half, tokens, count, dropped) for half in halves))
    while 2 * size < len(text):
        size = _past_tag(text, size, dropped)
        if count(text[:size]) > tokens + _SPARE_TOKENS:
            return text[:size]
        size *= 4
    return text


def _past_tag(text: str, cut: int, tags: str | None) -> int:
    """Move a cut that lies inside one of the tags to its end."""
    tag = tags and re.compile(tags).match(text, max(0, text.rfind("<", 0, cut)))
    return max(cut, tag.end()) if tag else cut


def in_chunks(texts: Iterable[str]) -> Iterator[list[str]]:
    """Yield as many texts at a time as the library may get at once, and at least one."""
    chunk: list[str] = []
    size = 0
    for text in texts:
        if chunk and size + len(text) > _AT_ONCE:
            yield chunk
            chunk, size = [], 0
        chunk.append(text)
        size += len(text)
    if chunk:
        yield chunk


@cache
def blank_tokenizer() -> "Tokenizer":
    """Return a shared tokenizer with no vocabulary, for splitting texts into words."""
    return Tokenizer.of([])


def is_unspaced(word: str) -> bool:
    """Return whether the word stays apart from letters on either side, even with no space between."""
    cutter = blank_tokenizer()
    return cutter.cut(f"a{word}a") == ["a", *cutter.cut(word), "a"]


def _with_accents(text: str, spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Widen each span over what the library composed into its last letter, such as a separate accent."""
    widened = []
    for (start, end), (following, _) in pairwise([*spans, (len(text), 0)]):
        composed = takewhile(lambda sign: unicodedata.category(sign)[0] in "LM", text[end:following])
        widened.append((start, end + len(list(composed))))
    return widened


@dataclass(frozen=True)
class Word:
    """The characters from `start` to `end` of a text, and which of its tokens they became."""

    start: int
    end: int
    tokens: slice


@dataclass(frozen=True)
class Tokenizer:
    backend: tokenizers.Tokenizer

    @classmethod
    def of(cls, words: Sequence[str], special: Iterable[str] = SPECIAL) -> "Tokenizer":
        """Build a tokenizer whose ids are the special tokens', then those of `words` in order."""
        vocabulary = {word: index for index, word in enumerate([*special, *words])}
        backend = tokenizers.Tokenizer(models.WordLevel(vocabulary, unk_token="<unk>"))
        backend.normalizer = normalizers.Sequence(
            [
                normalizers.Replace(Regex(WORDLESS_TAG), " "),
                *(normalizers.Replace(Regex(entity), sign) for sign, entity in ENTITIES.items()),
                normalizers.Replace("’", "'"),
                normalizers.NFKC(),
                normalizers.Lowercase(),
            ]
        )
        backend.pre_tokenizer = pre_tokenizers.Split(Regex(TOKEN), "removed", invert=True)
        return cls(backend)

    @classmethod
    def for_lines(cls, words: Sequence[str], *, spaces: bool) -> "Tokenizer":
        """Build a language model's tokenizer. With `spaces`, it splits at white space only."""
        backend = cls.of(words, MARKS).backend
        if spaces:
            backend.normalizer = normalizers.NFC()
            backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
        return cls(backend)

    @classmethod
    def fit(cls, texts: Sequence[str]) -> "Tokenizer":
        """Build a tokenizer that knows every word of `texts`, commonest first."""
        backend = cls.of([]).backend
        backend.train_from_iterator(texts, trainers.WordLevelTrainer(vocab_size=2**31, show_progress=False))
        return cls.of(cls(backend).words)

    @cached_property
    def words(self) -> list[str]:
        vocabulary = self.backend.get_vocab()
        return sorted(vocabulary, key=vocabulary.get)

    def encode(self, texts: Sequence[str], max_length: int | None = None) -> Sequences:
        """Return each text's ids. A text with no token becomes one unknown word, so it gets a prediction."""
        if max_length is not None:
            texts = [self.head(text, max_length) for text in texts]
        return [ids if len(ids) else np.array([UNKNOWN], np.int32) for ids in self._ids(texts, max_length)]

    def _ids(self, texts: Sequence[str], max_length: int | None = None) -> Sequences:
        cut = [[text] if len(text) <= _AT_ONCE else self._in_pieces(text) for text in texts]
        ids = (
            np.array(encoding.ids[:max_length], np.int32)
            for chunk in in_chunks(chain.from_iterable(cut))
            for encoding in self.backend.encode_batch_fast(chunk)
        )
        return [np.concatenate([next(ids) for _ in pieces])[:max_length] for pieces in cut]

    def _in_pieces(self, text: str) -> list[str]:
        """Cut a long text, in places that depend on no character that the tokenizer deletes."""
        if self._drops("\N{ZERO WIDTH SPACE}"):
            visible = normalizers.Replace(Regex(INVISIBLE), "")
            text = "".join(map(visible.normalize_str, _PIECE.findall(text)))
        cuts = [0]
        while piece := _PIECE.match(text, cuts[-1]):
            cuts.append(_past_tag(text, piece.end(), self.dropped_tags))
        return [text[start:end] for start, end in pairwise(cuts)] or [""]

    @cached_property
    def dropped_tags(self) -> str | None:
        """The pattern of the tags that it reads as a space. In a stored tokenizer that may be all markup."""
        if self._drops("<word>"):
            return MARKUP
        return WORDLESS_TAG if self._drops("<br>") else None

    def _drops(self, text: str) -> bool:
        return not self.backend.normalizer.normalize_str(text).strip()

    def deletes_first(self, characters: str) -> bool:
        """Say whether the characters are deleted wherever they stand, before any other step can see them.

        A later deletion is not enough: they may have kept two letters from composing, or broken a tag.
        """
        if self.backend.normalizer is None or self.backend.get_added_tokens_decoder():
            return False
        step = json.loads(self.backend.normalizer.__getstate__())
        while step.get("normalizers"):
            step = step["normalizers"][0]
        pattern = step.get("pattern", {}).get("Regex", "")
        if not _CHARACTER_CLASS.fullmatch(pattern):
            return False
        return not normalizers.Replace(Regex(pattern), step["content"]).normalize_str(characters)

    def head(self, text: str, tokens: int) -> str:
        return head_of(text, tokens, lambda start: len(self._ids([start])[0]), self.dropped_tags)

    def longer_than(self, texts: Sequence[str], max_length: int) -> int:
        return sum(len(ids) > max_length for ids in self.encode(texts, max_length + 1))

    def locate(self, text: str, max_length: int | None = None) -> list[Word]:
        """Return the words that a network reads, without the separator between a pair's halves."""
        text = text if max_length is None else self.head(text, max_length)
        # The library places a decoded entity at its last character only.
        starts = {match.end() - 1: match.start() for match in re.finditer("|".join(ENTITIES.values()), text)}
        separator = len(text.first) + 1 if isinstance(text, Pair) else None
        offsets = self.backend.encode(text).offsets
        if not unicodedata.is_normalized("NFKC", text):
            offsets = _with_accents(text, offsets)
        return [
            Word(starts.get(start, start), end, slice(token, token + 1))
            for token, (start, end) in enumerate(offsets[:max_length])
            if start != separator
        ]

    def whole_words(self) -> dict[int, str]:
        """Map ids to words. Punctuation tells a reader little, so it counts only if there is nothing else."""
        known = dict(list(enumerate(self.words))[len(SPECIAL) :])
        return {index: word for index, word in known.items() if any(map(str.isalnum, word))} or known

    def pieces(self, words: Sequence[str]) -> list[list[int]]:
        return [ids.tolist() for ids in self.encode(words)]

    def non_word_ids(self, rows: int) -> tuple[int, ...]:
        return tuple(SPECIAL.values())

    def texts_with(self, sequences: Sequences) -> dict[str, int]:
        """Count the sequences that each word occurs in, commonest first, omitting words that are in none."""
        counts = np.bincount(np.concatenate([np.unique(ids) for ids in sequences]))
        counts[: len(SPECIAL)] = 0
        return {self.words[i]: int(counts[i]) for i in np.argsort(-counts, kind="stable") if counts[i]}

    def ids_of(self, words: Sequence[str]) -> NDArray[np.int32]:
        vocabulary = self.backend.get_vocab()
        return np.array([vocabulary.get(word, UNKNOWN) for word in words], dtype=np.int32)

    def single_tokens(self, words: Sequence[str]) -> list[str]:
        """Return those of `words` that a text could hold as one token."""
        return [word for word in words if self.cut(word) == [word]]

    def cut(self, text: str) -> list[str]:
        """Split the text into tokens, known or not."""
        normal = self.backend.normalizer.normalize_str(text)
        return [token for token, _ in self.backend.pre_tokenizer.pre_tokenize_str(normal)]
