"""The votes and monotone models in each command, and `certify` with `--edits` and `--threat padding`."""

import csv
import json
import re
from dataclasses import replace

import numpy as np
import pytest
from conftest import made_up_reviews, save_csv
from messages import made_up_messages
from serving import PAIRS, assert_serves

import unhorse
from unhorse.commands.cli.app import run

QUIET = {"progress": False, "device": "cpu"}
SHORT = QUIET | {"epochs": 2, "batch_size": 32}
REVIEWS, MESSAGES = made_up_reviews(240), made_up_messages(240)
# One review says too little to survive an edit, so several of a class are joined.
LONG = [
    (" ".join(text for text, _ in REVIEWS[at : at + 12 : 3]), label) for at, (_, label) in enumerate(REVIEWS)
]
OWN = {"votes": (LONG, {}), "monotone": (MESSAGES, {"target": "ham"})}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("provable")
    for name, (rows, settings) in OWN.items():
        unhorse.train(save_csv(folder / f"{name}.csv", rows), folder / name, model=name, **settings, **SHORT)
    return folder


def test_certified_rows_are_the_right_ones_whose_radius_reaches_the_edits(folder, tmp_path, capsys):
    model, data = str(folder / "votes"), str(folder / "votes.csv")
    assert run(["predict", model, data, "--out", str(tmp_path / "out.csv")]) == 0
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    radii = [int(row["predicted_radius"]) if row["label"] == row["predicted_label"] else -1 for row in rows]
    capsys.readouterr()
    assert run(["certify", model, data, "--edits", "2", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["certified_rows"] == [at for at, radius in enumerate(radii, 1) if radius >= 2]
    assert (
        0.5
        < result["certified_accuracy"]
        == len(result["certified_rows"]) / len(rows)
        < result["clean_accuracy"]
    )
    assert sum(radius >= result["median_radius"] for radius in radii) >= len(rows) / 2
    assert sum(radius > result["median_radius"] for radius in radii) < len(rows) / 2
    assert "substitutes" not in result
    assert run(["predict", model, "--text", LONG[0][0]]) == 0
    assert capsys.readouterr().out.split()[-2:] == ["radius", rows[0]["predicted_radius"]]


def test_the_report_has_an_attack_above_the_proof(folder, tmp_path):
    data = save_csv(tmp_path / "<i>.csv", LONG[:60])
    result = unhorse.certify(folder / "votes", data, edits=2, out=tmp_path / "out", **QUIET)
    proved, attacked = np.array(
        [(one.certified_accuracy, one.attacked_accuracy) for one in result.by_edits]
    ).T
    assert proved[0] == attacked[0] == result.clean_accuracy
    assert (proved <= attacked).all()
    assert attacked[-1] == 0
    page = (tmp_path / "out/report.html").read_text()
    assert all(label in page for label in ("Certified", "Under attack", "Majority class"))
    assert "<i>" not in page
    assert unhorse.certify(folder / "votes", data, edits=2, out=tmp_path / "out", **QUIET) == result
    with pytest.raises(unhorse.UnhorseError, match="holds other files"):
        unhorse.certify(folder / "votes", data, edits=3, out=tmp_path / "out", **QUIET)


@pytest.mark.parametrize("threat", ["typos", "leet", "lookalikes"])
def test_no_audit_breaks_a_text_within_its_radius(folder, threat):
    model = unhorse.load(folder / "votes")
    audit = unhorse.attack(model, LONG[:12], threat=threat, max_changed=1, max_queries=300, **QUIET)
    radii = unhorse.predict(model, text=[one.original for one in audit.examples]).predictions
    assert audit.examples
    assert all(len(one.edits) > found.radius for one, found in zip(audit.examples, radii, strict=True))


def test_padding_is_certified_at_the_audits_threshold_and_the_audit_says_immune(folder, tmp_path, capsys):
    given = {"target": "ham", "false_alarms": 0.05, "limit": 10} | QUIET
    model, data = folder / "monotone", folder / "monotone.csv"
    result = unhorse.certify(model, data, threat="padding", out=tmp_path / "proof", **given)
    audit = unhorse.attack(model, data, tmp_path / "audit", threat=["padding", "invisible", "case"], **given)
    assert (result.threshold, result.false_alarms) == (pytest.approx(audit.threshold), audit.false_alarms)
    assert result.certified_accuracy == audit.threats["padding"].robust_accuracy > 0.5
    assert [name for name, one in audit.threats.items() if one.immune] == ["padding", "invisible"]
    assert (tmp_path / "audit/report.html").read_text().count(">immune<") == 2
    alone = [one for one in result.by_length if one.joined == 1]
    assert sum(one.rate * one.texts for one in alone) == pytest.approx(160 * result.false_alarms)
    assert result.by_length[-1].rate > result.false_alarms
    assert "False alarms" in (tmp_path / "proof/report.html").read_text()
    assert run(["certify", str(model), str(data), "--threat", "padding"]) == 0
    assert "32 joined" in capsys.readouterr().out


def test_a_stored_threshold_is_used_and_one_that_catches_all_is_called_out(folder):
    model = replace(unhorse.load(folder / "monotone"), threshold=1e-9, target="ham")
    result = unhorse.certify(model, MESSAGES, threat="padding", **QUIET)
    assert (result.threshold, result.false_alarms, result.trivial) == (1e-9, 1, "constant")
    harmful = [row for row in MESSAGES if row[1] == "spam"]
    assert "not measured" in unhorse.certify(model, harmful, threat="padding", **QUIET).summary[-1]


@pytest.mark.parametrize(
    ("model", "flags", "said"),
    [
        ("votes", "", "--edits 3"),
        ("votes", "--threat padding --target good", "no guarantee against padding"),
        ("votes", "--edits -1", "--edits"),
        ("votes", "--edits 1 --label-map great=good", "--label-map names 'great'"),
        ("votes", "--edits 1 --preset paper", "--preset is for another certificate"),
        ("votes", "--edits 1 --threshold 0.5", "--threshold is for --threat padding"),
        ("monotone", "", "--threat padding"),
        ("monotone", "--edits 1", "--model votes"),
        ("monotone", "--threat padding --target spam", "only for --target ham"),
        ("monotone", "--threat padding --edits 1", "--edits is for another certificate"),
        ("monotone", "--threat padding --false-alarms 0.001", "needs at least 999 rows"),
        ("monotone", "--threat padding --false-alarms 0.1 --threshold 0.5", "not both"),
    ],
)
def test_certify_refuses(folder, model, flags, said, capsys):
    assert run(["certify", str(folder / model), str(folder / f"{model}.csv"), *flags.split()]) == 2
    assert said in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"model": "votes", "max_length": 100}, "reads all of a text"),
        ({"model": "votes", "hidden_size": 8}, "hidden_size=8"),
        ({"model": "votes", "target": "ham"}, "target"),
        ({"model": "cnn", "edits": 2}, "model='votes'"),
        ({"model": "monotone"}, "needs the harmless class"),
        ({"model": "monotone", "target": "eggs"}, "['ham', 'spam']"),
    ],
)
def test_train_refuses(settings, said, tmp_path):
    with pytest.raises(unhorse.UnhorseError, match=re.escape(said)):
        unhorse.train(MESSAGES, tmp_path / "out", **settings, **QUIET)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", OWN)
def test_the_export_reads_all_of_a_text(folder, name, tmp_path):
    model = unhorse.load(folder / name)
    unhorse.export(model, tmp_path)
    assert json.loads((tmp_path / "tokenizer.json").read_text())["truncation"] is None
    assert_serves(tmp_path, model)
    assert_serves(tmp_path, model, [[text for text, _ in OWN[name][0]], ["x " * 30_000 + OWN[name][0][0][0]]])


def test_only_votes_can_be_explained(folder):
    explanation = unhorse.explain(folder / "votes", "A superb/witty film.", strength=2)
    assert explanation.original.label == "good" != explanation.perturbed.label
    with pytest.raises(unhorse.UnhorseError, match="no embeddings of words"):
        unhorse.explain(folder / "monotone", "claim your prize")


@pytest.mark.slow
@pytest.mark.parametrize("name", OWN)
def test_compare_study_harden_and_pairs(name, tmp_path):
    rows, settings = OWN[name]
    given = QUIET | settings | {"model": name, "epochs": 4, "workers": 1, "audit_rows": 4}
    compared = unhorse.compare(rows, tmp_path / "compare", seeds=2, **given)
    studied = unhorse.study(rows, tmp_path / "study", seeds=2, trials=2, objectives=["fgm"], **given)
    assert min(arm.accuracy for result in (compared, studied) for arm in result.arms.values()) > 0.7

    given |= {"target": "ham", "false_alarms": 0.1, "max_queries": 40}
    card = unhorse.harden(MESSAGES, tmp_path / "harden", **given).robustness
    immune = [threat for threat, row in card.threats.items() if row.immune]
    assert immune == ["invisible", *(["padding", "overflow", "suffix"] if name == "monotone" else [])]
    assert "invisible (immune)" in (tmp_path / "harden/report.html").read_text()
    asked = {"edits": 0} if name == "votes" else {"threat": "padding"}
    assert unhorse.certify(tmp_path / "harden/model", MESSAGES, **asked, **QUIET).certified_accuracy > 0.8

    data = save_csv(
        tmp_path / "pairs.csv", [(text, text[::-1], label) for text, label in rows], ("a", "b", "label")
    )
    unhorse.train(data, tmp_path / "pairs", model=name, text_column=["a", "b"], **settings, **SHORT)
    assert (
        unhorse.certify(tmp_path / "pairs", data, out=tmp_path / "proof", **asked, **QUIET).clean_accuracy
        > 0.7
    )
    unhorse.export(tmp_path / "pairs", tmp_path / "served")
    assert_serves(tmp_path / "served", unhorse.load(tmp_path / "pairs"), PAIRS)


@pytest.mark.slow
def test_a_study_trains_votes_for_the_edits_that_it_tries(tmp_path):
    given = {"model": "votes", "epochs": 1, "workers": 1, "audit_rows": 0, "objectives": ["fgm"]} | QUIET
    (space := tmp_path / "space.toml").write_text("edits = [9]")
    unhorse.study(LONG, tmp_path / "run", seeds=2, trials=2, space=space, **given)
    assert json.loads((tmp_path / "run/vanilla/config.json").read_text())["architecture"]["edits"] == 9
