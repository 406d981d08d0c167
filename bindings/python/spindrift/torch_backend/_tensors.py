"""Tensors of any layout, as the contiguous memory that Spindrift takes."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack

from ._work import Finish

_TYPES = {
    getattr(torch, name)
    for name in "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 bfloat16 float16 float32 float64".split()
}


def one(tensors: Sequence[Tensor]) -> Tensor:
    if len(tensors) != 1:
        raise ValueError(f"spindrift takes one tensor for each process, not {len(tensors)}")
    return tensors[0]


def compact(tensor: Tensor) -> Tensor:
    """The tensor itself if it is contiguous, or else a copy."""
    if tensor.layout is not torch.strided:
        raise ValueError(f"spindrift takes only dense tensors, not {tensor.layout}: call to_dense")
    return tensor if tensor.is_contiguous() else tensor.detach().contiguous()


def landing(tensor: Tensor) -> tuple[Tensor, Finish | None]:
    """Contiguous memory with the tensor's values, and what then brings a result from there to the tensor."""
    memory = compact(tensor)
    return memory, None if memory is tensor else lambda: tensor.copy_(memory)


def joined(tensors: Sequence[Tensor], like: Tensor) -> Tensor:
    """A copy of all of them, end to end."""
    _require_type(tensors, like)
    return torch.cat([compact(tensor).detach().view(-1) for tensor in tensors])


def joint_landing(tensors: Sequence[Tensor], like: Tensor) -> tuple[Tensor, Finish]:
    """As `landing`, for all of them end to end, and without their values."""
    _require_type(tensors, like)
    sizes = [tensor.numel() for tensor in tensors]
    memory = like.new_empty(sum(sizes))
    return memory, lambda: [tensor.copy_(part.view(tensor.shape)) for tensor, part in zip(tensors, memory.split(sizes))]


def _require_type(tensors: Sequence[Tensor], like: Tensor) -> None:
    for tensor in tensors:
        if tensor.dtype != like.dtype:
            raise ValueError(f"the tensors of one call must have one type, not {like.dtype} and {tensor.dtype}")


def operands(tensor: Tensor) -> object:
    """Lends a contiguous tensor to one operation."""
    return to_dlpack(tensor)


def cargo(tensor: Tensor) -> object:
    """The same, for one that only moves it. A type that collectives lack travels as bytes."""
    if tensor.dtype not in _TYPES:
        tensor = tensor.detach().as_strided((tensor.numel(),), (1,)).view(torch.uint8)
    return to_dlpack(tensor)


def cargo_counts(counts: Sequence[int], tensor: Tensor) -> list[int]:
    """Numbers of that tensor's elements, in the elements of its cargo."""
    each = 1 if tensor.dtype in _TYPES else tensor.element_size()
    return [count * each for count in counts]
