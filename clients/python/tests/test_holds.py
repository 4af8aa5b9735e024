"""Holds and checkpoints, with threads."""

import os
import threading
import time
from unittest import mock

from baton_ha import HoldEnded, Sidecar, SidecarError, Standby, _clock, current_hold
from harness import Case, wait


class Holds(Case):
    def test_active_standby_and_unreachable_differ(self):
        def token():
            return current_hold().token

        active, standby = self.active().client(), self.standby().client()
        with active.hold() as hold:
            self.assertEqual(active.active_only(token)(), hold.token)
        self.assertRaisesRegex(HoldEnded, "closed", hold.check)
        self.assertIsNone(standby.active_only(token)())
        self.assertRaises(Standby, standby.hold(wait=30).__enter__)
        absent = Sidecar(self.free_address())
        self.assertRaisesRegex(SidecarError, "cannot be reached", absent.active_only(token))

    def test_the_http_port_is_no_sidecar(self):
        http = self.free_address()
        self.active("--http", http)
        for call in Sidecar(http).hold().__enter__, Sidecar(http).start:
            self.assertRaisesRegex(SidecarError, "not a baton sidecar's", call)

    def test_no_proxy_applies(self):
        member = self.active()
        with mock.patch.dict(os.environ, http_proxy="http://" + self.free_address(), no_proxy=""):
            with member.client().hold() as hold:
                self.assertTrue(hold.valid)

    def test_holds_leave_no_threads_or_sockets(self):
        sidecar = self.active().client()
        threads, files = set(threading.enumerate()), len(os.listdir("/proc/self/fd"))
        holds = []
        for _ in range(200):
            with sidecar.hold() as hold:
                holds.append(hold)
                self.assertLessEqual(set(threading.enumerate()), threads)
        self.assertLessEqual(len(os.listdir("/proc/self/fd")), files)

    def test_a_hold_that_nobody_checks_is_extended(self):
        with self.active("--stop-timeout", "2s").client().hold() as hold:
            time.sleep(3)
            self.assertTrue(hold.valid)

    def test_a_frozen_sidecar_blocks_nothing_and_a_lapse_is_for_good(self):
        member = self.active("--stop-timeout", "1s")
        sidecar, other = member.client(), member.client()
        with sidecar.hold() as hold:
            member.freeze()
            wait("the hold to lapse", lambda: not hold.valid)
            self.assertRaisesRegex(SidecarError, "timed out", other.hold().__enter__)
            member.thaw()
            self.assertRaises(HoldEnded, sidecar.hold().__enter__)
            with other.hold() as second:
                self.assertEqual(second.token, hold.token)
            self.assertRaisesRegex(HoldEnded, "in time", hold.check)
            self.assertRaises(HoldEnded, hold.checkpoints.set, "key", "late")
        self.assertIsNone(sidecar.checkpoints.get("key"))

    def test_a_line_that_is_read_late_promises_no_more(self):
        sidecar = self.active().client()
        real, first = _clock.now, threading.current_thread()
        readings = iter([-60])

        def now():
            return real() + (next(readings, 0) if threading.current_thread() is first else 0)

        # The process seems to have frozen for a minute between its request and the answer.
        with mock.patch.object(_clock, "now", now):
            self.assertRaises(HoldEnded, sidecar.hold().__enter__)

    def test_a_suspend_counts(self):
        real = time.clock_gettime

        def woken(clock):
            return real(clock) + 3600 * (clock == time.CLOCK_BOOTTIME)

        with self.active().client().hold() as hold, mock.patch("time.clock_gettime", woken):
            self.assertFalse(hold.valid)

    def test_work_under_way_skips_no_step_in_a_handover(self):
        member = self.active("--stop-timeout", "1m")
        self.standby()
        sidecar = member.client()
        step = sidecar.active_only(lambda: current_hold().token)
        with sidecar.hold() as hold:
            self.assertFalse(hold.draining)
            self.handover()
            wait("the drain", lambda: hold.draining)
            self.assertEqual(step(), hold.token)
            with sidecar.hold(wait=60) as inner:
                inner.checkpoints.set("key", "value")
            self.assertIs(current_hold(), hold)
            hold.check()
        self.assertIsNone(step())
        self.assertTrue(self.ended_clean(member))

    def test_checkpoints(self):
        active, standby = self.active().client(), self.standby().client()
        largest = bytes(range(256)) * 256
        for sidecar in active, Sidecar("none"):
            with sidecar.hold() as hold:
                points = hold.checkpoints
                self.assertIsNone(points.get("key"))
                for value in b"", b"a\r\n\r\nb", largest:
                    points.set("key", value)
                    self.assertEqual(points.get("key"), value)
                self.assertRaisesRegex(ValueError, "64 KiB", points.set, "key", largest + b"!")
                self.assertRaises(TypeError, points.set, "key", 3)
                for key in "", "..", "-a", "a/b", "a b", "a\n", "é", "k" * 101:
                    self.assertRaisesRegex(ValueError, "key", points.get, key)
                points.delete("key")
                points.delete("key")
                self.assertIsNone(points.get("key"))
                points.set("text", "é")
        self.assertEqual(standby.checkpoints.get("text"), "é".encode())
