import io.github.batonha.Hold;
import io.github.batonha.Sidecar;
import io.github.batonha.StandbyException;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.Callable;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.logging.Handler;
import java.util.logging.LogRecord;
import java.util.logging.Logger;

/** Runs one case, which is a static method, beside a sidecar that the Go test controls. */
class Cases {
    private static final BufferedReader ANSWERS = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    private static final Logger LOGGER = Logger.getLogger("io.github.batonha");
    private static final List<String> LOG = new CopyOnWriteArrayList<>();

    interface Action {
        void run() throws Exception;
    }

    static void run(Class<?> cases, String name) {
        LOGGER.addHandler(new Handler() {
            @Override
            public void publish(LogRecord record) {
                LOG.add(record.getLevel() + " " + record.getMessage());
            }

            @Override
            public void flush() {}

            @Override
            public void close() {}
        });
        try {
            cases.getDeclaredMethod(name).invoke(null);
        } catch (ReflectiveOperationException e) {
            (e.getCause() == null ? e : e.getCause()).printStackTrace();
            Runtime.getRuntime().halt(1);
        }
        // There is no exit, so a thread that the client leaves running fails the test.
        System.out.println("passed");
    }

    /** Has the Go test do something: kill, start, freeze or thaw the sidecar, or run a command of baton's. */
    static synchronized String ask(String what) throws Exception {
        System.out.println(what);
        return ANSWERS.readLine();
    }

    static void await(String what, Callable<Boolean> done) throws Exception {
        for (long start = System.nanoTime(); !done.call(); Thread.sleep(10)) {
            check(System.nanoTime() - start < TimeUnit.SECONDS.toNanos(40), "gave up waiting for " + what);
        }
    }

    static void awaitLog(String level, String text) throws Exception {
        await(level + " " + text + " in the log", () -> logged(level, text) > 0);
    }

    static long logged(String level, String text) {
        return LOG.stream().filter(line -> line.startsWith(level) && line.contains(text)).count();
    }

    static boolean isActive(Sidecar sidecar) throws Exception {
        return elsewhere(() -> {
            try (Hold hold = sidecar.hold()) {
                return hold.isValid();
            } catch (StandbyException e) {
                return false;
            }
        }).get();
    }

    static Sidecar active() throws Exception {
        Sidecar sidecar = new Sidecar();
        await("the role", () -> isActive(sidecar));
        return sidecar;
    }

    /** Triggers a job, and waits until the history has the outcome. */
    static void trigger(String job, String outcome) throws Exception {
        ask("trigger " + job);
        await(job + " to be " + outcome, () -> ask("outcomes").contains(job + "=" + outcome));
    }

    static <T> Future<T> elsewhere(Callable<T> call) {
        FutureTask<T> task = new FutureTask<>(call);
        new Thread(task).start();
        return task;
    }

    static void check(boolean holds, String otherwise) {
        if (!holds) {
            throw new AssertionError(otherwise);
        }
    }

    static void equal(Object got, Object want) {
        check(Objects.equals(got, want), "got " + got + ", want " + want);
    }

    /** The exception, or one of its causes, must have the type and the texts. */
    static void fails(Class<? extends Throwable> type, Action action, String... texts) {
        try {
            action.run();
        } catch (Exception thrown) {
            for (Throwable e = thrown; e != null; e = e.getCause()) {
                String message = String.valueOf(e.getMessage());
                if (type.isInstance(e) && List.of(texts).stream().allMatch(message::contains)) {
                    return;
                }
            }
            throw new AssertionError("want " + type + " with " + List.of(texts), thrown);
        }
        throw new AssertionError("nothing was thrown; want " + type + " with " + List.of(texts));
    }
}
