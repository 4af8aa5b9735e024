"""Real sidecars for the tests. BATON_PROGRAM is the path of baton."""

import asyncio
import contextlib
import json
import logging
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
import time
import unittest

import baton_ha

# Far above any real wait, so that it tests nothing about speed.
PATIENCE = 45
# A schedule that never fires, for jobs that are triggered.
NEVER = "0 0 31 2 *"
# So that nothing outlives a test that is killed.
MORTAL = ["setpriv", "--pdeathsig", "KILL"]


def wait(what, condition):
    give_up = time.monotonic() + PATIENCE
    while not (result := condition()):
        if time.monotonic() > give_up:
            raise AssertionError(f"gave up waiting for {what}")
        time.sleep(0.01)
    return result


async def until(what, condition):
    return await asyncio.to_thread(wait, what, condition)


def is_active(sidecar):
    with contextlib.suppress(baton_ha.Standby, baton_ha.SidecarError), sidecar.hold():
        return True


class Log(logging.Handler):
    def __init__(self):
        super().__init__()
        self.lines = []

    def emit(self, record):
        self.lines.append(f"{record.levelname} {self.format(record)}")

    def has(self, level, text):
        return any(line.startswith(level) and text in line for line in self.lines)


class Member:
    def __init__(self, case, name, flags):
        self.case, self.name, self.flags = case, name, flags
        self.address = case.free_address()
        self.log = os.path.join(case.folder, name + ".log")

    def start(self):
        with open(self.log, "a") as log:
            self.process = self.case.spawn(
                self.case.command("run", "--id", self.name, "--sidecar", self.address, *self.flags),
                stderr=log,
            )
        return self

    def client(self):
        sidecar = baton_ha.Sidecar(self.address)
        self.case.addCleanup(sidecar.close)
        return sidecar

    def logged(self, text):
        with open(self.log) as log:
            return text in log.read()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)


class Case(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = folder.name
        self.log = Log()
        logging.getLogger("baton_ha").addHandler(self.log)
        self.addCleanup(logging.getLogger("baton_ha").removeHandler, self.log)
        self.processes = []
        self.addCleanup(self.kill_all)

    def kill_all(self):
        for process in self.processes:
            if process.poll() is None:
                process.send_signal(signal.SIGCONT)
                process.terminate()
            with process:
                try:
                    process.wait(PATIENCE)
                finally:
                    process.kill()

    def free_address(self):
        """As in the Go tests, a TCP port is claimed by holding the UDP port of that number."""
        for port in random.sample(range(10000, 30000), 1000):
            claim = socket.socket(type=socket.SOCK_DGRAM)
            self.addCleanup(claim.close)
            with contextlib.suppress(OSError), socket.socket() as probe:
                claim.bind(("127.0.0.1", port))
                probe.bind(("127.0.0.1", port))
                return f"127.0.0.1:{port}"
        self.fail("found no free port")

    def spawn(self, command, **options):
        self.processes.append(subprocess.Popen(MORTAL + command, text=True, **options))
        return self.processes[-1]

    def command(self, *args):
        store = ["--store", f"file://{self.folder}/store", "--group", "g"]
        words = 2 if args[0] in ("cron", "checkpoint") else 1
        return [os.environ["BATON_PROGRAM"], *args[:words], *store, *args[words:]]

    def baton(self, *args):
        done = subprocess.run(self.command(*args), capture_output=True, text=True, timeout=PATIENCE)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def member(self, *flags, name="a", lease="1m"):
        """Returns a member that takes the role only while its service is connected."""
        member = Member(self, name, ["--lease", lease, *flags]).start()
        wait("the sidecar to join", lambda: member.logged("msg=joined"))
        return member

    def active(self, *flags, **options):
        member = self.member("--no-health", *flags, **options)
        wait("the role", lambda: is_active(member.client()))
        return member

    def standby(self):
        return self.member("--no-health", name="b")

    def handover(self):
        """Begins one, which then waits for the open holds."""
        quiet = subprocess.DEVNULL
        return self.spawn(self.command("handover"), stdout=quiet, stderr=quiet)

    def trigger(self, job):
        wait("the job to be stored", lambda: job in self.baton("cron", "list"))
        self.baton("cron", "trigger", job)

    def outcome(self, job):
        def ended():
            entries = json.loads(self.baton("cron", "history", "--job", job, "--json"))
            return next((e["outcome"] for e in entries if e["outcome"] != "running"), None)

        return wait(f"a run of {job} to end", ended)

    def ended_clean(self, member):
        wait("the term to end", lambda: member.logged("no longer active"))
        return member.logged(" clean=true released=true")

    def program(self, member, source):
        """Runs a service in a process of its own."""
        path = os.path.dirname(os.path.dirname(baton_ha.__file__))
        head = "import asyncio, os, sys, time\nfrom baton_ha import *\nsidecar = Sidecar()\n"
        return self.spawn(
            [sys.executable, "-Bu", "-W", "ignore:This process", "-c"]
            + [head + textwrap.dedent(source)],
            env={**os.environ, "BATON_SIDECAR": member.address, "PYTHONPATH": path},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def assert_exits(self, process, stdout):
        # Its input stays open until then, as some programs wait for that to close.
        process.wait(PATIENCE)
        self.assertEqual((*process.communicate(timeout=PATIENCE), process.poll()), (stdout, "", 0))


def in_loop(test):
    def run(self):
        asyncio.run(asyncio.wait_for(test(self), 2 * PATIENCE))

    return run
