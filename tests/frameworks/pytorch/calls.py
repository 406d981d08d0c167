"""One of four ranks on two hosts, in a job that tries what a comparison with Gloo does not show."""

import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch.distributed.algorithms.ddp_comm_hooks import powerSGD_hook
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

dist.init_process_group("spindrift")
RANK: int = dist.get_rank()


def raises(kind: type[Exception], cause: str, call: Callable[[], object]) -> None:
    try:
        call()
    except kind as error:
        assert cause in str(error), error
    else:
        raise AssertionError(f"nothing was raised for '{cause}'")


def own(count: int = 1) -> torch.Tensor:
    return torch.full((count,), RANK + 1.0)


def sums_without_a_wait() -> None:
    plain, strided = own(500_000), own(6)[::2]
    work = dist.all_reduce(plain, async_op=True)
    dist.all_reduce(strided, async_op=True)
    while not bool((plain == 10).all()):
        time.sleep(0.01)
    while not work.is_completed():
        pass
    assert work.is_success() and work.get_future().wait()[0].data_ptr() == plain.data_ptr()
    dist.barrier()
    assert strided.tolist() == [10] * 3


def a_vector_leaves_each_host_once() -> None:
    def sent() -> int:
        dist.barrier()
        return int(Path("/sys/class/net/eth0/statistics/tx_bytes").read_text())

    vector = own(4 << 20).bfloat16()
    before = sent()
    dist.barrier()
    dist.all_reduce(vector)
    share = (sent() - before) / vector.nbytes
    assert 1 < share < 1.5 and bool((vector == 10).all()), share
    if RANK % 2 == 0:
        print(f"rank {RANK}'s host sent {share:.2f} vectors")


def receives_from_any_rank_and_by_tag() -> None:
    value = own()
    if RANK == 0:
        senders = {dist.recv(value, tag=1): value.item() for _ in range(3)}
        assert senders == {1: 2, 2: 3, 3: 4}
        dist.recv(value, 3, tag=3)
        assert value.item() == 8
        raises(dist.DistBackendError, "the message has 4 bytes, and the tensor 8", lambda: dist.recv(own(2), 3, tag=2))
        raises(dist.DistBackendError, "longer than the receive", lambda: dist.recv(own(0), 3, tag=2))
    else:
        dist.send(value, 0, tag=1)
    if RANK == 3:
        for tag in (2, 2, 3):
            dist.send(value * (tag - 1), 0, tag=tag)


def moves_objects_and_other_types() -> None:
    objects = [None] * 4
    dist.all_gather_object(objects, "x" * RANK)
    assert objects == ["x" * rank for rank in range(4)]
    for dtype in (torch.complex64, torch.float8_e4m3fn):
        output = torch.empty(4, dtype=dtype)
        dist.all_to_all_single(output, own(4).to(dtype))
        assert output.to(torch.complex64).tolist() == [1, 2, 3, 4]
    transposed = (torch.arange(6.0).view(2, 3) * RANK).t().requires_grad_()
    dist.broadcast(transposed, 1)
    assert transposed.tolist() == [[0, 3], [1, 4], [2, 5]]


def takes_unequal_lists_and_the_rarer_calls() -> None:
    blocks = [torch.zeros(rank) for rank in range(4)]
    dist.all_gather(blocks, own(RANK))
    assert [block.tolist() for block in blocks] == [[rank + 1] * rank for rank in range(4)]
    output = torch.zeros(RANK)
    dist.reduce_scatter(output, [own(rank) for rank in range(4)], dist.ReduceOp.AVG)
    assert output.tolist() == [2.5] * RANK

    value, gathered = own(), torch.zeros(4)
    dist.gather_single(value, gathered, dst=2)
    assert gathered.tolist() == ([1, 2, 3, 4] if RANK == 2 else [0] * 4)
    dist.all_reduce(value, dist.ReduceOp.PREMUL_SUM(float(RANK)))
    assert value.item() == 2 + 6 + 12

    tensors, outputs = [own(4), own(8)], [torch.zeros(1), torch.zeros(2)]
    largest = functional.all_reduce_coalesced(tensors, "max", dist.group.WORLD)
    assert [each.tolist() for each in largest] == [[4] * 4, [4] * 8]
    with dist._coalescing_manager():
        for output, tensor in zip(outputs, tensors):
            dist.reduce_scatter_single(output, tensor)
    assert [each.tolist() for each in outputs] == [[10], [10, 10]]
    lists = [[torch.zeros(1), torch.zeros(2)] for _ in range(4)]
    dist.group.WORLD.allgather_coalesced(lists, [own(1), -own(2)]).wait()
    assert [[each.tolist() for each in pair] for pair in lists] == [[[n], [-n, -n]] for n in range(1, 5)]


def refuses_bad_input_and_goes_on() -> None:
    raises(ValueError, "dense tensors", lambda: dist.all_reduce(own().to_sparse()))
    raises(ValueError, "'xor' does not take the type float", lambda: dist.all_reduce(own(), dist.ReduceOp.BXOR))
    raises(ValueError, "needs 4", lambda: dist.all_gather_single(own(3), own()))
    raises(ValueError, "do not divide 4 rows", lambda: dist.all_to_all_single(own(4), own(4), [1] * 4, [2] * 4))
    raises(ValueError, "each of 4 ranks", lambda: dist.all_gather([own()], own()))
    raises(RuntimeError, "split", lambda: dist.split_group(split_ranks=[[0, 1], [2, 3]]))
    backend = dist.group.WORLD._get_backend(torch.device("cpu"))
    assert not any(getattr(backend, name) is True for name in dir(backend) if name.startswith("supports_"))
    assert backend.options.backend == "spindrift"
    dist.barrier()


def ranks_that_disagree_fail_their_group_alone() -> None:
    group = dist.new_group()
    work = dist.all_reduce(own(2 if RANK == 3 else 1), group=group, async_op=True)
    raises(RuntimeError, "RANKS_DISAGREE", work.get_future().wait)
    raises(dist.DistBackendError, "the ranks differ", work.wait)
    dist.barrier()
    dist.destroy_process_group(group)


def times_out() -> None:
    group = dist.new_group()
    dist.barrier()
    if RANK == 0:
        work = dist.barrier(group, async_op=True)
        raises(dist.DistBackendError, "the wait timed out", lambda: work.wait(timedelta(milliseconds=20)))
    dist.barrier()
    if RANK == 0:
        work.wait()
        group.set_timeout(timedelta(milliseconds=100))
        raises(dist.DistBackendError, "timed out after 0.1 s", lambda: dist.recv(own(), 1, group))
        raises(dist.DistBackendError, "TIMED_OUT", lambda: dist.all_reduce(own(), group=group))
    else:
        dist.barrier(group)
    dist.barrier()


def survives_forked_loaders() -> None:
    total = torch.zeros(1)
    for _ in range(2):
        for batch in DataLoader(own(4), num_workers=2, multiprocessing_context="fork"):
            dist.all_reduce(batch)
            total += batch
    assert total.item() == 80


def lets_a_hook_wait_in_its_callbacks() -> None:
    model = DistributedDataParallel(torch.nn.Linear(64, 64))
    model.register_comm_hook(powerSGD_hook.PowerSGDState(None, start_powerSGD_iter=2), powerSGD_hook.powerSGD_hook)
    for _ in range(4):
        model.zero_grad()
        model(own(64)).sum().backward()
    torch.testing.assert_close(model.module.weight.grad, torch.full((64, 64), 2.5))


def serves_beside_another_back_end_and_after_a_new_start() -> None:
    for backend in ("cpu:spindrift,cuda:gloo", "spindrift"):
        dist.destroy_process_group()
        dist.init_process_group(backend)
        assert dist.group.WORLD._get_backend(torch.device("cpu")).name() == "spindrift"
        value = own()
        dist.all_reduce(value, async_op=True).wait()
        assert value.item() == 10


for step in (
    sums_without_a_wait,
    a_vector_leaves_each_host_once,
    receives_from_any_rank_and_by_tag,
    moves_objects_and_other_types,
    takes_unequal_lists_and_the_rarer_calls,
    refuses_bad_input_and_goes_on,
    ranks_that_disagree_fail_their_group_alone,
    times_out,
    survives_forked_loaders,
    lets_a_hook_wait_in_its_callbacks,
    serves_beside_another_back_end_and_after_a_new_start,
):
    step()
print(f"rank {RANK} passed")
