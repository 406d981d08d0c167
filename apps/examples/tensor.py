"""Moves a tensor from one process into the memory of another, which takes no part in the transfer."""

import multiprocessing

import numpy as np
import spindrift

SHAPE = (1024, 1024)


def produce(handle: bytes) -> None:
    tensor = np.full(SHAPE, 0.5, np.float32)  # a PyTorch or JAX tensor on the CPU would do as well
    with spindrift.Node(port="udp") as node:
        remote = node.open_endpoint().import_region(handle)
        remote.write(tensor, notify=1).wait()


def main() -> None:
    tensor = np.zeros(SHAPE, np.float32)
    with spindrift.Node(port="udp") as node:
        endpoint = node.open_endpoint()
        with endpoint.expose(tensor) as region:
            producer = multiprocessing.get_context("spawn").Process(target=produce, args=(region.handle,))
            producer.start()
            note = endpoint.notification().wait(timeout=60)
        producer.join()
    print(f"{note.length} bytes arrived, and their sum is {tensor.sum():.0f}")


if __name__ == "__main__":
    main()
