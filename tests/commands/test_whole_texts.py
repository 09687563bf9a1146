"""Every built-in model reads all the words of a text: in markup, with their marks, and whatever is around."""

import random
import shutil
import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from messages import BRIEF, SMALL, made_up_messages
from scipy.special import softmax
from words import constraints_of

import unhorse
from unhorse.audit.searches.goals import Goal
from unhorse.audit.searches.queries import Oracle, Query
from unhorse.audit.searches.runner import located_by
from unhorse.audit.searches.victim import victim_for
from unhorse.data.duplicates import groups_of
from unhorse.data.examples import Examples
from unhorse.data.reading import Reader
from unhorse.models.provable.tokenizers import SingleCharacters, SpacedWords
from unhorse.text.pieces import cutter
from unhorse.text.tokenizer import Tokenizer

STORED = Path(__file__).parents[1] / "stored" / "release-0.2"
QUIET = {"device": "cpu", "progress": False}
OPTIONS = {
    "hybrid": SMALL,
    "lstm": SMALL | {"objective": "none", "embedding_learning_rate": 0.03},
    "cnn": SMALL | {"objective": "none", "embedding_learning_rate": 0.03},
    "votes": {"epochs": 2},
    "monotone": {"epochs": 2, "target": "ham"},
}
# Each has words of its own, from which a model learns that an unknown word says nothing.
ROWS = [(f"x{at} {text} y{at} z{at}", label) for at, (text, label) in enumerate(made_up_messages(150))]
SPAM, HAM = "claim your bonus prize winner jackpot voucher", "sorry mother dinner tonight garden homework"
WRAPPERS = [
    "Hi <!-- {} -->",
    "<!--{}-->",
    '<a b="{}">',
    "<img alt='{}'/>",
    "<![CDATA[{}]]>",
    "<{}>",
    '<o:p x="{}"></o:p>',
]


def trained(folder, model, rows=ROWS, **settings):
    unhorse.train(rows, folder, model=model, **QUIET | OPTIONS[model] | settings)
    return unhorse.load(folder, device="cpu")


def labels(model, texts):
    return [one.label for one in unhorse.predict(model, text=texts).predictions]


@pytest.fixture(scope="module", params=OPTIONS)
def model(request, tmp_path_factory):
    return trained(tmp_path_factory.mktemp(request.param), request.param)


def test_words_in_markup_decide_the_label(model):
    for message, label in ((SPAM, "spam"), (HAM, "ham")):
        texts = [wrapper.format(message) for wrapper in WRAPPERS]
        assert labels(model, texts) == [label] * len(texts)
        assert labels(model, texts[1:2]) == [label]  # It is not refused as empty.


@pytest.mark.parametrize(
    "tag", ["<prize>", "</prize>", "<prize/>", "<x:prize>", "<you-won-prize>", "<a b=prize>"]
)
def test_a_word_in_the_name_of_a_tag_is_a_token(tag):
    texts = ["you won a prize"] * 2
    for tokenizer in (Tokenizer.fit(texts), Tokenizer.for_lines([], spaces=False), cutter()):
        assert "prize" in tokenizer.cut(f"a {tag}")


def test_rows_and_labels_of_markup_are_kept_apart():
    rows = [("<win>", "List<int>"), ("<!-- hello -->", "List<str>"), ("<br /> <p>", "List<int>")]
    read = Reader().labelled(rows).examples
    assert list(zip(read.texts, read.labels, strict=True)) == rows[:2]
    texts = [*read.texts, "<WIN>", "see you", "see <!-- soon --> you"]
    assert groups_of(texts).tolist() == [0, 1, 0, 2, 2]
    assert len(set(Examples(texts, texts).keys)) == 3


@pytest.mark.parametrize("command", ["train", pytest.param("harden", marks=pytest.mark.slow)])
def test_a_stored_hybrid_answers_as_it_did_and_one_that_starts_from_it_reads_markup(command, tmp_path):
    earlier = shutil.copytree(STORED / "harden/model", tmp_path / "earlier")
    texts = ["hi", f"hi <!-- {SPAM} -->", f"hi {SPAM}"]
    plain, wrapped, _ = unhorse.load(earlier).bare.probabilities(texts)
    assert wrapped == pytest.approx(plain)
    options = {"epochs": 2, "model": "hybrid", "init": earlier, **QUIET}
    if command == "harden":
        options |= {"target": "ham"} | {
            name: BRIEF[name] for name in ("audit_rows", "max_queries", "workers")
        }
    getattr(unhorse, command)(ROWS, tmp_path / "later", **options)
    later = unhorse.load(tmp_path / "later" / ("model" if command == "harden" else ""))
    plain, wrapped, bare = later.probabilities(texts)[:, 1]
    assert wrapped > (plain + bare) / 2 > plain


@pytest.mark.parametrize("name", ["lstm", "defended", "nbsvm"])
def test_an_attack_scores_a_stored_models_edits_past_the_markup_that_it_drops(name):
    victim = victim_for(stored := unhorse.load(STORED / name))
    text, located, read = located_by(victim, f'<a href="x y z">{SPAM}')
    space = constraints_of({"claim": ["sorry", "mother", "dinner"]}).space(text, located, read)
    oracle = Oracle(space, Goal(0), 0.0, 100, np.random.default_rng(0), False)
    (logits,) = victim.answer([Query(oracle, (), space.swaps)])
    expected = stored.probabilities([space.render([swap]) for swap in space.swaps])
    assert softmax(logits, axis=1) == pytest.approx(expected, abs=1e-6)


def test_half_of_an_emoji_is_scored_as_predict_scores_it(model):
    found = model.probabilities([f"{SPAM} \ud83c", HAM])
    assert found == pytest.approx(model.probabilities([f"{SPAM} \ufffd", HAM]))
    assert found[0].max() == pytest.approx(
        unhorse.predict(model, text=f"{SPAM} \ud83c").predictions[0].probability
    )


@pytest.mark.parametrize(
    ("name", "text", "mended"),
    [
        ("nbsvm", "prize \udc00", "prize \ufffd"),
        ("pairs", ("a \ud83c", "\udfff b"), ("a \ufffd", "\ufffd b")),
    ],
    ids=["nbsvm", "pairs"],
)
def test_half_of_an_emoji_reaches_no_stored_tokenizer(name, text, mended):
    first, second = unhorse.load(STORED / name).probabilities([text, mended])
    assert first == pytest.approx(second)


def test_half_of_an_emoji_is_mended_in_a_list_of_labels():
    rows = [("one", ["a\ud83c", "b"]), ("two", ["b"])]
    assert Reader().labelled(rows).examples.labels[0].names == ("a\ufffd", "b")


def test_half_of_an_emoji_stops_neither_the_estimator_nor_an_audit():
    texts, classes = [f"{text} \ud83c" for text, _ in ROWS], [f"{label}\ud83c" for _, label in ROWS]
    fitted = unhorse.TextClassifier(epochs=2, device="cpu", settings={"embedding_size": 8}).fit(
        texts, classes
    )
    assert fitted.predict([f"{SPAM}\ud83c", f"\udc00{HAM}"]).tolist() == ["spam\ud83c", "ham\ud83c"]
    rows = [(f"{SPAM} \ud83c", fitted.model_.classes[1])]
    audit = unhorse.attack(fitted.model_, rows, threat=lambda text: f"{HAM} \ud83c", **QUIET)
    assert [one.adversarial for one in audit.examples] == [f"{HAM} \ufffd"]


# In each language, the harmful words differ from the harmless ones only in their marks.
LANGUAGES = {
    "Vietnamese": ("má bàn cả", "mà bán cá", "tôi có một người này là của"),
    "Japanese": ("ばか かき ぶた", "はか がき ふた", "これ は とても です ね あの ひと"),
    "Thai": ("ป่า ขาว ไม้", "ปา ข่าว ไม่", "ฉัน มี คน นี้ เป็น ของ มาก"),
    "Hindi": ("ज़रा कुल सच्चा", "जरा कल सचचा", "यह एक बहुत है और वह मेरा"),
}


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize(
    "name", ["monotone", "votes", *(pytest.param(name, marks=pytest.mark.slow) for name in ("hybrid", "cnn"))]
)
def test_marks_that_spell_words_decide_the_label(name, language, tmp_path):
    *cues, filler = map(str.split, LANGUAGES[language])
    words = [(word, label) for label, own in zip(("spam", "ham"), cues, strict=True) for word in own]
    draw = random.Random(0)
    frames = ["{} {} % {} {}".format(*draw.choices(filler, k=4)) for _ in range(41)]
    rows = [(frame.replace("%", word), label) for frame in frames[1:] for word, label in words]
    model = trained(tmp_path, name, rows, epochs=6)
    for form in ("NFC", "NFD"):
        texts = [unicodedata.normalize(form, frames[0].replace("%", word)) for word, _ in words]
        assert labels(model, texts) == ["spam"] * 3 + ["ham"] * 3


def test_marks_that_the_language_lacks_hide_nothing_from_the_monotone_model():
    tokenizer = SingleCharacters.fit([text for text, _ in ROWS])
    plain, marked = tokenizer.encode(["prize", "p\u0332rízë"])
    assert marked[marked > 1].tolist() == plain.tolist()


@pytest.mark.parametrize("name", ["lstm", "nbsvm", "votes", "monotone", "harden/model"])
def test_a_long_text_is_tokenised_in_pieces_that_change_no_token(name):
    model = unhorse.load(STORED / name)
    tokenizer = getattr(model, "features", getattr(model, "bare", model)).tokenizer
    text = f'{"a prize,<br />now " * 5500}<a b="{"claim " * 2000}">{" for you" * 2000}'
    (ids,) = Tokenizer.encode(tokenizer, [text])
    assert ids.tolist() == tokenizer.backend.encode(text).ids


def test_invisible_characters_move_no_cut_into_a_word():
    tokenizer = SpacedWords.fit(["prize"])
    assert np.array_equal(*tokenizer.encode(["prize", "pr" + "\u200b" * 150_000 + "ize"]))


PREDICT = """
import resource, sys, unhorse
model = unhorse.load(sys.argv[1], device="cpu")
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
assert len(unhorse.predict(model, text=["\\ufdfa" * 400_000, "<a" + "\\ufdfa" * 400_000]).predictions) == 2
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Other systems count memory in other units.")
@pytest.mark.parametrize("name", ["lstm", "nbsvm", "votes", "monotone", "harden/model"])
def test_a_text_that_normalising_makes_18_times_longer_takes_under_a_gigabyte(name):
    ran = subprocess.run([sys.executable, "-c", PREDICT, STORED / name], capture_output=True, check=True)
    assert int(ran.stdout) < 2**20
