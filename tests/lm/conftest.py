import pytest

import unhorse


@pytest.fixture(scope="session")
def lines(make_reviews):
    return [text for text, _ in make_reviews(600, seed=3)]


@pytest.fixture(scope="session")
def corpus(lines, tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "corpus.txt"
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.fixture(scope="session")
def small():
    sizes = {"embedding_size": 16, "hidden_size": 8, "batch_size": 8, "window": 20}
    return sizes | {"epochs": 2, "learning_rate": 0.03, "device": "cpu", "progress": False}


@pytest.fixture(scope="session")
def trained(corpus, small, tmp_path_factory):
    """A finished `lm train` and its folder."""
    out = tmp_path_factory.mktemp("lm") / "model"
    return unhorse.lm_train(corpus, out, **small), out


@pytest.fixture(scope="session")
def gpt(lines, tmp_path_factory):
    import tiny

    return tiny.save_base(tmp_path_factory.mktemp("gpt"), "gpt2", lines)
