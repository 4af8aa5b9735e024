"""Makes the child of a fork let go of its parent's sockets, locks and threads."""

from __future__ import annotations

import os
import threading
import weakref
from typing import Protocol


class Inherited(Protocol):
    def _after_fork(self) -> None: ...


# No fork happens while this is held, so a socket cannot be inherited before it is registered.
lock = threading.RLock()
_inherited: weakref.WeakSet[Inherited] = weakref.WeakSet()


def register(thing: Inherited) -> None:
    with lock:
        _inherited.add(thing)


def _in_child() -> None:
    lock.release()
    for thing in list(_inherited):
        thing._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=_in_child)
