"""Threads that make the blocking calls of asyncio programs, so that the protocol is written once.

The loop's own executor will not do. The program may have filled it with calls that wait for a
listener, which then needs a thread too. It also delays the interpreter's exit.
"""

from __future__ import annotations

import asyncio
import contextvars
import queue
import threading
from concurrent.futures import Future
from typing import Callable, TypeVar

from . import _fork
from ._errors import SidecarError

T = TypeVar("T")

# This is above the sidecar's limit of holds, each of which may wait for a listener.
_MAX_THREADS = 1024
_MAX_IDLE = 32


class Workers:
    def __init__(self) -> None:
        self._after_fork()
        _fork.register(self)

    def _after_fork(self) -> None:
        self._lock = threading.Lock()
        self._calls: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._threads = 0
        self._idle = 0

    async def call(self, function: Callable[[], T], undo: Callable[[T], None] | None = None) -> T:
        """If the task is cancelled, the function still finishes, and undo gets its result."""
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        context = contextvars.copy_context()

        def work() -> None:
            try:
                future.set_result(context.run(function))
            except BaseException as error:
                future.set_exception(error)

        def abandon(_: object) -> None:
            if undo and not future.exception():
                undo(future.result())

        self._submit(work)
        try:
            return await asyncio.wrap_future(future)
        except BaseException:
            future.add_done_callback(abandon)
            raise

    def _submit(self, work: Callable[[], None]) -> None:
        with self._lock:
            if self._idle:
                self._idle -= 1
            elif self._threads < _MAX_THREADS:
                threading.Thread(target=self._serve, name="baton-call", daemon=True).start()
                self._threads += 1
            else:
                raise SidecarError(f"{_MAX_THREADS} calls already wait for baton's sidecar")
        self._calls.put(work)

    def _serve(self) -> None:
        while True:
            self._calls.get()()
            with self._lock:
                if self._idle >= _MAX_IDLE:
                    self._threads -= 1
                    return
                self._idle += 1


workers = Workers()
