"""A monotonic clock that runs on while the machine is suspended, as a lease does."""

import sys
import time


def now() -> float:
    # On these two systems, time.monotonic() stands still during a suspend.
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    elif sys.platform == "darwin":
        return time.clock_gettime(time.CLOCK_MONOTONIC)
    else:
        return time.monotonic()
