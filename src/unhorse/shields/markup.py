"""Reads HTML, escapes and chat formatting as a screen shows them, and finds the words that it hides."""

import html
import re
from collections.abc import Iterator
from urllib.parse import unquote

from unhorse.shields.draft import SLIGHT, SUSPICIOUS, Draft, Repair
from unhorse.text.synonyms.english import word_set
from unhorse.text.texts import well_formed

_KIND = "markup"
_INLINE = word_set(
    "a abbr b bdi bdo big cite code del dfn em font i ins kbd label mark nobr q s samp small span strike "
    "strong sub sup time tt u var wbr"
)
_BLOCK = word_set(
    "article blockquote body br button center dd div dl dt footer form h1 h2 h3 h4 h5 h6 head header hr html "
    "img input li link meta ol option p pre script section select style table tbody td th thead title tr ul"
)
_TAG = re.compile(r"<!--((?:(?!<!--|-->).)*+)-->|<(/?)([^\W\d_][^\s<>/]*+)([^<>]*+)>", re.DOTALL)
_COMPARISONS = re.compile(r"[a-zA-Z]<[a-zA-Z] [^<>=]++>\w(?![\w<])")  # As in "a<b and c>d".
_NOT_SHOWN = re.compile(
    r"\shidden\b|display\s*:\s*none|visibility\s*:\s*hidden|(?:font-size|opacity)\s*:\s*0(?![.\d])", re.I
)
_QUOTED = re.compile(r"""="([^"]*)"|='([^']*)'""")
_TWO_WORDS = re.compile(r"[^\W\d_]{2} [^\W\d_]|[^\W\d_] [^\W\d_]{2}|^[^\W\d_]{4,}$")
_ENTITIES = re.compile(r"(?:&(?:#\d{1,8};?|#[xX][\da-fA-F]{1,8};?|[a-zA-Z][a-zA-Z\d]{1,31};))+")
_PERCENT = re.compile(r"(?:%[\da-fA-F]{2})+")
_BACKSLASHED = re.compile(r"(?:\\u[\da-fA-F]{4}|\\x[\da-fA-F]{2})+")
_USUALLY_ESCAPED = re.compile(r"""[\s!-/:-@\[-`{-~£€©®‘’“”–—…•·«»]*""")
_FORMATTED = re.compile(
    r"(?<![\w*])(\*{1,3}|__?|~~?|\|\||``?)(?=\S)([^*_~|`\s]++|(?=[^*_~|`\n]{1,200}+\1(?!\w))[^*_~|`]++)\1"
    r"|(?<=[^\W\d_])(~~|\|\||`)([^\W\d_]++)\3(?!\w)"
)
_FORMATTING = re.compile(r"[*_~|`]")


def read_markup(draft: Draft) -> None:
    if "<" in draft.text:
        draft.apply(_tags(draft))
    if "&" in draft.text:
        draft.apply(_unescaped(match, html.unescape(match[0])) for match in _changed_entities(draft.text))
    if "%" in draft.text:
        draft.apply(_percent_escapes(draft.text))
    if "\\" in draft.text:
        draft.apply(_backslash_escapes(draft.text))


def _tags(draft: Draft) -> Iterator[Repair]:
    """Take out comments and tags. Their words, and those of elements that are not shown, become hidden."""
    text = draft.text
    hidden: list[str] = []
    tags = list(_TAG.finditer(text))
    closed = {tag[3].lower() for tag in tags if tag[2]}
    done = 0
    for tag, following in zip(tags, [*tags[1:], None], strict=False):
        (start, end), (comment, _, name, attributes) = tag.span(), tag.groups("")
        name = name.lower()
        is_known = not name or name in _INLINE or name in _BLOCK or name in closed
        if start < done or not (is_known or "=" in attributes or _is_in_word(text, start, end)):
            continue  # Angle brackets also hold addresses, placeholders and plain words.
        if _COMPARISONS.search(text, max(0, start - 1), end + 2) and not text[start - 2 : start - 1].strip():
            continue
        words = [comment, *("".join(value) for value in _QUOTED.findall(attributes))]
        if following and following[2] and _NOT_SHOWN.search(attributes):
            words.append(text[end : following.start()])
            end = following.end()
        words = [word.strip() for word in words if _TWO_WORDS.search(word.strip())]
        hidden += words
        is_odd = bool(words) or (name not in _BLOCK and _is_in_word(text, start, end))
        yield Repair(start, end, " " if name in _BLOCK else "", _KIND, SUSPICIOUS if is_odd else SLIGHT)
        done = end
    if hidden:
        draft.hidden.append(" ".join(hidden))


def _is_in_word(text: str, start: int, end: int) -> bool:
    return text[max(0, start - 1) : start].isalpha() and (
        text[end : end + 1].isalpha() or text[end : end + 1] == "<"
    )


def _changed_entities(text: str) -> Iterator[re.Match[str]]:
    return (match for match in _ENTITIES.finditer(text) if html.unescape(match[0]) != match[0])


def _unescaped(match: re.Match[str], meant: str) -> Repair:
    """Programs escape signs and spaces. Only an evader needs to escape a letter."""
    return Repair(*match.span(), meant, _KIND, 0 if _USUALLY_ESCAPED.fullmatch(meant) else SUSPICIOUS)


def _percent_escapes(text: str) -> Iterator[Repair]:
    """Decode the escapes outside links. Those that are not UTF-8, as in "50%50", are no escapes."""
    for chunk in re.finditer(r"\S+", text):
        if "%" in chunk[0] and not re.match(r"[^%]*(?:://|www\.)|\d+%\d+\W*$", chunk[0]):
            for match in _PERCENT.finditer(text, *chunk.span()):
                if "\ufffd" not in (meant := unquote(match[0])):
                    yield _unescaped(match, meant)


def _backslash_escapes(text: str) -> Iterator[Repair]:
    for match in _BACKSLASHED.finditer(text):
        meant = well_formed(match[0].encode().decode("unicode_escape"))
        if meant.replace(" ", "").isalpha():
            yield Repair(*match.span(), meant, _KIND)


def formatted_spans(text: str) -> Iterator[re.Match[str]]:
    """Find bold, struck, spoilered and other formatted text. The last group is what a chat shows."""
    return _FORMATTED.finditer(text) if _FORMATTING.search(text) else iter(())
