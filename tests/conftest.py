import csv
import gc
import random
import secrets
from pathlib import Path

import pytest
import torch
from hypothesis import settings

import unhorse
from unhorse.adversary.objectives import OBJECTIVES
from unhorse.models.kinds import word_models
from unhorse.models.networks import Architecture, Network

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)

CUES = {
    "good": "great superb lovely moving witty fine",
    "bad": "awful dull clumsy boring lazy poor",
    "so-so": "average middling passable uneven okay plain",
}
FILLER = "the a film plot actor scene was and with of story music ending script".split()  # noqa: SIM905
QUICK = {
    "epochs": 4,
    "embedding_size": 16,
    "hidden_size": 8,
    "batch_size": 16,
    "learning_rate": 0.02,
    "embedding_learning_rate": 0.02,
}


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    """Trainer collects garbage often, which would walk every module of torch each time."""
    gc.freeze()


def made_up_reviews(count, seed=0):
    """Each has two cue words of its class among filler; one label in twelve is drawn at random."""
    draw, rows = random.Random(seed), []
    for index in range(count):
        label = list(CUES)[index % len(CUES)]
        words = draw.choices(FILLER, k=draw.randint(4, 12)) + draw.choices(CUES[label].split(), k=2)
        draw.shuffle(words)
        rows.append(
            (" ".join(words).capitalize() + ".", label if draw.random() > 1 / 12 else draw.choice(list(CUES)))
        )
    return rows


def save_csv(path, rows, header=("text", "label")):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


@pytest.fixture(scope="session")
def make_reviews():
    return made_up_reviews


@pytest.fixture(scope="session")
def write_csv():
    return save_csv


@pytest.fixture(scope="session")
def quick():
    """Settings for a fit of under a second."""
    return QUICK | {"device": "cpu", "progress": False}


@pytest.fixture(scope="session")
def quick_flags():
    return [word for name, value in QUICK.items() for word in ("--" + name.replace("_", "-"), str(value))]


@pytest.fixture(scope="session")
def reviews(tmp_path_factory):
    return save_csv(tmp_path_factory.mktemp("data") / "reviews.csv", made_up_reviews(450))


@pytest.fixture(scope="session")
def compared(reviews, quick, tmp_path_factory):
    """A finished comparison and its folder. Tests must leave the folder as it is."""
    out = tmp_path_factory.mktemp("compared") / "run"
    return unhorse.compare(reviews, out, seeds=3, workers=1, **quick), out


@pytest.fixture(scope="session")
def hardened(tmp_path_factory):
    """A finished `harden` and its folder. The texts and their file's name hold markup."""
    from messages import BRIEF, made_up_messages

    folder = tmp_path_factory.mktemp("hardened")
    data = save_csv(
        folder / "<i>messages.csv", [(f"{text} <img>", label) for text, label in made_up_messages(300)]
    )
    return unhorse.harden(data, folder / "run", target="ham", false_alarms=0.1, **BRIEF), folder / "run"


@pytest.fixture
def interrupt(monkeypatch):
    """Makes one call of a function act as Ctrl-C does, and returns the list of all calls' arguments."""

    def patch(owner, name, *, at):
        real, calls = getattr(owner, name), []

        def interrupted_once(*arguments):
            calls.append(arguments)
            if len(calls) == at:
                raise KeyboardInterrupt
            return real(*arguments)

        monkeypatch.setattr(owner, name, interrupted_once)
        return calls

    return patch


@pytest.fixture(params=word_models())
def network(request):
    torch.manual_seed(0)
    return Network(Architecture(request.param, 20, 3, 6, 5, dropout=0.3, embedding_dropout=0.2))


@pytest.fixture
def batch():
    """Ids with padding and a repeated word, and labels."""
    return torch.tensor([[2, 3, 2, 5, 6, 7], [8, 9, 3, 0, 0, 0], [11, 0, 0, 0, 0, 0]]), torch.tensor(
        [0, 2, 1]
    )


@pytest.fixture(params=OBJECTIVES.values(), ids=OBJECTIVES)
def kind(request):
    """Each class of objective."""
    return request.param


@pytest.fixture(scope="session")
def ray_token():
    """All clusters share it, since a process keeps the first token that Ray reads."""
    return secrets.token_hex(32)


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def lines(make_reviews):
    return [text for text, _ in make_reviews(600, seed=3)]


@pytest.fixture(scope="session")
def corpus(lines, tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "corpus.txt"
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.fixture(scope="session")
def small_lm():
    sizes = {"embedding_size": 16, "hidden_size": 8, "batch_size": 8, "window": 20}
    return sizes | {"epochs": 2, "learning_rate": 0.03, "device": "cpu", "progress": False}


@pytest.fixture(scope="session")
def trained_lm(corpus, small_lm, tmp_path_factory):
    """A finished `lm train` and its folder."""
    out = tmp_path_factory.mktemp("lm") / "model"
    return unhorse.lm_train(corpus, out, **small_lm), out


@pytest.fixture(scope="session")
def gpt(lines, tmp_path_factory):
    import tiny

    return tiny.save_base(tmp_path_factory.mktemp("gpt"), "gpt2", lines)
