"""Jobs, and doing one run of a job."""

from __future__ import annotations

import concurrent.futures
import json
import re
import threading
import traceback
from dataclasses import dataclass
from datetime import datetime

from ._backends import Remote
from ._errors import HoldEnded, SidecarError, Standby, log
from ._functions import Callback
from ._hold import Hold
from ._http import Line
from ._listeners import Listeners


@dataclass(frozen=True)
class Run:
    """One run of a job."""

    job: str
    #: The time that the run is for, with a time zone. A rerun has the same.
    scheduled: datetime
    #: 1, or more in a rerun.
    attempt: int
    hold: Hold
    #: The trigger's ID, in a run that baton cron trigger asked for.
    trigger: str | None = None


@dataclass(frozen=True)
class Job:
    callback: Callback
    #: What the sidecar is told.
    settings: dict[str, object]


def parse_time(text: str) -> datetime:
    # Before Python 3.11, fromisoformat takes no Z, and only 3 or 6 decimals.
    text = re.sub(r"\.\d+", lambda decimals: decimals[0].ljust(7, "0")[:7], text)
    return datetime.fromisoformat(text.replace("Z", "+00:00"))


class Runner(threading.Thread):
    """Does the run that a line of the sidecar asks for, and reports its outcome."""

    def __init__(self, remote: Remote, listeners: Listeners, job: Job, line: Line) -> None:
        super().__init__(name=f"baton-job-{line['job']}", daemon=True)
        self.job: str = line["job"]
        self.hold: Hold | None = None
        self._remote = remote
        self._listeners = listeners
        self._callback = job.callback
        self._line = line

    def run(self) -> None:
        try:
            self.hold = hold = self._remote.hold_run(self._line["run"])
        except SidecarError as error:
            log.error("the job %s was not started: %s", self.job, error)
            return
        try:
            report = self._do(hold)
            # A child that the job forked comes here too, when it exits.
            if not hold._inherited():
                self._remote.send("POST", f"/runs/{self._line['run']}", json.dumps(report).encode())
        except SidecarError as error:
            log.error("the outcome of the job %s was not reported: %s", self.job, error)
        finally:
            hold._close()

    def _do(self, hold: Hold) -> dict[str, str]:
        line, admitted = self._line, False
        try:
            self._listeners.admit(hold)
            admitted = True
            scheduled = parse_time(line["scheduled"])
            run = Run(self.job, scheduled, line["attempt"], hold, line.get("trigger"))
            self._callback.call(run, hold, self._listeners.loop)
            hold.check()
            return {"outcome": "succeeded"}
        except BaseException as error:
            text = "".join(traceback.format_exception_only(type(error), error)).strip()[:1000]
            cancelled = isinstance(error, concurrent.futures.CancelledError)
            too_late = isinstance(error, Standby) and not admitted
            if cancelled or too_late or isinstance(error, HoldEnded) and not hold.valid:
                log.warning("the job %s was interrupted: %s", self.job, text)
                return {"outcome": "interrupted"}
            if not hold._inherited():
                log.exception("the job %s failed", self.job)
            return {"outcome": "failed" if hold.valid else "interrupted", "error": text}
