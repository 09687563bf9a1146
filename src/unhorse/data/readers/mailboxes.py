"""The reader of a file of mail: one message, or an mbox of many."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice, pairwise
from pathlib import Path

from unhorse.data import limits
from unhorse.data.mail import mail_text
from unhorse.data.readers.layout import Layout
from unhorse.data.readers.opening import STDIN, byte_lines_in, suffix_of
from unhorse.data.readers.tables import Table
from unhorse.errors import UnhorseError

_MBOX = (".mbox", ".mbx")
MAIL = (".eml", *_MBOX)
_HEADER = re.compile(rb"([A-Za-z][\w.-]*):")
_USUAL_HEADERS = frozenset(
    b"from to subject date received return-path delivered-to message-id mime-version content-type".split()
)
_ESCAPED_FROM = re.compile(rb"^>(>*From )", re.MULTILINE)


def is_mbox(path: Path) -> bool:
    with suppress(UnhorseError):  # Another reader will say what is wrong with the file.
        return _starts_mail(*next(pairwise(_lines(path)), (b"", b"")))
    return False


def is_mail(path: Path, *, headers: int = 2) -> bool:
    """Tell a mail or an mbox by its ending or else by its start, which needs so many of the usual headers."""
    if suffix_of(path) in MAIL or is_mbox(path):
        return True
    names = set()
    with suppress(UnhorseError):
        for line in _lines(path):
            if header := _HEADER.match(line):
                names.add(header[1].lower())
            elif not (line.strip() and line[:1].isspace()):
                break
    return len(names & _USUAL_HEADERS) >= headers


def read_mail(path: Path, layout: Layout) -> Table:
    """Read a row for each mail. The name of an mbox is the class of its mails."""
    mails = mails_in(path, path.name)
    if path == STDIN or not names_class(path):
        hint = "To label mails, put them in a folder for each class, or in CLASS.mbox."
        return Table(str(path), ["text"], ((place, [text]) for place, text in mails), hint=hint)
    return Table(str(path), ["text", "label"], ((place, [text, class_of(path)]) for place, text in mails))


def names_class(path: Path) -> bool:
    """Say whether a file is a box of mails, and not one mail that starts as an mbox does."""
    return suffix_of(path) in _MBOX or any(islice(mails_in(path, ""), 1, None))


def class_of(path: Path) -> str:
    """Return the class that a file is named after."""
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def mails_in(path: Path, name: str) -> Iterator[tuple[str, str]]:
    """Yield each mail's place and text. `mailbox` could read neither a pipe nor a gzipped file."""
    is_box = suffix_of(path) != ".eml" and is_mbox(path)
    mail, number = bytearray(), 1
    for line, following in pairwise(chain(_lines(path), [b"", b""])):
        if mail and (not line or (is_box and _starts_mail(line, following))):
            if not is_box and suffix_of(path) in MAIL and not _HEADER.match(mail) and not is_mbox(path):
                raise UnhorseError(
                    f"{path} does not start with a mail's header, such as Subject: or From. "
                    "Export it again as it was received, and not as UTF-16."
                )
            if is_box and (line or number > 1 or suffix_of(path) in _MBOX):
                yield f"{name}, mail {number}", mail_text(_ESCAPED_FROM.sub(rb"\1", mail))
            else:
                yield name, mail_text(bytes(mail))
            mail, number = bytearray(), number + 1
        mail += line
        limits.check_size(str(path), len(mail))
    if number == 1:  # The file is empty, and is reported as any empty text is.
        yield name, ""


def _starts_mail(line: bytes, following: bytes) -> bool:
    """A line of a body may start with From too, in an mbox that does not escape those."""
    return line.startswith(b"From ") and bool(_HEADER.match(following))


def _lines(path: Path) -> Iterator[bytes]:
    """Yield the lines from the first that is not blank."""
    lines = byte_lines_in(path)
    for line in lines:
        if (first := line.removeprefix(codecs.BOM_UTF8)).strip():
            yield first
            yield from lines
