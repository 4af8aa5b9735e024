"""The block of code that runs under a hold."""

from __future__ import annotations

import asyncio
import contextlib
import sys
from contextvars import ContextVar
from typing import TYPE_CHECKING

from ._errors import Standby
from ._hold import Hold
from ._workers import workers

if TYPE_CHECKING:
    from ._sidecar import Sidecar

_current: ContextVar[Hold | None] = ContextVar("baton_ha.hold", default=None)


def current_hold() -> Hold:
    """Returns the hold of the job, listener, active-only function or with block that is running."""
    hold = _current.get()
    if hold is None:
        raise RuntimeError(
            "there is no hold here; call current_hold() in a job, an on_active or active_only"
            " function, or under Sidecar.hold(), and pass the hold to any thread that you start"
        )
    return hold


def enclosing_hold(backend: object) -> Hold | None:
    """A task can outlive the hold that it was created under, which then no longer counts."""
    hold = _current.get()
    if hold and hold._backend is backend and not hold._closed and not hold._inherited():
        return hold
    return None


class Scope:
    """Makes a hold the current one. Given a task, it cancels that when the hold ends."""

    def __init__(self, hold: Hold | None, task: asyncio.Task[object] | None = None) -> None:
        self._hold = hold
        self._task = task
        self._cancelled = False

    def __enter__(self) -> None:
        if self._hold:
            self._hold.check()
        self._outer = _current.get()
        _current.set(self._hold)
        if self._hold and self._task:
            if sys.version_info >= (3, 11):
                self._cancelling = self._task.cancelling()
            self._hold._when_ended(self._ended)

    def _ended(self) -> None:
        if task := self._task:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                task.get_loop().call_soon_threadsafe(self._cancel)

    def _cancel(self) -> None:
        # This runs on the loop, as __exit__ does, so it cannot cancel what follows the block.
        if self._task:
            self._cancelled = self._task.cancel()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        task, self._task = self._task, None
        _current.set(self._outer)
        if self._hold and task and self._cancelled:
            if sys.version_info >= (3, 11):
                if task.uncancel() > self._cancelling:
                    return  # Someone else has cancelled it too.
            if isinstance(error, asyncio.CancelledError):
                self._hold.check()


class HoldRequest:
    """What Sidecar.hold() returns. Entering it, by with or async with, takes the hold."""

    def __init__(self, sidecar: Sidecar, wait: float) -> None:
        self._sidecar = sidecar
        self._wait = wait
        self._used = False
        self._shared: Hold | None = None

    def __enter__(self) -> Hold:
        self._use()
        self._sidecar._listeners.refuse_to_block("with sidecar.hold()", "async with")
        return self._enter(self._take(), None)

    async def __aenter__(self) -> Hold:
        self._use()
        self._sidecar._adopt_loop()
        return self._enter(await workers.call(self._take, self._release), asyncio.current_task())

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            self._scope.__exit__(kind, error, traceback)
        finally:
            self._release(self._hold)

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)

    def _use(self) -> None:
        if self._used:
            raise RuntimeError("this hold has been used; call sidecar.hold() for each with block")
        self._used = True

    def _take(self) -> Hold:
        enclosing = enclosing_hold(self._sidecar._backend)
        if enclosing:
            enclosing.check()
        try:
            # To wait for the role to move while keeping it here would only stall the handover.
            hold = self._sidecar._listeners.hold(0 if enclosing else self._wait)
            hold._outer = enclosing
            return hold
        except Standby:
            if not enclosing:
                raise
        # A draining member gives no new holds, but work under way must not skip some of its steps.
        self._shared = enclosing
        return enclosing

    def _enter(self, hold: Hold, task: asyncio.Task[object] | None) -> Hold:
        self._hold, self._scope = hold, Scope(hold, task)
        try:
            self._scope.__enter__()
            return hold
        except BaseException:
            self._release(hold)
            raise

    def _release(self, hold: Hold) -> None:
        if hold is not self._shared:
            hold._close()
