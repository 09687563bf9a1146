import json

import numpy as np
import pytest
from filters import Counting, hams, spams

from unhorse import UnhorseError

MAIL = {"data": spams(40) + hams(10), "threat": ["leet", "case", "padding"], "target": "ham"}


@pytest.mark.parametrize("total", [1400, 2500])
def test_the_total_is_never_passed_and_every_text_gets_its_share(audit, total):
    model = Counting()
    result = audit(model, total_queries=total, **MAIL)
    assert total / 2 < len(model.texts) == result.total_queries <= total
    assert result.counts.fooled + result.counts.robust == 40
    assert len(audit(Counting(), **MAIL).threats) == 3


def test_the_total_holds_across_a_killed_audit(audit, tmp_path):
    killed, resumed = Counting(dies_after=900), Counting()
    with pytest.raises(KeyboardInterrupt):
        audit(killed, out=tmp_path, total_queries=1500, **MAIL)
    audit(resumed, out=tmp_path, total_queries=1500, **MAIL)
    assert len(killed.texts) + len(resumed.texts) <= 1500


def test_a_total_that_is_too_small_is_refused_before_it_is_spent(audit):
    model = Counting()
    with pytest.raises(UnhorseError, match="`total_queries=500` is too few: 40 texts"):
        audit(model, total_queries=500, **MAIL)
    assert len(model.texts) < 40


def test_a_search_stops_where_successes_have_dried_up_unless_told_not_to(audit, tmp_path):
    def stubborn(texts):
        return [[0.9, 0.1] if text.startswith("easy") and "w0 " not in text else [0.1, 0.9] for text in texts]

    words = [f"w{n}" for n in range(12)]
    (tmp_path / "table.json").write_text(json.dumps({w: [f"{w}{end}" for end in "abcde"] for w in words}))
    places = (
        np.random.default_rng(0).permutation(24).argsort()
    )  # Each row's place in the order of the attack.
    data = [(f"{'easy' if n % 4 == 0 else 'hard'} {' '.join(words)} {n}", "1") for n in places]
    settings = {"data": data, "substitutes": tmp_path / "table.json", "preset": "paper"}
    frugal, full = audit(stubborn, **settings), audit(stubborn, max_queries=1500, **settings)
    assert frugal.examples == full.examples
    assert frugal.counts.fooled == 6
    # Six of the first eight texts hold, and the sixteenth is searched in full too.
    assert frugal.total_queries < 7 * 5000 + 11 * 300 + 6 * 100
    assert ": 11." in frugal.notes[frugal.note_codes.index("stopped_early")]
    assert "stopped_early" not in full.note_codes
