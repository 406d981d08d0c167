"""One rank of a job that runs random calls over Spindrift and over Gloo. SEQUENCE_SEED and _LENGTH choose them."""

import os
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

SEED = int(os.environ.get("SEQUENCE_SEED", "1"))
LENGTH = int(os.environ.get("SEQUENCE_LENGTH", "600"))

INTEGERS = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
Op = dist.ReduceOp


@dataclass(frozen=True)
class Call:
    """All ranks draw the same."""

    kind: Callable[["Side"], tuple[Any, list[Tensor]]]
    members: int  # which group
    dtype: torch.dtype
    op: Any
    count: int
    strided: bool
    is_async: bool
    seed: int


class Side:
    """One call on one back end."""

    def __init__(self, call: Call, group: dist.ProcessGroup) -> None:
        self.call, self.group, self.count, self.op = call, group, call.count, call.op
        self.rank, self.size = group.rank(), group.size()
        self.root: int = call.seed % self.size
        self.is_gloo = dist.get_backend(group) == "gloo"
        self.flags = {"group": group, "async_op": call.is_async and not self.is_gloo}
        self._values = torch.Generator().manual_seed(call.seed + self.rank)

    def tensor(self, count: int) -> Tensor:
        dtype = self.call.dtype
        if dtype.is_floating_point:
            values = (torch.rand(count, generator=self._values) * 4 - 2).to(dtype)
        elif dtype == torch.bool:
            values = torch.rand(count, generator=self._values) < 0.5
        else:
            limits = torch.iinfo(dtype)
            values = torch.randint(limits.min, limits.max, (count,), generator=self._values, dtype=dtype)
        if self.is_gloo:
            # It lacks int16, and wider integers wrap to the same bits.
            return values.int() if dtype == torch.int16 else values
        return torch.stack([values, values], dim=1)[:, 0] if self.call.strided else values

    def blocks(self) -> list[Tensor]:
        return [self.tensor(self.count) for _ in range(self.size)]

    def shares(self) -> tuple[list[int], list[int]]:
        """What this rank sends to each, and receives from each."""
        draw = random.Random(self.call.seed)
        table = [[draw.choice([0, draw.randint(0, self.count)]) for _ in range(self.size)] for _ in range(self.size)]
        return table[self.rank], [row[self.rank] for row in table]


Posted = tuple[Any, list[Tensor]]


def all_reduce(side: Side) -> Posted:
    tensor = side.tensor(side.count)
    return dist.all_reduce(tensor, side.op, **side.flags), [tensor]


def reduce(side: Side) -> Posted:
    tensor = side.tensor(side.count)
    work = dist.reduce(tensor, op=side.op, group_dst=side.root, **side.flags)
    return work, [tensor] if side.rank == side.root else []


def reduce_scatter(side: Side) -> Posted:
    output = side.tensor(side.count)
    return dist.reduce_scatter(output, side.blocks(), side.op, **side.flags), [output]


def reduce_scatter_single(side: Side) -> Posted:
    output = side.tensor(side.count)
    return dist.reduce_scatter_single(output, side.tensor(side.size * side.count), side.op, **side.flags), [output]


def broadcast(side: Side) -> Posted:
    tensor = side.tensor(side.count)
    return dist.broadcast(tensor, group_src=side.root, **side.flags), [tensor]


def all_gather(side: Side) -> Posted:
    outputs = side.blocks()
    return dist.all_gather(outputs, side.tensor(side.count), **side.flags), outputs


def all_gather_single(side: Side) -> Posted:
    output = side.tensor(side.size * side.count)
    return dist.all_gather_single(output, side.tensor(side.count), **side.flags), [output]


def gather(side: Side) -> Posted:
    outputs = side.blocks() if side.rank == side.root else []
    return dist.gather(side.tensor(side.count), outputs, group_dst=side.root, **side.flags), outputs


def scatter(side: Side) -> Posted:
    output = side.tensor(side.count)
    inputs = side.blocks() if side.rank == side.root else []
    return dist.scatter(output, inputs, group_src=side.root, **side.flags), [output]


def all_to_all(side: Side) -> Posted:
    outputs = side.blocks()
    return dist.all_to_all(outputs, side.blocks(), **side.flags), outputs


def all_to_all_equal(side: Side) -> Posted:
    output = side.tensor(side.size * side.count)
    return dist.all_to_all_single(output, side.tensor(side.size * side.count), **side.flags), [output]


def all_to_all_unequal(side: Side) -> Posted:
    sent, received = side.shares()
    output = side.tensor(sum(received))
    return dist.all_to_all_single(output, side.tensor(sum(sent)), received, sent, **side.flags), [output]


def pass_round(side: Side) -> Posted:
    output = side.tensor(side.count)
    if side.size > 1:
        ahead, behind = (side.rank + 1) % side.size, (side.rank - 1) % side.size
        send = dist.P2POp(dist.isend, side.tensor(side.count), group=side.group, group_peer=ahead, tag=side.root)
        receive = dist.P2POp(dist.irecv, output, group=side.group, group_peer=behind, tag=side.root)
        for work in dist.batch_isend_irecv([send, receive]):
            work.wait()
    return None, [output]


def barrier(side: Side) -> Posted:
    return dist.barrier(**side.flags), []


REDUCTIONS = [all_reduce, reduce, reduce_scatter, reduce_scatter_single]
MOVES = [broadcast, all_gather, all_gather_single, gather, scatter, all_to_all, all_to_all_equal, all_to_all_unequal]


def draw_call(draw: random.Random, groups: int) -> Call:
    dtype = draw.choice([torch.bool, *INTEGERS, *FLOATS])
    ops = [Op.SUM, Op.PRODUCT, Op.MIN, Op.MAX, *([Op.AVG] if dtype in FLOATS else [Op.BAND, Op.BOR, Op.BXOR])]
    return Call(
        kind=draw.choice([*REDUCTIONS, *REDUCTIONS, *MOVES, pass_round, barrier]),
        members=draw.choice([0, draw.randrange(groups)]),
        dtype=dtype,
        op=draw.choice(ops),
        count=draw.randint(0, draw.choice([3, 300, 5000, 150_000])),
        strided=draw.random() < 0.3,
        is_async=draw.random() < 0.7,
        seed=draw.getrandbits(32),
    )


def check(side: Side, posted: Posted, gloo: dist.ProcessGroup) -> None:
    call = side.call
    work, ours = posted
    if work:
        work.wait()
    # Two operands have one result. With more, each side may round each partial one, and operands are at most 2.
    rounds = call.dtype in FLOATS and call.kind in REDUCTIONS and call.op not in (Op.MIN, Op.MAX) and side.size > 2
    error = (side.size - 1) * torch.finfo(call.dtype).eps if rounds else 0
    least = 0 if not rounds else 8 * torch.finfo(call.dtype).tiny if call.op == Op.PRODUCT else error * side.size
    for mine, theirs in zip(ours, call.kind(Side(call, gloo))[1], strict=True):
        wanted = theirs.to(call.dtype)
        torch.testing.assert_close(mine, wanted, rtol=error, atol=least, msg=lambda text: f"{call}: {text}")


def main() -> None:
    dist.init_process_group("spindrift")
    draw = random.Random(SEED)
    everyone = list(range(dist.get_world_size()))
    subsets = [everyone, *(draw.sample(everyone, draw.randint(1, len(everyone))) for _ in range(6))]
    groups = [[dist.new_group(ranks, backend=backend) for backend in ("spindrift", "gloo")] for ranks in subsets]
    under_way = []
    checked = 0
    for number in range(LENGTH, 0, -1):
        call = draw_call(draw, len(groups))
        if dist.get_rank() in subsets[call.members]:
            side = Side(call, groups[call.members][0])
            under_way.append((side, call.kind(side), groups[call.members][1]))
        if draw.random() < 0.2 or number == 1:
            for each in under_way:
                check(*each)
            checked += len(under_way)
            under_way.clear()
    assert checked > LENGTH / 3
    print(f"rank {dist.get_rank()} passed {checked} calls of seed {SEED}")
    dist.destroy_process_group()


main()
