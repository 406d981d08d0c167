"""What an asynchronous call gives."""

import itertools
import threading
import weakref
from collections.abc import Callable, Sequence
from datetime import timedelta
from time import monotonic

import torch
import torch.distributed as dist

from .. import Operation

Finish = Callable[[], object]
"""Runs once all operations of a call have succeeded, to bring their results where the caller wants them."""


class _Latest(threading.local):
    work: "weakref.ref[Work] | None" = None


latest = _Latest()
"""The Work that this thread made last."""


def conclude(operations: Sequence[Operation], finish: Finish | None, cause: str | None = None) -> None:
    """Waits for all operations, so that none still uses a tensor if one has failed. `cause` explains a cancel."""
    first = None
    for operation in operations:
        error = operation.exception()
        first = first or error
    if first:
        raise dist.DistBackendError(f"spindrift: {cause or first}") from first
    if finish:
        # Any thread may come here, whatever the caller's mode is, and whether or not the tensors require gradients.
        with torch.inference_mode():
            finish()


class Work(dist.Work):
    """The operations of one call. Whoever first sees that they have ended finishes it."""

    def __init__(self, operations: Sequence[Operation], outputs: list[torch.Tensor], finish: Finish | None) -> None:
        super().__init__()
        self._operations = operations
        self._outputs = outputs
        self._finish = finish
        self._lock = threading.Lock()
        self._cause: str | None = None
        self._concluded = False
        self._error: Exception | None = None
        latest.work = weakref.ref(self)

    def wait(self, timeout: timedelta | None = None) -> bool:
        """If `timeout` passes, the call is still under way."""
        if timeout and not self._ends_within(timeout.total_seconds()):
            raise dist.DistBackendError(f"spindrift: the wait timed out after {timeout}")
        self._ends_within(None)
        if error := self._conclude():
            raise error
        return True

    def synchronize(self) -> None:
        self.wait()

    def is_completed(self) -> bool:
        if not all(operation.done() for operation in self._operations):
            return False
        self._conclude()
        return True

    def is_success(self) -> bool:
        return self.exception() is None

    def exception(self) -> Exception | None:
        return self._error if self.is_completed() else None

    def result(self) -> list[torch.Tensor]:
        self.wait()
        return self._outputs

    def get_future(self) -> torch.futures.Future:
        ended = torch.futures.Future()
        # C++, and so DDP, sees a failure only if a callback raises it. It takes set_exception for a result.
        future = ended.then(lambda _: self.result())
        # Its callbacks may wait for further futures, as PowerSGD's do, so they must not hold up the thread that polls.
        self.when_completed(threading.Thread(target=ended.set_result, args=(None,), name="spindrift-future").start)
        return future

    def when_completed(self, callback: Callable[[], object]) -> None:
        ended = itertools.count()

        def note(_: object = None) -> None:
            if next(ended) == len(self._operations):
                self._conclude()
                callback()

        for operation in self._operations:
            operation.add_done_callback(note)
        note()

    def cancel(self, cause: str) -> None:
        self._cause = cause
        for operation in self._operations:
            operation.cancel()

    def _ends_within(self, seconds: float | None) -> bool:
        end = None if seconds is None else monotonic() + seconds
        try:
            for operation in self._operations:
                operation.exception(None if end is None else max(end - monotonic(), 0))
        except TimeoutError:
            return False
        return True

    def _conclude(self) -> Exception | None:
        with self._lock:
            if not self._concluded:
                try:
                    conclude(self._operations, self._finish, self._cause)
                except Exception as error:
                    self._error = error
                self._concluded = True
                self._finish = None
        return self._error
