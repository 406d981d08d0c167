"""Trains a small network on every rank's own data, with the gradients averaged over Spindrift.

torchrun --nproc-per-node 2 train.py
"""

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

dist.init_process_group("spindrift")  # the only line that differs from a job on Gloo
torch.manual_seed(dist.get_rank())

layers = torch.nn.Sequential(torch.nn.Linear(8, 256), torch.nn.ReLU(), torch.nn.Linear(256, 1))
model = DistributedDataParallel(layers)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

for step in range(201):
    points = torch.randn(64, 8)
    loss = torch.nn.functional.mse_loss(model(points), points.norm(dim=1, keepdim=True))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 50 == 0:
        mean = loss.detach()
        dist.all_reduce(mean, dist.ReduceOp.AVG)
        if dist.get_rank() == 0:
            print(f"step {step}: loss {mean.item():.3f}")

dist.destroy_process_group()
