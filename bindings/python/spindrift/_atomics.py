"""The names of atomic operations and types, and their operands as bit patterns."""

import struct
from typing import NamedTuple

from .errors import _refusal

OPERATIONS = {
    "add": 0,
    "min": 1,
    "max": 2,
    "and": 3,
    "or": 4,
    "xor": 5,
    "swap": 6,
    "compare_swap": 7,
    "subtract": 8,
    "multiply": 9,
    "logical_and": 10,
    "logical_or": 11,
    "logical_xor": 12,
    "load": 13,
    "invalidate": 14,
    "swap_if_not_equal": 15,
    "swap_if_less_or_equal": 16,
    "swap_if_less": 17,
    "swap_if_greater_or_equal": 18,
    "swap_if_greater": 19,
    "masked_swap": 20,
}


class Type(NamedTuple):
    code: int
    layout: struct.Struct

    def bits_of(self, number: float, name: str) -> int:
        try:
            return int.from_bytes(self.layout.pack(number), "little")
        except (struct.error, OverflowError) as error:
            raise _refusal(f"{name} is {number!r}, which does not fit the type: {error}") from None

    def number_of(self, bits: int) -> float:
        number: float = self.layout.unpack_from(bits.to_bytes(8, "little"))[0]
        return number


TYPES = {
    "uint64": Type(0, struct.Struct("<Q")),
    "int64": Type(1, struct.Struct("<q")),
    "uint32": Type(2, struct.Struct("<I")),
    "int32": Type(3, struct.Struct("<i")),
    "float32": Type(4, struct.Struct("<f")),
    "float64": Type(5, struct.Struct("<d")),
    "int8": Type(6, struct.Struct("<b")),
    "uint8": Type(7, struct.Struct("<B")),
    "int16": Type(8, struct.Struct("<h")),
    "uint16": Type(9, struct.Struct("<H")),
    "float16": Type(17, struct.Struct("<e")),
}
