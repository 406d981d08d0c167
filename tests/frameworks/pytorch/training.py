"""One rank of a job that trains and checkpoints over Gloo, and then over Spindrift, and compares the two."""

import sys
from collections.abc import Callable
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoint
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.nn.parallel import DistributedDataParallel

STEPS = 5
WIDTH = 401  # no number of ranks divides it

Results = dict[str, torch.Tensor]


def new_model(seed: int) -> torch.nn.Sequential:
    torch.manual_seed(seed)
    blocks = (torch.nn.Sequential(torch.nn.Linear(WIDTH, WIDTH), torch.nn.Tanh()) for _ in range(3))
    return torch.nn.Sequential(*blocks)


def sharded_model(group: dist.ProcessGroup, seed: int) -> torch.nn.Module:
    model = new_model(seed)
    mesh = DeviceMesh.from_group(group, "cpu")
    for module in [*model, model]:
        fully_shard(module, mesh=mesh, mp_policy=MixedPrecisionPolicy(torch.bfloat16, torch.bfloat16))
    return model


def weights(model: torch.nn.Module) -> torch.Tensor:
    whole = (each.full_tensor() if hasattr(each, "full_tensor") else each for each in model.parameters())
    return torch.cat([each.detach().flatten() for each in whole])


def train(model: torch.nn.Module) -> Results:
    """The change of the weights shows an error that the weights themselves would dwarf."""
    start = weights(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=1)
    torch.manual_seed(100 + dist.get_rank())
    losses = []
    for _ in range(STEPS):
        batch = torch.randn(8, WIDTH)
        loss = torch.nn.functional.mse_loss(model(batch).float(), batch.sign())
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()
        losses.append(loss.detach())
    return {"losses": torch.stack(losses), "change of weights": weights(model) - start}


def ddp(group: dist.ProcessGroup) -> Results:
    # The ranks start from different weights, so DDP's broadcast counts.
    model = new_model(dist.get_rank())
    return train(DistributedDataParallel(model, process_group=group, bucket_cap_mb=1, find_unused_parameters=True))


def fsdp2(group: dist.ProcessGroup) -> Results:
    return train(sharded_model(group, 0))


def compare(run: Callable[[dist.ProcessGroup], Results], gloo: dist.ProcessGroup, dtype: torch.dtype) -> None:
    ours, theirs = run(dist.group.WORLD), run(gloo)
    for name in ours:
        difference = float((ours[name] - theirs[name]).norm() / theirs[name].norm())
        if dist.get_rank() == 0:
            print(f"{run.__name__}, {name}: relative difference from Gloo {difference:.2g}")
        # Two operands have one sum. More are added in another order than Gloo's.
        limit = 0 if dist.get_world_size() == 2 else torch.finfo(dtype).eps * (2 if dtype == torch.bfloat16 else 32)
        assert difference <= limit, (name, difference)


def compare_checkpoints(gloo: dist.ProcessGroup, folder: Path) -> None:
    """What either back end has saved, both load."""
    groups = {"spindrift": dist.group.WORLD, "gloo": gloo}
    for writer, group in groups.items():
        saved = sharded_model(group, 1)
        checkpoint.save(saved.state_dict(), checkpoint_id=folder / writer, process_group=group)
        for other in groups.values():
            loaded = sharded_model(other, 2)
            checkpoint.load(loaded.state_dict(), checkpoint_id=folder / writer, process_group=other)
            assert torch.equal(weights(loaded), weights(new_model(1)))
    name = f"__{dist.get_rank()}_0.distcp"
    assert (folder / "spindrift" / name).stat().st_size == (folder / "gloo" / name).stat().st_size > WIDTH * WIDTH


def main() -> None:
    dist.init_process_group("spindrift")
    gloo = dist.new_group(backend="gloo")
    compare(ddp, gloo, torch.float32)
    compare(fsdp2, gloo, torch.bfloat16)
    compare_checkpoints(gloo, Path(sys.argv[1]))
    print(f"rank {dist.get_rank()} passed")
    dist.destroy_process_group()


main()
