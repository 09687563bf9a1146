import cloudpickle
import pytest

import unhorse
from unhorse.runtime.pools import InProcess


class Inline(InProcess):
    """A pool without the seconds that a process takes to start. Like a cluster, it shares no disk."""

    shares_disk = False

    def __init__(self, count, device, on_progress, warm_up):
        super().__init__(device, on_progress)

    def share(self, shared):
        super().share(cloudpickle.loads(cloudpickle.dumps(shared)))


@pytest.fixture(scope="session")
def inline():
    """Calls a job with that pool."""

    def call(job, *arguments, **options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("unhorse.experiments.run.Processes", Inline)
            return job(*arguments, **options)

    return call


@pytest.fixture(scope="session")
def tiny_study():
    sizes = {"epochs": 2, "embedding_size": 16, "hidden_size": 8}
    return sizes | {"trials": 3, "seeds": 2, "audit_rows": 0, "device": "cpu", "progress": False}


@pytest.fixture(scope="session")
def studied(inline, reviews, tiny_study, tmp_path_factory):
    """A finished study and its folder. Tests must leave the folder as it is."""
    out = tmp_path_factory.mktemp("studied") / "run"
    return inline(unhorse.study, reviews, out, **tiny_study), out


@pytest.fixture(scope="session")
def timeless():
    """What two runs of one study must share."""

    def essence(result):
        trials = {
            arm: [one.model_dump(exclude={"seconds"}) for one in search.trials]
            for arm, search in result.searches.items()
        }
        return trials, result.arms, result.contrasts, result.best

    return essence
