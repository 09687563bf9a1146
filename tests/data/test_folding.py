import pytest

from unhorse.text.folding import folding_table, native_characters


@pytest.mark.parametrize("text", ["das ist schön und schon groß", "это мой дом", "αυτό είναι καλό"])
def test_the_training_texts_own_language_is_left_alone(text):
    assert text.translate(str.maketrans(folding_table(native_characters([text] * 3)))) == text
    assert text.translate(str.maketrans(folding_table())) != text


def test_a_few_disguised_training_texts_do_not_make_their_letters_native():
    assert not native_characters(["a free prize"] * 100 + ["a frëe pr\u0456ze"] * 2)
