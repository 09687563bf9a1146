"""What the attack benchmarks share: victims, samples, and the same attack by unhorse and by TextAttack."""

import json
import os
import random
import re
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import torch

import unhorse
from benchmarks.harness import ROOT, add_cache, parser
from unhorse.audit.campaign import audit
from unhorse.audit.rows import LabelledText
from unhorse.audit.searches.victim import victim_for
from unhorse.audit.threats import threats_for
from unhorse.data.reading import Reader
from unhorse.data.splits import split
from unhorse.runtime.machine import cpu_settings
from unhorse.runtime.memory import keep_freed_memory
from unhorse.settings.audit import AuditSettings
from unhorse.text.evasions.vocabulary import Vocabulary
from unhorse.text.synonyms.english import STOP_WORDS
from unhorse.text.texts import MARKUP

os.environ |= {"OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
keep_freed_memory()
CPU = torch.device("cpu")
DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
_PEER = ("torch==2.13.0", "textattack==0.3.11", "transformers==4.57.6", "datasets==4.8.5")


def duel_parser(description):
    arguments = parser(description)
    add_cache(arguments, "victims", "--victims")
    arguments.add_argument(
        "--textattack", type=Path, default=ROOT / "runs/textattack", help="its environment, made if absent"
    )
    return arguments


def table_path(given):
    return str(given.data / "synonyms/counterfitted_neighbors.json.gz")


def victim(given, name, kind):
    """The folder of a vanilla model of MR, `offensive`, or a sixth of IMDB (`imdb_part`)."""
    folder, imdb = given.victims / f"{name}_{kind}", given.data / "imdb"
    if not (folder / "result.json").exists():
        others = {"mr": given.data / "mr/all.parquet", "offensive": given.data / "offensive/train.parquet"}
        data = others.get(name, imdb / "train.parquet")
        if name == "imdb_part":
            data = _drawn(Reader().labelled(data).examples)[:4000]
        unhorse.train(data, folder, model=kind, objective="none", device="cpu")
    return str(folder)


def held_out(given, name):
    """Rows that no victim has trained on, shuffled."""
    if name == "mr":
        return _drawn(split(Reader().labelled(given.data / "mr/all.parquet").examples, None, None, 0).test)
    return _drawn(Reader().labelled(given.data / name / "test.parquet").examples)


def _drawn(examples):
    return random.Random(0).sample(list(zip(examples.texts, examples.labels, strict=True)), len(examples))


@dataclass(frozen=True)
class Duel:
    """A model, and texts that it reads whole, without the markup that TextAttack would take for words."""

    name: str
    model: object
    rows: list

    @classmethod
    def of(cls, name, rows, count):
        model = unhorse.load(name, device="cpu")
        plain = [(re.sub(MARKUP, " ", text), label) for text, label in rows[: 2 * count]]
        whole = [row for row in plain if not model.tokenizer.longer_than([row[0]], model.max_length)]
        labels = sorted({label for _, label in rows})
        return cls(name, model, [(text, labels.index(label)) for text, label in whole[:count]])

    def ours(self, given, search):
        with cpu_settings():
            start = time.perf_counter()
            if search == "typos":  # DeepWordBug leaves stop words alone, so they are protected here too.
                settings = AuditSettings(threat="typos", max_changed=0.25, protect=sorted(STOP_WORDS))
            else:
                settings = AuditSettings(attack=search, preset="paper", substitutes=[table_path(given)])
            target = victim_for(self.model)
            preparing = time.perf_counter() - start
            # Reading the table is outside the time for both tools.
            threats = threats_for(settings, Vocabulary())
            rows = [LabelledText(number, text, "", label) for number, (text, label) in enumerate(self.rows)]
            start = time.perf_counter()
            attempts = audit(target, self.model.classes, rows, threats).worst
            return {
                "seconds": preparing + time.perf_counter() - start,
                "right": sum(one.outcome != "wrong" for one in attempts),
                "changed": [len(one.edits) / one.words for one in attempts if one.outcome == "fooled"],
            }

    def job(self, given, search):
        job = {"model": self.name, "rows": self.rows, "search": search, "table": table_path(given)}
        if architecture := getattr(self.model.network, "architecture", None):
            job["architecture"] = asdict(architecture)
        return job


def theirs(given, jobs):
    folder = given.textattack.resolve()
    python, ready = folder / "venv/bin/python", folder / "cache/post_install_check_3"
    if not ready.exists():
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
        # Pip alone backtracks for many minutes.
        subprocess.run([python, "-m", "pip", "install", "-q", "--no-compile", _PEER[0], "uv"], check=True)
        subprocess.run(
            [python, "-m", "uv", "pip", "install", "-q", "--python", python, *_PEER, ROOT], check=True
        )
        ready.parent.mkdir(exist_ok=True)
        ready.touch()  # Skips TextAttack's downloads at its first import.
    stop_words = folder / "nltk/corpora/stopwords/english"
    stop_words.parent.mkdir(parents=True, exist_ok=True)
    stop_words.write_text("\n".join(STOP_WORDS))
    done = subprocess.run(
        [python, Path(__file__).with_name("textattack_peer.py")],
        input=json.dumps(jobs),
        stdout=subprocess.PIPE,
        env=os.environ
        | {
            "TA_CACHE_DIR": str(ready.parent),
            "NLTK_DATA": str(folder / "nltk"),
            "PYTHONPATH": str(ROOT / "src"),
            "PYTHONHASHSEED": "0",
        },
        text=True,
        check=True,
    )
    return json.loads(done.stdout)
