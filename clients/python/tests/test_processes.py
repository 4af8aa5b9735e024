"""Signals, forks and the interpreter's exit."""

import signal

from harness import Case, wait


class Processes(Case):
    def test_serve_lets_the_run_finish(self):
        self.assert_serves(signal.SIGTERM, """
            @sidecar.scheduled("* * * * * ?")
            def job(run):
                print("began")
                while not run.hold.draining:
                    time.sleep(0.01)
                run.hold.check()
                print("finished")
            sidecar.serve()
        """)

    def test_aserve_lets_the_run_finish(self):
        self.assert_serves(signal.SIGINT, """
            @sidecar.scheduled("* * * * * ?")
            async def job(run):
                print("began")
                while not run.hold.draining:
                    await asyncio.sleep(0.01)
                run.hold.check()
                print("finished")
            asyncio.run(sidecar.aserve())
        """)

    def test_the_exit_lets_the_run_finish(self):
        self.assert_serves(None, """
            import threading
            began = threading.Event()
            @sidecar.scheduled("* * * * * ?")
            def job(run):
                print("began")
                began.set()
                while not run.hold.draining:
                    time.sleep(0.01)
                run.hold.check()
                print("finished")
            sidecar.start()
            began.wait()
        """)

    def assert_serves(self, stop, source):
        member = self.member("--stop-timeout", "5m")
        service = self.program(member, source)
        self.assertEqual(service.stdout.buffer.raw.readline(), b"began\n")
        if stop:
            service.send_signal(stop)
        self.assert_exits(service, "finished\n")
        # The name has nothing of __main__ in it.
        self.assertEqual(self.outcome("job"), "succeeded")
        self.assertTrue(self.ended_clean(member))

    def test_a_loop_that_ends_without_aclose_does_not_hang_the_exit(self):
        for run in "asyncio.run", "asyncio.new_event_loop().run_until_complete":
            with self.subTest(run):
                member = self.member("--stop-timeout", "5m", name=run[-3:])
                service = self.program(member, f"""
                    began = []
                    @sidecar.scheduled("* * * * * ?")
                    async def job():
                        began.append(1)
                        await asyncio.sleep(3600)
                    async def main():
                        await sidecar.astart()
                        while not began:
                            await asyncio.sleep(0.01)
                    {run}(main())
                """)
                self.assertEqual(service.wait(45), 0)
                self.assertIn("the job job was interrupted", service.stderr.read())
                self.assertFalse(self.ended_clean(member))

    def test_a_child_keeps_neither_hold_nor_connection(self):
        member = self.member("--stop-timeout", "5m", lease="10m")
        service = self.program(member, """
            sidecar.start()
            while not sidecar.active_only(lambda: True)():
                time.sleep(0.01)
            with sidecar.hold() as hold:
                if os.fork() == 0:
                    print(hold.valid)
                sys.stdin.read()
        """)
        self.assertEqual(service.stdout.readline(), "False\n")
        # The child lives on until its input is closed, and the term ends only with both sockets.
        service.kill()
        wait("the term to end", lambda: member.logged("no longer active"))

    def test_a_childs_exit_leaves_the_parents_run_alone(self):
        member = self.member()
        service = self.program(member, """
            import multiprocessing, threading
            done = threading.Event()
            @sidecar.scheduled("* * * * * ?")
            def job(run):
                child = multiprocessing.get_context("fork").Process(target=sidecar.close)
                child.start()
                child.join()
                run.hold.checkpoints.set("key", "value")
                print(child.exitcode, run.hold.draining)
                done.set()
                while not run.hold.draining:
                    time.sleep(0.01)
            sidecar.start()
            if os.fork() == 0:
                sys.exit()
            os.wait()
            done.wait()
        """)
        self.assert_exits(service, "0 False\n")
        self.assertEqual(self.outcome("job"), "succeeded")

    def test_a_child_can_start_for_itself(self):
        service = self.program(self.active("--stop-timeout", "2s"), """
            sidecar.on_active(lambda: print("active"))
            async def work(seconds):
                async with sidecar.hold() as hold:
                    await asyncio.sleep(seconds)
                    print(hold.valid)
            asyncio.run(work(0))
            if os.fork():
                sys.exit(os.wait()[1] != 0)
            sidecar.start()
            asyncio.run(work(3))
        """)
        self.assert_exits(service, "active\nTrue\nactive\nTrue\n")
