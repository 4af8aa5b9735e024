"""A hold, and how long it is valid."""

from __future__ import annotations

import math
import os
import threading
from typing import TYPE_CHECKING, Callable

from . import _clock
from ._checkpoints import Checkpoints
from ._errors import HoldEnded, SidecarError
from ._http import Call, Line
from ._watcher import watcher

if TYPE_CHECKING:
    from ._backends import Backend

_CLOSED = "it was closed"


class Hold:
    """Keeps the role on this member while a piece of work runs. Any thread may use it."""

    def __init__(self, backend: Backend, call: Call | None) -> None:
        self._backend = backend
        self._call = call
        self._pid = os.getpid()
        self._lock = threading.RLock()
        self._on_end: list[Callable[[], None]] = []
        self._reason: str | None = None
        self._closed = False
        self._draining = False
        # The hold that this one was taken under. Work that was cut off must not go on in a new one.
        self._outer: Hold | None = None
        self._deadline = math.inf
        # With no sidecar the token is the lowest, so that it never fences out a real member.
        self._token = 1
        # How long the listeners may take to begin the term.
        self._hook_timeout = threading.TIMEOUT_MAX
        if call:
            line = call.line()
            self._token = int(line["token"])
            self._hook_timeout = min(line["hook_timeout_ms"] / 1000, self._hook_timeout)
            self._apply(line, call.sent)
            call.set_timeout(0)
            watcher.add(self)

    @property
    def token(self) -> int:
        """The term's fencing token. Each term has a higher one than the last."""
        return self._token

    @property
    def valid(self) -> bool:
        """Whether check() would pass. Once false, it stays so."""
        return self._left() > 0

    @property
    def draining(self) -> bool:
        """Whether the work should finish soon, because the role is about to move or has moved."""
        return not self.valid or self._draining

    @property
    def checkpoints(self) -> Checkpoints:
        """The group's checkpoints, fenced by this hold's term."""
        return Checkpoints(self._backend, self)

    def check(self) -> None:
        """Raises HoldEnded unless the work may go on. It never blocks."""
        if not self.valid:
            reason = self._reason or "it belongs to the process that this one was forked from"
            raise HoldEnded(f"the hold with token {self._token} has ended: {reason}")

    def _left(self) -> float:
        """Reads the lines that have come, and returns the seconds for which the hold is valid."""
        if self._inherited():
            return 0
        with self._lock:
            if self._outer and not self._outer.valid and self._outer._reason != _CLOSED:
                self._end(self._outer._reason or "the hold around it has ended")
            # The clock is read before each line, so that a late line cannot revive the hold.
            while self._reason is None and self._call and _clock.now() < self._deadline:
                try:
                    self._apply(self._call.line(), self._call.sent)
                except BlockingIOError:
                    break
                except SidecarError as error:
                    self._end(str(error))
            left = self._deadline - _clock.now()
            if left <= 0:
                self._end("the sidecar did not extend it in time")
            return left if self._reason is None else 0

    def _apply(self, line: Line, sent: float) -> None:
        state = line.get("state")
        if state == "ended":
            self._end(line.get("reason") or "the sidecar ended it")
        elif state in ("active", "draining"):
            self._draining = state == "draining"
            self._deadline = min(
                sent + line.get("until_ms", 0) / 1000, _clock.now() + line.get("valid_ms", 0) / 1000
            )
        elif self._deadline == math.inf:
            self._end(f"its state is {state!r}, which this client does not know")

    def _end(self, reason: str) -> None:
        """The connection stays open, which tells the sidecar that the work has not stopped."""
        with self._lock:
            if self._reason is None:
                self._reason = reason
                while self._on_end:
                    self._on_end.pop()()

    def _when_ended(self, callback: Callable[[], None]) -> None:
        """The callback runs in any thread, and must not block."""
        with self._lock:
            if self._reason is None:
                self._on_end.append(callback)
            else:
                callback()

    def _inherited(self) -> bool:
        return os.getpid() != self._pid

    def _close(self) -> None:
        if self._inherited():
            return
        with self._lock:
            self._closed = True
            self._end(_CLOSED)
            if self._call:
                self._call.close()
        watcher.remove(self)
