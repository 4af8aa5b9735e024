"""The scenario service, with threads."""

import logging
import signal
import statistics
import sys
import time

from baton_ha import HoldEnded, Run, Sidecar, SidecarError, Standby
from events import Events


def serve(sidecar: Sidecar, events: Events, millis: int) -> None:
    @sidecar.on_active
    def active(token: int) -> None:
        events.add("active", token)

    @sidecar.on_standby
    def standby(token: int) -> None:
        events.add("standby", token)

    @sidecar.scheduled("* * * * * ?")
    def tick(run: Run) -> None:
        token, scheduled = run.hold.token, int(run.scheduled.timestamp())
        events.add("start", token, scheduled)
        try:
            for _ in range(millis // 10):
                before = time.monotonic_ns()
                run.hold.check()
                events.add("act", token, scheduled, before)
                time.sleep(0.01)
            run.hold.checkpoints.set("last", str(scheduled))
        except HoldEnded:
            events.add("lost", token, scheduled)
            raise
        events.add("finish", token, scheduled)

    # TERM may come between "ready" and serve(). The client closes at exit too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    sidecar.start()
    print("ready", flush=True)
    sidecar.serve()


def time_hold(sidecar: Sidecar) -> int:
    began = time.monotonic_ns()
    with sidecar.hold() as hold:
        hold.check()
    return (time.monotonic_ns() - began) // 1000


def main(command: str, *args: str) -> None:
    sidecar = Sidecar()
    if command == "serve":
        serve(sidecar, Events(args[0], args[1]), int(args[2]))
    elif command == "hold":
        with sidecar.hold() as hold:
            print("active", hold.token)
    elif command == "bench":
        count = int(args[0])
        times = [time_hold(sidecar) for _ in range(2 * count)]
        print(statistics.median_low(times[count:]))
    else:
        sys.exit(f"{command} is not serve, hold or bench")


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    try:
        main(*sys.argv[1:])
    except Standby:
        print("standby")
        sys.exit(3)
    except SidecarError as error:
        print(error, file=sys.stderr)
        sys.exit(4)
