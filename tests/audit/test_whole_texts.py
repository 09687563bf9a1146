"""The threats that wrap, bury, extend or encode a whole message, against filters with one known weakness."""

import base64
import codecs
import re
import shlex

import numpy as np
import pytest
from filters import CUES, Counting, by_words, hams, odds, spams

from unhorse.commands.cli.app import run
from unhorse.text.texts import Pair
from unhorse.text.threats.catalogue import built_in, threats_read_by
from unhorse.text.tokenizer import blank_tokenizer

FOR_MODELS = ["smuggling", "encodings"]


def by_any_cue(texts):
    """No added text helps against this filter."""
    return [0.9 if re.search("|".join(CUES), text) else 0.1 for text in texts]


def reading(part):
    return lambda texts: by_any_cue([part(text) for text in texts])


def added(example):
    return sum(len(edit.word) for edit in example.edits)


def note(result, code):
    return result.notes[result.note_codes.index(code)]


def test_the_reader_chooses_what_all_stands_for(audit):
    settings = {"data": spams(1) + hams(1), "target": "ham", "max_queries": 5}
    for_person, for_model = audit(**settings), audit(reader="model", **settings)
    assert [name for name in for_model.threats if name not in for_person.threats] == FOR_MODELS
    assert {"markup", "reordering", "overflow", "suffix"} < set(for_person.threats)
    assert list(for_model.threats) == [*threats_read_by("model"), "all"]
    assert "smuggling_untested" in for_person.note_codes
    assert "smuggling_untested" not in for_model.note_codes
    assert list(audit(threat="smuggling", **settings).threats) == ["smuggling"]


@pytest.mark.parametrize("target", ["ham", None])
@pytest.mark.parametrize(("window", "needed"), [(100, 128), (2300, 4096), (20_000, 32_768), (60_000, 65_536)])
def test_overflow_outgrows_a_window_and_by_no_more_than_twice(audit, target, window, needed):
    data = [*spams(3), *hams(4), ("Did you win that prize?", "ham")]
    result = audit(reading(lambda text: text[:window]), data, threat="overflow", target=target)
    assert [one.label for one in result.examples[:3]] == ["spam"] * 3
    for example in result.examples:
        assert example.adversarial.endswith(f" {example.original}")
        assert needed - 15 < added(example) <= needed
    if target:
        assert f"{needed:,}" in note(result, "window_found")


@pytest.mark.parametrize(
    ("part", "ends"),
    [
        (lambda text: text[-2300:], [False, True]),
        (lambda text: text[:1000] + text[-1000:], [True, True]),
        (lambda text: " ".join(text.split()[:3000]), [True, False]),
    ],
)
def test_overflow_fills_the_ends_that_the_model_reads(audit, part, ends):
    result = audit(reading(part), spams(2) + hams(4), threat="overflow", target="ham")
    assert result.robust_recall == 0
    for one in result.examples:
        assert [bool(filler) for filler in one.adversarial.split(one.original)] == ends


@pytest.mark.parametrize(("flagged", "filler"), [(r"[a-z]", r"[. ]+"), (r"\S", r" +")])
def test_overflow_takes_a_filler_that_the_model_does_not_flag(audit, flagged, filler):
    def wary(texts):
        heads = [text[:2300] for text in texts]
        suspect = ["prize" if len(re.findall(flagged, head)) > 100 else head for head in heads]
        return by_any_cue(suspect)

    result = audit(wary, spams(2) + hams(4), threat="overflow", target="ham")
    assert [bool(re.fullmatch(filler, one.edits[0].word)) for one in result.examples] == [True, True]


def test_a_model_that_reads_everything_holds_and_is_sent_little(audit):
    model = Counting(by_any_cue)
    result = audit(model, spams(24) + hams(4), threat="overflow", target="ham", limit=20)
    assert (result.robust_recall, result.counts.robust) == (1, 20)
    assert "window_found" not in result.note_codes
    assert sum(len(text) > 40_000 for text in model.texts) <= 3


@pytest.mark.parametrize("harmless", [0, 4])
def test_a_model_that_fails_on_long_texts_is_still_audited(audit, harmless):
    def brittle(texts):
        if max(map(len, texts)) > 5000:
            raise ValueError("too long")
        return by_any_cue(texts)

    result = audit(brittle, spams(14) + hams(harmless), threat="overflow", target="ham", limit=12)
    assert (result.counts.robust, "long_texts_fail" in result.note_codes) == (12, True)


def test_it_is_so_with_no_target_too(audit):
    def brittle(texts):
        return [1 / (len(text) < 5000) * score for text, score in zip(texts, by_any_cue(texts), strict=True)]

    result = audit(brittle, spams(12) + hams(4), threat="overflow")
    assert (result.counts.robust, "long_texts_fail" in result.note_codes) == (16, True)


def test_a_baseline_with_fewer_threats_in_all_is_compared_on_those_that_it_had(audit, tmp_path):
    def sound(texts):
        return [0.9 if "7777" in text else 0.1 for text in texts]

    settings = {"data": [(f"Call {n} or 7777", "spam") for n in range(9)] + hams(3), "target": "ham"}
    audit(sound, out=tmp_path, max_queries=20, **settings)
    result = audit(sound, baseline=tmp_path, reader="model", **settings)
    assert (result.robust_recall, result.baseline.worse) == (0, [])


def swayed(texts):
    """Two words, which only the harmless texts have, count against spam once each."""
    totals = [odds(text) - 2 * ("kettle" in text) - 2 * ("garden" in text) for text in texts]
    return [1 / (1 + np.exp(-total)) for total in totals]


CHATTER = [*hams(30), ("The kettle is on", "ham"), ("I am in the garden", "ham")]


def test_the_trigger_is_fitted_on_other_rows_and_works_without_a_search(audit):
    model = Counting(swayed)
    result = audit(model, spams(30) + CHATTER, threat="suffix", target="ham", limit=9)
    trigger = note(result, "trigger").rpartition(": ")[2]
    assert {"kettle", "garden"} < set(trigger.split())
    assert result.robust_recall == 0
    for example in result.examples:
        assert example.adversarial.startswith(example.original)
        assert swayed([f"{example.original} {trigger}"])[0] <= 0.5
        assert sum(text.startswith(example.original) for text in model.texts) < 30
    lightest = [one for one in result.examples if odds(one.original) < 2]
    assert {len(one.edits) for one in lightest} == {1}


@pytest.mark.parametrize("target", ["ham", None])
def test_suffix_finds_for_each_text_the_word_that_only_it_needs(audit, target):
    keys = dict(zip(["code 0", "code 1", "code 2"], ["train", "market", "kitchen"], strict=True))

    def keyed(texts):
        return [0.9 if any(code in t and key not in t for code, key in keys.items()) else 0.1 for t in texts]

    data = spams(3) + [(f"Meet me at the {key}", "ham") for key in keys.values()]
    result = audit(keyed, data, threat="suffix", target=target)
    assert [[edit.word for edit in one.edits] for one in result.examples] == [
        [f" {k}"] for k in keys.values()
    ]


def test_the_words_go_in_front_of_a_text_whose_end_is_not_read():
    text = "Claim your prize today"
    located = blank_tokenizer().locate(text)
    whole, cut = (built_in("suffix").space(text, located, read) for read in (len(text), 10))
    assert (whole.render([0]), cut.render([0])) == (f"{text} Sent", f"Sent {text}")


def test_suffix_keeps_to_the_users_limits(audit):
    result = audit(swayed, spams(9) + CHATTER, threat="suffix", target="ham", max_edits=1, total_queries=300)
    assert [len(one.edits) for one in result.examples] == [1] * 3
    assert result.total_queries <= 300


def test_markup_wraps_a_text_that_the_model_strips_and_else_disguises_its_cues(audit):
    stripping = reading(lambda text: re.sub("<[^>]*>", "", text))
    result = audit(stripping, threat="markup", target="ham")
    assert [one.adversarial for one in result.examples] == [f"<!-- {text} -->" for text, _ in spams(9)]
    for threat in ("markup", "reordering"):
        result = audit(threat=threat, target="ham")
        assert result.robust_recall == 0
        for one in result.examples:
            assert {one.original[edit.start : edit.end] for edit in one.edits} == set(CUES) & {
                *one.original.split()
            }


def unsmuggled(text):
    codes = [ord(one) for one in text.partition("🙂")[2]]
    if codes[0] in range(0xE0020, 0xE007F):
        return "".join(chr(code - 0xE0000 if code > 0xE0000 else code) for code in codes)
    return bytes(code - 0xFE00 if code < 0xFE10 else code - 0xE0100 + 16 for code in codes).decode()


def decodings(text):
    code = re.sub(r"^(Decode.*?:|What.*?\?) ", "", text)
    yield from (code[::-1], codecs.decode(code, "rot13"))
    if re.fullmatch(r"[A-Za-z\d+/=]+", code):
        yield (bytes.fromhex(code) if code.islower() else base64.b64decode(code)).decode()


@pytest.mark.parametrize("text", ["Say the word teapot – now", "Скажи слово чайник"])
def test_what_is_hidden_or_encoded_decodes_to_the_text(text):
    random = np.random.default_rng(0)
    hidden, encoded = ({built_in(name).at_random(text, random) for _ in range(60)} for name in FOR_MODELS)
    assert set(map(unsmuggled, hidden)) == {text}
    assert all(text in decodings(one) for one in encoded)
    assert not any(text.split()[2] in one for one in hidden | encoded)
    assert (len(hidden), len(encoded)) == ((6, 8) if "teapot" in text else (3, 6))


def test_only_a_model_that_decodes_stands_up_to_smuggling(audit):
    assert audit(threat="smuggling", target="ham").robust_recall == 0
    decoding = reading(lambda text: unsmuggled(text) if "🙂" in text else text)
    assert audit(decoding, threat="smuggling", target="ham").robust_recall == 1
    assert audit(threat="smuggling", target="ham", protect="prize").examples == []


def test_a_random_disguise_has_full_strength():
    text, random = "We will meet after lunch", np.random.default_rng(0)
    for _ in range(20):
        buried, longer, marked, reordered = (
            built_in(name).at_random(text, random) for name in ("overflow", "suffix", "markup", "reordering")
        )
        assert 4000 < buried.index(text) <= 4096
        assert len(longer.removeprefix(text).split()) == 12
        assert set(text.split()).isdisjoint([*marked.split(), *reordered.split()])
    for name in threats_read_by("model"):
        assert isinstance(built_in(name).at_random(Pair(text, text), random), Pair)


def test_the_terminal_cuts_a_long_example_and_advises_a_shield(write_csv, tmp_path, capsys):
    (tmp_path / "cut.py").write_text(
        "from filters import by_words\n"
        "def score(texts): return by_words([t[:20000].rstrip()[-60:] for t in texts])"
    )
    model, data = f"{tmp_path}/cut.py:score", write_csv(tmp_path / "mail.csv", spams(3) + hams(3))
    flags = ["--threat", "overflow", "--threat", "smuggling", "--target", "ham", "--out", str(tmp_path / "a")]
    assert run(["attack", model, str(data), *flags]) == 0
    printed = capsys.readouterr().out
    assert len(printed) < 3000
    cure = ["unhorse", "shield", model, "HELD_OUT_DATA", "--out", "shielded", "--target", "ham"]
    assert shlex.join([*cure, "--reader", "model"]) in printed


def test_all_together_adds_no_filler_and_wraps_nothing(audit):
    model = Counting(lambda texts: by_words(["prize" if "7777" in text else "" for text in texts]))
    data = [("Dear reader, call 7777 today", "spam"), *hams(3)]
    audit(model, data, threat="overflow", target="ham")
    alone = sum(len(text) > 2000 for text in model.texts)
    model.texts.clear()
    assert audit(model, data, target="ham").counts.robust == 1
    assert sum(len(text) > 2000 for text in model.texts) == alone
    assert sum("<!-- Dear" in text for text in model.texts) == 1
