"""The time from start() to close()."""

from __future__ import annotations

import threading

from . import _clock
from ._backends import Backend, Remote
from ._errors import log
from ._jobs import Job
from ._listeners import Listeners
from ._streams import GRACE, JobStream, RoleStream


class Session:
    def __init__(self, backend: Backend, listeners: Listeners, jobs: dict[str, Job]) -> None:
        self._listeners = listeners
        self._streams: list[RoleStream | JobStream] = []
        self.closed = threading.Event()
        self.closing = threading.Event()
        if isinstance(backend, Remote):
            # The jobs come last, because their connection may make the member active.
            if listeners.all():
                self._streams.append(RoleStream(backend, listeners, bool(jobs)))
            self._streams.append(JobStream(backend, listeners, jobs))
            self._open()
        else:
            if jobs:
                log.warning(
                    "BATON_SIDECAR is none, so these jobs will not run on schedule: %s. Schedules"
                    " need a sidecar, which on one machine is baton run --store local",
                    ", ".join(jobs),
                )
            listeners.hold()._close()
        # A thread does the closing, so that a job can ask for it, and an interrupt cannot halve it.
        # It starts now, because some versions of Python start no thread at exit.
        threading.Thread(target=self._close, name="baton-close", daemon=True).start()

    def _open(self) -> None:
        try:
            for stream in self._streams:
                stream.open()
        except BaseException:
            for stream in self._streams:
                stream.abandon()
            raise
        for stream in self._streams:
            stream.start()

    def _close(self) -> None:
        self.closing.wait()
        try:
            for stream in reversed(self._streams):
                stream.close()
            deadline = _clock.now() + GRACE
            self._listeners.retire(self._listeners.token, False, lambda: _clock.now() > deadline)
            if self._listeners.token is not None:
                log.warning("the standby listeners were not called, as a hold is still open")
        finally:
            self.closed.set()
