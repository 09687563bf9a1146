"""Opens a model as a command does."""

from unhorse.data.reading import Reader
from unhorse.models.opening import Judging, open_scorer


def opened(model, rows, target=None, meter=None, **mapping):
    with open_scorer(model, list(rows), Reader(), Judging(mapping, target), meter, "cpu") as found:
        return found
