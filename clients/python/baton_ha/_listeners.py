"""Calls the listeners in turn, and keeps work back until the active ones have returned."""

from __future__ import annotations

import asyncio
import threading
import weakref
from contextvars import ContextVar
from typing import Callable

from . import _fork
from ._backends import Backend
from ._errors import SidecarError, Standby, log
from ._functions import Callback, running_loop
from ._hold import Hold
from ._watcher import TICK

# After so many failures of the active listeners in one term, another member gets a turn.
_MAX_FAILURES = 3
# The turn in which the running code was called, if it is a listener's.
_calling: ContextVar[object] = ContextVar("baton_ha.turn", default=None)


class Listeners:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.active: list[Callback] = []
        self.standby: list[Callback] = []
        self._after_fork()
        _fork.register(self)

    def _after_fork(self) -> None:
        self.loop: asyncio.AbstractEventLoop | None = None
        # The term that the listeners were last told of, until they are told of its end.
        self.token: int | None = None
        self._returned = 0
        self._failed_token = self._failures = 0
        self._ended: int | None = None
        self._changed = threading.Condition()
        # Set while a thread calls listeners, which only one does at a time.
        self._turn: object = None
        self._activating: int | None = None
        self._holds: weakref.WeakSet[Hold] = weakref.WeakSet()

    def all(self) -> list[Callback]:
        return self.active + self.standby

    def inside(self) -> bool:
        return self._turn is not None and _calling.get() is self._turn

    def knows(self, token: int | None) -> bool:
        return self.token == token and (token is None or self._returned == len(self.active))

    def refuse_to_block(self, what: str, instead: str) -> None:
        if any(listener.is_async for listener in self.all()) and running_loop():
            raise RuntimeError(f"{what} would block the loop that a listener needs; use {instead}")

    def hold(self, wait: float = 0) -> Hold:
        hold = self._backend.hold(wait)
        try:
            self.admit(hold)
        except BaseException:
            hold._close()
            raise
        return hold

    def admit(self, hold: Hold) -> None:
        """Returns once the active listeners have returned for the hold's term."""
        if not self.active and not self.standby:
            return
        if self.knows(hold.token):
            return self._admit(hold)
        timer = threading.Timer(hold._hook_timeout, self._time_up, [hold.token])
        timer.daemon = True
        timer.start()
        try:
            self._admit(hold)
        finally:
            timer.cancel()

    def _time_up(self, token: int) -> None:
        log.error("giving up the role, because a listener has not returned within --hook-timeout")
        self._give_up(token)

    def _admit(self, hold: Hold) -> None:
        with self._changed:
            while True:
                if hold.token == self._ended:
                    raise Standby("this member is not active: its term is ending")
                hold.check()
                if self.inside() and hold.token != self._activating:
                    raise Standby("this member is not active until its listeners have returned")
                if self.inside() or self._turn is None and self.knows(hold.token):
                    self._holds.add(hold)
                    return
                if self._turn is None and (self.token == hold.token or not self._working()):
                    break
                self._changed.wait(TICK)
            self._turn = object()
        outer = _calling.set(self._turn)
        try:
            if self.token != hold.token:
                self._tell_standby()
            self._tell_active(hold)
            with self._changed:
                self._holds.add(hold)
        finally:
            _calling.reset(outer)
            self._end_turn()

    def retire(self, token: int | None, ended: bool, give_up: Callable[[], bool]) -> None:
        """Calls the standby listeners, once the term's holds are over.

        Unless the term is known to have ended, it may be found to go on, and is then told anew.
        """
        with self._changed:
            while True:
                if token is None or self.token != token:
                    return
                if self._turn is None and not self._working():
                    break
                if give_up():
                    return
                self._changed.wait(TICK)
            self._turn = object()
            if ended:
                self._ended = token
        outer = _calling.set(self._turn)
        try:
            self._tell_standby()
        finally:
            _calling.reset(outer)
            self._end_turn()

    def _working(self) -> bool:
        return any(hold.token == self.token and hold.valid for hold in self._holds)

    def _end_turn(self) -> None:
        with self._changed:
            self._turn = self._activating = None
            self._changed.notify_all()

    def _tell_active(self, hold: Hold) -> None:
        self._activating = hold.token
        # After a failure, those that have returned are not called again.
        for listener in self.active[self._returned:]:
            try:
                listener.call(hold.token, hold, self.loop)
            except BaseException:
                log.exception("the listener %s failed, so no work starts yet", listener.name)
                self._count_failure(hold.token)
                raise
            self.token, self._returned = hold.token, self._returned + 1
        self.token = hold.token

    def _count_failure(self, token: int) -> None:
        self._failures = self._failures + 1 if token == self._failed_token else 1
        self._failed_token = token
        if self._failures >= _MAX_FAILURES:
            self._give_up(token)

    def _give_up(self, token: int) -> None:
        try:
            self._backend.give_up(token)
        except SidecarError as error:
            log.error("could not give up the role: %s", error)

    def _tell_standby(self) -> None:
        token, self.token, self._returned = self.token, None, 0
        for listener in self.standby if token is not None else []:
            try:
                listener.call(token, None, self.loop)
            except (Exception, SystemExit):
                log.exception("the listener %s failed", listener.name)
