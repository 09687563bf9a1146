"""`--minutes`, `--workers` and resuming. Time passes only while the model scores texts."""

import json
import threading
from types import SimpleNamespace

import pytest
from experiments.test_workers import cluster  # noqa: F401
from filters import Counting, by_words, hams, spams
from messages import made_up_messages

import unhorse
from unhorse import UnhorseError
from unhorse.audit.scheduling import clock

# Against this filter, case gets no text through, and one typo or one word in leet a third.
MAIL = {"data": spams(60) + hams(10), "threat": ["typos", "case", "leet"], "target": "ham", "max_edits": 1}
FIGURES = {"examples", "threats", "rows", "counts", "robust_interval", "leans_on", "notes", "summary"}


class Slow(Counting):
    def __init__(self, seconds, **rest):
        super().__init__(**rest)
        self.seconds = seconds

    def monotonic(self):
        return self.seconds * len(self.texts)


@pytest.fixture
def slow(monkeypatch):
    def make(seconds=0.08, **rest):
        model = Slow(seconds, **rest)
        monkeypatch.setattr(clock, "time", model)
        return model

    return make


def figures(result):
    return result.model_dump(include=FIGURES)


def texts_of(threat):
    return sum(threat.counts.model_dump().values())


@pytest.fixture(scope="module")
def whole():
    model = Counting()
    return unhorse.attack(model, **MAIL, progress=False), len(model.texts)


def test_minutes_give_a_random_sample_under_every_threat(audit, slow, whole):
    model = slow()
    result = audit(model, minutes=4, **MAIL)
    assert 0.8 * 240 < model.monotonic() < 1.05 * 240
    assert 16 < len(result.rows) < 60
    assert max(one.row for one in result.rows) > 55
    assert all(texts_of(threat) >= 16 for threat in result.threats.values())
    outcomes = {one.row: one.outcome for one in whole[0].rows}
    assert all(one.outcome == outcomes[one.row] for one in result.rows)
    note = result.notes[result.note_codes.index("out_of_time")]
    assert f"{len(result.rows)} of the 60 texts" in note
    assert (result.minutes, "--minutes 4" in result.command or "minutes=4" in result.command) == (4, True)


def test_more_minutes_go_on_and_end_in_the_whole_audit(audit, slow, whole, tmp_path):
    first = audit(one := slow(), out=tmp_path, minutes=2, **MAIL)
    assert audit(again := slow(), out=tmp_path, minutes=2, **MAIL) == first
    assert len(again.texts) < 150
    second = audit(two := slow(), out=tmp_path, minutes=5, **MAIL)
    assert len(second.rows) > 2 * len(first.rows)
    assert one.monotonic() + two.monotonic() < 1.05 * 300
    last = audit(three := slow(), out=tmp_path, minutes=100, **MAIL)
    assert figures(last) == figures(whole[0])
    assert len(three.texts) < 0.8 * whole[1]
    assert last.minutes is None
    assert not (tmp_path / ".work").exists()


def test_a_narrow_interval_gets_fewer_texts_and_only_a_fair_sample_of_them(audit, slow):
    result = audit(slow(), minutes=12, **MAIL | {"data": spams(400) + hams(10)})
    typos, case = result.threats["typos"], result.threats["case"]
    assert texts_of(typos) == len(result.rows)
    assert len(result.rows) / 4 - 32 < texts_of(case) < 0.8 * len(result.rows)
    assert texts_of(case) == sum("case" not in one.put_off for one in result.rows)
    # Case also ran on the texts that held, to settle their worst case. Its figure leaves those out.
    in_sample = [one.outcome for one in result.rows if "case" not in one.put_off]
    assert 0.2 < in_sample.count("fooled") / len(in_sample) < 0.5
    assert "fewer_texts" in result.note_codes


def test_a_slow_model_gets_ten_minutes_unless_the_size_is_given(audit, slow):
    result = audit(model := slow(0.15), **MAIL)
    assert 500 < model.monotonic() < 630
    assert (result.minutes, "out_of_time" in result.note_codes) == (10, True)
    assert len(audit(slow(10), limit=12, **MAIL).rows) == 12


def test_a_quick_model_is_audited_whole_however_long_it_takes(audit, monkeypatch, tmp_path):
    rows = made_up_messages(40)
    unhorse.train(rows, tmp_path, model="nbsvm", progress=False)
    ticks = iter(range(0, 10**9, 1000))
    monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic=lambda: next(ticks)))
    assert len(audit(tmp_path, rows, threat="leet").rows) == len(rows)
    assert len(audit(tmp_path, rows, threat="leet", minutes=1).rows) == 8


def test_harmless_rows_take_only_a_part_of_the_time(audit, slow):
    settings = MAIL | {"data": spams(60) + hams(3000), "false_alarms": 0.1}
    result = audit(model := slow(), minutes=4, **settings)
    assert model.monotonic() < 1.05 * 240
    assert len(result.rows) > 8


def test_a_timed_audit_is_a_baseline(audit, slow, tmp_path):
    settings = MAIL | {"data": spams(400) + hams(10)}
    old = audit(slow(), out=tmp_path, minutes=12, **settings)
    assert any(one.put_off for one in old.rows)
    new = audit(slow(), settings["data"], baseline=tmp_path)
    assert [one.row for one in new.rows] == [one.row for one in old.rows]
    assert new.baseline.then == {name: one.robust_accuracy for name, one in old.threats.items()}
    assert new.baseline.now == new.baseline.then
    assert new.passed
    with pytest.raises(UnhorseError, match="`minutes` would leave out"):
        audit(baseline=tmp_path, minutes=1)


@pytest.mark.parametrize("share", [0.15, 0.7])
def test_an_interrupted_audit_ends_as_the_unbroken_one(audit, whole, share, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        audit(Counting(dies_after=share * whole[1]), out=tmp_path, **MAIL)
    assert figures(audit(resumed := Counting(), out=tmp_path, **MAIL)) == figures(whole[0])
    assert len(resumed.texts) < (1.2 - share) * whole[1]


def test_a_resumed_audit_does_not_fit_its_threats_again(audit, slow, tmp_path):
    settings = {"data": spams(30) + hams(10), "threat": "suffix", "target": "ham", "limit": 20}
    audit(first := slow(), out=tmp_path, minutes=0.1, **settings)
    result = audit(second := slow(), out=tmp_path, **settings)
    assert figures(result) == figures(audit(unbroken := slow(), **settings))
    assert len(first.texts) + len(second.texts) < 1.2 * len(unbroken.texts)


def test_workers_give_the_same_result_and_find_the_function_s_neighbours(audit, tmp_path):
    (tmp_path / "beside.py").write_text(
        "from filters import by_words\ndef ask(texts): return by_words(texts)"
    )
    log = str(tmp_path / "pids")
    (tmp_path / "served.py").write_text(
        f"import os\nfrom beside import ask\ndef predict(texts):\n    with open({log!r}, 'a') as log:\n"
        "        print(os.getpid(), file=log)\n    return ask(texts)"
    )
    settings = MAIL | {"data": spams(40) + hams(10), "threat": ["padding", "leet"]}
    alone, shared = (audit(f"{tmp_path}/served.py:predict", workers=count, **settings) for count in (1, 2))
    assert json.loads(shared.model_dump_json()) == json.loads(alone.model_dump_json())
    assert len(set((tmp_path / "pids").read_text().split())) > 1


def test_workers_are_refused_where_they_cannot_work(audit):
    with pytest.raises(UnhorseError, match="`total_queries` is counted in one process"):
        audit(workers=2, total_queries=10**5)
    lock = threading.Lock()
    with pytest.raises(UnhorseError, match="cannot be sent to workers"):
        audit(lambda texts: lock and by_words(texts), workers=2, threat="leet")


@pytest.mark.slow
def test_a_cluster_gives_the_same_result(audit, cluster):  # noqa: F811
    def by_cue(texts):
        return [0.9 if "prize" in text else 0.1 for text in texts]

    settings = {"data": spams(40) + hams(10), "threat": ["padding", "leet"], "target": "ham"}
    assert audit(by_cue, ray=cluster[0], **settings) == audit(by_cue, **settings)
