import io.github.batonha.Hold;
import io.github.batonha.HoldEndedException;
import io.github.batonha.Job;
import io.github.batonha.RoleListener;
import io.github.batonha.Run;
import io.github.batonha.Sidecar;
import io.github.batonha.SidecarException;
import io.github.batonha.StandbyException;
import java.io.File;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.Random;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;

/** The cases of the client's core, which run with nothing else on the class path. */
public final class CoreCases extends Cases {
    private static final String NEVER = "0 0 31 2 *";

    public static void main(String[] args) {
        run(CoreCases.class, args[0]);
    }

    /** Waits without calling the client, and without clearing the flag. */
    private static void awaitInterrupt() {
        for (long start = System.nanoTime(); !Thread.currentThread().isInterrupted(); Thread.yield()) {
            check(System.nanoTime() - start < 40e9, "no interrupt came");
        }
    }

    static void theEndOfAHoldInterruptsOnlyUntilItsClose() throws Exception {
        Sidecar sidecar = active();
        Hold detached = sidecar.hold();
        detached.detach();
        fails(IllegalStateException.class, Hold::current, "no hold");
        Hold outer = sidecar.hold();
        Hold inner = sidecar.hold();
        equal(Hold.current(), inner);
        CountDownLatch ready = new CountDownLatch(2);
        CountDownLatch ended = new CountDownLatch(1);
        Future<Boolean> closedEarly = elsewhere(() -> {
            outer.share().close();
            ready.countDown();
            ended.await();
            return Thread.interrupted();
        });
        Future<Boolean> cancelled = elsewhere(() -> {
            Thread.currentThread().interrupt();
            try (Hold hold = sidecar.hold()) {
                ready.countDown();
                while (hold.isValid()) {
                    Thread.yield();
                }
            }
            return Thread.interrupted();
        });
        ready.await();
        ask("kill");
        awaitInterrupt();
        fails(HoldEndedException.class, inner::check, "cannot reach the sidecar");
        inner.close();
        equal(Hold.current(), outer);
        check(Thread.currentThread().isInterrupted(), "the inner close hid the end of the outer hold");
        outer.close();
        check(!Thread.interrupted(), "the interrupt outlasted the hold");
        await("the detached hold to end", () -> !detached.isValid());
        check(!Thread.interrupted(), "a detached hold interrupted");
        ended.countDown();
        check(!closedEarly.get(), "a closed hold interrupted");
        check(cancelled.get(), "a close cleared someone else's interrupt");
        fails(SidecarException.class, sidecar::hold, "BATON_SIDECAR");
    }

    static void workThatDrainsKeepsItsHold() throws Exception {
        Sidecar sidecar = active();
        try (Hold outer = sidecar.hold()) {
            check(!outer.isDraining(), "draining too early");
            ask("cordon");
            await("the drain", outer::isDraining);
            check(!isActive(sidecar), "another thread got a hold during the drain");
            try (Hold inner = sidecar.hold()) {
                equal(inner.token(), outer.token());
                inner.setCheckpoint("drained", "yes");
            }
            outer.check();
        }
        equal(ask("ended"), "clean");
        fails(StandbyException.class, sidecar::hold, "not active");
        await("the checkpoint", () -> sidecar.getCheckpoint("drained").equals(Optional.of("yes")));
    }

    static void aLapseIsForGood() throws Exception {
        Sidecar sidecar = active();
        try (Hold hold = sidecar.hold()) {
            ask("freeze");
            // The write waits for the sidecar only as long as the hold lasts.
            fails(HoldEndedException.class, () -> hold.setCheckpoint("late", "x"), "time ran out");
            check(Thread.interrupted(), "the lapse did not interrupt");
            fails(SidecarException.class, () -> elsewhere(sidecar::hold).get(), "did not answer");
            ask("thaw");
            await("the role", () -> isActive(sidecar));
            check(!hold.isValid(), "the hold came back");
            fails(HoldEndedException.class, sidecar::hold);
        }
    }

    static void holdsLeaveNothingBehind() throws Exception {
        Sidecar sidecar = active();
        long threads = ManagementFactory.getThreadMXBean().getTotalStartedThreadCount();
        int files = new File("/proc/self/fd").list().length;
        for (int i = 0; i < 300; i++) {
            sidecar.hold(Duration.ofSeconds(1)).close();
        }
        equal(ManagementFactory.getThreadMXBean().getTotalStartedThreadCount(), threads);
        check(new File("/proc/self/fd").list().length < files + 10, "descriptors were left open");
        ask("cordon");
        equal(ask("ended"), "clean");
    }

    static void checkpointsAreTheSameWithAndWithoutASidecar() throws Exception {
        byte[] largest = new byte[64 << 10];
        new Random(1).nextBytes(largest);
        for (Sidecar sidecar : List.of(active(), new Sidecar("none"))) {
            Hold hold = sidecar.hold();
            equal(hold.getCheckpoint("a.b-c_1"), Optional.empty());
            for (String text : List.of("", "größe \"\\\r\n€ ")) {
                hold.setCheckpoint("a.b-c_1", text);
                equal(hold.getCheckpoint("a.b-c_1"), Optional.of(text));
            }
            hold.setCheckpoint("large", largest);
            check(Arrays.equals(hold.getCheckpointBytes("large").get(), largest), "the bytes changed");
            fails(IllegalArgumentException.class, () -> hold.setCheckpoint("large", new byte[largest.length + 1]), "64 KiB");
            for (String key : List.of("", "..", "-a", "a/b", "a b", "a\r\nb", "é", "k".repeat(101))) {
                fails(IllegalArgumentException.class, () -> hold.setCheckpoint(key, "x"), "checkpoint key");
            }
            hold.deleteCheckpoint("a.b-c_1");
            hold.deleteCheckpoint("a.b-c_1");
            equal(hold.getCheckpoint("a.b-c_1"), Optional.empty());
            hold.close();
            fails(HoldEndedException.class, () -> hold.deleteCheckpoint("large"), "closed");
            await("the checkpoint", () -> Arrays.equals(sidecar.getCheckpointBytes("large").orElse(null), largest));
        }
    }

    static void addressesAreReadAsUsersWriteThem() throws Exception {
        active();
        String port = System.getenv("BATON_SIDECAR").split(":")[1];
        // Nothing listens at this proxy.
        for (String kind : List.of("socksProxy", "http.proxy")) {
            System.setProperty(kind + "Host", "127.0.0.1");
            System.setProperty(kind + "Port", ask("unused"));
        }
        System.setProperty("socksNonProxyHosts", "");
        System.setProperty("http.nonProxyHosts", "");
        for (String form : List.of(":%s", " 127.0.0.1:%s\r\n", "http://localhost:%s/", "0.0.0.0:%s", "[::]:%s")) {
            check(isActive(new Sidecar(String.format(form, port))), form);
        }
        for (String bad : Arrays.asList(null, " ", port, "localhost", ":0", ":65536", "::1:80", "https://localhost:80", ":80/hold", "None")) {
            fails(SidecarException.class, () -> new Sidecar(bad), "BATON_SIDECAR", "127.0.0.1:8009");
        }
        fails(SidecarException.class, () -> new Sidecar("zk://user:secret@localhost:1"), "address is not HOST:PORT");
        System.setProperty("baton.sidecar", "none");
        check(new Sidecar().isStandalone(), "the property lost to the variable");
    }

    /** Records its calls, with each token as the count of terms so far. */
    private static class Recorder implements RoleListener {
        final List<String> calls = new CopyOnWriteArrayList<>();
        private final List<Long> tokens = new ArrayList<>();

        @Override
        public void onActive(Hold hold) throws Exception {
            if (!tokens.contains(hold.token())) {
                tokens.add(hold.token());
            }
            calls.add("active " + tokens.size());
        }

        @Override
        public void onStandby() {
            calls.add("standby");
        }

        void expect(String... want) throws Exception {
            await(List.of(want) + " in place of " + calls, () -> calls.size() >= want.length);
            equal(calls, List.of(want));
        }
    }

    static void noWorkStartsBeforeTheListenersHaveReturned() throws Exception {
        Sidecar sidecar = active();
        Recorder first = new Recorder();
        AtomicBoolean broken = new AtomicBoolean(true);
        AtomicBoolean reset = new AtomicBoolean();
        CountDownLatch entered = new CountDownLatch(1);
        List<Thread> waiters = new CopyOnWriteArrayList<>();
        sidecar.addListener(first);
        sidecar.addListener(new RoleListener() {
            @Override
            public void onActive(Hold hold) throws Exception {
                check(!broken.get(), "the database is down");
                try (Hold own = sidecar.hold()) {
                    equal(own.token(), hold.token());
                }
                entered.countDown();
                await("the waiters", () -> waiters.size() == 4 && waiters.stream().allMatch(t -> t.getState() == Thread.State.TIMED_WAITING));
                check(!reset.getAndSet(true), "reset twice");
            }
        });
        fails(SidecarException.class, sidecar::hold, "onActive", "the database is down");
        awaitLog("SEVERE", "onActive");
        broken.set(false);
        sidecar.start();
        entered.await();
        List<Future<Boolean>> results = new ArrayList<>();
        for (int i = 0; i < 4; i++) {
            results.add(elsewhere(() -> {
                waiters.add(Thread.currentThread());
                try (Hold hold = sidecar.hold()) {
                    return reset.get() && hold.isValid();
                }
            }));
        }
        for (Future<Boolean> result : results) {
            check(result.get(), "a hold came before the reset had ended");
        }
        sidecar.close();
        equal(first.calls, List.of("active 1", "standby"));
        equal(logged("SEVERE", "onActive"), 1L);
        fails(SidecarException.class, sidecar::hold, "closed");
    }

    static void listenersAlternateThroughFaults() throws Exception {
        Sidecar sidecar = new Sidecar();
        AtomicReference<Hold> open = new AtomicReference<>();
        Recorder listener = new Recorder() {
            @Override
            public void onStandby() {
                calls.add(open.get().isValid() ? "standby under a hold" : "standby");
                throw new IllegalStateException("this must not stop the next call");
            }
        };
        sidecar.addListener(listener);
        sidecar.start();
        fails(IllegalStateException.class, () -> sidecar.addListener(listener), "before start()");
        listener.expect("active 1");
        try (Hold hold = sidecar.hold()) {
            open.set(hold);
            ask("cordon");
            await("the drain", hold::isDraining);
        }
        listener.expect("active 1", "standby");
        ask("uncordon");
        listener.expect("active 1", "standby", "active 2");
        open.set(elsewhere(sidecar::hold).get());
        ask("freeze");
        listener.expect("active 1", "standby", "active 2", "standby");
        awaitLog("SEVERE", "cannot reach the sidecar");
        open.get().close();
        ask("kill");
        ask("start");
        listener.expect("active 1", "standby", "active 2", "standby", "active 3");
        sidecar.close();
        equal(listener.calls.subList(5, listener.calls.size()), List.of("standby"));
        sidecar.start();
        await("a call after the restart", () -> listener.calls.size() == 7 && listener.calls.get(6).startsWith("active"));
        sidecar.close();
    }

    static void everyOutcomeIsReported() throws Exception {
        Sidecar sidecar = new Sidecar();
        AtomicReference<Run> seen = new AtomicReference<>();
        sidecar.schedule(new Job("fine", NEVER, run -> {
            equal(Hold.current(), run.hold());
            seen.set(run);
            run.hold().close();
        }).zone("Asia/Kolkata").dialect("unix").catchUp("off").overlap("skip").rerun(true));
        sidecar.schedule(new Job("throws", NEVER, run -> {
            Thread.currentThread().interrupt();
            throw new StackOverflowError("a \"deep\"\n\\ fault" + "!".repeat(2 << 20));
        }));
        sidecar.schedule(new Job("slow", NEVER, run -> Thread.sleep(600_000)).timeLimit("1s"));
        fails(IllegalArgumentException.class, () -> sidecar.schedule(new Job("slow", NEVER, run -> {})), "two jobs are named slow");
        sidecar.start();
        await("the role", () -> isActive(sidecar));
        Instant before = Instant.now().minusSeconds(1);
        trigger("fine", "succeeded");
        equal(seen.get().job() + " " + seen.get().attempt(), "fine 1");
        check(seen.get().scheduled().isAfter(before) && seen.get().scheduled().isBefore(Instant.now()), "scheduled at " + seen.get().scheduled());
        trigger("throws", "failed");
        check(ask("log").contains("StackOverflowError: a \\\"deep\\\""), "the sidecar did not get the error");
        awaitLog("SEVERE", "the run of throws");
        trigger("slow", "timed-out");
        fails(IllegalStateException.class, () -> sidecar.runNow("fine"), "baton cron trigger fine");
        sidecar.close();
        equal(ask("ended"), "clean");
    }

    static void aBadJobFailsTheStartAndAConflictDoesNot() throws Exception {
        Sidecar bad = new Sidecar();
        bad.schedule(new Job("typo", "61 * * * *", run -> {}));
        fails(SidecarException.class, bad::start, "400", "\"typo\"");
        Sidecar old = new Sidecar();
        old.start();
        Sidecar next = new Sidecar();
        CountDownLatch ran = new CountDownLatch(1);
        next.schedule(new Job("new", "@every 1s", run -> ran.countDown()));
        next.start();
        awaitLog("SEVERE", "409");
        old.close();
        await("a run", () -> ran.getCount() == 0);
        next.close();
    }

    static void noneNeedsNoSidecar() throws Exception {
        ask("kill");
        Sidecar sidecar = new Sidecar("none");
        awaitLog("WARNING", "always active");
        Recorder listener = new Recorder();
        AtomicInteger runs = new AtomicInteger();
        sidecar.addListener(listener);
        sidecar.schedule(new Job("count", "* * * * * ?", run -> {
            run.hold().check();
            if (runs.incrementAndGet() > 1) {
                throw new IOException("the second fails");
            }
        }));
        sidecar.start();
        awaitLog("WARNING", "schedules need a sidecar");
        equal(listener.calls, List.of("active 1"));
        sidecar.runNow("count");
        fails(IOException.class, () -> sidecar.runNow("count"), "the second");
        fails(IllegalArgumentException.class, () -> sidecar.runNow("cuont"), "[count]");
        sidecar.close();
        equal(listener.calls, List.of("active 1", "standby"));
    }

    static void aListenerThatKeepsFailingGivesUpTheRole() throws Exception {
        active().close();
        ask("join");
        try (Sidecar sidecar = new Sidecar()) {
            sidecar.addListener(new RoleListener() {
                @Override
                public void onActive(Hold hold) {
                    throw new IllegalStateException("the database is down");
                }
            });
            sidecar.start();
            equal(ask("ended"), "unclean");
            check(ask("log").contains("the service could not take it up"), "the sidecar did not say why");
        }
    }

    static void aListenerThatHangsGivesUpTheRole() throws Exception {
        ask("kill");
        ask("start --hook-timeout=1s --stop-timeout=1s");
        try (Sidecar sidecar = new Sidecar()) {
            sidecar.addListener(new RoleListener() {
                @Override
                public void onActive(Hold hold) throws InterruptedException {
                    Thread.sleep(Long.MAX_VALUE);
                }
            });
            sidecar.start();
            awaitLog("SEVERE", "--hook-timeout");
            await("the sidecar to give up", () -> ask("log").contains("the service could not take it up"));
        }
    }
}
