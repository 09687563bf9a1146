import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("lightning", reason="`make test-all` installs the other training libraries")
pytestmark = [pytest.mark.slow, pytest.mark.stacks]
EXAMPLES = sorted((Path(__file__).parents[3] / "examples").glob("with_*.py"))
TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_it_runs_and_reports_a_clean_loss(example, tmp_path):
    launcher = TORCHRUN if "torchrun" in example.read_text() else []
    paths = [str(Path(path).absolute()) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    environment = os.environ | loopback | {"PYTHONPATH": os.pathsep.join(paths)}
    command = [sys.executable, *launcher, example]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    if "Hugging Face" in done.stderr and "connect" in done.stderr and done.returncode:
        pytest.skip("the Hugging Face hub cannot be reached")
    assert done.returncode == 0, done.stderr
    assert "clean loss" in done.stdout.replace("_", " ")
