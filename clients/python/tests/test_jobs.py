"""Jobs and listeners, with threads."""

import json
import queue
import sys
import threading
import time
from datetime import timedelta
from unittest import mock

from baton_ha import HoldEnded, SidecarError, current_hold
from baton_ha._backends import Remote
from harness import NEVER, PATIENCE, Case, Member, is_active, wait


class Jobs(Case):
    def test_a_run_that_has_ended_gets_no_new_hold_and_loses_those_inside_it(self):
        sidecar, seen = self.member().client(), []
        step = sidecar.active_only(lambda: seen.append("a step ran"))

        @sidecar.scheduled(NEVER, time_limit="2s")
        def slow(run):
            with sidecar.hold() as inner:
                wait("the time limit", lambda: not run.hold.valid)
                seen.append(inner.valid)
            try:
                step()
            except HoldEnded:
                seen.append("refused")

        sidecar.start()
        self.trigger("slow")
        self.assertEqual((self.outcome("slow"), seen), ("timed-out", [False, "refused"]))

    def test_outcomes(self):
        sidecar, runs = self.member().client(), []

        @sidecar.scheduled(NEVER, zone="Asia/Tokyo", dialect="unix", catch_up="off", overlap="skip")
        def good(run):
            runs.append((run, current_hold()))

        @sidecar.scheduled(NEVER, rerun=True, catch_up=timedelta(minutes=5))
        def bad():
            raise KeyError("no such customer")

        @sidecar.scheduled(NEVER, time_limit=timedelta(milliseconds=200))
        def slow(run):
            wait("the time limit", run.hold.check)

        sidecar.scheduled(NEVER, name="exits")(lambda: sys.exit(3))
        sidecar.start()
        want = {"good": "succeeded", "bad": "failed", "slow": "timed-out", "exits": "failed"}
        for job in want:
            self.trigger(job)
        self.assertEqual({job: self.outcome(job) for job in want}, want)
        self.assertTrue(self.log.has("ERROR", "KeyError: 'no such customer'"))
        [(run, hold)] = runs
        [entry] = json.loads(self.baton("cron", "history", "--job", "good", "--json"))
        self.assertEqual(
            (run.job, run.attempt, run.trigger, run.hold, hold.token, run.scheduled.utcoffset()),
            ("good", 1, entry["trigger"], hold, entry["token"], timedelta(hours=9)),
        )

    def test_a_bad_schedule_fails_the_start(self):
        sidecar = self.member().client()
        sidecar.scheduled("61 * * * *", name="wrong")(lambda: None)
        self.assertRaisesRegex(SidecarError, '400: the job "wrong"', sidecar.start)

    def test_other_jobs_wait_for_the_old_process(self):
        member, ran = self.member(), threading.Event()
        old, new = member.client(), member.client()
        old.scheduled(NEVER, name="old")(lambda: None)
        new.scheduled("* * * * * ?", name="new")(lambda: ran.set())
        old.start()
        new.start()
        self.assertTrue(self.log.has("ERROR", "409"))
        old.close()
        self.assertTrue(ran.wait(PATIENCE))

    def test_start_waits_for_the_sidecar_and_reconnects(self):
        member, events = Member(self, "a", []), queue.Queue()
        sidecar = member.client()
        sidecar.on_active(lambda token: events.put(("active", token)))
        sidecar.on_standby(lambda token: events.put(("standby", token)))
        starting = threading.Thread(target=sidecar.start)
        starting.start()
        member.start()
        starting.join()
        _, first = events.get(timeout=PATIENCE)
        member.process.terminate()
        self.assertEqual(events.get(timeout=PATIENCE), ("standby", first))
        wait("the error", lambda: self.log.has("ERROR", "cannot be reached"))
        member.process.wait(PATIENCE)
        member.start()
        self.assertGreater(events.get(timeout=PATIENCE), ("active", first))

    def test_a_job_can_close_its_client(self):
        member = self.member("--stop-timeout", "5m")
        sidecar = member.client()
        sidecar.scheduled("* * * * * ?", name="once")(lambda: sidecar.close())
        sidecar.serve()
        self.assertEqual(self.outcome("once"), "succeeded")
        self.assertTrue(self.ended_clean(member))

    def test_a_start_during_a_close_is_not_lost(self):
        sidecar, tokens = self.member().client(), []
        sidecar.on_active(lambda token: tokens.append(token))
        sidecar.on_standby(lambda: time.sleep(0.2))
        sidecar.start()
        wait("the role", sidecar.active_only(lambda: sidecar.close() or True))
        sidecar.start()
        wait("the next term", lambda: len(set(tokens)) == 2)

    def test_close_does_not_wait_for_ever_for_a_job_that_never_checks(self):
        sidecar = self.member("--stop-timeout", "1s").client()
        began, release = threading.Event(), threading.Event()
        self.addCleanup(release.set)
        sidecar.scheduled("* * * * * ?", name="deaf")(lambda: (began.set(), release.wait()))
        sidecar.start()
        self.assertTrue(began.wait(PATIENCE))
        sidecar.close()
        self.assertTrue(self.log.has("ERROR", "deaf runs on after its hold"))


class Listeners(Case):
    def test_no_work_starts_before_the_reset_has_returned(self):
        sidecar, events = self.active().client(), []

        @sidecar.on_active
        def reset(token):
            with sidecar.hold() as hold:
                events.append(hold.token == token == current_hold().token)
            time.sleep(1.5)  # A run comes due meanwhile.
            events.append("reset")

        sidecar.scheduled("* * * * * ?", name="job")(lambda: events.append("run"))
        work = sidecar.active_only(lambda: events.append("hold"))
        threads = [threading.Thread(target=work) for _ in range(8)]
        sidecar.start()
        for thread in threads:
            thread.start()
        wait("the work", lambda: events.count("hold") == 8 and "run" in events)
        self.assertEqual(events[:2], [True, "reset"])
        self.assertEqual(set(events[2:]), {"hold", "run"})

    def test_a_failed_listener_fails_the_hold_and_is_repeated_alone(self):
        sidecar, calls = self.active().client(), []
        sidecar.on_active(lambda: calls.append("first"))

        @sidecar.on_active
        def second():
            calls.append("second")
            if len(calls) < 4:
                raise OSError("the database is down")

        self.assertRaisesRegex(OSError, "database", sidecar.active_only(self.fail))
        self.assertTrue(self.log.has("ERROR", "the listener second failed"))
        sidecar.start()
        wait("the repeats", lambda: len(calls) == 4)
        self.assertTrue(is_active(sidecar))
        self.assertEqual(calls, ["first", "second", "second", "second"])

    def test_a_listener_that_keeps_failing_gives_up_the_role(self):
        member = self.active()
        sidecar, other = member.client(), self.standby().client()
        sidecar.on_active(lambda: 1 / 0)
        sidecar.start()
        wait("the other member", lambda: is_active(other))
        self.assertFalse(self.ended_clean(member))
        self.assertIn("its service could not take up the role", self.baton("history"))

    def test_a_listener_that_hangs_gives_up_the_role(self):
        member, stuck = self.active("--hook-timeout=1s", "--stop-timeout=1s"), threading.Event()
        sidecar, other = member.client(), self.standby().client()
        self.addCleanup(stuck.set)
        sidecar.on_active(lambda: stuck.wait())
        sidecar.start()
        wait("the other member", lambda: is_active(other))
        self.assertTrue(self.log.has("ERROR", "--hook-timeout"))

    def test_standby_waits_for_the_holds(self):
        sidecar, events = self.active("--stop-timeout", "1m").client(), []
        self.standby()
        sidecar.on_standby(lambda: events.append("standby"))
        sidecar.start()
        with sidecar.hold() as hold:
            self.handover()
            wait("the drain", lambda: hold.draining)
            hold.checkpoints.set("key", "gives the listener time to be early")
            time.sleep(0.2)
            events.append("closing")
        wait("the listener", lambda: "standby" in events)
        self.assertEqual(events, ["closing", "standby"])

    def test_a_run_that_was_claimed_before_a_handover_still_starts(self):
        sidecar, events = self.member("--stop-timeout", "1m").client(), []
        sidecar.on_standby(lambda: events.append("standby"))
        sidecar.scheduled(NEVER, name="job")(lambda: events.append("run"))
        sidecar.start()
        wait("the role", lambda: is_active(sidecar))
        other = self.member(name="b").client()
        other.scheduled(NEVER, name="job")(lambda: None)
        other.start()
        wait("a standby", lambda: "standby" in self.baton("status"))
        take = Remote.hold_run

        def take_late(remote, run):
            self.handover()
            wait("the drain", lambda: not is_active(sidecar))
            time.sleep(0.2)  # Gives the listener time to be early.
            return take(remote, run)

        with mock.patch.object(Remote, "hold_run", take_late):
            self.trigger("job")
            wait("the listener", lambda: "standby" in events)
        self.assertEqual((events, self.outcome("job")), (["run", "standby"], "succeeded"))

    def test_they_alternate_without_start_and_standby_gets_no_hold_of_the_next_term(self):
        member, events = self.active(), []
        sidecar = member.client()
        sidecar.on_active(lambda: events.append("active"))
        sidecar.on_standby(lambda: events.append(sidecar.active_only(lambda: "early")()))
        self.assertTrue(is_active(sidecar))
        member.process.terminate()
        member.process.wait(PATIENCE)
        member.start()
        wait("the next term", lambda: is_active(sidecar))
        self.assertEqual(events, ["active", None, "active"])

    def test_they_alternate_through_handovers_under_load(self):
        members = [self.member(name=name) for name in "ab"]
        events, stop = [[], []], threading.Event()
        self.addCleanup(stop.set)

        def work(sidecar, seen):
            step = sidecar.active_only(lambda: seen.append(("work", current_hold().token)))
            for _ in range(20000):
                if stop.wait(0.002):
                    return
                step()

        sidecars, threads = [member.client() for member in members], []
        for sidecar, seen in zip(sidecars, events):
            sidecar.on_active(lambda token, seen=seen: seen.append(("active", token)))
            sidecar.on_standby(lambda token, seen=seen: seen.append(("standby", token)))
            sidecar.start()
            threads += [threading.Thread(target=work, args=(sidecar, seen)) for _ in range(3)]
        for thread in threads:
            thread.start()

        def terms():
            return len({token for seen in events for kind, token in seen if kind == "work"})

        for count in range(1, 11):
            wait("work in the term", lambda: terms() >= count)
            wait("a standby", lambda: "standby" in self.baton("status"))
            self.baton("handover")
        stop.set()
        for thread in threads:
            thread.join()
        for seen in events:
            present, last = None, 0
            for kind, token in list(seen):
                self.assertEqual(present, None if kind == "active" else token)
                if kind == "active":
                    self.assertGreater(token, last)
                present, last = None if kind == "standby" else token, token
