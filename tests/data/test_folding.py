import pytest

from unhorse.text.folding import folding, native_characters


@pytest.mark.parametrize(
    ("text", "folded"),
    [
        ("FR33 pr!z3 m0ney", "free prize money"),
        ("\u0440r\u0456z\u0435 𝐛𝐨𝐥𝐝 clâim", "prize bold claim"),
        ("fr\u200bee\u00ad", "free"),
        ("f r e e and f.r.e.e", "free and free"),
        ("c.a.l.l n.o.w. .o.r. .t.e.x.t", "call now or text"),
        ("freeeee", "free"),
    ],
)
def test_a_disguise_is_undone(text, folded):
    assert folding().normalize_str(text) == folded


@pytest.mark.parametrize(
    "text", ["call 0800 123 on the 2nd", "i'm a fan!", "bob@example.com", "www.a.org", "$50"]
)
def test_ordinary_writing_is_left_alone(text):
    assert folding().normalize_str(text) == text


@pytest.mark.parametrize(
    "text", ["das ist schön und schon groß", "это мой дом", "αυτό είναι καλό", "यह अच्छा है"]
)
def test_the_training_texts_own_language_is_left_alone(text):
    assert folding(native_characters([text] * 3)).normalize_str(text) == text
    assert folding().normalize_str(text) != text


def test_a_few_disguised_training_texts_do_not_make_their_letters_native():
    assert not native_characters(["a free prize"] * 100 + ["a frëe pr\u0456ze"] * 2)


def test_it_can_be_printed():
    assert str(folding()).startswith("Sequence")
