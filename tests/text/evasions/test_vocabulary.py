"""No disguise spells another word of the data's language."""

import unicodedata

import pytest
from words import space_of

from unhorse.registry import THREATS
from unhorse.settings.audit import AuditSettings
from unhorse.text.evasions.vocabulary import Vocabulary
from unhorse.text.threats.catalogue import Setup


def forms(threat, text, texts=()):
    setup = Setup(threat, AuditSettings(), vocabulary=Vocabulary(texts))
    space = space_of(text, THREATS[threat](setup).constraints)
    return {unicodedata.normalize("NFC", space.render([swap])) for swap in space.swaps}


@pytest.mark.parametrize(
    ("threat", "text", "other"),
    [
        ("lookalikes", "ban", "bàn"),
        ("typos", "Stadt", "Stdt"),
        ("repeats", "caro", "carro"),
        ("spacing", "khoan", "kho an"),
        ("spacing", "zu sammen", "zusammen"),
    ],
)
def test_a_form_that_the_data_has_as_a_word_is_no_disguise(threat, text, other):
    plain = " ".join(f"plain{letter}" for letter in "abcdefghijklmnopqrstuvwxyz")
    data = [plain, unicodedata.normalize("NFD", f"{other.upper()}!")]
    assert {form.lower() for form in forms(threat, text) - forms(threat, text, data)} == {other.lower()}


@pytest.mark.parametrize("threat", ["case", "leet", "invisible", "lookalikes", "spacing", "rewrites"])
def test_the_word_itself_its_letters_and_its_other_spelling_rule_nothing_out(threat):
    assert forms(threat, "colour", ["Colour color c o l u r c0l0ur"]) == forms(threat, "colour")


def test_where_most_words_have_accents_no_word_gets_one_of_those():
    data = ["tôi đã mua một cái bàn ở đó", "má của bạn là ai"]
    left = forms("lookalikes", "dan", data)
    assert {"dàn", "dán", "dạn", "dãn", "dân", "đan"} & (forms("lookalikes", "dan") - left)
    assert not {"dàn", "dán", "dạn", "dãn", "dân", "đan"} & left
    assert "d\u0430n" in left


@pytest.mark.parametrize(
    ("data", "accent"),
    [
        (["Goi ngay cho ban giam doc tang qua", "Mẹ đi ăn rồi"], "\N{COMBINING GRAVE ACCENT}"),
        (["Hoy vamos con mamá a comer en casa de los abuelos"], "\N{COMBINING ACUTE ACCENT}"),
    ],
)
def test_a_small_sample_of_a_language_rules_out_its_accents(data, accent):
    def with_accent(texts):
        words = ("ban", "hablo", "esta", "canto", "papa", "solo", "mas", "el", "tu", "si", "que", "como")
        found = {form for word in words for form in forms("lookalikes", word, texts)}
        decomposed = (unicodedata.normalize("NFD", form) for form in found)
        return [form for form in decomposed if accent in form and form.replace(accent, "").isascii()]

    assert with_accent(())
    assert not with_accent(data)
