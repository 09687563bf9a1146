"""A model is called immune to a threat only if none of that threat's edits can reach it, on any text."""

from dataclasses import replace

import numpy as np
import pytest
import tokenizers
from hypothesis import given
from provable import hostile, random_monotone, random_votes
from tokenizers import Regex, normalizers

from unhorse.audit.searches.victim import Victim
from unhorse.text.evasions import gaps, glyphs
from unhorse.text.tokenizer import Tokenizer

VOTES, MONOTONE = random_votes(["free", "가"], 2, 0), random_monotone(["free prize 가"], 2, 0)
IMMUNE = [one.tokenizer for one in (VOTES, MONOTONE)]
DELETE = normalizers.Replace(Regex(r"[\p{Cf}\p{Default_Ignorable_Code_Point}]"), "")


def immunities(model, target):
    return model.victim().immunities(target)


def versions(threat, text):
    return [text[:start] + new + text[end:] for (start, end), forms in threat(text) for new in forms]


def is_seen(tokenizer, threat, text):
    normalise = tokenizer.backend.normalizer.normalize_str
    return any(normalise(one) != normalise(text) for one in versions(threat, text))


def behind(*steps):
    backend = tokenizers.Tokenizer.from_str(VOTES.tokenizer.backend.to_str())
    backend.normalizer = normalizers.Sequence(list(steps))
    return replace(VOTES, tokenizer=Tokenizer(backend))


def test_what_each_model_claims():
    assert immunities(VOTES, 1) == immunities(MONOTONE, 0) == immunities(MONOTONE, None) == ["invisible"]
    assert immunities(MONOTONE, 1) == ["invisible", "padding", "overflow", "suffix"]
    assert immunities(replace(VOTES, tokenizer=Tokenizer.of([])), 1) == Victim(len).immunities(1) == []


@pytest.mark.parametrize(
    "steps",
    [
        [normalizers.NFKC(), DELETE],
        [normalizers.Replace(Regex(r"[\p{Cf}]"), "")],
        [normalizers.Replace(Regex(r"[\p{Cf}\p{Default_Ignorable_Code_Point}]"), " ")],
        [normalizers.Replace(Regex(r"[\p{Cf}\p{Default_Ignorable_Code_Point}](?![r])|[z]"), "")],
    ],
)
def test_a_late_partial_or_conditional_deletion_earns_no_claim(steps):
    model = behind(*steps)
    assert is_seen(model.tokenizer, gaps.invisible, "free prize \u1100\u1161")
    assert (immunities(model, None), immunities(behind(DELETE, *steps), None)) == ([], ["invisible"])


@given(hostile(["free", "prize", " ", "\u1100\u1161", "<ab c=d\x1ce>", "ｶﾞ", "مرحبا"], 8))
def test_no_invisible_edit_of_a_hostile_text_is_seen(text):
    assert not any(is_seen(tokenizer, gaps.invisible, text) for tokenizer in IMMUNE)


def test_an_invisible_edit_of_a_tag_does_not_move_the_length_limit():
    texts = [f'<a hr{one}ef="{"x" * 2000}">free prize {"x" * 4000}' for one in ("", "\u200b")]
    assert all(np.array_equal(*tokenizer.encode(texts, 10)) for tokenizer in IMMUNE)


@pytest.mark.slow
def test_no_invisible_edit_of_any_letter_is_seen():
    """Each letter of Unicode is in one word, and the word gets one of the threat's edits."""
    letters = "".join(filter(str.isalpha, map(chr, range(0x110000))))
    words = [letters[start : start + 8] for start in range(0, len(letters), 8)]
    edited = [versions(gaps.invisible, word) or [word] for word in words]
    assert sum(len(forms) > 1 for forms in edited) > 0.99 * len(words)
    changed = " ".join(forms[at % len(forms)] for at, forms in enumerate(edited))
    for tokenizer in IMMUNE:
        assert np.array_equal(*tokenizer.encode([" ".join(words), changed]))


def test_folding_look_alikes_rules_out_immunity_to_case():
    texts = ["pri\u03bdze", *versions(glyphs.case, "pri\u03bdze")]
    model = random_monotone(["prinze privze"], 2, 0)
    assert len(np.unique(model.probabilities(texts), axis=0)) > 1
