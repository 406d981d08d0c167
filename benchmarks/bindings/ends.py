"""Usage: ends.py SIZE DEPTH SECONDS [CONTACT]

The writes of ends.cpp, from NumPy arrays.
"""

import sys
import time

import numpy as np
import spindrift


def main(size: int, depth: int, seconds: float, contact: str | None = None) -> None:
    endpoint = spindrift.Node().open_endpoint()
    memory = np.ones((depth, size), np.uint8)
    if contact is None:
        print(endpoint.expose(memory).handle.hex(), flush=True)
        endpoint.notification().wait()
        return

    remote = endpoint.import_region(bytes.fromhex(contact))
    slots = [(slot, memory[slot], slot * size) for slot in range(depth)]
    writes = [remote.write(data, offset) for _, data, offset in slots]
    batch = slots * 16
    for length in (seconds / 4, seconds):
        start, count = time.perf_counter(), 0
        while (passed := time.perf_counter() - start) < length:
            for slot, data, offset in batch:
                writes[slot].wait()
                writes[slot] = remote.write(data, offset)
            count += len(batch)
    print(count / passed, flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), *sys.argv[4:])
