"""The text of a mail, as training reads it and as serving must."""

import codecs
import html
import re
from collections.abc import Iterator
from contextlib import suppress
from email import message_from_bytes
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message

from unhorse.data.readers.layout import joined_parts
from unhorse.errors import UnhorseError
from unhorse.text.texts import well_formed

_ENCODED_WORD = r"=\?[^?\s]+\?[bBqQ]\?[^?\n]*\?="
_ENCODED_WORDS = re.compile(rf"{_ENCODED_WORD}(?:\s*{_ENCODED_WORD})*")
# Mail programs write the first of each pair, and mean the larger second.
_SUPERSETS = {"ascii": "cp1252", "iso8859-1": "cp1252", "gb2312": "gb18030", "euc_kr": "cp949"}
_NO_CHARSETS = ("idna", "punycode", "unicode-escape", "raw-unicode-escape")

# html.parser drops parts of broken markup, and its releases differ in which.
_MARKUP = re.compile(
    r"<!--(?P<comment>.*?)(?:-->|\Z)"
    r"|<(?P<code>script|style)\b(?P<settings>[^<>]*+)>(?P<source>.*?)(?:</(?P=code)\s*>|\Z)"
    r"|<[/!?]?(?P<name>[a-z][\w:-]*+)(?P<attributes>[^<>]*+)>",
    re.IGNORECASE | re.DOTALL,
)
_BLOCKS = frozenset(
    "address area article aside base blockquote body br button caption center col colgroup dd div dl doctype "  # noqa: SIM905
    "dt figure footer form h1 h2 h3 h4 h5 h6 head header hr html iframe img input li link main map meta nav "
    "ol option p pre script section select style table tbody td textarea tfoot th thead title tr ul".split()
)
_INLINE = frozenset(
    "a abbr b big cite code del em font i ins label mark nobr o:p s small span strike strong sub sup tt u "  # noqa: SIM905
    "wbr".split()
)
_USUAL_ATTRIBUTE = re.compile(
    r"\b(?:align|alt|bgcolor|border|cellpadding|cellspacing|class|color|colspan|content|dir|face|height|href"
    r"|id|lang|name|rel|role|rowspan|size|src|style|target|title|type|valign|value|width)\s*+=|[\"']",
    re.IGNORECASE,
)
_LONG_ENTITY = re.compile(r"&#0*(\d{1,8})\d*")  # `int` refuses thousands of digits.


def mail_text(mail: bytes | str | Message) -> str:
    """Return a whole mail's subject and decoded body, as unhorse reads them from `.eml` and mbox files.

    Give a model that was trained on such files this text. Every part of text is read, plain or HTML. Other
    attachments and headers are left out. A broken mail gives what can be read of it.
    """
    if isinstance(mail, Message):
        try:
            mail = mail.as_bytes()
        except UnicodeError:  # It was parsed from a string.
            mail = str(mail)
    if not isinstance(mail, bytes | bytearray | str):
        raise UnhorseError(f"Give a whole mail as bytes, a string or a Message, not a {type(mail).__name__}.")
    raw = well_formed(mail).encode() if isinstance(mail, str) else bytes(mail)
    raw = raw.removeprefix(codecs.BOM_UTF8).lstrip()
    try:
        parts = list(_parts(message_from_bytes(raw)))
    except (RecursionError, ValueError, TypeError):  # It is nested too deep, or its parameters are broken.
        parts = [_decoded(raw, None)]
    # The plain and the HTML version of a mail often say the same.
    different = {" ".join(part.split()): re.sub(r"\r\n?", "\n", part) for part in parts}
    return well_formed(joined_parts(different.values()))


def _parts(message: Message) -> Iterator[str]:
    for part in message.walk():
        charset = part.get_content_charset()
        yield from (_subject(value, charset) for name, value in part.raw_items() if name.lower() == "subject")
        # A multipart whose boundary is missing holds its text itself.
        if not part.is_multipart() and part.get_content_maintype() in ("text", "multipart"):
            if transfer := part.get("content-transfer-encoding"):  # A space after it would stop the decoding.
                part.replace_header("content-transfer-encoding", str(transfer).strip())
            payload = part.get_payload(decode=True)
            text = _decoded(payload, charset) if isinstance(payload, bytes) else ""
            yield _html_text(text) if part.get_content_subtype() == "html" else text


def _subject(value: str, charset: str | None) -> str:
    def decode(words: re.Match[str]) -> str:
        try:
            pieces = decode_header(words[0])
        except HeaderParseError:
            return words[0]
        return "".join(piece if isinstance(piece, str) else _decoded(piece, own) for piece, own in pieces)

    raw = value.encode("ascii", "surrogateescape")
    return _ENCODED_WORDS.sub(decode, " ".join((value if raw.isascii() else _decoded(raw, charset)).split()))


def _decoded(content: bytes, charset: str | None) -> str:
    """Decode by the stated charset. Valid UTF-8 outranks it, since many mails misstate theirs."""
    if not content.isascii():
        with suppress(UnicodeError):
            return content.decode()
    with suppress(LookupError, ValueError):
        if (name := codecs.lookup(charset or "ascii").name) not in _NO_CHARSETS:
            return content.decode(_SUPERSETS.get(name, name), "replace")
    return content.decode("cp1252", "replace")


def _html_text(source: str) -> str:
    """Return the words that a page shows, and then those in its comments, attributes, styles and scripts."""
    hidden: list[str] = []

    def replace(markup: re.Match[str]) -> str:
        if markup["code"]:
            hidden.extend([_USUAL_ATTRIBUTE.sub(" ", markup["settings"]), markup["source"]])
            return ""
        if markup["name"] is None:
            hidden.append(markup["comment"])
            return ""
        name = markup["name"].lower()
        attributes = _USUAL_ATTRIBUTE.sub(" ", markup["attributes"]).removesuffix("/")
        hidden.append(attributes if name in _BLOCKS or name in _INLINE else markup["name"] + attributes)
        return "\n" if name in _BLOCKS else ""

    shown = _MARKUP.sub(replace, " ".join(source.split()))
    others = dict.fromkeys(" ".join(piece.split()) for piece in hidden)
    lines = (
        html.unescape(_LONG_ENTITY.sub(r"&#\1", line)) for line in [*shown.split("\n"), " ".join(others)]
    )
    return "\n".join(filter(None, (" ".join(line.split()) for line in lines)))
