"""Addresses, decorators and BATON_SIDECAR=none."""

import asyncio
import functools
import inspect
import os
from datetime import datetime, timedelta, timezone
from unittest import mock

from baton_ha import HoldEnded, Sidecar, SidecarError, Standby, _address, _jobs, current_hold
from harness import NEVER, Case, in_loop


class Addresses(Case):
    def test_forms(self):
        for text, want in {
            " 127.0.0.1:8009\r\n": "127.0.0.1:8009",
            ":8009": "127.0.0.1:8009",
            "0.0.0.0:8009": "127.0.0.1:8009",
            "[::]:8009": "[::1]:8009",
            "[::1]:8009": "[::1]:8009",
            "http://localhost:8009/": "localhost:8009",
        }.items():
            with self.subTest(text), mock.patch.dict(os.environ, BATON_SIDECAR=text):
                self.assertEqual(str(_address.find(None)), want)

    def test_bad_ones_name_the_variable(self):
        for text in "", "8009", "localhost", ":0", ":65536", "::1:80", "a..b:1", "u:secret@h:1":
            with self.subTest(text), mock.patch.dict(os.environ, BATON_SIDECAR=text):
                with self.assertRaisesRegex(SidecarError, "set BATON_SIDECAR to") as caught:
                    Sidecar()
                self.assertNotIn("secret", str(caught.exception))

    def test_none_is_not_the_default(self):
        with mock.patch.dict(os.environ, clear=True):
            self.assertRaisesRegex(SidecarError, "BATON_SIDECAR is not set", Sidecar)


class Decorators(Case):
    def setUp(self):
        super().setUp()
        self.sidecar = Sidecar("none")
        self.addCleanup(self.sidecar.close)

    def test_the_exceptions_are_unrelated(self):
        for kind in Standby, SidecarError, HoldEnded:
            self.assertEqual(kind.__bases__, (Exception,))

    def test_signatures_are_kept(self):
        def plain(a: int, *, b: str = "") -> int:
            """Its doc."""
            return a

        async def awaited(a: int) -> int:
            return a

        for function in plain, awaited:
            wrapped = self.sidecar.active_only(function)
            for of in inspect.signature, inspect.getdoc, inspect.iscoroutinefunction:
                self.assertEqual(of(wrapped), of(function))
        self.assertEqual(self.sidecar.active_only(plain)(3, b="x"), 3)
        self.assertEqual(asyncio.run(self.sidecar.active_only(awaited)(4)), 4)

    def test_generators_are_refused_by_name(self):
        def rows():
            yield

        async def async_rows():
            yield

        s = self.sidecar
        for decorate in s.active_only, s.on_active, s.on_standby, s.scheduled(NEVER):
            for function in rows, async_rows, functools.wraps(rows)(lambda: rows()):
                with self.assertRaisesRegex(TypeError, "rows is a generator"):
                    decorate(function)

    def test_work_that_a_wrapper_defers_is_refused(self):
        async def later():
            self.fail("it ran with no hold")

        for hidden in lambda: later(), lambda: (x for x in "ab"):
            self.assertRaisesRegex(TypeError, "after its hold", self.sidecar.active_only(hidden))

    def test_jobs_that_cannot_work_are_refused(self):
        def job():
            pass

        add = self.sidecar.scheduled
        add(NEVER)(job)
        self.assertRaisesRegex(ValueError, "two jobs named job", add(NEVER), job)
        self.assertRaisesRegex(ValueError, "name=", add(NEVER), lambda: None)
        self.assertRaisesRegex(TypeError, "one for the run", add(NEVER), lambda a, b: None)
        self.assertRaisesRegex(TypeError, "method", add(NEVER), Decorators.setUp)
        self.assertRaisesRegex(TypeError, "needs a schedule", add, job)
        self.assertRaisesRegex(TypeError, "with a unit", add(NEVER, name="b", time_limit=5), job)
        self.sidecar.start()
        for late in add(NEVER, name="late"), self.sidecar.on_active, self.sidecar.on_standby:
            self.assertRaisesRegex(RuntimeError, r"job comes after start\(\)", late, job)

    def test_a_parameter_with_a_default_is_left_alone(self):
        seen = []
        self.sidecar.scheduled(NEVER, name="job")(lambda full=False: seen.append(full))
        self.sidecar.run_now("job")
        self.assertEqual(seen, [False])

    def test_only_the_holds_standby_is_hidden(self):
        @self.sidecar.active_only
        def plain():
            raise Standby

        @self.sidecar.active_only
        async def awaited():
            raise Standby

        self.assertRaises(Standby, plain)
        self.assertRaises(Standby, asyncio.run, awaited())

    def test_times_are_read_alike_by_each_python(self):
        self.assertEqual(
            _jobs.parse_time("2027-01-05T02:30:05.123456789Z"),
            datetime(2027, 1, 5, 2, 30, 5, 123456, timezone.utc),
        )
        self.assertEqual(
            _jobs.parse_time("2027-01-05T02:30:05.5-05:00"),
            datetime(2027, 1, 5, 2, 30, 5, 500000, timezone(timedelta(hours=-5))),
        )

    def test_with_none(self):
        seen, then = [], datetime(2027, 1, 5, tzinfo=timezone.utc)
        self.sidecar.on_active(lambda token: seen.append(token))
        self.sidecar.on_standby(lambda: seen.append("standby"))

        @self.sidecar.scheduled("* * * * * ?")
        def job(run):
            seen.append((run.job, run.scheduled, run.hold is current_hold()))
            run.hold.checkpoints.set("last", "é")
            raise KeyError("its own")

        self.sidecar.start()
        self.assertRaisesRegex(KeyError, "its own", self.sidecar.run_now, "job", then)
        self.assertRaisesRegex(ValueError, r"the jobs are \['job'\]", self.sidecar.run_now, "jb")
        self.sidecar.close()
        self.assertEqual(seen, [1, ("job", then, True), "standby"])
        self.assertEqual(self.sidecar.checkpoints.get("last"), "é".encode())
        self.assertTrue(self.log.has("WARNING", "always active"))
        self.assertTrue(self.log.has("WARNING", "baton run --store local"))
        self.assertRaisesRegex(RuntimeError, "no hold here", current_hold)

    @in_loop
    async def test_an_async_job_with_none(self):
        loops = []

        @self.sidecar.scheduled(NEVER)
        async def job():
            loops.append(asyncio.get_running_loop())

        self.assertRaisesRegex(RuntimeError, "job is async; use await", self.sidecar.start)
        self.assertRaisesRegex(RuntimeError, "arun_now", self.sidecar.run_now, "job")
        await self.sidecar.arun_now("job")
        self.assertEqual(loops, [asyncio.get_running_loop()])
