"""A call gives the same result in any program, and leaves that program as it was."""

import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
import torch
from conftest import CUES

import unhorse

TEXT = "A superb film with a witty plot."
HAS_PRECISION = hasattr(torch.backends, "fp32_precision")


@contextmanager
def changed(set_to, value, usual):
    set_to(value)
    try:
        yield
    finally:
        set_to(usual)


def modes():
    onednn = torch.backends.mkldnn
    parts = (torch.backends, onednn.matmul, onednn.conv, torch.backends.cudnn) if HAS_PRECISION else ()
    return (
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        torch.is_autocast_enabled("cpu"),
        torch.get_default_dtype(),
        torch.get_default_device(),
        torch.backends.cudnn.enabled,
        [part.fp32_precision for part in parts],
        sys.float_info.min / 2 == 0,
        np.geterr(),
    )


def precision(name):
    if not HAS_PRECISION:
        pytest.skip("this release of torch has no such setting")
    return torch.backends.flags(fp32_precision=name)


HOSTS = {
    "inference_mode": torch.inference_mode,
    "no_grad": torch.no_grad,
    "float64": partial(changed, torch.set_default_dtype, torch.float64, torch.float32),
    "ieee": partial(precision, "ieee"),
    "bf16": partial(precision, "bf16"),
    "autocast": partial(torch.autocast, "cpu"),
    "default device": partial(torch.device, "meta"),
    "no denormals": partial(changed, torch.set_flush_denormal, True, False),
    "strict numpy": partial(np.errstate, all="raise"),
}


@pytest.fixture(scope="module")
def model(reviews, quick, tmp_path_factory):
    unhorse.train(reviews, folder := tmp_path_factory.mktemp("model"), **quick)
    return folder


@pytest.fixture(scope="module")
def everything(make_reviews, quick, small_lm, tmp_path_factory):
    rows, swaps = make_reviews(150), tmp_path_factory.mktemp("swaps") / "swaps.json"
    swaps.write_text(json.dumps({word: ["plain", "story"] for word in " ".join(CUES.values()).split()}))
    audit = {"substitutes": swaps, "preset": "paper", "limit": 9, "progress": False, "device": "cpu"}

    def call():
        out, texts = tmp_path_factory.mktemp("calls"), [text for text, _ in rows]
        unhorse.train(rows, out / "model", model="cnn", **quick | {"epochs": 2})
        model = unhorse.load(out / "model", device="cpu")
        model.save(out / "saved")
        return (
            (out / "saved/model.safetensors").read_bytes(),
            model.probabilities(texts).tolist(),
            unhorse.attack(model, rows, attack="hotflip", **audit).examples,
            unhorse.certify(model, rows, **audit),
            unhorse.explain(model, TEXT),
            unhorse.lm_train(texts, out / "lm", **small_lm | {"epochs": 1}).perplexity,
            unhorse.lm_score(out / "lm", texts, device="cpu"),
        )

    return call, call()


@pytest.mark.parametrize("host", HOSTS)
def test_the_callers_modes_change_nothing_and_stay(host, everything):
    (call, expected), usual = everything, modes()
    with HOSTS[host]():
        before = modes()
        assert call() == expected
        assert modes() == before
    assert modes() == usual


def test_a_callers_own_model_stays_in_the_callers_modes():
    seen = set()

    def judge(texts):
        seen.add((torch.get_default_dtype(), torch.is_grad_enabled()))
        return [[0.1, 0.9] if "began" in text else [0.8, 0.2] for text in texts]

    with HOSTS["float64"](), torch.no_grad():
        unhorse.attack(judge, [("It began at the port.", "b"), ("It ended.", "a")], progress=False)
    assert seen == {(torch.float64, False)}


def test_calls_in_threads_train_the_weights_of_calls_in_turn(reviews, quick, model, tmp_path):
    def weights(name, seed):
        unhorse.train(reviews, tmp_path / f"{name}{seed}", seed=seed, **quick | {"epochs": 2})
        return (tmp_path / f"{name}{seed}" / "model.safetensors").read_bytes()

    def disturb():
        while not done.wait(0.01):
            unhorse.attack(model, reviews, limit=2, progress=False)

    in_turn, done, state = [weights("a", seed) for seed in (1, 2)], threading.Event(), torch.get_rng_state()
    with ThreadPoolExecutor(3) as pool:
        disturbing = pool.submit(disturb)
        try:
            assert list(pool.map(weights, "bb", (1, 2))) == in_turn
        finally:
            done.set()
        disturbing.result()
    assert torch.equal(torch.get_rng_state(), state)


def test_a_function_under_attack_may_call_unhorse_from_another_thread(model, reviews):
    def judge(texts):
        return pool.submit(lambda: unhorse.load(model).probabilities(texts)).result(60)

    with ThreadPoolExecutor(1) as pool:
        assert unhorse.attack(judge, reviews, limit=3, progress=False).counts.skipped == 0


FIRST_CALLS = """
import logging, random, sys
import numpy, optuna, torch

def state():
    level, seeds = logging.getLogger("optuna").level, numpy.random.get_state()[1].tolist()
    return random.getstate(), seeds, torch.get_rng_state().tolist(), torch.get_num_threads(), level

torch.cuda.manual_seed_all = None
before = state()
import unhorse
unhorse.study
from unhorse.experiments import run
run.Processes = lambda count, device, report, warm_up: run.InProcess(device, report)
small = dict(epochs=1, embedding_size=8, hidden_size=8, progress=False, device="cpu")
unhorse.inspect(sys.argv[1])
unhorse.study(sys.argv[1], trials=2, seeds=2, audit_rows=0, objectives=["fgm"], **small)
unhorse.attack(unhorse.load(sys.argv[2]), sys.argv[1], limit=2)
assert [old == new for old, new in zip(before, state())] == [True] * 5
"""


@pytest.mark.slow
def test_the_first_calls_leave_random_states_and_logging_alone(reviews, model, tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", FIRST_CALLS, reviews, model], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "A new study created" not in done.stderr
