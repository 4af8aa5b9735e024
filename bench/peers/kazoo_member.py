"""A kazoo Election member that logs acts while it leads, and resigns at each line on stdin.

Arguments: SERVERS PATH ID ACTS
"""

import os
import sys
import threading
import time

from kazoo.client import KazooClient
from kazoo.protocol.states import KazooState

# The shortest that a server with the stock tickTime grants.
SESSION_SECONDS = 4.0


def uptime() -> int:
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)


def main(servers: str, path: str, member: str, acts_path: str) -> None:
    client = KazooClient(servers, timeout=SESSION_SECONDS)
    acts = os.open(acts_path, os.O_WRONLY | os.O_APPEND)
    resign = threading.Semaphore(0)
    disturbed = threading.Event()

    def read_orders() -> None:
        for _ in sys.stdin:
            resign.release()

    def on_state(state: str) -> None:
        if state != KazooState.CONNECTED:
            disturbed.set()

    def announce() -> None:
        while member not in client.Election(path).contenders():
            time.sleep(0.005)
        print("joined", file=sys.stderr, flush=True)

    def lead() -> None:
        disturbed.clear()
        token, resigning = uptime(), False
        while True:
            # The time comes before the check, so a freeze between them is no overlap.
            now = uptime()
            if disturbed.is_set():
                return
            os.write(acts, f"+ {token} {member} {os.getpid()} {now}\n".encode())
            if resigning:
                return
            resigning = resign.acquire(timeout=0.01)

    client.add_listener(on_state)
    client.start()
    for task in (read_orders, announce):
        threading.Thread(target=task, daemon=True).start()
    while True:
        client.Election(path, member).run(lead)
        time.sleep(0.02)


if __name__ == "__main__":
    main(*sys.argv[1:5])
