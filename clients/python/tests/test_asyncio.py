"""Holds, jobs and listeners on an event loop."""

import asyncio
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from baton_ha import HoldEnded, Sidecar, SidecarError, current_hold
from harness import NEVER, PATIENCE, Case, in_loop, until


class Asyncio(Case):
    @in_loop
    async def test_active_standby_and_unreachable_differ(self):
        async def token():
            await asyncio.sleep(0)
            return current_hold().token

        active, standby = self.active().client(), self.standby().client()
        async with active.hold() as hold:
            self.assertEqual(await active.active_only(token)(), hold.token)
            await hold.checkpoints.aset("key", b"value")
            self.assertEqual(await standby.checkpoints.aget("key"), b"value")
            await hold.checkpoints.adelete("key")
            self.assertIsNone(await hold.checkpoints.aget("key"))
        self.assertIsNone(await standby.active_only(token)())
        with self.assertRaises(SidecarError):
            await Sidecar(self.free_address()).active_only(token)()

    @in_loop
    async def test_the_end_of_a_hold_cancels_its_block_only(self):
        member = self.active("--stop-timeout", "1s")
        sidecar = member.client()
        with self.assertRaises(HoldEnded):
            async with sidecar.hold(), sidecar.hold():
                member.freeze()
                await asyncio.Event().wait()
        await asyncio.sleep(0.1)
        if sys.version_info >= (3, 11):
            self.assertEqual(asyncio.current_task().cancelling(), 0)

    @in_loop
    async def test_a_failed_check_leaves_no_cancellation_behind(self):
        member = self.active("--stop-timeout", "1s")
        with self.assertRaises(HoldEnded):
            async with member.client().hold() as hold:
                member.freeze()
                while True:
                    hold.check()
                    threading.Event().wait(0.01)
        self.assertEqual(await asyncio.sleep(0.1, "not cancelled"), "not cancelled")

    @in_loop
    async def test_another_cancellation_stays_one(self):
        holds = asyncio.Queue()

        @self.active().client().active_only
        async def work():
            holds.put_nowait(current_hold())
            await asyncio.Event().wait()

        task = asyncio.create_task(work())
        hold = await holds.get()
        task.cancel()
        await asyncio.wait([task])
        self.assertTrue(task.cancelled())
        self.assertFalse(hold.valid)

    @in_loop
    async def test_a_frozen_sidecar_blocks_no_loop_and_a_cancelled_request_keeps_no_hold(self):
        member = self.active("--stop-timeout", "5m")
        sidecar, taken = member.client(), threading.Event()
        sidecar.on_active(lambda: taken.set())
        member.freeze()
        calls = [sidecar.hold().__aenter__(), sidecar.checkpoints.aget("key")]
        done, pending = await asyncio.wait(map(asyncio.ensure_future, calls), timeout=0.2)
        self.assertFalse(done)
        for task in pending:
            task.cancel()
        await asyncio.wait(pending)
        member.thaw()
        await until("the hold to be taken", taken.is_set)
        member.process.terminate()
        self.assertTrue(await asyncio.to_thread(self.ended_clean, member))

    @in_loop
    async def test_many_holds_wait_for_a_listener_with_the_executor_full(self):
        sidecar, resets, release = self.active().client(), [], threading.Event()
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(1))
        loop.run_in_executor(None, release.wait, 3 * PATIENCE)

        @sidecar.on_active
        async def reset():
            async with sidecar.hold() as hold:
                await hold.checkpoints.aset("key", "value")
            resets.append(asyncio.get_running_loop())

        @sidecar.active_only
        async def work():
            return list(resets)

        try:
            self.assertEqual(await asyncio.gather(*[work() for _ in range(100)]), [[loop]] * 100)
        finally:
            release.set()
        self.assertRaisesRegex(RuntimeError, "use async with", sidecar.hold().__enter__)

    @in_loop
    async def test_jobs(self):
        member, seen = self.member(), {}
        sidecar = member.client()

        @sidecar.scheduled(NEVER)
        async def good(run):
            seen["good"] = asyncio.get_running_loop(), run.hold is current_hold()

        @sidecar.scheduled(NEVER)
        async def bad():
            raise KeyError("no such customer")

        @sidecar.scheduled(NEVER, time_limit="200ms")
        async def slow():
            try:
                await asyncio.Event().wait()
            except asyncio.CancelledError:
                seen["slow"] = "cancelled"
                raise

        @sidecar.scheduled(NEVER)
        def plain():
            seen["plain"] = threading.current_thread() is threading.main_thread()

        @sidecar.on_standby
        async def standby():
            seen["standby"] = True

        await sidecar.astart()
        want = {"good": "succeeded", "bad": "failed", "slow": "timed-out", "plain": "succeeded"}
        for job in want:
            await asyncio.to_thread(self.trigger, job)
        self.assertEqual({job: await asyncio.to_thread(self.outcome, job) for job in want}, want)
        self.assertRaisesRegex(RuntimeError, "use aclose", sidecar.close)
        await sidecar.aclose()
        loop = asyncio.get_running_loop()
        self.assertEqual(
            seen, {"good": (loop, True), "slow": "cancelled", "plain": False, "standby": True}
        )
        self.assertTrue(self.ended_clean(member))

    @in_loop
    async def test_pings_are_answered_while_a_job_blocks_the_loop(self):
        sidecar = self.member(lease="3s").client()

        @sidecar.scheduled(NEVER)
        async def blocks():
            threading.Event().wait(4)

        await sidecar.astart()
        await asyncio.to_thread(self.trigger, "blocks")
        self.assertEqual(await asyncio.to_thread(self.outcome, "blocks"), "succeeded")
        await sidecar.aclose()
