"""One of two DDP or FSDP2 processes: `python replica.py RANK FOLDER`."""

import copy
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from passes import closure
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

from unhorse import Adversary


def train(model, objective, batches, method="backward"):
    adversary, optimizer = Adversary(model, objective), torch.optim.SGD(model.parameters(), 0.5)
    for ids, labels in batches:
        value = getattr(adversary, method)(closure(model, ids, labels), mask=ids != 0)
        if method == "loss":
            value.backward()
        optimizer.step()
        optimizer.zero_grad()
    return [getattr(one, "full_tensor", one.detach)().detach() for one in model.parameters()]


if __name__ == "__main__":
    rank, folder = int(sys.argv[1]), Path(sys.argv[2])
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=(folder / "meeting").as_uri(), rank=rank, world_size=2)
    network, batches, cases = torch.load(folder / "given.pt", weights_only=False)
    own = [(ids.chunk(2)[rank], labels.chunk(2)[rank]) for ids, labels in batches]
    results = []
    for objective, options, method in cases:
        model, syncs = copy.deepcopy(network), []
        if options == "sharded":
            mesh = init_device_mesh("cpu", (2,))
            for module in (model.embedding, model.encoder, model):
                fully_shard(module, mesh=mesh)
        else:
            model = DistributedDataParallel(model, **options)
            model.register_comm_hook(
                syncs, lambda seen, bucket: seen.append(1) or allreduce_hook(None, bucket)
            )
        results.append((train(model, objective, own, method), len(syncs)))
    torch.save(results, folder / f"{rank}.pt")
    dist.destroy_process_group()
