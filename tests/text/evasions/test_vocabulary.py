"""No disguise spells another word of the data's language."""

import unicodedata

import pytest
import torch
from words import space_of

from unhorse.registry import THREATS
from unhorse.settings.audit import AuditSettings
from unhorse.text.evasions.vocabulary import Vocabulary
from unhorse.text.threats.catalogue import Setup


def forms(threat, text, texts=()):
    setup = Setup(threat, AuditSettings(), torch.device("cpu"), vocabulary=Vocabulary(texts))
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
    data = ["some plain words here", unicodedata.normalize("NFD", f"{other.upper()}!")]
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
