"""The log that the scenarios read."""

import os
import time


class Events:
    def __init__(self, path: str, member: str) -> None:
        self._file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self._member = member

    def add(self, event: str, token: int, scheduled: int = 0, before: int = 0) -> None:
        after = time.monotonic_ns()
        line = f"{self._member} {event} {token} {scheduled} {before or after} {after}\n"
        os.write(self._file, line.encode())
