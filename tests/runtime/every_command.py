"""Runs every command on the stand-in device or on CUDA, and writes down what happened.

test_devices.py starts it, as `python every_command.py stand-in|cuda PART...`.
"""

import json
import signal
import socket
import sys
import threading
import traceback
from pathlib import Path

import httpx
import stand_in
import topics
import torch
from conftest import CUES, made_up_reviews, save_csv

from unhorse.models.kinds import word_models
from unhorse.runtime import devices, pools, processes

DEVICE = torch.device("cuda") if sys.argv[1] == "cuda" else stand_in.install()


class Inline(pools.InProcess):
    def __init__(self, count, device, on_progress, warm_up):
        super().__init__(device, on_progress)


# These are replaced before the commands import them.
devices.choose_device = lambda name: torch.device("cpu") if name == "cpu" else DEVICE
processes.Processes = Inline

import unhorse  # noqa: E402
from unhorse.adversary.objectives import OBJECTIVES  # noqa: E402
from unhorse.experiments import run as experiment  # noqa: E402
from unhorse.registry import DEFENCES, SEARCHES  # noqa: E402

ROWS = made_up_reviews(90)
TEXTS = [text for text, _ in ROWS]
TEXT = "A superb film with a witty plot."
QUIET = {"progress": False}
SMALL = QUIET | {"epochs": 1, "embedding_size": 8, "hidden_size": 8, "learning_rate": 0.05}
SWAPS = {"substitutes": "swaps.json"}
AUDIT = QUIET | SWAPS | {"preset": "paper", "limit": 6}


def served_once():
    """Return a free port, on which a thread will ask for one prediction and then stop the server."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def ask():
        with httpx.Client(transport=httpx.HTTPTransport(retries=8), timeout=60) as client:
            client.post(f"http://127.0.0.1:{port}/predict", json={"inputs": TEXTS[:5]})
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=ask, daemon=True).start()
    return port


def built_in():
    """Yield each case's command, what sets it apart, and its arguments."""
    data, few = {"data": "data.csv"}, {"seeds": 2}
    yield "inspect", "", data
    corpus = SMALL | {"corpus": TEXTS, "batch_size": 8, "window": 20}
    yield "lm_train", "", corpus | {"out": "lm", "sampled_words": 10}
    yield "lm_score", "", {"model": "lm", "corpus": TEXTS[:9]}
    yield "lm_compare", "", corpus | few | {"objective": "advsoft"}
    yield "lm_study", "", corpus | few | {"trials": 1, "objectives": ["fgm"]}
    for model in word_models():
        opened, training = {"model": model}, data | SMALL | {"model": model}
        yield "train", model, training | {"out": model, "epochs": 6, "batch_size": 16}
        yield "predict", model, opened | {"text": TEXTS[:5]}
        yield "export", model, {"model": unhorse.load(model), "out": f"served-{model}"}
        yield "explain", model, opened | {"text": TEXT, "language_model": "lm"}
        for search in SEARCHES:
            yield "attack", f"{model} {search}", opened | data | AUDIT | {"attack": search}
        yield "attack", f"{model} typos", opened | data | AUDIT | {"substitutes": "typos"}
    for name in OBJECTIVES:
        unlabelled = {"unlabelled": ["the plot of a story", "an actor"]}
        yield "train", name, data | SMALL | unlabelled | {"out": name, "objective": name}
    for name in ("lazyfgm", "sam", "fgm+awp"):
        yield "train", name, data | SMALL | {"out": name, "objective": name}
    for task, rows in (("multi-label", topics.labelled(90)), ("regression", topics.priced(90))):
        yield "train", task, SMALL | {"data": rows, "task": task, "out": task}
        yield "predict", task, {"model": task, "text": TEXTS[:5]}
        yield "attack", task, QUIET | {"model": task, "data": rows, "threat": "typos", "limit": 3}
    brief = {"target": "none", "audit_rows": 2, "max_queries": 5, "defend_against": ["padding"]}
    yield "harden", "multi-label", SMALL | brief | {"data": topics.labelled(90)}
    for name in DEFENCES:
        defended = SWAPS | {"model": "cnn", "defence": name, "attack_preset": "paper", "epochs": 2}
        yield "train", name, data | SMALL | defended | {"out": name}
    yield "train", "pretraining", data | SMALL | {"out": "a", "pretraining": "lm", "optimizer": "adadelta"}
    yield "certify", "", data | AUDIT | {"model": "cnn", "limit": 30}
    provable = data | QUIET | {"epochs": 1, "defence": "evasions", "target": "good"}
    for model, asked in (("votes", {"edits": 1}), ("monotone", {"threat": "padding"})):
        opened = {"model": model}
        yield "train", model, provable | opened | {"out": model}
        yield "predict", model, opened | {"text": TEXTS[:5]}
        yield "certify", model, data | QUIET | opened | asked
        yield "export", model, {"model": unhorse.load(model), "out": f"served-{model}"}
        yield "attack", model, data | QUIET | opened | {"threat": "typos", "limit": 3}
    brief_audit = {"model": "cnn", "target": "good", "audit_rows": 2, "max_queries": 5}
    yield "shield", "", {"data": ROWS} | QUIET | brief_audit
    yield "serve", "", {"model": "cnn", "port": served_once()}
    yield "explain", "votes", {"model": "votes", "text": TEXT}
    audited = data | SMALL | few | {"audit_rows": 4, "model": "cnn"}
    yield "compare", "", audited | {"out": "compared"}
    yield (
        "harden",
        "",
        data | SMALL | {"out": "hardened", "target": "good", "audit_rows": 2, "max_queries": 5},
    )
    yield "study", "", audited | {"out": "studied", "trials": 1, "objectives": ["fgm"], "select": "robust"}
    yield "verdict", "", {"labels": "compared"}
    yield "study_report", "", {"folder": "studied"}


def pretrained():
    import tiny
    import transformers

    for name, head in (("bert", "MaskedLM"), ("gpt2", "CausalLM")):
        tiny.save_base(name, name, TEXTS)
        transformers.AutoTokenizer.from_pretrained(name, mask_token="<unk>").save_pretrained(name)
        getattr(transformers, f"AutoModelFor{head}").from_pretrained(name).save_pretrained(name)
        opened = {"model": f"tuned-{name}"}
        yield "train", name, QUIET | {"data": ROWS, "model": name, "out": opened["model"], "epochs": 1}
        yield "predict", name, opened | {"text": TEXTS[:5]}
        yield "attack", name, opened | AUDIT | {"data": ROWS}
    yield "explain", "bert", {"model": "tuned-bert", "text": TEXT, "language_model": "gpt2"}
    yield "explain", "masked", {"model": "tuned-bert", "text": TEXT, "masked_model": "bert"}
    yield "lm_score", "gpt2", {"model": "gpt2", "corpus": TEXTS[:9]}
    limits = {
        "min_similarity": 0.1,
        "similarity_model": "bert",
        "max_perplexity_ratio": 9,
        "fluency_model": "gpt2",
    }
    yield "attack", "mlm", AUDIT | limits | {"model": "cnn", "data": ROWS, "substitutes": "bert"}


def planted():
    """Return what the stand-in notes of five known faults."""
    there = torch.ones(2, device=DEVICE)
    there + torch.ones(2), there.double(), there.take(there.long())
    whole = there.long()
    whole.scatter_reduce(0, whole, whole, "amin"), whole.scatter_add(0, whole, whole * 2**30)
    return sorted(stand_in.FAULTS)


def main(parts):
    torch.set_num_threads(1)
    experiment.write_report = lambda *given, **more: None  # Drawing needs no device, and takes seconds.
    save_csv(Path("data.csv"), ROWS)
    words = " ".join(CUES.values()).split()
    Path("swaps.json").write_text(json.dumps({word: words[at % 6 :: 6] for at, word in enumerate(words)}))
    found = {"planted": [] if sys.argv[1] == "cuda" else planted(), "cases": []}
    for command, name, arguments in (case for part in parts for case in globals()[part]()):
        stand_in.FAULTS.clear()
        stand_in.USED.clear()
        case = {"command": command, "name": name}
        try:
            case["result"] = getattr(unhorse, command)(**arguments).model_dump(mode="json")
            if command in ("predict", "certify", "lm_score"):
                case["on_cpu"] = getattr(unhorse, command)(**arguments, device="cpu").model_dump(mode="json")
        except Exception:
            stand_in.FAULTS.add(traceback.format_exc())
        found["cases"].append(case | {"faults": sorted(stand_in.FAULTS), "operators": len(stand_in.USED)})
    Path("found.json").write_text(json.dumps(found))


main(sys.argv[2:])
