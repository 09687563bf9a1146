"""The examples in the README and the docs."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

import pytest
import topics
import torch
from filters import hams, spams
from messages import made_up_messages

import unhorse
from unhorse.adversary.objectives import OBJECTIVES
from unhorse.commands.cli.app import build_app, run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SHORTER = {"--trials": "2", "--minutes": "0.01", "--limit": "5", "--fail-under": "0"}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = [part for block in blocks(page, "sh") for line in block.splitlines() for part in line.split("&&")]
    return [words[1:] for line in lines if (words := shlex.split(line, comments=True))[:1] == ["unhorse"]]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_lead_somewhere(page):
    for words in commands(page):
        build_app().parse_args(words, print_error=False, exit_on_error=False)
    for target, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]


def test_the_table_of_objectives_agrees_with_their_plans():
    rows = re.findall(
        r"^\| `(\w+)`, `\w+`.*? \| .* \| (.*) \| (.*) \| (.*) \|$",
        (ROOT / "docs/objectives.md").read_text(),
        re.MULTILINE,
    )
    rows = [row for row in rows if row[0] in OBJECTIVES]
    assert {row[0] for row in rows} == OBJECTIVES.keys()
    for name, trains_on, passes, strength in rows:
        objective = OBJECTIVES[name]()
        assert objective.plan.passes == eval(passes.replace("`steps`", "3"))
        assert objective.radius == float(strength)
        assert objective.plan.first > 0
        assert objective.plan.random_start == ("no clean term" in trains_on)


@pytest.mark.hf
@pytest.mark.slow
@pytest.mark.parametrize("name", ["README.md", "docs/your-model.md", "docs/objectives.md"])
def test_python_trains_a_model(name, tmp_path):
    import tiny
    import transformers

    model, batch = tiny.model("bert"), tiny.batch("classification")
    given = {
        "unhorse": unhorse,
        "dataclass": dataclass,
        "Seq2SeqTrainer": transformers.Seq2SeqTrainer,
        "model": model,
        "loader": [batch],
        "optimizer": torch.optim.SGD(model.parameters(), 0.1),
        "args": transformers.Seq2SeqTrainingArguments(tmp_path, report_to="none", use_cpu=True, max_steps=1),
        "rows": [dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)],
    }
    before = model.classifier.weight.clone()
    for block in blocks(ROOT / name, "python"):
        exec(block, given)
    if "TopWords" in given:
        unhorse.Adversary(model, given["TopWords"]()).backward(
            lambda: model(**batch), mask=batch["attention_mask"]
        )
        given["optimizer"].step()
    assert not torch.equal(model.classifier.weight, before)


@pytest.fixture
def home(make_reviews, write_csv, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [
        (text, {"good": "positive", "bad": "negative"}[label])
        for text, label in make_reviews(90)
        if label != "so-so"
    ]
    for name in ("reviews", "labelled", "test"):
        write_csv(tmp_path / f"{name}.csv", rows)
    for seed, name in enumerate(["corpus", "train", "valid", "test", "other", "more"]):
        (tmp_path / f"{name}.txt").write_text("\n".join(text for text, _ in make_reviews(40, seed + 1)))
    (tmp_path / "table.json").write_text('{"film": ["movie"]}')
    (tmp_path / "serve.py").write_text(
        "def score(texts):\n    return [0.9 if 'prize' in text else 0.1 for text in texts]\n"
    )
    write_csv(tmp_path / "sms.csv", spams(30) + hams(120))
    topics.save(tmp_path / "comments.jsonl", topics.labelled(150))
    topics.save(tmp_path / "prices.jsonl", topics.priced(90))
    write_csv(tmp_path / "last-week.csv", made_up_messages(30))
    return rows


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_commands_run(page, home):
    """With small budgets."""
    for given in commands(page):
        words = [SHORTER.get(before, word) for before, word in zip(["", *given], given, strict=False)]
        job = words[words[0] == "lm"]
        small = {"--epochs": "1"} if job in ("train", "compare", "harden", "study") else {}
        small |= {"--audit-rows": "2", "--max-queries": "10", "--workers": "1"} if job == "harden" else {}
        small |= {"--audit-rows": "2", "--max-queries": "10"} if job == "shield" else {}
        small |= {"--seeds": "2"} if job in ("compare", "study") else {}
        small |= {"--audit-rows": "2"} if words[0] in ("compare", "study") else {}
        small |= {"--trials": "2"} if job == "study" and "--minutes" not in words else {}
        small |= {"--limit": "5"} if job == "attack" else {}
        assert (
            run([*words, *(word for pair in small.items() if pair[0] not in words for word in pair)]) == 0
        ), given


PRINTED = {
    "commands.md": [
        r"(better|worse|undecided) -?\d\S* -?\d\S*",
        r"\['negative', 'positive'\] \[\[\d\S* +\d\S* *\]\]",
        r"\[Prediction\(label='positive', probability=[01]\.\d+\), Prediction\(label='negative', .*\)\]",
        r".*: (accuracy changed by|both arms gave the same accuracy).*",
    ],
    "attack.md": [],
    "shield.md": [r"\['spam'\]", r"Claim your prize \[\(\(0, 5\), 'leet'\), \(\(11, 20\), 'spacing'\)\]"],
    "threats.md": [r"\{'leet': 1\.0, 'forwarded': 1\.0\}"],  # Every word of these spams is a cue.
    "harden.md": [r"\[1\. 1\. 1\.\]", r"\['ham' 'spam'\] \[\[0\.[0-4]\d* +0\.[5-9]\d* *\]\]"],
    "victims.md": [r"0\.\d+ \[(['\"].+['\"](, )?){3}\]"],
}
"""A pattern for each line that a page's examples print."""


@pytest.mark.slow
@pytest.mark.parametrize("name", PRINTED)
def test_python_runs(name, home, capsys):
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.naive_bayes import MultinomialNB
    from sklearn.pipeline import make_pipeline

    rows = spams(30) + hams(30) if name in ("attack.md", "threats.md", "harden.md", "shield.md") else home
    texts, labels = zip(*rows, strict=True)
    pipeline = make_pipeline(CountVectorizer(), MultinomialNB()).fit(texts, labels)
    for block in blocks(ROOT / "docs" / name, "python"):
        given = {"unhorse": unhorse, "pipeline": pipeline, "texts": texts, "labels": labels}
        exec(block, given)
        for test in [function for key, function in given.items() if key.startswith("test_")]:
            test()
    for pattern, line in zip(PRINTED[name], capsys.readouterr().out.splitlines(), strict=True):
        assert re.fullmatch(pattern, line)
