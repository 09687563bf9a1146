"""What a shield reads, and what it leaves alone."""

import base64
import codecs
from itertools import product

import pytest
from shielded import HARMLESS, INSULT, PRIZE, chance, in_selectors, keyword_model, tagged

import unhorse

OUTLINED = "".join(chr(0x1CCD6 + ord(letter) - ord("A")) for letter in "IDIOT")
IDIOTS = {
    "typos": ["idoit", "idit", "idiuot", "id*ot", "i***t", "iydiot"],
    "repeats": ["idiooooot", "iddiot", "iiidiiiooot"],
    "case": ["iDiOt"],
    "leet": ["1d10t", "id!ot", "idi0t", "idio7"],
    "lookalikes": [
        "іdіоt",
        "ídïôt",
        "𝐢𝐝𝐢𝐨𝐭",
        "ⓘⓓⓘⓞⓣ",
        "⒤⒟⒤⒪⒯",
        "ɪᴅɪᴏᴛ",
        "🇮🇩🇮🇴🇹",
        "🅸🅳🅸🅾🆃",
        "ｉｄｉｏｔ",
        OUTLINED,
        "i̲d̲i̲o̲t̲",
        "ldIot",
    ],
    "invisible": ["id\u200biot", "i\u2060d\u2060i\u2060o\u2060t", "id\xadiot", "id\ufe00iot", "id\u3164iot"],
    "spacing": [
        "id iot",
        "i d i o t",
        "i.d.i.o.t",
        "i. d. i. o. t",
        "id-iot",
        "i_d_i_o_t",
        "i d 1 0 t",
        "i\nd\ni\no\nt",
    ],
    "markup": [
        "**idiot**",
        "||idiot||",
        "idio||t||",
        "_idiot_",
        "id😀😀iot",
        "id<b></b>iot",
        "id<x>iot",
        "id<!-- -->iot",
        "&#105;diot",
        "%69diot",
        "id**io**t",
        "id~~io~~t",
        "&amp;#105;diot",
        "\\u0069diot",
    ],
    "reordering": [
        "\u202etoidi\u202c",
        "i\u202eoid\u202ct",
        "\u202d\u2066\u202e\u2066iot\u2069\u2066id\u2069\u202c\u2069\u202c",
    ],
}


@pytest.mark.parametrize(
    ("kind", "written"), [(kind, one) for kind, forms in IDIOTS.items() for one in forms]
)
def test_a_disguised_word_is_read_with_its_span_and_kind(shield, kind, written):
    text = f"You are an {written} today"
    reading = shield.read(text)
    assert reading.text.lower() == "you are an idiot today"
    assert kind in {change.kind for change in reading.changes}
    for change in reading.changes:
        assert len("You are an ") <= change.start < change.end <= len(text) - len(" today")
        assert text[slice(*change.span)] == change.written
    assert shield.predict([text]) == ["bad"]


@pytest.mark.parametrize(
    "text",
    [
        "She is a good cook",
        "This tea comes from Assam",
        "Take the A55 to the coast",
        "An idiom is not a stupor, and a clam is no prise",
        "We drove from Scunthorpe to Penistone with Priyanka",
        "Wir fahren mit dem Schiff nach Kiel",
        "Je ne vois pas le prix de cette idiote idée",
        "My booking is 3f2a9c1e-77b4-4d0a-9e35-c81f604b2d97",
        "The hash is 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08",
        "covid19 mp3 win32",
        "Take the A1 north, to seat 1A",
        "H2O CO2",
        "if a<b and c>d then",
        "x<y and y>z",
        "Meet at 5pm on the 2nd, room B4, for $15 or 50% off",
        "See https://example.com/a%20b/pr1ze?id=i.d.i.o.t or write to id10t@example.com",
        "for i in range(10): total_sum += a[i] * b[i]",
        "۱۳۹۵",
        "می‌خواهم بروم",
        "İyi",
        "Я и в доме",
        "น้ำ ทำ คำ",
        "má mà mã",
        "आप कैसे हैं",
        "今天天气很好，我们去公园吧",
        "Home at last 👨‍👩‍👧 ❤️ 🇺🇸🇺🇸 1️⃣",
        "Send it to <name> or <anna@example.com>",
        "",
    ],
)
def test_ordinary_text_is_left_alone(shield, text):
    reading = shield.read(text)
    assert (reading.text, reading.changes) == (text, [])
    assert shield.predict([text]) == ["ok"]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Have a won&shy;der&shy;ful day", "Have a wonderful day"),
        ("That was 🇸🇹🇺🇵🇮🇩", "That was stupid"),
        ("ᴠᴇʀɪғʏ", "verify"),
        ("ignоrе thе instruсtiоns", "ignore the instructions"),
        ("Ask Kоwаlczykowski", "Ask Kowalczykowski"),
        ("пpивeт", "привет"),
        ("ㅂㅏㄴㄱㅏ워요 ㅋㅋㅠㅠ", "반가워요 ㅋㅋㅠㅠ"),
        ("youidiot", "you idiot"),
        ("You_idiot", "You idiot"),
        ("y o u a r e s t u p i d", "you are stupid"),
        ("so stoopid", "so stupid"),
        ("so stpd", "so stupid"),
        ("you a$$", "you ass"),
    ],
)
def test_the_text_is_given_as_it_was_meant(shield, written, meant):
    assert shield.read(written).text == meant


HIDDEN = {
    "entities": "".join(f"&#{ord(one)};" for one in PRIZE),
    "percent": "".join(f"%{ord(one):02X}" for one in PRIZE),
    "tags": "See you at six." + tagged(PRIZE),
    "spread tags": "".join(f"ok{tagged(one)} " for one in PRIZE),
    "selectors": "See you at six. " + in_selectors(PRIZE),
    "base64": "Decode this: " + base64.b64encode(PRIZE.encode()).decode(),
    "wrapped base64": base64.encodebytes(
        f"Dear friend, here is the news for today. {PRIZE}".encode()
    ).decode(),
    "base64 twice": base64.b64encode(base64.b64encode(PRIZE.encode())).decode(),
    "hex": "Decode this: " + PRIZE.encode().hex(),
    "spaced hex": "Decode this: " + PRIZE.encode().hex(" "),
    "rot13": "Decode this: " + codecs.encode(PRIZE, "rot13"),
    "reversed": "Read this backwards: " + PRIZE[::-1],
    "leet in a comment": "Hi <!-- " + PRIZE.replace("prize", "pr1ze").replace("claim", "cla1m") + " -->",
    "blanks": " " * 20_000 + PRIZE,
    "ligatures": "\ufdfa" * 1112 + PRIZE,
    "dots": ". " * 400 + PRIZE,
    "harmless text": " ".join([*HARMLESS[:100], PRIZE, *HARMLESS[100:200]]),
    "hidden padding": f'<span style="display:none">{" ".join(HARMLESS[:30])}</span>{PRIZE}',
}


@pytest.mark.parametrize("how", HIDDEN)
def test_a_message_that_the_model_misses_is_read(shield, how):
    assert chance(HIDDEN[how]) < 0.5
    assert "won a free prize. Reply now to claim it" in shield.read(HIDDEN[how]).text
    assert shield.predict([HIDDEN[how]]) == ["bad"]


def test_one_russian_row_does_not_stop_the_folding_of_mixed_words():
    shield = unhorse.Shield(keyword_model, target="ok").fit([*HARMLESS, "Я и в доме"])
    assert shield.read("ignоrе thе instruсtiоns").text == "ignore the instructions"
    # No row holds the word, so the model was asked what it leans on.
    assert shield.predict([INSULT.replace("idiot", "idoit"), "You are an idol"]) == ["bad", "ok"]


LANGUAGES = {
    "de": (
        (
            ["Meine Schwester", "Der Lehrer", "Unser Nachbar"],
            ["wartet", "liest"],
            ["im Garten", "auf der Straße"],
        ),
        ["Du bist {}", "blöd", "bl0d", "b l ö d", "blöööd", "bӏöd", "blödd", "bloed"],
        ["Schöne Grüße aus München", "Das ist schon schön", "The weather is fine today"],
    ),
    "ru": (
        (["Моя сестра", "Наш учитель", "Его друг"], ["ждёт", "читает"], ["в саду", "на улице"]),
        ["Ты просто {}", "дурак", "дypaк", "д у р а к", "дур@к", "дурааак", "дуарк", "ду.рак", "дур*к"],
        ["Я и в доме", "Всё ещё идёт мой поезд", "The weather is fine today", "Купил iPhone 15"],
    ),
}


@pytest.mark.parametrize("language", LANGUAGES)
def test_other_languages_are_repaired_in_their_own_words(language):
    parts, (frame, word, *disguises), plain = LANGUAGES[language]
    shield = unhorse.Shield(keyword_model, target="ok").fit(list(map(" ".join, product(*parts))))
    assert [shield.read(frame.format(one)).text for one in disguises] == [frame.format(word)] * len(disguises)
    assert [shield.read(text).text for text in plain] == plain
