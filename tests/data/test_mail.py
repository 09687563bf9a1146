import base64
import gzip
import mailbox
import re
from email import message_from_bytes, message_from_string, policy
from email.message import EmailMessage

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unhorse import UnhorseError, mail_text
from unhorse.data.corpora import lines_of
from unhorse.data.reading import Reader
from unhorse.notes import code_of

MAILS = {
    "ham": [("Grüße aus Köln", "Lunch at one?\nFrom now on, Fridays."), ("", "See you there")],
    "spam": [("当選しました", "Claim your prize"), ("Last call", "")],
}
ROWS = [(f"{subject}\n\n{body}".strip(), label) for label, own in MAILS.items() for subject, body in own]


def message(subject, body, **encoding):
    mail = EmailMessage()
    mail["From"], mail["To"], mail["Subject"] = "ann@a.test", "bob@a.test", subject
    mail.set_content(body, **encoding)
    return mail


def write_mbox(path, mails):
    box = mailbox.mbox(path)
    for mail in mails:
        box.add(message(*mail))
    box.close()
    return path


def rows_of(source):
    examples = Reader().labelled(source).examples
    return list(zip(examples.texts, examples.labels, strict=True))


def texts_of(source):
    return [text for _, texts in Reader().parts(source, []) for text in texts]


def html_text(source):
    return mail_text("Content-Type: text/html\n\n" + source)


@pytest.mark.parametrize("name", ["{}.mbox", "{}.txt", "{}", "{}.mbox.gz", "{}.mbox/mbox", "{}/2024.mbox"])
def test_an_mbox_for_each_class(name, tmp_path):
    for label, mails in MAILS.items():
        (path := tmp_path / name.format(label)).parent.mkdir(exist_ok=True)
        content = write_mbox(path, mails).read_bytes()
        path.write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    assert rows_of(tmp_path) == ROWS


@pytest.mark.parametrize("name", ["{}.eml", "{}.EML", "{}", "0000{}.7c5333", "cur/{}.M1.host"])
def test_a_folder_of_mails_for_each_class(name, tmp_path):
    for label, mails in MAILS.items():
        for number, mail in enumerate(mails):
            (path := tmp_path / label / name.format(number)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(
                message(*mail, cte="base64").as_bytes(unixfrom=number == 0).replace(b"\n", b"\r\n")
            )
        (tmp_path / label / "cmds").write_text("mv a b\n")
        if "/" in name:
            (tmp_path / label / "new").mkdir()
    assert rows_of(tmp_path) == ROWS
    assert texts_of(tmp_path / "spam") == [text for text, _ in ROWS[2:]]
    assert texts_of(path) == ["Last call"]
    with pytest.raises(UnhorseError, match=r"CLASS\.mbox"):
        rows_of(path)


def test_one_mbox_is_one_class_or_unlabelled_texts(tmp_path):
    path = write_mbox(tmp_path / "ham.mbox", MAILS["ham"])
    assert rows_of(path) == ROWS[:2]
    assert list(lines_of(path, Reader(), [])) == texts_of(path) == [text for text, _ in ROWS[:2]]
    ((table, _),) = Reader().parts(path, [])
    assert table.cells(0) == ["ham.mbox, mail 1", "ham.mbox, mail 2"]
    path.write_bytes(path.read_bytes().replace(b">From", b"From"))
    assert rows_of(path) == ROWS[:2]


def test_what_only_looks_like_mail(tmp_path):
    (lines := tmp_path / "lines").write_text("Subject: one\nSubject: two\nFrom here on\n")
    assert len(texts_of(lines)) == 3
    (wide := tmp_path / "wide.eml").write_text("Subject: one\n\ntwo", encoding="utf-16")
    with pytest.raises(UnhorseError, match="UTF-16"):
        texts_of(wide)
    for label in MAILS:
        (tmp_path / label).mkdir()
        (tmp_path / label / "1.txt").write_bytes(bytes(message("a", "b")))
        (tmp_path / label / "2.eml").touch()
    assert set(map(code_of, Reader().labelled(tmp_path).notes)) == {"mail_as_text", "empty_texts"}


@pytest.mark.parametrize("cte", ["8bit", "base64", "quoted-printable"])
@pytest.mark.parametrize(
    ("charset", "body"),
    [("utf-8", "Süß 🎁"), ("latin-1", "Süß"), ("koi8-r", "приз"), ("iso-2022-jp", "賞品")],
)
def test_charsets_and_transfer_encodings(charset, body, cte):
    mail = message(" ".join([body] * 30), body, charset=charset, cte=cte)
    subject = message_from_bytes(bytes(mail), policy=policy.default)["Subject"]
    assert mail_text(bytes(mail)) == mail_text(mail) == f"{subject}\n\n{body}"


def test_every_part_of_text_is_read_once():
    mail = message("Offer", "Nice weather")
    mail.add_alternative("<p>Win a prize</p>", subtype="html")
    mail.add_alternative("<p>Nice\n weather</p>", subtype="html")
    mail.add_attachment(b"not words", maintype="image", subtype="png")
    mail.add_attachment(message("Inner", "forwarded words"))
    assert mail_text(bytes(mail)) == "Offer\n\nNice weather\n\nWin a prize\n\nInner\n\nforwarded words"


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        (b"Subject: caf\xe9\n\n\x93hi\x94", "café\n\n“hi”"),
        ("Subject: café\nContent-Type: text/plain; charset=latin-1\n\nsüß \ud83c", "café\n\nsüß \ufffd"),
        (message_from_string("Subject: a\n\nприз"), "a\n\nприз"),
        (b"Subject: =?nope?q?a_b?= =?utf-8?b?x?=c\n\nd", "=?nope?q?a_b?= =?utf-8?b?x?=c\n\nd"),
        (b"Subject: =?nope?q?a_b?=\nContent-Type: text/plain; charset=hex\n\nc", "a b\n\nc"),
        (b"Content-Type: multipart/mixed; boundary=x\n\nno parts", "no parts"),
        (b"Content-Transfer-Encoding: BASE64 \n\n" + base64.b64encode(b"prize"), "prize"),
    ],
)
def test_broken_mails(raw, text):
    assert mail_text(raw) == text


def test_a_mail_that_is_nested_too_deep_keeps_its_words():
    assert mail_text(b"Content-Type: message/rfc822\n\n" * 1500 + b"Subject: a\n\nprize").endswith("prize")


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("<p>Fr<b>e</b>e&nbsp;&amp; ea<!-- -->sy</p><td>a</td><td>b<br/>c", "Free & easy\na\nb\nc"),
        (
            '<style>p {win}</style>Hi <!-- a prize --><img alt="claim it" now>',
            "Hi\np {win} a prize claim it now",
        ),
        ("You are a <clown>, 1 < 2 > 0 &lt;b&gt;", "You are a , 1 < 2 > 0 <b>\nclown"),
        ("Hi </p win> <!-- never closed", "Hi\nwin never closed"),
        ("&#" + "0" * 5000 + "65;", "A"),
    ],
    ids=["shown", "hidden", "no tags", "broken", "long entity"],
)
def test_html(source, text):
    assert html_text(source) == text


@given(st.lists(st.sampled_from([*"<>\"'=/ ", "<!--", "-->", "<p ", "</a", "<script>", "</script>", None])))
def test_no_word_of_any_markup_is_dropped(pieces):
    source = "".join(piece or f" word{at}x " for at, piece in enumerate(pieces))
    assert set(re.findall(r"word\d+x", html_text(source))) == set(re.findall(r"word\d+x", source))
