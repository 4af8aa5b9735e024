"""The two streams that a started client keeps open: the jobs, and the role."""

from __future__ import annotations

import abc
import contextlib
import json
import math
import threading
import time

from . import _clock
from ._backends import Remote
from ._errors import Conflict, SidecarError, Standby, Unreachable, log
from ._http import Call, Line
from ._jobs import Job, Runner
from ._listeners import Listeners

_START_TIMEOUT = 10.0
_PAUSE = 0.1
_LISTENER_PAUSE = 1.0
_COMPLAINT_INTERVAL = 10.0
# How long close() waits for work that the sidecar no longer waits for.
GRACE = 5.0


class Stream(abc.ABC):
    """Follows a stream in a thread, and connects again until it is closed."""

    def __init__(self, remote: Remote, listeners: Listeners, name: str) -> None:
        self._remote = remote
        self._listeners = listeners
        self._call: Call | None = None
        self._closing = threading.Event()
        self._complained = -math.inf
        self._thread = threading.Thread(target=self._run, name=f"baton-{name}", daemon=True)

    @abc.abstractmethod
    def _request(self) -> Call: ...

    @abc.abstractmethod
    def _follow(self, call: Call) -> None: ...

    def _broken(self) -> None:
        """Is called whenever the stream has ended, or could not be opened."""

    def open(self) -> None:
        give_up = _clock.now() + _START_TIMEOUT
        while True:
            try:
                self._call = self._connect()
                return
            except Conflict as error:
                # The processes that name other jobs may be waiting for this one to start.
                return self._complain(error)
            except Unreachable:
                if _clock.now() > give_up:
                    raise
            time.sleep(_PAUSE)

    def start(self) -> None:
        self._thread.start()

    def abandon(self) -> None:
        """Undoes open()."""
        if self._call:
            self._call.close()

    def _connect(self) -> Call:
        call = self._request()
        call.expect(200)
        return call

    def _run(self) -> None:
        while True:
            try:
                self._call = self._call or self._connect()
                with self._call as call:
                    self._follow(call)
            except Exception as error:
                self._complain(error)
            self._call = None
            self._broken()
            if self._closing.wait(_PAUSE):
                return

    def _read(self, call: Call) -> Line:
        line = call.line()
        if "timeout_ms" in line:
            call.set_timeout(line["timeout_ms"] / 1000)
        if self._complained > -math.inf:
            self._complained = -math.inf
            log.info("connected to baton's sidecar at %s", self._remote.address)
        return line

    def _complain(self, error: Exception) -> None:
        if _clock.now() - self._complained >= _COMPLAINT_INTERVAL and not self._closing.is_set():
            self._complained = _clock.now()
            log.error("%s; trying again", error, exc_info=not isinstance(error, SidecarError))


class JobStream(Stream):
    def __init__(self, remote: Remote, listeners: Listeners, jobs: dict[str, Job]) -> None:
        super().__init__(remote, listeners, "jobs")
        self._jobs = jobs
        self._path: str | None = None
        self._runners: list[Runner] = []

    def _request(self) -> Call:
        body = json.dumps({"jobs": [job.settings for job in self._jobs.values()]})
        return Call(self._remote.address, "POST", "/jobs", body.encode())

    def _follow(self, call: Call) -> None:
        while True:
            line = self._read(call)
            kind = line.get("type")
            if kind == "connected":
                self._path = f"/connections/{line['connection']}"
                # close() sets the event and then reads the path, so one of the two says goodbye.
                if self._closing.is_set():
                    self._remote.send("DELETE", self._path)
            elif kind == "ping" and self._path:
                self._remote.send("POST", self._path)
            elif kind == "run":
                runner = Runner(self._remote, self._listeners, self._jobs[line["job"]], line)
                runner.start()
                self._runners = [*filter(Runner.is_alive, self._runners), runner]
            elif kind == "closed":
                if not self._closing.is_set():
                    log.warning("baton's sidecar closed the connection: %s", line.get("reason"))
                return

    def _broken(self) -> None:
        self._path = None

    def close(self) -> None:
        self._closing.set()
        call, path = self._call, self._path
        try:
            if path:
                self._remote.send("DELETE", path)
        except SidecarError as error:
            log.error("the shutdown may not be clean: %s", error)
            if call:
                call.interrupt()
        self._thread.join()
        give_up = _clock.now() + GRACE
        for runner in self._runners:
            while runner.is_alive() and _clock.now() < give_up:
                if runner.hold and runner.hold.valid:
                    give_up = _clock.now() + GRACE
                runner.join(_PAUSE)
            if runner.is_alive():
                log.error("the job %s runs on after its hold; make it call check()", runner.job)


class RoleStream(Stream):
    def __init__(self, remote: Remote, listeners: Listeners, has_jobs: bool) -> None:
        super().__init__(remote, listeners, "role")
        self._has_jobs = has_jobs

    def _request(self) -> Call:
        return Call(self._remote.address, "GET", "/role")

    def _follow(self, call: Call) -> None:
        while not self._closing.is_set():
            line = self._read(call)
            # A run that was claimed just before a handover may still be on its way here.
            if self._has_jobs and line.get("state") == "switching":
                continue
            if not self._listeners.knows(line.get("token")):
                self._catch_up()

    def _catch_up(self) -> None:
        """Asks for a hold, because the line may be older than what a hold has told already."""
        while not self._closing.is_set():
            token = self._listeners.token
            try:
                hold = self._remote.hold()
            except Standby:
                return self._listeners.retire(token, True, self._closing.is_set)
            except Unreachable:
                raise
            except SidecarError as error:
                log.error("the listeners have to wait: %s", error)
                return
            try:
                # admit() has logged a listener's failure, which must not end this thread.
                with contextlib.suppress(BaseException):
                    return self._listeners.admit(hold)
            finally:
                hold._close()
            self._closing.wait(_LISTENER_PAUSE)

    def _broken(self) -> None:
        self._listeners.retire(self._listeners.token, False, self._closing.is_set)

    def close(self) -> None:
        self._closing.set()
        if call := self._call:
            call.interrupt()
        self._thread.join()
