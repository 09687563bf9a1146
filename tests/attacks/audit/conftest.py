import pytest
from filters import by_words, hams, spams

import unhorse


@pytest.fixture
def audit(monkeypatch):
    monkeypatch.setattr("unhorse.report.charts.as_svg", lambda *given: "")

    def run(model=by_words, data=None, out=None, **settings):
        return unhorse.attack(model, data or spams(9) + hams(8), out, progress=False, **settings)

    return run
