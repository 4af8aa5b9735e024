"""The scenario service, with asyncio."""

import asyncio
import logging
import signal
import statistics
import sys
import time

from baton_ha import HoldEnded, Run, Sidecar, SidecarError, Standby
from events import Events


async def serve(sidecar: Sidecar, events: Events, millis: int) -> None:
    @sidecar.on_active
    async def active(token: int) -> None:
        events.add("active", token)

    @sidecar.on_standby
    async def standby(token: int) -> None:
        events.add("standby", token)

    @sidecar.scheduled("* * * * * ?")
    async def tick(run: Run) -> None:
        token, scheduled = run.hold.token, int(run.scheduled.timestamp())
        events.add("start", token, scheduled)
        try:
            for _ in range(millis // 10):
                before = time.monotonic_ns()
                run.hold.check()
                events.add("act", token, scheduled, before)
                await asyncio.sleep(0.01)
            await run.hold.checkpoints.aset("last", str(scheduled))
        except (HoldEnded, asyncio.CancelledError):
            events.add("lost", token, scheduled)
            raise
        events.add("finish", token, scheduled)

    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    await sidecar.astart()
    print("ready", flush=True)
    await stop.wait()
    await sidecar.aclose()


async def time_hold(sidecar: Sidecar) -> int:
    began = time.monotonic_ns()
    async with sidecar.hold() as hold:
        hold.check()
    return (time.monotonic_ns() - began) // 1000


async def main(command: str, *args: str) -> None:
    sidecar = Sidecar()
    if command == "serve":
        await serve(sidecar, Events(args[0], args[1]), int(args[2]))
    elif command == "hold":
        async with sidecar.hold() as hold:
            print("active", hold.token)
    elif command == "bench":
        count = int(args[0])
        times = [await time_hold(sidecar) for _ in range(2 * count)]
        print(statistics.median_low(times[count:]))
    else:
        sys.exit(f"{command} is not serve, hold or bench")


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    try:
        asyncio.run(main(*sys.argv[1:]))
    except Standby:
        print("standby")
        sys.exit(3)
    except SidecarError as error:
        print(error, file=sys.stderr)
        sys.exit(4)
