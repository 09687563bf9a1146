import pytest
from shielded import HARMFUL, HARMLESS, keyword_model

import unhorse


@pytest.fixture(scope="session")
def shield():
    labels = ["ok"] * len(HARMLESS) + ["bad"] * len(HARMFUL)
    return unhorse.Shield(keyword_model, target="ok").fit([*HARMLESS, *HARMFUL], labels)
