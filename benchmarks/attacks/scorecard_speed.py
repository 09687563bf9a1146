"""The seven character threats on DistilBERT SST-2, against an earlier commit: time on one thread, and recall.

The time is the processor's, and includes opening the model. The earlier commit's run is kept in `--out`.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import ROOT, parser, show

DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
THREATS = ["typos", "repeats", "case", "leet", "lookalikes", "invisible", "spacing"]
_AUDIT = """
import json, sys, time
import torch, transformers.modeling_utils, unhorse
from unhorse.runtime.memory import keep_freed_memory

keep_freed_memory()  # The command line does this too.
model, data, texts, *threats = sys.argv[1:]
attack, start = unhorse.attack, time.process_time()
audit = attack(model, data, threat=threats, limit=int(texts), device="cpu", progress=False)
print(json.dumps({
    "seconds": time.process_time() - start,
    "clean": 100 * audit.clean_accuracy,
    **{name: 100 * figures.robust_accuracy for name, figures in audit.threats.items()},
    "worst case": 100 * audit.robust_accuracy,
    "edits a success": sum(len(one.edits) for one in audit.examples) / len(audit.examples),
}))
"""


def audited(source, given):
    data = given.data / f"sst2_sentences/{given.split}.parquet"
    paths = os.pathsep.join(filter(None, [str(source), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {
        "PYTHONPATH": paths,
        "OMP_NUM_THREADS": "1",
        "TOKENIZERS_PARALLELISM": "false",
    }
    command = [sys.executable, "-c", _AUDIT, DISTILBERT, data, str(given.texts), *THREATS]
    return json.loads(subprocess.check_output(command, env=environment))


def earlier(given):
    kept = given.out / f"{given.against}-{given.split}-{given.texts}.json"
    if not kept.exists():
        with tempfile.TemporaryDirectory() as scratch:
            archive = subprocess.check_output(["git", "archive", given.against, "src"], cwd=ROOT)
            subprocess.run(["tar", "-x", "-C", scratch], input=archive, check=True)
            figures = audited(Path(scratch, "src"), given)
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps(figures))
    return json.loads(kept.read_text())


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--against", default="a931fa5", help="the earlier commit")
    arguments.add_argument("--texts", type=int, default=100)
    arguments.add_argument("--split", choices=["dev", "test"], default="test")
    arguments.add_argument("--out", type=Path, default=ROOT / "runs/scorecard-speed")
    given = arguments.parse_args()
    runs = {given.against: earlier(given), "today": audited(ROOT / "src", given)}
    before = runs[given.against]["seconds"]
    show(
        [{"code": name, "times as fast": before / run["seconds"], **run} for name, run in runs.items()], given
    )
