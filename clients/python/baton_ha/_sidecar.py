"""The client, as its users see it."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import functools
import signal
import threading
from datetime import datetime, timedelta, timezone
from typing import TYPE_CHECKING, Any, Callable, Coroutine, Iterator, Literal, TypeVar, overload

from . import _address, _fork
from ._backends import Backend, Memory, Remote
from ._checkpoints import CheckpointReader, checked_name
from ._errors import Standby, log
from ._functions import Callback, is_async, refuse_generator, refuse_lazy, running_loop
from ._jobs import Job, Run
from ._listeners import Listeners
from ._scope import HoldRequest, enclosing_hold
from ._session import Session
from ._workers import workers

if TYPE_CHECKING:
    # Type checkers bring this module with them. Python 3.9 has no ParamSpec of its own.
    from typing_extensions import ParamSpec

    P = ParamSpec("P")

R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., object])

_SIGNAL_POLL = 0.05


class Sidecar:
    """A client of the sidecar at the address, or else at BATON_SIDECAR. Threads may share it."""

    def __init__(self, address: str | None = None) -> None:
        found = _address.find(address)
        self._backend: Backend = Remote(found) if found else Memory()
        if not found:
            log.warning(
                "BATON_SIDECAR is none: this process is always active, even beside another copy,"
                " and its checkpoints are lost when it exits"
            )
        self._listeners = Listeners(self._backend)
        self._jobs: dict[str, Job] = {}
        self._after_fork()
        _fork.register(self)

    def _after_fork(self) -> None:
        self._starting = threading.RLock()
        self._session: Session | None = None

    def hold(self, wait: float = 0) -> HoldRequest:
        """Keeps the role here during a with or async with block.

        Entering raises Standby if this member is not active, and SidecarError if the sidecar does
        not say. While the role is moving, it first waits for up to wait seconds.
        """
        if not 0 <= wait <= 60:
            raise ValueError(f"wait is {wait}; give from 0 to 60 seconds")
        return HoldRequest(self, wait)

    @property
    def checkpoints(self) -> CheckpointReader:
        """The group's checkpoints, to read on any member. To write one, use a hold's."""
        return CheckpointReader(self._backend)

    @overload
    def active_only(  # type: ignore[misc]
        self, function: Callable[P, Coroutine[Any, Any, R]]
    ) -> Callable[P, Coroutine[Any, Any, R | None]]: ...

    @overload
    def active_only(self, function: Callable[P, R]) -> Callable[P, R | None]: ...

    def active_only(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Makes each call take a hold. On a standby the call is skipped, and returns None."""
        refuse_generator(function)

        # Only the hold's Standby is caught. One that the function raises is its own failure.
        def call(*args: object, **kwargs: object) -> object:
            with contextlib.ExitStack() as stack:
                try:
                    stack.enter_context(self.hold())
                except Standby:
                    return None
                result = function(*args, **kwargs)
            refuse_lazy(function, result)
            return result

        async def acall(*args: object, **kwargs: object) -> object:
            async with contextlib.AsyncExitStack() as stack:
                try:
                    await stack.enter_async_context(self.hold())
                except Standby:
                    return None
                result = await function(*args, **kwargs)
            refuse_lazy(function, result)
            return result

        return functools.wraps(function)(acall if is_async(function) else call)

    def scheduled(
        self,
        schedule: str,
        *,
        name: str | None = None,
        zone: str | None = None,
        dialect: Literal["unix", "spring", "quartz"] | None = None,
        catch_up: str | timedelta | None = None,
        rerun: bool = False,
        overlap: Literal["wait", "skip", "allow"] | None = None,
        time_limit: str | timedelta | None = None,
    ) -> Callable[[F], F]:
        """Makes a function a job, which starts once in the group for each scheduled time.

        The function has no parameter, or one for the Run. The job's name is by default the
        function's, without its module. The settings are those of baton cron run.
        """
        if not isinstance(schedule, str):
            raise TypeError('scheduled needs a schedule, as in @sidecar.scheduled("0 * * * *")')

        def add(function: F) -> F:
            callback = self._callback(function, "the run")
            job = checked_name("a job's name=", callback.name if name is None else name)
            if job in self._jobs:
                raise ValueError(f"there are two jobs named {job}; give one of them another name=")
            settings: dict[str, object] = {
                "name": job,
                "schedule": schedule,
                "zone": zone,
                "dialect": dialect,
                "catch_up": _duration("catch_up", catch_up),
                "rerun": rerun,
                "overlap": overlap,
                "time_limit": _duration("time_limit", time_limit),
            }
            self._jobs[job] = Job(callback, {k: v for k, v in settings.items() if v is not None})
            return function

        return add

    def on_active(self, function: F) -> F:
        """Calls the function in each term, under a hold, before this process does any other work.

        It has no parameter, or one for the token.
        """
        self._listeners.active.append(self._callback(function, "the token"))
        return function

    def on_standby(self, function: F) -> F:
        """Calls the function after each term, once this process's holds are over.

        It has no parameter, or one for the token of the term that has ended.
        """
        self._listeners.standby.append(self._callback(function, "the token"))
        return function

    def _callback(self, function: Callable[..., object], argument: str) -> Callback:
        callback = Callback(function, argument)
        if self._started():
            raise RuntimeError(f"{callback.name} comes after start(); add it, or import it, before")
        return callback

    def start(self) -> None:
        """Connects, and from then on runs the jobs and listeners in the background.

        It waits up to 10 s for the sidecar to listen, and then raises SidecarError.
        """
        if not self._started() and (name := self._async_name()):
            raise RuntimeError(f"{name} is async; use await sidecar.astart() or sidecar.aserve()")
        self._start()

    async def astart(self) -> None:
        """Is start() for asyncio. Async jobs and listeners run on the caller's loop."""
        self._adopt_loop()
        await workers.call(self._start)

    def _start(self) -> None:
        with self._starting:
            if self._session and self._session.closing.is_set():
                self._session.closed.wait()
            if not self._started():
                self._session = Session(self._backend, self._listeners, dict(self._jobs))
                atexit.unregister(self._close)
                atexit.register(self._close)

    def close(self) -> None:
        """Disconnects cleanly, and waits for the runs. The member may hand over.

        From a job, a listener or a hold, which it would wait for, it returns at once.
        """
        if self._started() and self._async_name() and running_loop() is self._listeners.loop:
            raise RuntimeError("close() would block the loop that it waits for; use aclose()")
        self._close()

    async def aclose(self) -> None:
        """Is close() for asyncio."""
        await workers.call(self._close)

    def _close(self) -> None:
        if self._listeners.inside() or enclosing_hold(self._backend):
            if self._session:
                self._session.closing.set()
            return
        with self._starting:  # A start() may be under way.
            session = self._session
        if session:
            session.closing.set()
            session.closed.wait()

    def serve(self) -> None:
        """Starts, runs until TERM, INT or close(), and closes. Call it in the main thread."""
        with _signals() as received:
            self.start()
            while not received and self._session and not self._session.closed.wait(_SIGNAL_POLL):
                pass
        self.close()

    async def aserve(self) -> None:
        """Is serve() for asyncio. It also closes when it is cancelled."""
        try:
            with _signals() as received:
                await self.astart()
                while not received and self._started():
                    await asyncio.sleep(_SIGNAL_POLL)
        finally:
            await self.aclose()

    def run_now(self, name: str, scheduled: datetime | None = None) -> None:
        """Calls a job here under a hold, for a test, and raises what it raises.

        The scheduler does not hear of it. In production, use baton cron trigger.
        """
        if name not in self._jobs:
            raise ValueError(f"there is no job named {name}; the jobs are {sorted(self._jobs)}")
        with self.hold() as hold:
            run = Run(name, scheduled or datetime.now(timezone.utc), 1, hold)
            self._jobs[name].callback.call(run, hold, self._listeners.loop)

    async def arun_now(self, name: str, scheduled: datetime | None = None) -> None:
        """Is run_now() for asyncio."""
        self._adopt_loop()
        await workers.call(lambda: self.run_now(name, scheduled))

    def _started(self) -> bool:
        return self._session is not None and not self._session.closed.is_set()

    def _async_name(self) -> str | None:
        callbacks = [job.callback for job in self._jobs.values()] + self._listeners.all()
        return next((callback.name for callback in callbacks if callback.is_async), None)

    def _adopt_loop(self) -> None:
        if not self._started():
            self._listeners.loop = asyncio.get_running_loop()


def _duration(setting: str, value: str | timedelta | None) -> str | None:
    if isinstance(value, timedelta):
        return f"{value // timedelta(microseconds=1)}us"
    if value is None or isinstance(value, str):
        return value
    raise TypeError(f'{setting} is {value!r}; give a timedelta, or a time with a unit, as in "90s"')


@contextlib.contextmanager
def _signals() -> Iterator[list[int]]:
    """Collects TERM and INT. A handler must take no lock, so the caller polls the list."""
    received: list[int] = []
    before = {
        number: signal.signal(number, lambda got, _: received.append(got))
        for number in (signal.SIGTERM, signal.SIGINT)
    }
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
