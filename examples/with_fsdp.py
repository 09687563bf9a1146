"""Adversarial fine-tuning of a sharded model, here on the CPU.

torchrun --nproc-per-node 2 --master-addr 127.0.0.1 examples/with_fsdp.py
"""

from functools import partial

import torch
from sentences import ENCODER, TRAIN, batches
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from transformers import AutoModelForSequenceClassification

import unhorse

torch.manual_seed(0)
torch.distributed.init_process_group("gloo")
mesh = init_device_mesh("cpu", (torch.distributed.get_world_size(),))
model = AutoModelForSequenceClassification.from_pretrained(ENCODER).train()
for module in (*model.bert.encoder.layer, model):
    fully_shard(module, mesh=mesh)
optimizer = torch.optim.AdamW(model.parameters(), lr=2e-4)

adversary = unhorse.Adversary(model, unhorse.FGM())
for batch in batches(TRAIN[mesh.get_rank() :: mesh.size()]):
    adversary.loss(partial(model, **batch), mask=batch["attention_mask"]).backward()
    optimizer.step()
    optimizer.zero_grad()
print(f"process {mesh.get_rank()}: clean loss {adversary.clean_loss:.3f}")
torch.distributed.destroy_process_group()
