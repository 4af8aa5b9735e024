"""One thread that reads the lines of all open holds, so that no hold needs its own."""

from __future__ import annotations

import threading
import time
from typing import TYPE_CHECKING

from . import _fork

if TYPE_CHECKING:
    from ._hold import Hold

# Most holds close sooner, and so cost the thread nothing. Hold.check() does not wait for it.
TICK = 0.02


class Watcher:
    def __init__(self) -> None:
        self._after_fork()
        _fork.register(self)

    def _after_fork(self) -> None:
        self._changed = threading.Condition()
        self._holds: set[Hold] = set()
        self._started = False

    def add(self, hold: Hold) -> None:
        with self._changed:
            if not self._started:
                threading.Thread(target=self._watch, name="baton-holds", daemon=True).start()
                self._started = True
            self._holds.add(hold)
            self._changed.notify()

    def remove(self, hold: Hold) -> None:
        with self._changed:
            self._holds.discard(hold)

    def _watch(self) -> None:
        while True:
            with self._changed:
                if not self._holds:
                    self._changed.wait()
                holds = list(self._holds)
            left = [hold._left() for hold in holds]
            time.sleep(min([TICK, *filter(None, left)]))


watcher = Watcher()
