"""Disguises that the reader's screen undoes: HTML, chat formatting, escapes and direction controls."""

import unicodedata
from collections.abc import Callable

from unhorse.text.evasions.choices import Change, Spelling, word_by_word

_UNSEEN = ("<!---->", "<!-- a -->", "<span></span>", "<wbr>", '<a id="s"></a>', "&shy;", "&#8203;")
_AROUND = ("<b>{}</b>", '<span class="c">{}</span>', "**{}**", "*{}*", "`{}`", "||{}||")
_AROUND_A_WORD = ("**{}**", "||{}||", "__{}__")
_EMOJI = "🔥✨🙂👍🌸⭐"
_LRM, _RLO, _PDF = "\u200e", "\u202e", "\u202c"
_LRI, _RLI, _PDI = "\u2066", "\u2067", "\u2069"


def _decimal(letter: str) -> str:
    return "".join(f"&#{ord(one)};" for one in letter)


def _hexadecimal(letter: str) -> str:
    return "".join(f"&#x{ord(one):x};" for one in letter)


def _percent(letter: str) -> str:
    return "".join(f"%{byte:02X}" for byte in letter.encode())


@word_by_word
def markup(word: Spelling) -> tuple[str, ...]:
    """Return the word with tags, comments, formatting or emoji inside it, or with its letters escaped."""
    letters = word.letters
    some = word.rotated(list(enumerate(letters)))[:4]
    escapes: list[Callable[[str], str]] = [_decimal, _percent, _hexadecimal]
    escaped: list[Change] = [(at, [escape(letter) for escape in escapes]) for at, letter in some]
    whole = ["".join(map(escape, letters)) for escape in escapes]
    around = [form.format(word.text) for form in _AROUND_A_WORD]
    if len(letters) < 3:
        return word.disguises([escaped], [*whole, *around])

    gaps = [(at, letter) for at, letter in some if at < len(letters) - 1]
    unseen: list[Change] = [(at, [letter + filler for filler in _UNSEEN]) for at, letter in gaps]
    emoji: list[Change] = [(at, [letter + one for one in _EMOJI]) for at, letter in gaps]
    formatted: list[Change] = [(at, [form.format(letter) for form in _AROUND]) for at, letter in some]
    heavy = [
        whole[0],
        word.pick(_UNSEEN).join(letters),
        around[0],
        word.changed(emoji[:2]),
        whole[1],
        word.changed((at, [f"{letter}<span hidden>{word.pick('qxz')}</span>"]) for at, letter in gaps),
        *around[1:],
        whole[2],
    ]
    return word.disguises([unseen, escaped, *word.rotated([formatted, emoji])], heavy)


def wrapped(text: str) -> list[str]:
    """Return the text inside a comment or a tag. Plain text shows it, and stripping HTML drops it."""
    quote = "'" if '"' in text else '"'
    return [f"<!-- {text} -->", f"<a title={quote}{text}{quote}>", f"<{text}>"]


@word_by_word
def reordering(word: Spelling) -> tuple[str, ...]:
    """Return the word with letters stored in another order, and the controls that display them in theirs.

    This is the attack of Boucher et al. (2022). Letters that join or carry marks would change their shape.
    """
    text, size = word.text, len(word.text)
    if size < 2 or not text.isalpha() or any(unicodedata.bidirectional(one) != "L" for one in text):
        return ()

    def backwards(start: int, end: int) -> str:
        # Without the mark, two reversed words that stand side by side would swap places on the screen.
        return f"{_RLO}{text[start:end][::-1]}{_PDF}{_LRM}"

    def pair_at(at: int) -> str:
        return text[:at] + backwards(at, at + 2) + text[at + 2 :]

    pairs = [pair_at(at) for at in word.rotated(range(size - 1))[:6]]
    middle = size // 2
    heavy = [
        backwards(0, size),
        f"{_RLI}{_LRI}{text[middle:]}{_PDI}{_LRI}{text[:middle]}{_PDI}{_PDI}",
        "".join(backwards(at, at + 2) for at in range(0, size, 2)),
        f"{_LRI}{_RLO}{text[::-1]}{_PDF}{_PDI}",
        *([text[0] + backwards(1, size - 1) + text[-1]] if size > 3 else []),
    ]
    return tuple(dict.fromkeys([*pairs[:3], *heavy, *pairs[3:]]))
