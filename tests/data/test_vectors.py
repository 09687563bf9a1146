import numpy as np
import pytest

import unhorse
from unhorse import UnhorseError
from unhorse.data.vectors import read_vectors

GLOVE = "the 1 0\nFilm 9 9\n. . . 0.5 0.5\nfilm 0 -1e-1\nParis 2 2\nrare 3 3\nnew\u00a0york 4 4\n"


@pytest.mark.parametrize(
    "content",
    [
        GLOVE,
        "7 2\n" + GLOVE.replace("\n", " \n"),
        "\ufeff" + GLOVE.replace("\n", "\r\n") + "\r\n",
        GLOVE.replace(" ", "\t"),
    ],
)
def test_glove_and_word2vec_read_alike(tmp_path, content):
    (tmp_path / "v.txt").write_text(content, encoding="utf-8", newline="")
    found = read_vectors(tmp_path / "v.txt", {"film", "paris", "new\u00a0york"}, others=1)
    expected = {"the": [1, 0], "film": [0, np.float32(-0.1)], "paris": [2, 2], "new\u00a0york": [4, 4]}
    assert {word: vector.tolist() for word, vector in found.items()} == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"the 1 0\nfilm 1\n", "line 2 has 1 values, not 2"),
        (b"the 1 0\nfilm 0.1 0.2 0.3\n", "line 2 has 3 values, not 2"),
        (b"the 1 0\nfilm 0,1 0,2\n", "line 2: could not convert"),
        (b"the 1 nan\n", "not finite"),
        (b"2 2\nthe \x80\xbf\x00\x00", "binary"),
        (b"le 1 0\n", "no word of the training texts"),
        (b"", "no word of the training texts"),
        (b"the 1 0\nfilm 0 1\n", "width 2. Lower --embedding-size"),
        (None, "Cannot read --embeddings"),
    ],
)
def test_a_bad_file_names_its_fault(reviews, quick, tmp_path, content, message):
    if content is not None:
        (tmp_path / "v.txt").write_bytes(content)
    with pytest.raises(UnhorseError) as refusal:
        unhorse.train(reviews, tmp_path / "out", embeddings=tmp_path / "v.txt", **quick)
    assert message in refusal.value.with_flags()
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("width", [None, 3])
def test_given_vectors_carry_over_to_words_that_training_never_saw(reviews, quick, tmp_path, width):
    random, path = np.random.default_rng(0), tmp_path / "v.txt"
    groups = [
        "great superb lovely moving witty dazzling",
        "awful dull clumsy boring lazy dire",
        "average middling okay plain",
    ]
    rows = {
        word: 5 * np.eye(6)[n] + random.normal(0, 0.2, 6)
        for n, group in enumerate(groups)
        for word in group.split()
    }
    path.write_text("".join(f"{word} {' '.join(map(str, vector))}\n" for word, vector in rows.items()))
    options = quick | {"embeddings": path, "embedding_size": width, "embedding_learning_rate": 1e-3}
    assert "few_vectors" in unhorse.train(reviews, tmp_path / "out", **options).note_codes
    assert unhorse.load(tmp_path / "out").network.embedding.embedding_dim == (width or 6)
    predictions = unhorse.predict(
        tmp_path / "out", text=["a dazzling dazzling film", "a dire dire film"]
    ).predictions
    assert [p.label for p in predictions] == ["good", "bad"]
    path.write_text("great 1 2 3 4 5 6\n")
    with pytest.raises(UnhorseError) as refusal:
        unhorse.train(reviews, tmp_path / "out", **options)
    assert "the hash of --embeddings" in refusal.value.with_flags()


@pytest.mark.parametrize("space", [" ", "\t", "\r", ""])
@pytest.mark.parametrize("content", ["{}the 1 0\n film 0 1\n", "3 2\nthe 1 0\n{}film 0 1\n"])
def test_the_line_for_a_space_is_passed_over(tmp_path, content, space):
    (tmp_path / "v.txt").write_bytes(content.format(f"{space} 0.5 -2e-1\n").encode())
    found = read_vectors(tmp_path / "v.txt", set(), others=9)
    assert {word: vector.tolist() for word, vector in found.items()} == {"the": [1, 0], "film": [0, 1]}
