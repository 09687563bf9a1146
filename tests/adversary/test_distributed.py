import copy
import os
import subprocess
import sys
from itertools import product

import pytest
import replica
import torch

from unhorse import AWP, FGM, FGSM, PGD, SAM, SMART, VAT, FreeLB, IAdvT, LazyFGM, Noise
from unhorse.models.networks import Architecture, Network

# Each process draws its own noise and perturbs its own weights, so those can match only at radius zero.
EXACT = [
    *(kind(strength=0.2) for kind in (FGM, FGSM, PGD, IAdvT)),
    PGD(strength=0.2, alpha=0),
    LazyFGM(strength=0.2, period=2),
    AWP(strength=0, embeddings=FGM(strength=0.2)),
    *(kind(strength=0) for kind in (FreeLB, VAT, SMART, Noise)),
]
RANDOM = [kind(strength=0.2) for kind in (FreeLB, VAT, SMART, AWP, SAM)]
OPTIONS = [{}, {"find_unused_parameters": True}, {"gradient_as_bucket_view": True}, {"static_graph": True}]


@pytest.mark.slow
def test_two_processes_equal_one_on_the_joined_batch_and_synchronise_once_a_step(tmp_path):
    torch.manual_seed(0)
    network = Network(Architecture("lstm", 20, 3, 6, 5))
    batches = [(torch.randint(1, 20, (4, 5)), torch.randint(3, (4,))) for _ in range(3)]
    cases = [
        (objective, options, method)
        for objective, options, method in product(EXACT + RANDOM, [*OPTIONS, "sharded"], ["backward", "loss"])
        if not (method == "loss" and "static_graph" in options)
        and not (options == "sharded" and isinstance(objective, AWP | SAM | IAdvT))
    ]
    torch.save((network, batches, cases), tmp_path / "given.pt")
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    processes = [
        subprocess.Popen([sys.executable, replica.__file__, rank, tmp_path], env=os.environ | loopback)
        for rank in "01"
    ]
    try:
        assert [process.wait(240) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()

    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in "01")
    for (objective, options, method), (weights, syncs), (others, _) in zip(cases, first, second, strict=True):
        torch.testing.assert_close(weights, others, rtol=0, atol=0, msg=f"{objective} {options} {method}")
        if objective in EXACT:
            alone = replica.train(copy.deepcopy(network), objective, batches)
            torch.testing.assert_close(weights, alone, msg=f"{objective} {options} {method}")
        assert syncs == len(batches) or "static_graph" in options or options == "sharded"
