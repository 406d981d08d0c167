"""PyTorch's collectives, in terms of a Spindrift group's."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from math import prod
from typing import Any

import torch.distributed as dist
from torch import Tensor
from torch._C import _distributed_c10d

from .. import Operation
from ._membership import Membership
from ._messages import Messages
from ._tensors import cargo, cargo_counts, compact, joined, joint_landing, landing, one, operands
from ._work import Finish, Work, conclude

NAME = "spindrift"

# It is used only where it suits. The default would also leave it out where it rounds BF16 and FP16 at each host.
_ALGORITHM = "hosts_first"
_PREMUL_SUM = dist.ReduceOp.PREMUL_SUM
_REDUCTIONS = {
    dist.ReduceOp.SUM: "sum",
    dist.ReduceOp.AVG: "average",
    dist.ReduceOp.PRODUCT: "product",
    dist.ReduceOp.MIN: "min",
    dist.ReduceOp.MAX: "max",
    dist.ReduceOp.BAND: "and",
    dist.ReduceOp.BOR: "or",
    dist.ReduceOp.BXOR: "xor",
}

Step = tuple[Operation, Finish | None]
Tensors = list[Tensor]


def _reduction(opts: Any, data: Tensor) -> tuple[str, Tensor]:
    """Its name, and this rank's operands."""
    op = opts.reduceOp
    if name := _REDUCTIONS.get(op.op):
        return name, data
    if op.op != _PREMUL_SUM:
        raise ValueError(f"spindrift has no reduction {op.op}")
    return "sum", data.detach().clone().mul_(op.factor)


def _are_like(tensors: Tensors, like: Tensor) -> bool:
    return all(tensor.numel() == like.numel() for tensor in tensors)


class Backend(_distributed_c10d.Backend):
    # PyTorch's own versions of these, and of `options`, call themselves in a subclass until the stack overflows.
    supports_coalescing = supports_splitting = supports_shrinking = False
    supports_reconfigure = supports_time_estimate = supports_window = False

    def __init__(self, store: dist.Store, rank: int, size: int, timeout: timedelta) -> None:
        super().__init__(rank, size)
        self._membership = Membership(store, rank, size, timeout)
        self._group = self._membership.group
        self._messages = Messages(self._membership, timeout.total_seconds())
        self._unfinished: set[Work] = set()

    @property
    def options(self) -> Any:
        return self.Options(NAME, timedelta(seconds=self._messages.timeout))

    def getBackendName(self) -> str:
        return NAME

    def set_timeout(self, timeout: timedelta) -> None:
        self._messages.timeout = timeout.total_seconds()

    def shutdown(self) -> None:
        self._messages.cancel()
        self._membership.close()

    def abort(self) -> None:
        self.shutdown()

    # ---- Reductions ----

    def allreduce(self, tensors: Tensors, opts: Any) -> Work | None:
        return self._work([self._all_reduce(one(tensors), opts)], tensors, opts)

    def allreduce_coalesced(self, tensors: Tensors, opts: Any) -> Work | None:
        return self._work([self._all_reduce(tensor, opts) for tensor in tensors], tensors, opts)

    def reduce(self, tensors: Tensors, opts: Any) -> Work | None:
        return self._work([self._reduce(one(tensors), one(tensors), opts.rootRank, opts)], tensors, opts)

    def reduce_scatter_single(self, output: Tensor, input: Tensor, opts: Any) -> Work | None:
        return self._work([self._reduce_scatter(output, input, opts)], [output], opts)

    def reduce_scatter_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any) -> Work | None:
        pairs = zip(outputs, inputs, strict=True)
        return self._work([self._reduce_scatter(output, input, opts) for output, input in pairs], outputs, opts)

    def reduce_scatter(self, outputs: Tensors, inputs: list[Tensors], opts: Any) -> Work | None:
        output, blocks = one(outputs), self._for_each_rank(one(inputs))
        if _are_like(blocks, output):
            return self._work([self._reduce_scatter(output, joined(blocks, output), opts)], outputs, opts)
        self._require_own(blocks, output)
        return self._work([self._reduce(output, block, root, opts) for root, block in enumerate(blocks)], outputs, opts)

    def _all_reduce(self, tensor: Tensor, opts: Any) -> Step:
        memory, finish = landing(tensor)
        op, data = _reduction(opts, memory)
        out = None if data is memory else operands(memory)
        timeout = self._timeout(opts)
        return self._group.all_reduce(operands(data), out, op=op, algorithm=_ALGORITHM, timeout=timeout), finish

    def _reduce(self, output: Tensor, input: Tensor, root: int, opts: Any) -> Step:
        op, data = _reduction(opts, compact(input))
        memory, finish = landing(output) if root == self._group.rank else (None, None)
        out = None if memory is None else operands(memory)
        timeout = self._timeout(opts)
        return self._group.reduce(operands(data), out, root=root, op=op, algorithm=_ALGORITHM, timeout=timeout), finish

    def _reduce_scatter(self, output: Tensor, input: Tensor, opts: Any) -> Step:
        op, data = _reduction(opts, compact(input))
        memory, finish = landing(output)
        out, timeout = operands(memory), self._timeout(opts)
        return self._group.reduce_scatter(operands(data), out, op=op, algorithm=_ALGORITHM, timeout=timeout), finish

    # ---- The others ----

    def broadcast(self, tensors: Tensors, opts: Any) -> Work | None:
        return self._work([self._broadcast(one(tensors), opts.rootRank, opts)], tensors, opts)

    def all_gather_single(self, output: Tensor, input: Tensor, opts: Any) -> Work | None:
        return self._work([self._all_gather(landing(output), input, opts)], [output], opts)

    def all_gather_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any) -> Work | None:
        pairs = zip(outputs, inputs, strict=True)
        return self._work([self._all_gather(landing(output), input, opts) for output, input in pairs], outputs, opts)

    def allgather(self, outputs: list[Tensors], inputs: Tensors, opts: Any) -> Work | None:
        return self._work(self._all_gather_into(one(outputs), one(inputs), opts), one(outputs), opts)

    def allgather_coalesced(self, outputs: list[Tensors], inputs: Tensors, opts: Any) -> Work | None:
        """`outputs` has a list for each rank."""
        pairs = zip(zip(*outputs, strict=True), inputs, strict=True)
        steps = [step for blocks, input in pairs for step in self._all_gather_into(list(blocks), input, opts)]
        return self._work(steps, [tensor for tensors in outputs for tensor in tensors], opts)

    def gather(self, outputs: list[Tensors], inputs: Tensors, opts: Any) -> Work | None:
        input = one(inputs)
        if opts.rootRank != self._group.rank:
            return self._work([self._gather(None, input, opts)], [], opts)
        blocks = self._equal_blocks(one(outputs), input)
        return self._work([self._gather(joint_landing(blocks, input), input, opts)], blocks, opts)

    def gather_single(self, output: Tensor, input: Tensor, opts: Any) -> Work | None:
        place = landing(output) if opts.rootRank == self._group.rank else None
        return self._work([self._gather(place, input, opts)], [output], opts)

    def scatter(self, outputs: Tensors, inputs: list[Tensors], opts: Any) -> Work | None:
        memory, finish = landing(one(outputs))
        data = None
        if opts.rootRank == self._group.rank:
            data = cargo(joined(self._equal_blocks(one(inputs), memory), memory))
        operation = self._group.scatter(data, cargo(memory), root=opts.rootRank, timeout=self._timeout(opts))
        return self._work([(operation, finish)], outputs, opts)

    def all_to_all_single(
        self, output: Tensor, input: Tensor, output_splits: list[int], input_splits: list[int], opts: Any
    ) -> Work | None:
        # One rank may give splits where another gives none, so all post the same kind.
        sent, received = self._counts(input, input_splits), self._counts(output, output_splits)
        return self._work([self._all_to_all(landing(output), compact(input), sent, received, opts)], [output], opts)

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any) -> Work | None:
        sent, received = ([tensor.numel() for tensor in self._for_each_rank(each)] for each in (inputs, outputs))
        step = self._all_to_all(joint_landing(outputs, inputs[0]), joined(inputs, inputs[0]), sent, received, opts)
        return self._work([step], outputs, opts)

    def barrier(self, opts: Any) -> Work | None:
        """As in Gloo, the collectives before it have ended when it has."""
        earlier = list(self._unfinished)
        operation = self._group.barrier(timeout=self._timeout(opts))
        return self._work([(operation, (lambda: [work.wait() for work in earlier]) if earlier else None)], [], opts)

    def _broadcast(self, tensor: Tensor, root: int, opts: Any) -> Step:
        memory, finish = landing(tensor)
        operation = self._group.broadcast(cargo(memory), root, timeout=self._timeout(opts))
        return operation, None if root == self._group.rank else finish

    def _all_gather(self, place: tuple[Tensor, Finish | None], input: Tensor, opts: Any) -> Step:
        return self._group.all_gather(cargo(compact(input)), cargo(place[0]), timeout=self._timeout(opts)), place[1]

    def _all_gather_into(self, blocks: Tensors, input: Tensor, opts: Any) -> list[Step]:
        if _are_like(self._for_each_rank(blocks), input):
            return [self._all_gather(joint_landing(blocks, input), input, opts)]
        self._require_own(blocks, input)
        own = blocks[self._group.rank]
        own.detach().copy_(input.detach().reshape(own.shape))
        return [self._broadcast(block, root, opts) for root, block in enumerate(blocks)]

    def _gather(self, place: tuple[Tensor, Finish | None] | None, input: Tensor, opts: Any) -> Step:
        out, finish = (cargo(place[0]), place[1]) if place else (None, None)
        return self._group.gather(cargo(compact(input)), out, root=opts.rootRank, timeout=self._timeout(opts)), finish

    def _all_to_all(
        self, place: tuple[Tensor, Finish | None], data: Tensor, sent: list[int], received: list[int], opts: Any
    ) -> Step:
        operation = self._group.all_to_all(
            cargo(data),
            cargo(place[0]),
            send_counts=cargo_counts(sent, data),
            receive_counts=cargo_counts(received, place[0]),
            timeout=self._timeout(opts),
        )
        return operation, place[1]

    # ---- Between two ranks ----

    def send(self, tensors: Tensors, rank: int, tag: int) -> Work:
        return self._messages.send(one(tensors), rank, tag)

    def recv(self, tensors: Tensors, rank: int, tag: int) -> Work:
        return self._messages.receive(one(tensors), rank, tag)

    def recv_anysource(self, tensors: Tensors, tag: int) -> Work:
        return self._messages.receive(one(tensors), None, tag)

    # ---- Arguments and results ----

    def _work(self, steps: Sequence[Step], outputs: Tensors, opts: Any) -> Work | None:
        """PyTorch takes None for a call that has ended."""
        if len(steps) == 1:
            operations, finish = [steps[0][0]], steps[0][1]
        else:
            operations, finish = [operation for operation, _ in steps], _in_turn(each for _, each in steps)
        if not opts.asyncOp:
            conclude(operations, finish)
            return None
        work = Work(operations, outputs, finish)
        if finish:
            # The result must arrive even if nobody waits for it.
            self._unfinished.add(work)
            work.when_completed(lambda: self._unfinished.discard(work))
        return work

    def _timeout(self, opts: Any) -> float:
        own: float = opts.timeout.total_seconds()
        return own if own > 0 else self._messages.timeout

    def _for_each_rank(self, items: list[Any]) -> list[Any]:
        if len(items) != self._group.size:
            raise ValueError(f"a list must have an entry for each of {self._group.size} ranks, and has {len(items)}")
        return items

    def _equal_blocks(self, blocks: Tensors, like: Tensor) -> Tensors:
        if not _are_like(self._for_each_rank(blocks), like):
            raise ValueError(f"each tensor of the list must have {like.numel()} elements")
        return blocks

    def _require_own(self, blocks: Tensors, like: Tensor) -> None:
        own = blocks[self._group.rank]
        if (own.numel(), own.dtype) != (like.numel(), like.dtype):
            raise ValueError(f"this rank's tensor of the list must have {like.numel()} elements of {like.dtype}")

    def _counts(self, tensor: Tensor, splits: list[int]) -> list[int]:
        """Splits count rows, and none means equal shares."""
        size = self._group.size
        rows = tensor.size(0) if tensor.dim() else 1
        if not splits and rows % size:
            raise ValueError(f"{size} ranks cannot share {rows} rows equally")
        splits = self._for_each_rank(splits or [rows // size] * size)
        if sum(splits) != rows or min(splits) < 0:
            raise ValueError(f"the splits {splits} do not divide {rows} rows")
        return [split * prod(tensor.shape[1:]) for split in splits]


def _in_turn(finishes: Iterable[Finish | None]) -> Finish | None:
    needed = [finish for finish in finishes if finish]
    return (lambda: [finish() for finish in needed]) if needed else None
