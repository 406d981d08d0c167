"""What `await operation` does."""

import asyncio
import contextlib

from ._native import Completion, Operation


async def completion_of(operation: Operation) -> Completion:
    if operation.done():
        return operation.wait()
    loop = asyncio.get_running_loop()
    ended = asyncio.Event()

    def wake(_: Operation) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(ended.set)

    operation.add_done_callback(wake)
    try:
        await ended.wait()
    except asyncio.CancelledError:
        operation.cancel()
        raise
    return operation.wait()
